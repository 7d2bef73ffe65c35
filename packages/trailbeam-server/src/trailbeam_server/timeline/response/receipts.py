"""What the API says about a message of which only a receipt is left."""

from collections.abc import Sequence

from msgspec import Struct

from ..findings.phrases import listed
from ..model.receipt import Receipt
from ..model.times import duration, iso
from ..rules.work import WorkStatus
from .notices import Notice
from .status_display import StatusDisplay
from .summary import Tag
from .view import Edges, Timeline

WENT_THROUGH = "went through once; details erased"


class ErasedMessage(Struct):
    """A receipt. Its message was delivered once and deleted, and retention has erased its steps."""

    message_id: str
    team: str
    queue: str
    region: str | None
    account: str | None
    first_seen: str
    received: str
    last_seen: str
    tags: list[Tag]


def erased_message(receipt: Receipt, team: str) -> ErasedMessage:
    name, region, account = receipt.queue
    times = iso(receipt.first_seen), iso(receipt.received), iso(receipt.last_seen)
    tags = [Tag(*pair) for pair in receipt.tags]
    return ErasedMessage(receipt.message_id, team, name, region or None, account or None, *times, tags)


def sentence_about(erased: Sequence[ErasedMessage], more: bool) -> str:
    """Sums up the receipts that a search found, latest first."""
    if len(erased) == 1 and not more:
        return f"Message {erased[0].message_id} on {erased[0].queue} {WENT_THROUGH}."
    queues = listed(sorted({each.queue for each in erased}))
    return f"{'At least ' if more else ''}{len(erased):,} messages on {queues} each {WENT_THROUGH}."


def work_status_of(receipt: Receipt) -> WorkStatus:
    return "done" if receipt.done else "unknown"


def display_of(receipt: Receipt) -> StatusDisplay:
    return StatusDisplay("Went through once", "good" if receipt.done else "plain", "details erased")


def what_is_known(receipt: Receipt) -> str:
    took = duration(max(0, receipt.last_seen - receipt.received))
    text = f"It was received at {iso(receipt.received)} and deleted, and its last step came {took} later."
    return text if receipt.done else f"{text} Its records did not show that its work was done."


def timeline_of_receipt(receipt: Receipt, team: str) -> Timeline:
    erased = erased_message(receipt, team)
    return Timeline(
        message_id=erased.message_id,
        team=team,
        state="deleted_inferred" if receipt.via_lambda else "deleted",
        work_status=work_status_of(receipt),
        continued_as=None,
        source_queue=erased.queue,
        current_queue=erased.queue,
        region=erased.region,
        account=erased.account,
        in_dead_letter_queue=False,
        dead_letter_queue_move=None,
        probable_dead_letter_queue=None,
        send_observed=receipt.send_observed,
        deliveries=1,
        successful_deliveries=int(receipt.done),
        first_seen=erased.first_seen,
        first_seen_clock="host" if receipt.send_observed else "sqs",
        last_seen=erased.last_seen,
        consumers=[],
        tags=erased.tags,
        finding_codes=[],
        problem_id=None,
        stuck_reason=None,
        visibility_expired=None,
        needs_attention=False,
        display=display_of(receipt),
        answer=f"It {WENT_THROUGH}.",
        findings=[],
        related=[],
        notices=[Notice("steps_erased", f"{what_is_known(receipt)} Retention has erased its steps.")],
        concurrent_groups=0,
        groups=[],
        events=[],
        folds=[],
        omitted_events=[],
        next_from_event=None,
        delivery_details=[],
        order=Edges([], [], {}, True),
        details_erased=True,
    )
