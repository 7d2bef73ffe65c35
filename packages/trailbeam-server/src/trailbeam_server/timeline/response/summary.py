"""A message's summary: one row of a list, and the first fields of its timeline."""

from typing import Literal

from msgspec import Struct, field

from ..findings import Cause, Message, finding_codes, problem_id_of
from ..model.times import iso
from ..rules.context import ReadContext
from ..rules.digest import Digest
from ..rules.state import State, state_of
from ..rules.stuck import StuckReason
from ..rules.work import WorkStatus
from .status_display import StatusDisplay, needs_attention, status_display

DuplicateReason = Literal["received_more_than_once", "succeeded_more_than_once"]


class Move(Struct, frozen=True):
    from_: str = field(name="from")
    to: str
    source: Literal["sqs_dlq_source", "queue_changed"]


class Process(Struct, frozen=True):
    client_id: str | None
    service_name: str | None


class Tag(Struct, frozen=True):
    key: str
    value: str


class Summary(Struct):
    message_id: str
    team: str
    state: State
    work_status: WorkStatus
    continued_as: str | None  # the message that carries on its work: a task's retry or a redrive's copy
    source_queue: str
    current_queue: str
    region: str | None
    account: str | None
    in_dead_letter_queue: bool
    dead_letter_queue_move: Move | None
    probable_dead_letter_queue: str | None  # where SQS has probably moved it, unseen, if that queue is known
    send_observed: bool
    deliveries: int
    successful_deliveries: int
    first_seen: str
    first_seen_clock: Literal["host", "sqs"]
    last_seen: str
    consumers: list[Process]
    tags: list[Tag]
    finding_codes: list[str]
    problem_id: str | None  # for /api/problems/{id}
    stuck_reason: StuckReason | None  # null once deleted; given however young the message is
    visibility_expired: bool | None  # for `held` alone; assumes SQS's 30 s where the timeout is unknown
    needs_attention: bool  # its work is lost, or it is stuck as failing, dead-lettered or overdue
    display: StatusDisplay


def moves_of(digest: Digest) -> list[Move]:
    """Returns the message's moves to dead-letter queues, in order."""
    moves, previous = [], digest.source_queue
    for queue in digest.route:
        if queue != previous:
            named = digest.dlq_sources.get(queue)
            moves.append(Move(named or previous, queue, "sqs_dlq_source" if named else "queue_changed"))
        previous = queue
    return moves


def duplicate_reasons(digest: Digest) -> list[DuplicateReason]:
    reasons: list[DuplicateReason] = []
    if digest.deliveries > 1:
        reasons.append("received_more_than_once")
        if digest.successful_deliveries > 1:
            reasons.append("succeeded_more_than_once")
    return reasons


def summary_of(message_id: str, digest: Digest, context: ReadContext) -> Summary:
    message = Message(message_id, digest, context)
    return summarize(message, finding_codes(message))


def summarize(message: Message, codes: list[str], cause: Cause | None = None) -> Summary:
    """Returns the summary, given the message's finding codes and any `fixed_cause`."""
    digest, context, queue, stuck = message.digest, message.context, message.queue, message.stuck
    moves = moves_of(digest)
    dlq = context.dead_letter_queue(queue) if stuck and stuck.moved else None
    state, work = state_of(digest, context), message.work
    return Summary(
        message_id=message.message_id,
        team=context.team,
        state=state,
        work_status=work.status,
        continued_as=work.continued_as,
        source_queue=digest.source_queue,
        current_queue=queue.name,
        region=queue.region or None,
        account=queue.account or None,
        in_dead_letter_queue=digest.in_dead_letter_queue,
        dead_letter_queue_move=moves[-1] if moves else None,
        probable_dead_letter_queue=dlq.name if dlq else None,
        send_observed=bool(digest.sends),
        deliveries=digest.deliveries,
        successful_deliveries=digest.successful_deliveries,
        first_seen=iso(digest.recorded_first_seen),
        first_seen_clock="sqs" if digest.first_seen_by_sqs else "host",
        last_seen=iso(digest.latest_end),
        consumers=[Process(client or None, service or None) for client, service in sorted(digest.consumers)],
        tags=[Tag(*pair) for pair in sorted(digest.tags)],
        finding_codes=codes,
        problem_id=problem_id_of(message, codes, cause),
        stuck_reason=stuck.reason if stuck else None,
        visibility_expired=stuck.overdue if stuck and stuck.reason == "held" else None,
        needs_attention=needs_attention(stuck, work),
        display=status_display(digest, state, stuck, work),
    )
