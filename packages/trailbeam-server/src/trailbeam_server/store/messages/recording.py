"""Stores a team's new records, and all that is derived from them, in one transaction."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import bindparam, select

from trailbeam_server.timeline.findings import candidate_codes, digest_of, recorded_trouble
from trailbeam_server.timeline.model.arrival import arrival_s, unsent_id
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.response.queue_counts import counts_of
from trailbeam_server.timeline.rules.conditions import stored_status_of
from trailbeam_server.timeline.rules.delivery import by_handle
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.links import digest_links, step_links

from ..database import KEYS, ConflictError, Transaction, locking, rows_for
from ..packing import MAX_INLINE_STEPS, encode, id_of, pack, unpack_digest, unpack_steps
from ..schema import handles, links, messages, status_records
from .copy_clues import encode_clues
from .counters import Counters
from .filter_key import filter_key_of
from .long_messages import LongMessage
from .reorderings import log_reorderings
from .stored_keys import KeyUse, write_filter_keys
from .tombstones import drop_erased_spans

_NULLS = None, None, None, None, None
_NOT_STORED = None, 0, b"", 0, 0, 0
_NO_TROUBLE = None, (None, None, None)
LOCK_HANDLES = locking(handles.c.handle, handles.c.message_id, handles.c.waiting)
_MESSAGES = locking(
    messages.c.message_id,
    messages.c.step_count,
    messages.c.body,
    messages.c.filter_key_id,
    messages.c.first_seen,
    messages.c.last_seen,
)
_STATUSES = select(status_records.c.span).where(
    status_records.c.team == bindparam("team"), status_records.c.span.in_(KEYS)
)


class Recording:
    """Writes the records of one team.

    To avoid deadlocks, every writer locks handles, then messages, then counters.
    """

    def __init__(self, tx: Transaction, team: str, replaying: bool = False) -> None:
        self._tx, self._team = tx, team
        self._arrived_s = arrival_s(time.time_ns())
        self._counters = Counters(team, replaying)
        self._filter_keys: dict[int, KeyUse] = {}
        self._links_added: list[tuple[str, int, int, str]] = []
        self._links_dropped: list[tuple[str, int, int, str]] = []
        self._reordered: list[tuple[str, int, int, int]] = []
        self.repeats: list[Step | Status] = []

    def record(self, steps: Sequence[Step], statuses: Sequence[Status]) -> None:
        self.store(steps, statuses)
        self.count()

    def count(self) -> None:
        """Writes the counters. Other servers that write for this team wait from here until the commit."""
        revision = self._counters.write(self._tx)
        write_filter_keys(self._tx, self._team, self._filter_keys, revision)
        if self._reordered:
            log_reorderings(self._tx, self._team, self._reordered, time.time_ns())

    def store(self, steps: Sequence[Step], statuses: Sequence[Status]) -> None:
        by_message: dict[str, list[Step]] = {}
        owners: dict[bytes, str] = {}
        without_id: dict[bytes, list[Step]] = {}
        for step in steps:
            message_id = step.message_id
            if message_id is not None:
                if message_id in by_message:
                    by_message[message_id].append(step)
                else:
                    by_message[message_id] = [step]
                if step.kind == "receive" and step.handle is not None:
                    owners[step.handle] = message_id
            elif step.kind == "send" or step.handle is None:
                by_message.setdefault(unsent_id(step.span_id), []).append(step)
            else:
                without_id.setdefault(step.handle, []).append(step)
        self._join(owners, without_id, by_message)
        self._record_messages(by_message)
        self._record_statuses(statuses)
        self._tx.delete(links, self._links_dropped)
        self._tx.insert_missing(links, sorted(self._links_added))

    def _join(
        self, owners: dict[bytes, str], without_id: dict[bytes, list[Step]], by_message: dict[str, list[Step]]
    ) -> None:
        """Assigns each step that has no message ID to the message whose receive has the same handle."""
        keys = sorted(owners.keys() | without_id.keys())
        stored = {row[0]: row for row in rows_for(self._tx.connection, LOCK_HANDLES, keys, team=self._team)}
        new: list[tuple[Any, ...]] = []
        changed: list[tuple[Any, ...]] = []
        for handle in keys:
            if handle not in stored and handle not in without_id:
                new.append((self._team, handle, owners[handle], None, None))
                continue
            _, known_owner, body = stored.get(handle, (None, None, None))
            owner = known_owner or owners.get(handle)
            waited = unpack_steps(body) if body else []
            arrived = self._without_repeats(without_id.get(handle, ()), _spans(waited))
            rows = changed if handle in stored else new
            if owner is None:
                waiting = waited + arrived
                rows.append((self._team, handle, None, pack(waiting), time.time_ns()))
                self._counters.totals.update(step.kind for step in arrived)
                self._counters.totals["unjoined_settles"] += len(arrived)
                continue
            if known_owner is None:
                rows.append((self._team, handle, owner, None, None))
            # They are counted again when they are added to the message.
            self._counters.totals.subtract(step.kind for step in waited)
            self._counters.totals["unjoined_settles"] -= len(waited)
            if waited or arrived:
                by_message.setdefault(owner, []).extend(waited + arrived)
        self._tx.insert(handles, new)
        self._tx.upsert(handles, changed)

    def _record_messages(self, by_message: dict[str, list[Step]]) -> None:
        ids = sorted(by_message)
        stored = {row[0]: row for row in rows_for(self._tx.connection, _MESSAGES, ids, team=self._team)}
        unknown = [message_id for message_id in ids if message_id not in stored]
        self.repeats += drop_erased_spans(self._tx, self._counters, by_message, unknown)
        new: list[tuple[Any, ...]] = []
        changed: list[tuple[Any, ...]] = []
        for message_id in ids:
            _, step_count, body, key_id, first_seen, last_seen = stored.get(message_id, _NOT_STORED)
            if row := self._add_steps(message_id, step_count, body, by_message[message_id]):
                (changed if step_count else new).append(row)
                if step_count and (row[4] != last_seen or row[3] != first_seen):
                    self._reordered.append((message_id, key_id, first_seen, last_seen))
        self._tx.upsert(messages, changed)
        # A send and its receive often reach two servers at once. Retrying only those rows saves the commit.
        taken = {row[1] for row in self._tx.try_insert(messages, new)}
        if taken:
            self._links_added = [row for row in self._links_added if row[-1] not in taken]
            self._record_messages({id_: self._undo_counts(by_message[id_]) for id_ in taken})

    def _undo_counts(self, steps: list[Step]) -> list[Step]:
        """Takes back the counts of a message that another server inserted first, and returns its steps."""
        steps = list({step.trace_id + step.span_id: step for step in reversed(steps)}.values())[::-1]
        if len(steps) > MAX_INLINE_STEPS:
            raise ConflictError
        digest = digest_of(steps)
        self._counters.count_message(digest, counts_of(digest), -1)
        self._counters.totals["messages"] -= not digest.unsent
        self._counters.totals.subtract(step.kind for step in steps)
        self._counters.count_failures(digest, {}, steps, -1)
        self._counters.undo_traffic(digest, steps)
        return steps

    def _add_steps(
        self, message_id: str, step_count: int, body: bytes, steps: list[Step]
    ) -> tuple[Any, ...] | None:
        """Returns the message's new row, or None if every step was a duplicate."""
        team, counters = self._team, self._counters
        before: Digest | None = None
        if step_count > MAX_INLINE_STEPS:
            all_steps: list[Step] = []
            steps = self._without_repeats(steps, LongMessage(self._tx, team, message_id).known_spans(steps))
        else:
            all_steps = unpack_steps(body) if step_count else []
            steps = self._without_repeats(steps, _spans(all_steps))
        if not steps:
            return None
        old_links: set[tuple[str, int]] = set()
        if step_count:
            before = digest_of(all_steps) if all_steps else unpack_digest(step_count, body)
            counters.count_message(before, counts_of(before), -1)
            old_links = digest_links(before)
        is_long = step_count > MAX_INLINE_STEPS
        old_deliveries = LongMessage(self._tx, team, message_id).deliveries(steps) if is_long else None
        step_count += len(steps)
        all_steps += steps
        if step_count <= MAX_INLINE_STEPS:
            digest, body = digest_of(all_steps), pack(all_steps)
        else:
            digest = LongMessage(self._tx, team, message_id).add(
                all_steps, before if len(all_steps) == len(steps) else None
            )
            body = pack(digest)
        counts = counts_of(digest)
        counters.count_message(digest, counts, 1)
        counters.note_steps(digest, steps)
        if digest.failure_times:
            if old_deliveries is None:
                old_deliveries = by_handle(all_steps[: -len(steps)])
            counters.count_failures(digest, old_deliveries, steps, 1)
        if before is None and (digest.by_queue or not digest.unsent):
            counters.totals["messages"] += 1
        new_links = digest_links(digest)
        if old_links or new_links:
            self._links_dropped += link_rows(team, message_id, old_links - new_links)
            self._links_added += link_rows(team, message_id, new_links - old_links)
        for step in steps:
            if permanent := step_links(step):
                self._links_added += link_rows(team, message_id, permanent)
        stored_status, columns = stored_status_of(digest)
        candidates = candidate_codes(digest)
        trouble, failures = recorded_trouble(digest, candidates) or _NO_TROUBLE
        id_, key = filter_key_of(team, digest, stored_status, columns.first_seen, counts, candidates, trouble)
        first_seen, last_seen, due, receive_count = columns[:4]
        if (use := self._filter_keys.get(id_)) is None:
            self._filter_keys[id_] = KeyUse(key, first_seen, last_seen)
        elif first_seen < use.earliest or last_seen > use.latest:
            use.earliest, use.latest = min(use.earliest, first_seen), max(use.latest, last_seen)
        open_due, rest = (None, _NULLS) if stored_status == "closed" else (due, columns[4:])
        row = team, message_id, id_, first_seen, last_seen, open_due, receive_count, step_count, body
        clues = None if key.current == key.source else encode_clues(digest)
        return *row, *rest, *failures, clues, self._arrived_s

    def _record_statuses(self, records: Sequence[Status]) -> None:
        keys = [record.span_id + record.trace_id for record in records]
        known = {row.span for row in rows_for(self._tx.connection, _STATUSES, keys, team=self._team)}
        rows = []
        for key, record in zip(keys, records, strict=True):
            if key in known:
                self.repeats.append(record)
                continue
            known.add(key)
            rows.append((self._team, key, record.kind, record.period[1], encode(record), self._arrived_s))
            self._counters.note_status(record)
        self._tx.insert(status_records, sorted(rows))

    def _without_repeats(self, steps: Iterable[Step], known: set[bytes]) -> list[Step]:
        unseen = []
        for step in steps:
            span = step.trace_id + step.span_id
            if span in known:
                self.repeats.append(step)
            else:
                known.add(span)
                unseen.append(step)
        return unseen


def _spans(steps: Iterable[Step]) -> set[bytes]:
    return {step.trace_id + step.span_id for step in steps}


def link_rows(
    team: str, message_id: str, found: Iterable[tuple[str, int]]
) -> list[tuple[str, int, int, str]]:
    return [(team, id_of(link), at, message_id) for link, at in found]
