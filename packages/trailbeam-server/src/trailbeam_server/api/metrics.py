"""The Prometheus endpoint. No label names a process or a message, which keeps the number of series small."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from trailbeam_server.problems.answers import Problem
from trailbeam_server.store.reports import QueueReport
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.response.queue_display import QueueHealth
from trailbeam_server.timeline.rules.stuck import StuckReason

from .endpoint import Caller, Endpoint
from .parameters import Parameters

WINDOW = 15 * 60 * SECOND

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

_Sample = tuple[str, dict[str, str], float]


class _Scrape(Collector):
    def __init__(self, samples: Iterable[_Sample]) -> None:
        self._families = {
            name: Metric(f"trailbeam_{name}", meaning, type_)
            for type_, meanings in (("gauge", _GAUGES), ("counter", _COUNTERS))
            for name, meaning in meanings.items()
        }
        for name, labels, value in samples:
            family = self._families[name]
            family.add_sample(family.name + ("_total" if name in _COUNTERS else ""), labels, value)

    def collect(self) -> Iterable[Metric]:
        return self._families.values()


def metrics(caller: Caller, params: Parameters) -> str:
    """Figures for alerts, in Prometheus's text format."""
    samples = (
        (name, {"team": team, **labels}, value)
        for team in caller.teams
        for name, labels, value in _team_samples(replace(caller, teams=(team,)))
    )
    return generate_latest(_Scrape(samples)).decode()


def _team_samples(caller: Caller) -> Iterator[_Sample]:
    with caller.read() as reader:
        since = reader.now - WINDOW
        report, totals, losses = (
            reader.queues(since, reader.now, series=False),
            reader.totals(),
            reader.losses(since),
        )
        problems = defaultdict(list)
        for each in reader.problems().problems:
            if each.status == "open":
                problems[each.queue, each.region, each.account].append(each)
    for queue in report.queues:
        samples = _queue_samples(queue, problems[queue.name, queue.region, queue.account])
        location = {"queue": queue.name, "region": queue.region or "", "account": queue.account or ""}
        yield from ((f"queue_{name}", location | labels, value) for name, labels, value in samples)
    yield "recent_lost_records", {}, sum(loss.spans + loss.calls for loss in losses)
    yield "store_refusing_writes", {}, int(caller.service.store.write_failure is not None)
    yield "stored_messages", {}, totals.messages
    yield from (("stored_spans", {"kind": kind}, count) for kind, count in totals.spans.items())
    yield "unjoined_settles", {}, totals.unjoined_settles
    counts = caller.service.ingest.counts(caller.teams)
    yield "ingest_requests", {}, counts.requests
    yield "ingest_refused_requests", {}, counts.refused
    for result in ("inserted", "duplicates", "ignored", "rejected"):
        yield "ingest_spans", {"result": result}, getattr(counts, result)


def _queue_samples(queue: QueueReport, problems: list[Problem]) -> Iterator[_Sample]:
    incidents = [each for each in problems if each.kind == "incident"]
    yield from (("open_risks", {"code": each.code}, 1) for each in problems if each.kind == "risk")
    for health in get_args(QueueHealth):
        yield "health", {"health": health}, int(queue.health == health)
    for severity in ("critical", "warning"):
        yield "open_problems", {"severity": severity}, sum(each.severity == severity for each in incidents)
    if (aws := queue.aws) and aws.as_of:
        yield "aws_read_timestamp_seconds", {}, datetime.fromisoformat(aws.as_of).timestamp()
        for state in () if aws.stale else ("visible", "in_flight", "delayed"):
            yield "aws_messages", {"state": state}, getattr(aws, state)
    if queue.aws_only:
        return
    yield "lost_messages", {}, sum(each.by_work_status.get("lost", 0) for each in incidents)
    for figure in _FIGURES:
        yield f"recent_{figure}", {}, getattr(queue, figure)
    for reason in get_args(StuckReason):
        yield "stuck_messages", {"reason": reason}, queue.stuck_counts.by_reason.get(reason, 0)
    yield "overdue_messages", {}, queue.stuck_counts.held_overdue
    yield "oldest_message_age_seconds", {}, queue.oldest.age_s if queue.oldest else 0
    if queue.fifo:
        yield "blocked_groups", {}, len(queue.blocked_groups)
    if queue.last_polled:
        yield "last_poll_timestamp_seconds", {}, datetime.fromisoformat(queue.last_polled).timestamp()
    for name, percentiles in (("wait", queue.wait), ("handling", queue.handling)):
        if percentiles.p95_ms is not None:
            yield f"recent_{name}_p95_seconds", {}, percentiles.p95_ms / 1000


ENDPOINTS = [Endpoint("/metrics", metrics, media_type="text/plain; version=0.0.4")]
