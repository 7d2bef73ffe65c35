"""Reads what one problem's page adds: its time series, examples, a failed call tree and common tags."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import structs

from trailbeam_server.lists.filters import may_be_in_problem
from trailbeam_server.lists.query import MessageQuery
from trailbeam_server.problems.answers import FailedCallTree, Problem, ProblemDetail, ProblemPoint
from trailbeam_server.problems.tags import common_tags
from trailbeam_server.timeline.findings import problem_id
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.model.times import DAY, SECOND, iso
from trailbeam_server.timeline.response.summary import Summary

from ..database import rows_for
from ..messages.counters import BUCKET_WIDTHS_S
from ..messages.long_messages import latest_deliveries
from ..packing import MAX_INLINE_STEPS, unpack_steps
from ..queries.lists import list_messages
from ..queries.snapshot import MESSAGES_BY_ID, Snapshot
from ..traces.reader import TeamTraces
from .counting import Counting

MAX_POINTS = 180
MAX_EXAMPLES = 10
# Tags are counted in this many of the problem's latest messages, and in as many others.
SAMPLE_SIZE = 500
# Other messages are compared with the problem's if they were active within this of its failures.
_MEANWHILE = 600 * SECOND
_MAX_SEARCHED_FOR_TREE = 50


def detail_of(snapshot: Snapshot, problem: Problem) -> ProblemDetail:
    first, last = _nanoseconds(problem.first_seen), _nanoseconds(problem.last_seen)
    width_s = next(
        (each for each in BUCKET_WIDTHS_S if last - first < MAX_POINTS * each * SECOND),
        -(-(last - first) // (MAX_POINTS * DAY)) * 86_400,
    )
    sample = _listed(snapshot, SAMPLE_SIZE, problem=problem.id) if problem.messages else []
    meanwhile = {
        "source_queue": Queue(problem.queue),
        "region": problem.region,
        "account": problem.account,
        "from": max(0, first - _MEANWHILE),
        "to": last + _MEANWHILE,
    }
    others = [
        each
        for each in (_listed(snapshot, 2 * SAMPLE_SIZE, **meanwhile) if any(e.tags for e in sample) else ())
        if each.problem_id != problem.id and each.team == problem.team
    ]
    return ProblemDetail(
        **structs.asdict(problem),
        bucket_s=width_s,
        series=_series(snapshot, problem, width_s * SECOND),
        examples=_examples(snapshot, problem, sample),
        succeeded_examples=_already_succeeded(snapshot, problem),
        failed_call_tree=_failed_call_tree(snapshot, problem, sample[:_MAX_SEARCHED_FOR_TREE]),
        tags=common_tags(sample, others),
        tags_sampled=len(sample),
    )


def _nanoseconds(time: str) -> int:
    return int(datetime.fromisoformat(time).timestamp()) * SECOND


def _listed(snapshot: Snapshot, limit: int, **filters: Any) -> list[Summary]:
    query = MessageQuery({name: value for name, value in filters.items() if value is not None})
    return [each.summary for each in list_messages(snapshot, query, limit, None).messages]


def _series(snapshot: Snapshot, problem: Problem, width: int) -> list[ProblemPoint]:
    keys = {id_: key for id_, key in snapshot.filter_keys.items() if may_be_in_problem(key, problem.id)}
    counts: Counter[int] = Counter()
    for (queue, cause), tally in Counting(snapshot, problem.team, keys, width=width).run().tallies.items():
        if problem_id(problem.team, queue, cause) == problem.id:
            for time, number in tally.by_last_failure.items():
                counts[time // width] += number
    if not counts:
        return []
    first = min(_nanoseconds(problem.first_seen) // width, *counts)
    return [ProblemPoint(iso(period * width), counts[period]) for period in range(first, max(counts) + 1)]


def _examples(snapshot: Snapshot, problem: Problem, sample: Sequence[Summary]) -> list[Summary]:
    chosen = []
    for status in problem.by_work_status:
        sampled = [each for each in sample if each.work_status == status]
        chosen += sampled[:1] or _listed(snapshot, 1, problem=problem.id, work_status=(status,))
    return list({each.message_id: each for each in (*chosen, *sample)}.values())[:MAX_EXAMPLES]


def _already_succeeded(snapshot: Snapshot, problem: Problem) -> list[Summary]:
    if not problem.succeeded_dead_letters:
        return []
    return _listed(snapshot, MAX_EXAMPLES, problem=problem.id, work_status=("dead_lettered",), succeeded=True)


def _failed_call_tree(
    snapshot: Snapshot, problem: Problem, sample: Sequence[Summary]
) -> FailedCallTree | None:
    """Returns the call tree of the latest delivery that failed with the problem's error, if any is stored."""
    ids = [each.message_id for each in sample]
    failures = [
        (step.time, step.handle, row.message_id)
        for row in rows_for(snapshot.connection, MESSAGES_BY_ID, ids, team=problem.team)
        for step in _latest_steps(snapshot, row, problem.queue)
        if step.handle
        and step.outcome not in (None, "success")
        and (step.queue, step.error_type) == (problem.queue, problem.error_type)
    ]
    trees = TeamTraces(snapshot, problem.team).call_trees({handle for _, handle, _ in failures})
    for _, handle, message_id in sorted(failures, reverse=True):
        for trace_id, path in trees.get(handle, ()):
            return FailedCallTree(message_id, trace_id.hex(), path)
    return None


def _latest_steps(snapshot: Snapshot, row: Any, queue: str) -> list[Step]:
    """Returns the steps of a row of `messages`, or of a long one only its latest deliveries on this queue."""
    if row.step_count <= MAX_INLINE_STEPS:
        return unpack_steps(row.body)
    deliveries = latest_deliveries(snapshot.connection, row.team, row.message_id, [queue])
    return [step for delivery in deliveries for step in delivery.steps]
