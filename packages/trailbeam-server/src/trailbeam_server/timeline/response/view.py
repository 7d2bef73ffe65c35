"""The timeline: everything that the API returns about one message."""

from collections.abc import Callable, Sequence

from msgspec import Struct, field
from msgspec.structs import asdict

from ..findings import (
    Explained,
    Finding,
    Related,
    answer_of,
    digest_of,
    findings_from_digest,
    findings_of,
    related_to,
)
from ..model.step import Step
from ..ordering.history import OrderedHistory
from ..ordering.sources import Source
from ..rules.context import ReadContext
from ..rules.delivery import Delivery
from ..rules.digest import Digest
from .delivery_details import DeliveryDetail, delivery_details
from .events import InferredEvent, StepEvent, events_of
from .folding import Fold, folds_of, omitted_run
from .notices import Notice, notices_of
from .origin import Origin
from .paging import chosen_events, excerpt_notice, omission_notice, runs_between
from .status_display import NOT_RECORDED, StatusDisplay
from .summary import Summary, summary_of


class Group(Struct, gc=False):
    id: int
    concurrent: bool
    events: list[str]


class Edge(Struct, gc=False):
    from_: str = field(name="from")
    to: str
    sources: list[Source]


class Edges(Struct):
    edges: list[Edge]
    conflicts: list[Edge]
    edges_by_source: dict[Source, int]
    edges_complete: bool


class RelatedMessage(Related, frozen=True):
    display: StatusDisplay


class Timeline(Summary):
    """If `omitted_events` has any, `groups`, `delivery_details` and `order.edges` cover only `events`."""

    answer: str
    findings: list[Finding]
    related: list[RelatedMessage]
    notices: list[Notice]
    concurrent_groups: int
    groups: list[Group]
    events: list[StepEvent | InferredEvent]
    folds: list[Fold]
    omitted_events: list[Fold]
    next_from_event: int | None  # where the next page starts; 1 if the answer had only the two ends
    delivery_details: list[DeliveryDetail]
    order: Edges
    origin: Origin | None = None  # the publish that it came from
    details_erased: bool = False  # only its receipt is left, so it has no events


def timeline_of(
    message_id: str,
    steps: Sequence[Step],
    context: ReadContext,
    from_event: int | None = None,
    checkpoint: Callable[[], None] = lambda: None,
) -> Timeline:
    """Builds a message's timeline from all its records: at least one, each once, in any order.

    With `from_event`, it holds one page of events, from that number on. `checkpoint` may raise to stop it.
    """
    history = OrderedHistory(message_id, steps, digest_of(steps), context, checkpoint=checkpoint)
    checkpoint()
    return _timeline(history, findings_of(history), from_event)


def excerpt_of(digest: Digest, latest: Sequence[Delivery]) -> list[Step]:
    """Returns the steps that stand for a message too long to order, given its latest deliveries."""
    observed = {step: None for each in digest.observed for step in (each.first, each.last)}
    return [*digest.sends, *observed, *(step for delivery in latest for step in delivery.steps)]


def timeline_of_excerpt(
    message_id: str, steps: Sequence[Step], digest: Digest, context: ReadContext, spans: int
) -> Timeline:
    """Builds a timeline whose events are the steps from `excerpt_of`. The rest comes from the digest."""
    given = len({step.handle for step in steps if step.kind == "receive"})
    history = OrderedHistory(message_id, steps, digest, context, skipped=digest.deliveries - given)
    found = _timeline(history, findings_from_digest(history), None)
    found.notices.insert(0, excerpt_notice(spans))
    # A fold's counts would leave out the steps that the excerpt lacks.
    found.folds, found.order.edges_complete = [], False
    return found


def _timeline(history: OrderedHistory, explained: Explained, from_event: int | None) -> Timeline:
    summary = summary_of(history.message_id, history.digest, history.context)
    order, ids, total = history.order, history.step_ids, len(history.events)
    chosen = chosen_events(history, explained.findings, from_event)
    events = events_of(history, summary.work_status, chosen)
    given = {event.id for event in events}
    omitted = runs_between(chosen, total)
    groups = [
        Group(number, len(group) > 1, members)
        for number, group in enumerate(order.groups)
        if (members := [id_ for id_ in ids[group.start : group.stop] if id_ in given])
    ]

    def listed(pairs: list[tuple[int, int]]) -> list[Edge]:
        return [Edge(ids[a], ids[b], order.sources(a, b)) for a, b in pairs]

    edges = listed([(a, b) for a, b in order.edges() if ids[b] in given])
    next_page = 1 if from_event is None else from_event + len(chosen)
    return Timeline(
        **asdict(summary),
        answer=answer_of(history, explained),
        findings=explained.findings,
        related=_related_messages(history),
        notices=notices_of(history) + ([omission_notice(len(chosen), total)] if omitted else []),
        concurrent_groups=sum(len(group) > 1 for group in order.groups),
        groups=groups,
        events=events,
        folds=folds_of(events, explained.findings),
        omitted_events=[omitted_run(history, run) for run in omitted],
        next_from_event=next_page if omitted and next_page <= total else None,
        delivery_details=delivery_details(history, given),
        order=Edges(
            edges, listed(order.conflicts), order.edges_by_source, order.edges_complete and not omitted
        ),
    )


def _related_messages(history: OrderedHistory) -> list[RelatedMessage]:
    related, context = related_to(history), history.context
    digests = context.lookup.digests([each.message_id for each in related]) if related else {}
    displays = {id_: summary_of(id_, digest, context).display for id_, digest in digests.items()}
    return [
        RelatedMessage(**asdict(each), display=displays.get(each.message_id, NOT_RECORDED))
        for each in related
    ]
