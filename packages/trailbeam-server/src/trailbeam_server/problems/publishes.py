"""The problem of a queue that a topic's publishes never reach. `journeys.missing` has the evidence."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from trailbeam_server.journeys.by_queue import Undelivered
from trailbeam_server.journeys.missing import delivery_advice
from trailbeam_server.journeys.nodes import NOT_DELIVERED
from trailbeam_server.timeline.findings import problem_id
from trailbeam_server.timeline.findings.phrases import counted, listed
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import DAY, iso
from trailbeam_server.timeline.rules.context import ReadContext

from .answers import Problem, Status
from .wording import clock, display_of

_CAUSE = "Publishes not delivered"
_REASON = (
    "Work was lost: the queue was subscribed with no filter, and a long poll has since found it empty. "
    "It stays open for 24 hours after a loss, or until a later publish arrives."
)


def publish_problems(found: Iterable[Undelivered], context: ReadContext) -> Iterator[Problem]:
    by_queue: defaultdict[Queue, list[Undelivered]] = defaultdict(list)
    for each in found:
        by_queue[each.subscriber.queue].append(each)
    for queue, some in by_queue.items():
        yield _problem(queue, some, context)


def _problem(queue: Queue, found: Sequence[Undelivered], context: ReadContext) -> Problem:
    publishes = sorted((publish for each in found for publish in each.publishes), key=lambda each: each.time)
    first, last, exact = publishes[0], publishes[-1], all(each.exact for each in found)
    status: Status = "open" if last.time > context.now - DAY else "resolved"
    amount = ("" if exact else "at least ") + counted(len(publishes), "publish", "publishes")
    topics = listed(sorted({each.destination.name for each in publishes}))
    advice = " ".join(dict.fromkeys(delivery_advice(each.subscriber) for each in found))
    return Problem(
        id=problem_id(context.team, queue, NOT_DELIVERED),
        team=context.team,
        code=NOT_DELIVERED.code,
        queue=queue.name,
        region=queue.region or None,
        account=queue.account or None,
        title=f"{_CAUSE}: {amount} to {topics} never arrived since {clock(first.time, context.now)} UTC",
        next_step=f"{advice} Then send that work to the queue again. "
        f"`trailbeam journey {last.id}` shows the latest.",
        severity="critical",
        status=status,
        exact=exact,
        as_of=iso(context.now),
        first_seen=iso(first.time),
        last_seen=iso(last.time),
        display=display_of(_CAUSE, "critical", status, _REASON, {}),
    )
