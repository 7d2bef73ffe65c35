"""Validates and reads the attributes of call spans, which docs/call-spans.md specifies."""

import re
from collections.abc import Callable
from typing import Any, get_args

from trailbeam_server.traces.conventions import first
from trailbeam_server.traces.span import (
    MAX_CALLS,
    Call,
    CallKind,
    Encoding,
    Grouping,
    Slot,
    SlotName,
    SlotState,
    Totals,
)

from ..attributes import flag, integer, keyed_hash, one_of, text
from ..limits import MAX_COUNT, MAX_NAME, MAX_TEXT, RejectedError
from .plain import Attributes

CALLS_SCOPE = "trailbeam.calls"
MAX_SLOT_BYTES = 16 * 2**10
MAX_DELIVERIES = 10_000


def _hex(digits: int) -> Callable[[Any], str]:
    pattern = re.compile(f"[0-9a-fA-F]{{{digits}}}")

    def check(value: Any) -> str:
        if type(value) is not str or not pattern.fullmatch(value):
            raise ValueError(f"{digits} hex digits")
        return value.lower()

    return check


def _each(check: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    def check_all(value: Any) -> list[Any]:
        values = value if type(value) is list else [value]
        if len(values) > MAX_DELIVERIES:
            raise ValueError(f"at most {MAX_DELIVERIES:,} values")
        return list(map(check, values))

    return check_all


def _string(value: Any) -> str:
    if type(value) is not str:
        raise ValueError("a string")
    return value


_number, _count = integer(1, MAX_CALLS), integer(0, MAX_COUNT)
_absent_state = one_of(*(state for state in get_args(SlotState) if state not in ("stored", "expired")))
_SLOT_CHECKS: dict[str, Callable[[Any], Any]] = {
    "": _string,
    ".encoding": one_of(*get_args(Encoding)),
    ".truncated": flag,
    ".bytes": integer(0, 2**63 - 1),
    ".state": _absent_state,
}
_CHECKS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "trailbeam.call.tree": ("tree", _hex(32)),
    "trailbeam.call.number": ("number", _number),
    "trailbeam.call.parent": ("parent", _number),
    "trailbeam.call.parent_name": ("parent_name", text(MAX_TEXT)),
    "trailbeam.call.depth": ("depth", integer(0, MAX_CALLS)),
    "trailbeam.call.attempt": ("attempt", integer(1, MAX_COUNT)),
    "trailbeam.call.grouping": ("grouping", one_of(*get_args(Grouping))),
    "trailbeam.call.kind": ("kind", one_of(*get_args(CallKind))),
    "trailbeam.call.format": ("format", integer(1, 1)),
    "trailbeam.call.open": ("open", _hex(16)),
    "trailbeam.call.slots": ("absence", _absent_state),
    "trailbeam.tree.calls": ("calls", _count),
    "trailbeam.tree.shed": ("shed", _count),
    "trailbeam.tree.lost": ("lost", _count),
    "trailbeam.tree.truncated": ("truncated", flag),
    "messaging.message.id": ("message_ids", _each(text(MAX_NAME))),
    "trailbeam.handle_hash": ("handles", _each(keyed_hash)),
    **{
        f"trailbeam.slot.{slot}{suffix}": (slot + suffix, check)
        for slot in get_args(SlotName)
        for suffix, check in _SLOT_CHECKS.items()
    },
}
# The slots of an attempt, by whether it failed.
_SLOTS: dict[bool, tuple[SlotName, ...]] = {
    False: ("input", "output", "logs"),
    True: ("input", "error", "logs"),
}


def take_call(attributes: Attributes, failed: bool) -> tuple[Call, bytes | None, dict[SlotName, str]]:
    """Removes a call span's own attributes from `attributes`.

    Returns the call, the ID of its final span if the attempt is still open, and its captured values.
    """
    fields = {}
    for key in attributes.keys() & _CHECKS.keys():
        field, check = _CHECKS[key]
        try:
            fields[field] = check(attributes.pop(key))
        except ValueError as error:
            raise RejectedError(f"{key} must be {error}") from None
    for field in ("tree", "number"):
        if field not in fields:
            raise RejectedError(f"trailbeam.call.{field} is required")
    if (fields["number"] > 1) != ("parent" in fields) or fields.get("parent", 0) >= fields["number"]:
        raise RejectedError("trailbeam.call.parent must be a lower number, on every call but the root")
    ids = fields.get("message_ids", [])
    handles = fields.get("handles", [None] * len(ids))
    if len(handles) != len(ids):
        raise RejectedError("messaging.message.id and trailbeam.handle_hash must be equally long")
    final_span_id = bytes.fromhex(fields["open"]) if "open" in fields else None
    slots = {} if final_span_id else {name: _slot(name, fields) for name in _SLOTS[failed]}
    totals = Totals(*(int(fields.get(name, 0)) for name in Totals._fields))
    call = Call(
        tree=fields["tree"],
        number=fields["number"],
        parent=fields.get("parent"),
        parent_name=fields.get("parent_name"),
        depth=fields.get("depth", int("parent" in fields)),
        attempt=fields.get("attempt", 1),
        slots=slots,
        error_class=first(attributes, "error.type") if failed else None,
        open=final_span_id is not None,
        grouping=fields.get("grouping", "single"),
        kind=fields.get("kind", "step"),
        totals=totals._replace(calls=min(totals.calls, MAX_CALLS)),
        deliveries=tuple(zip(ids, handles, strict=True)),
        queue=first(attributes, "messaging.destination.name"),
    )
    return call, final_span_id, {name: fields[name] for name, slot in slots.items() if slot.state == "stored"}


def take_inside(attributes: Attributes) -> tuple[bytes, bytes] | None:
    """Removes `trailbeam.call.inside`, and returns the trace ID and parent span ID that it holds.

    An SDK sets it on another instrumentation's span that began inside a call, to move that span there.
    """
    inside = attributes.pop("trailbeam.call.inside", None)
    if type(inside) is str and (ids := re.fullmatch("(?!0{32})([0-9a-f]{32})-([0-9a-f]{16})", inside)):
        return bytes.fromhex(ids[1]), bytes.fromhex(ids[2])
    return None


def _slot(name: SlotName, fields: dict[str, Any]) -> Slot:
    if name not in fields or f"{name}.state" in fields:
        return Slot(fields.get(f"{name}.state") or fields.get("absence", "not_captured"))
    if (size := len(fields[name].encode())) > MAX_SLOT_BYTES:
        return Slot("too_large")
    encoding, truncated = fields.get(f"{name}.encoding", "json"), fields.get(f"{name}.truncated", False)
    return Slot("stored", encoding, fields.get(f"{name}.bytes", size), truncated)
