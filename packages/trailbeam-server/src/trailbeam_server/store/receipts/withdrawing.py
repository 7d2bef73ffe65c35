"""Erases receipts that are no longer wanted, or no longer true."""

from collections.abc import Mapping, Sequence

from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.model.step import Step

from ..database import Transaction
from ..publishes.erased_copies import forget_noted_receipts
from ..traces.kept_tags import leave_tags
from .lookup import StoredReceipts
from .rows import erase_receipts, packed_id, receipt_rows


def withdraw_receipts(tx: Transaction, team: str, chosen: Sequence[Receipt]) -> None:
    forget_noted_receipts(tx, team, chosen)
    erase_receipts(tx, receipt_rows(tx.connection, team, [packed_id(each.message_id) for each in chosen]))


def withdraw_contradicted(tx: Transaction, team: str, steps: Mapping[str, Sequence[Step]]) -> set[str]:
    """Erases the receipts of those messages that have since come back or failed, and returns their IDs.

    Once these steps were erased too, such a receipt would again say that its message went through once.
    """
    untrue = [
        receipt
        for receipt in StoredReceipts(tx.connection, team).by_id(steps)
        if any(_contradicts(step, receipt) for step in steps[receipt.message_id])
    ]
    if untrue:
        leave_tags(tx, team, [[each] for each in untrue])
        withdraw_receipts(tx, team, untrue)
    return {each.message_id for each in untrue}


def _contradicts(step: Step, receipt: Receipt) -> bool:
    return step.time != receipt.received if step.kind == "receive" else step.outcome == "error"
