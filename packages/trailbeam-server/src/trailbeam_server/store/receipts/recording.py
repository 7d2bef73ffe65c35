"""Stores the receipts that `trailbeam import` brings."""

import time
from collections.abc import Sequence

from trailbeam_server.timeline.model.receipt import Receipt

from ..database import Transaction
from ..publishes.erased_copies import note_receipts
from .rows import store_receipts


def record_receipts(tx: Transaction, team: str, arrived: Sequence[Receipt]) -> list[Receipt]:
    """Stores the receipts, and returns those that were stored already."""
    if not arrived:
        return []
    now, firsts = time.time_ns(), {each.message_id: each for each in reversed(arrived)}
    repeats = store_receipts(tx, team, dict.fromkeys(firsts.values(), now), now)
    note_receipts(tx, team, firsts.values())
    return repeats + [each for each in arrived if each is not firsts[each.message_id]]
