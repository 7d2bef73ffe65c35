"""Updates a team's totals, its facts about each queue, and each queue's counts over time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from time import time_ns
from typing import Any

from msgspec import msgpack, structs
from sqlalchemy import bindparam, select

from trailbeam_server.timeline.model.arrival import arrival_s
from trailbeam_server.timeline.model.queue_facts import ROLES, QueueFacts
from trailbeam_server.timeline.model.status import Status, gap_of
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.response.version_figures import VersionFigure, figure_name
from trailbeam_server.timeline.rules.delivery import Delivery
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.observed import observed_alone, queue_of

from ..database import KEYS, Transaction, locking, rows_for
from ..packing import encode, id_of
from ..revisions import NO_REVISION, Revision
from ..schema import buckets, queues, totals
from .failure_counts import failure_changes

# Each count is kept at every width, so that any range is read from a bounded number of rows.
BUCKET_WIDTHS_S = (60, 600, 3600, 86_400)

# The prefix of the totals that count each service's loss reports that name no queue.
UNPLACED_LOSSES = "losses with no queue by "
_MINUTE = 60 * SECOND
_TRAFFIC: dict[str, VersionFigure] = {"send": "sends", "receive": "deliveries"}

decode_counts = msgpack.Decoder(dict[str, int]).decode
decode_queue = msgpack.Decoder(tuple[Queue, QueueFacts]).decode

_TOTALS = (
    select(*totals.c["body", "epoch", "revision"]).where(totals.c.team == bindparam("team")).with_for_update()
)
_QUEUES = locking(queues.c.queue_id, queues.c.body)
_BUCKETS = (
    select(*buckets.c["width_s", "start_s", "queue_id", "body", "arrived_s"])
    .where(
        buckets.c.team == bindparam("team"),
        buckets.c.width_s.in_(BUCKET_WIDTHS_S),
        buckets.c.start_s.in_(KEYS),
        buckets.c.queue_id.in_(bindparam("queue_ids", expanding=True)),
    )
    .order_by(*buckets.primary_key)
    .with_for_update()
)


class Counters:
    """Collects the changes of one transaction, so that each row is written once."""

    def __init__(self, team: str, replaying: bool = False) -> None:
        self.team, self._replaying = team, replaying
        self.totals: Counter[str] = Counter()
        self.settings: dict[Queue, dict[str, Any]] = {}
        self._counts: defaultdict[tuple[str, tuple[str, str], int, str], int] = defaultdict(int)
        self._by_client: dict[tuple[str, tuple[str, str], str, str | None, str | None], list[Step]] = {}
        self._kinds: list[str] = []
        self._statuses: list[Status] = []
        self._observed: defaultdict[Queue, list[Step]] = defaultdict(list)
        self._moves: set[tuple[Queue, str]] = set()

    def count_message(
        self, digest: Digest, message_counts: Iterable[tuple[str, str, int]], change: int
    ) -> None:
        """Adds a message's counts to its queues, or with `change=-1` takes them out again."""
        counts, locations = self._counts, digest.queues
        for name, figure, time in message_counts:
            counts[name, locations.get(name) or digest.queue(name)[1:], time // _MINUTE, figure] += change
        if digest.unjoined_settles:
            self.totals["unjoined_settles"] += change * digest.unjoined_settles

    def note_steps(self, digest: Digest, steps: Iterable[Step]) -> None:
        kinds, by_client = self._kinds, self._by_client
        for step in steps:
            kind = step.kind
            kinds.append(kind)
            if kind not in ROLES:
                continue
            name, location = step.queue, digest.queues[step.queue]
            key = name, location, kind, step.service_name, step.service_version
            if key in by_client:
                by_client[key].append(step)
            else:
                by_client[key] = [step]
        # Any step may be the first to give their queue's region and account, so all are noted again.
        for each in observed_alone(digest) if digest.observed else ():
            self._observed[digest.queue(queue_of(each.last, digest))] += each.first, each.last
        if digest.dlq_sources or len(digest.queues) > 1:
            source = digest.source_queue
            for name in digest.by_queue.keys() - {source}:
                self._moves.add((digest.queue(name), digest.dlq_sources.get(name, source)))

    def count_failures(
        self, digest: Digest, stored: Mapping[bytes, Delivery], steps: Iterable[Step], sign: int
    ) -> None:
        """Counts the deliveries that these new steps make failed, or with `sign=-1` takes them out again."""
        for receive, change in failure_changes(stored, steps):
            self._count_step(digest, receive, "failed", sign * change)

    def undo_traffic(self, digest: Digest, steps: Iterable[Step]) -> None:
        """Takes back the sends and deliveries that `note_steps` has counted."""
        for step in steps:
            if step.kind in _TRAFFIC:
                self._count_step(digest, step, _TRAFFIC[step.kind], -1)

    def _count_step(self, digest: Digest, step: Step, figure: VersionFigure, change: int) -> None:
        name = figure_name(figure, step.service_name, step.service_version)
        self._counts[step.queue, digest.queues[step.queue], step.time // _MINUTE, name] += change

    def note_status(self, status: Status) -> None:
        if status.queue is None:
            if status.lost_spans and not gap_of(status).outcomes_only:
                self.totals[UNPLACED_LOSSES + (status.service_name or "")] += 1
            return
        if status.kind != "probe":
            self._statuses.append(status)
        for figure in ("polls", "empty_polls", "failed_polls", "lost_spans"):
            if number := getattr(status, figure):
                self._counts[status.queue.name, status.queue[1:], status.period[1] // _MINUTE, figure] += (
                    number
                )

    def write(self, tx: Transaction, new_epoch: bool = False) -> int:
        """Writes the changes, and returns the team's new revision. Erasing a key or queue needs a new epoch.

        Call it last in the transaction, since every server needs to lock these rows.
        """
        revision = self._write_totals(tx, new_epoch)
        self._write_queues(tx, revision)
        self._write_buckets(tx)
        return revision

    def _write_totals(self, tx: Transaction, new_epoch: bool) -> int:
        self.totals.update(self._kinds)
        stored, *last = tx.connection.execute(_TOTALS, {"team": self.team}).first() or (None, *NO_REVISION)
        revision = Revision(*last).next()
        if new_epoch or stored is None:
            revision = revision.in_new_epoch()
        row = self.team, _added(stored, self.totals), *revision
        (tx.insert if stored is None else tx.upsert)(totals, [row])
        return revision.number

    def _write_queues(self, tx: Transaction, revision: int) -> None:
        touched = {Queue(name, *location) for name, location in {key[:2] for key in self._counts}}
        touched |= {Queue(key[0], *key[1]) for key in self._by_client} | {queue for queue, _ in self._moves}
        touched |= {status.queue for status in self._statuses if status.queue}
        touched |= self.settings.keys() | self._observed.keys()
        ids = {queue: id_of(queue) for queue in touched}
        found = rows_for(tx.connection, _QUEUES, sorted(ids.values()), team=self.team)
        stored = dict(decode_queue(row.body) for row in found)
        facts = {queue: stored.get(queue) or QueueFacts() for queue in touched}
        for (name, location, kind, *release), steps in self._by_client.items():
            times, figure = [step.time for step in steps], figure_name(_TRAFFIC[kind], *release)
            minutes, its_facts = Counter([time // _MINUTE for time in times]), facts[Queue(name, *location)]
            for minute, number in minutes.items():
                self._counts[name, location, minute, figure] += number
            for step in _extremes(steps, times):
                its_facts.note_step(step)
            if not self._replaying:
                its_facts.note_arrival(steps, min(times), time_ns())
            if kind == "receive":
                active = [(minute * _MINUTE, minute * _MINUTE) for minute in minutes]
                its_facts.activity = its_facts.activity.including(active)
                if any(client.via_lambda for client in its_facts.clients):
                    its_facts.note_lambda_waits(steps)
        for status in self._statuses:
            if status.queue:
                facts[status.queue].note_status(status)
                # A replay is not in order of time, and the stored facts already reflect these records.
                if not self._replaying:
                    facts[status.queue].note_liveness(status)
        for queue, steps in self._observed.items():
            for step in steps:
                facts[queue].note_observed(step)
        for queue, source in self._moves:
            facts[queue].dead_letter_sources.add(source)
        for queue, changes in self.settings.items():
            facts[queue].settings = structs.replace(facts[queue].settings, **changes)
        rows = {queue: (self.team, ids[queue], encode((queue, facts[queue])), revision) for queue in touched}
        tx.upsert(queues, [rows[queue] for queue in stored])
        tx.insert(queues, sorted(rows[queue] for queue in touched - stored.keys()))

    def _write_buckets(self, tx: Transaction) -> None:
        minutes: defaultdict[tuple[Queue, int], dict[str, int]] = defaultdict(dict)
        for (name, location, minute, figure), change in self._counts.items():
            if change:
                minutes[Queue(name, *location), minute * 60][figure] = change
        changes: defaultdict[tuple[int, int, int], Counter[str]] = defaultdict(Counter)
        for (queue, second), figures in minutes.items():
            queue_id = id_of(queue)
            for width in BUCKET_WIDTHS_S:
                changes[width, second - second % width, queue_id].update(figures)
        starts, queue_ids = sorted({key[1] for key in changes}), sorted({key[2] for key in changes})
        found = rows_for(tx.connection, _BUCKETS, starts, team=self.team, queue_ids=queue_ids)
        stored, rows, now_s = {row[:3]: row[3:] for row in found}, {}, arrival_s(time_ns())
        for key in sorted(changes):
            body, arrived_s = stored.get(key, (None, None))
            rows[key] = self.team, *key, _added(body, changes[key]), arrived_s if self._replaying else now_s
        tx.upsert(buckets, [row for key, row in rows.items() if key in stored])
        tx.insert(buckets, [row for key, row in rows.items() if key not in stored])


def _added(stored: bytes | None, changes: Counter[str]) -> bytes:
    counts = decode_counts(stored) if stored else {}
    for name, change in changes.items():
        if total := counts.get(name, 0) + change:
            counts[name] = total
        else:
            counts.pop(name, None)
    return encode(counts)


def _extremes(steps: list[Step], times: list[int]) -> list[Step]:
    """Returns those of one client's steps that can change its queue's facts."""
    chosen = [steps[times.index(min(times))], steps[times.index(max(times))]]
    if steps[0].kind == "receive":
        newest = max([step.sent_timestamp_ms or 0 for step in steps])
        chosen += [step for step in steps if step.sent_timestamp_ms == newest]
    return chosen
