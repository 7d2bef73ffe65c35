"""The Prometheus endpoint. No label names a process or a message, which keeps the number of series small."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import get_args

from prometheus_client.utils import floatToGoString

from trailbeam_server.param_types import cursor_of
from trailbeam_server.problems.answers import Problem
from trailbeam_server.store import Reader
from trailbeam_server.store.reports import MAX_QUEUES, QueueFilter, QueuePaging, QueuePosition, QueueReport
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.response.queue_display import QueueHealth
from trailbeam_server.timeline.rules.stuck import StuckReason

from .endpoint import Caller, Endpoint
from .parameters import Parameters

WINDOW = 15 * 60 * SECOND
# The series of `MAX_QUEUES` queues take less than this, unless their names are longer than SQS allows.
MAX_BYTES = 96 * 2**20
_QUEUES_AT_ONCE = 2000

_FIGURES = {
    "sent": "Messages sent",
    "received": "Messages first received",
    "deleted": "Messages deleted",
    "redelivered": "Messages delivered again",
    "succeeded_twice": "Messages that succeeded more than once",
    "possibly_processed_twice": "Messages whose work may have been done twice",
    "dead_lettered": "Messages from this queue that reached a dead-letter queue, or probably did",
    "failed": "Deliveries with a recorded failure",
    "lost": "Messages that left SQS with their work not done",
    "failed_sends": "Sends that SQS refused or did not answer",
    "polls": "Receive calls",
    "empty_polls": "Receive calls that returned no message",
    "failed_polls": "Receive calls that failed",
}
_GAUGES = {
    **{f"queue_recent_{name}": f"{what}, in the last 15 minutes." for name, what in _FIGURES.items()},
    "queue_health": "1 for the queue's health in the last 15 minutes, and 0 for the other two.",
    "queue_open_problems": "Open incidents of warning or worse that are not ignored, by severity.",
    "queue_open_risks": "1 for each open risk that is not ignored, by code.",
    "queue_lost_messages": "Messages whose work is lost, in the queue's open problems.",
    "queue_stuck_messages": "Messages older than --stuck-after and not deleted, by reason.",
    "queue_overdue_messages": "Stuck messages that are held although their visibility timeout has ended.",
    "queue_blocked_groups": "FIFO groups that wait behind an undeleted message.",
    "queue_oldest_message_age_seconds": "The age of the oldest undeleted message, poison messages included.",
    "queue_last_poll_timestamp_seconds": "When a recorded consumer last polled.",
    "queue_aws_messages": "SQS's approximate count, by state. Absent once it is stale.",
    "queue_aws_read_timestamp_seconds": "When `trailbeam sync` last read that count.",
    "queue_recent_wait_p95_seconds": "From send to first receive, in the last 15 minutes.",
    "queue_recent_handling_p95_seconds": "From the start of work to its end, in the last 15 minutes.",
    "omitted_queues": "Queues that have no series, because there are too many. The worst ones keep theirs.",
    "recent_lost_records": "Spans and calls that SDKs reported dropping, in the last 15 minutes.",
    "store_refusing_writes": "1 while the store takes no spans. /api/health gives the cause.",
    "stored_messages": "Messages in the store.",
    "stored_spans": "Message spans in the store, by kind.",
    "unjoined_settles": "Deletes and visibility changes whose receive has not arrived.",
}
_COUNTERS = {
    "ingest_requests": "Ingest requests.",
    "ingest_refused_requests": "Ingest requests that were refused whole.",
    "ingest_spans": "Spans that arrived, by what became of them.",
}

_HEALTHS, _STUCK_REASONS = get_args(QueueHealth), get_args(StuckReason)
_RECENT = {figure: f"recent_{figure}" for figure in _FIGURES}

_Label = tuple[str, str]
_Sample = tuple[str, _Label | None, float]  # its family, any label of its own, and its value


class _Scrape:
    """Writes the text format. `prometheus_client` would take longer than all the rest of a scrape."""

    def __init__(self) -> None:
        self.queues = self.size = 0
        self._families = {
            name: bytearray(
                f"# HELP {_full_name(name)} {meaning}\n# TYPE {_full_name(name)} {type_}\n".encode()
            )
            for type_, meanings in (("gauge", _GAUGES), ("counter", _COUNTERS))
            for name, meaning in meanings.items()
        }

    def add(self, prefix: str, labels: dict[str, str], samples: Iterable[_Sample]) -> None:
        names = tuple(sorted(labels))
        values = tuple([_escaped(labels[name]) for name in names])
        families, size = self._families, 0
        for sample in samples:
            family, template = _line(prefix, names, sample)
            line = template % values
            families[family].extend(line)
            size += len(line)
        self.size += size

    def text(self) -> bytes:
        """Returns the whole text, and frees each part as it goes."""
        whole = io.BytesIO()
        for name in list(self._families):
            whole.write(self._families.pop(name))
        return whole.getvalue()


def _full_name(family: str) -> str:
    return f"trailbeam_{family}{'_total' if family in _COUNTERS else ''}"


def _escaped(value: str) -> bytes:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"").encode()


@lru_cache(maxsize=1024)
def _line(prefix: str, names: tuple[str, ...], sample: _Sample) -> tuple[str, bytes]:
    """Returns a sample's family, and its line with a placeholder for each named label's value."""
    name, own, value = sample
    labels = [(each, "%b") for each in names]
    written = ",".join(f'{label}="{text}"' for label, text in sorted([*labels, own] if own else labels))
    number = floatToGoString(value)  # type: ignore[no-untyped-call]
    return prefix + name, f"{_full_name(prefix + name)}{{{written}}} {number}\n".encode()


def metrics(caller: Caller, params: Parameters) -> bytes:
    """Figures for alerts, in Prometheus's text format."""
    scrape = _Scrape()
    for team in caller.teams:
        of_team = replace(caller, teams=(team,))
        with of_team.read() as reader:
            omitted = _add_queues(scrape, reader, team)
            scrape.add(
                "", {"team": team}, [("omitted_queues", None, omitted), *_team_samples(of_team, reader)]
            )
    return scrape.text()


def _add_queues(scrape: _Scrape, reader: Reader, team: str) -> int:
    """Adds the series of a team's queues. Returns the number of queues that it had to leave out."""
    context, problems, period = reader.context(team), reader.problems(), (reader.now - WINDOW, reader.now)
    room = MAX_QUEUES - scrape.queues
    # Each queue's settings may name one more.
    is_crowded = 2 * len(context.queues) > room and sum(1 for _ in context.known_queues) > room
    paging = QueuePaging("trouble", limit=room + 1) if is_crowded else QueuePaging(limit=_QUEUES_AT_ONCE)
    for added, queue in enumerate(_reports(reader, period, paging)):
        if scrape.queues >= MAX_QUEUES or scrape.size > MAX_BYTES:
            return max(1, reader.queue_totals(QueueFilter(), *period).queues - added)
        place = queue.name, queue.region, queue.account
        its_own = [
            each
            for each in problems.naming(team, queue.name)
            if each.status == "open" and (each.queue, each.region, each.account) == place
        ]
        labels = {
            "team": team,
            "queue": queue.name,
            "region": queue.region or "",
            "account": queue.account or "",
        }
        scrape.add("queue_", labels, _queue_samples(queue, its_own))
        scrape.queues += 1
    return 0


def _reports(reader: Reader, period: tuple[int, int], paging: QueuePaging) -> Iterator[QueueReport]:
    while True:
        page = reader.queue_page(QueueFilter(), *period, paging, series=False)
        yield from page.queues
        if page.next_cursor is None:
            return
        paging = paging._replace(cursor=cursor_of(QueuePosition).parse(page.next_cursor))


def _team_samples(caller: Caller, reader: Reader) -> Iterator[_Sample]:
    totals, losses = reader.totals(), reader.losses(reader.now - WINDOW)
    yield "recent_lost_records", None, sum(loss.spans + loss.calls for loss in losses)
    yield "store_refusing_writes", None, int(caller.service.store.write_failure is not None)
    yield "stored_messages", None, totals.messages
    yield from (("stored_spans", ("kind", kind), count) for kind, count in totals.spans.items())
    yield "unjoined_settles", None, totals.unjoined_settles
    counts = caller.service.ingest.counts(caller.teams)
    yield "ingest_requests", None, counts.requests
    yield "ingest_refused_requests", None, counts.refused
    for result in ("inserted", "duplicates", "ignored", "rejected"):
        yield "ingest_spans", ("result", result), getattr(counts, result)


def _queue_samples(queue: QueueReport, problems: list[Problem]) -> Iterator[_Sample]:
    incidents = [each for each in problems if each.kind == "incident"]
    yield from (("open_risks", ("code", each.code), 1) for each in problems if each.kind == "risk")
    for health in _HEALTHS:
        yield "health", ("health", health), int(queue.health == health)
    for severity in ("critical", "warning"):
        yield "open_problems", ("severity", severity), sum(each.severity == severity for each in incidents)
    if (aws := queue.aws) and aws.as_of:
        yield "aws_read_timestamp_seconds", None, datetime.fromisoformat(aws.as_of).timestamp()
        for state in () if aws.stale else ("visible", "in_flight", "delayed"):
            yield "aws_messages", ("state", state), getattr(aws, state)
    if queue.aws_only:
        return
    yield "lost_messages", None, sum(each.by_work_status.get("lost", 0) for each in incidents)
    for figure, name in _RECENT.items():
        yield name, None, getattr(queue, figure)
    for reason in _STUCK_REASONS:
        yield "stuck_messages", ("reason", reason), queue.stuck_counts.by_reason.get(reason, 0)
    yield "overdue_messages", None, queue.stuck_counts.held_overdue
    yield "oldest_message_age_seconds", None, queue.oldest.age_s if queue.oldest else 0
    if queue.fifo:
        yield "blocked_groups", None, len(queue.blocked_groups)
    if queue.last_polled:
        yield "last_poll_timestamp_seconds", None, datetime.fromisoformat(queue.last_polled).timestamp()
    for name, percentiles in (("wait", queue.wait), ("handling", queue.handling)):
        if percentiles.p95_ms is not None:
            yield f"recent_{name}_p95_seconds", None, percentiles.p95_ms / 1000


ENDPOINTS = [Endpoint("/metrics", metrics, media_type="text/plain; version=0.0.4")]
