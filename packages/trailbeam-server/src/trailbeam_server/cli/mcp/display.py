"""Removes the fields that are of no use to a model, so that they cost it no context."""

from typing import Any

from ..client import Json

# These only repeat other fields, in words for people.
DISPLAY_FIELDS = frozenset({"display", "folds"})
# Their keys are chosen by users, who may have an attribute or a queue called `display`.
_USER_KEYED = frozenset({"attributes", "resource", "max_receive_counts"})


def without_display(value: Any) -> Any:
    if isinstance(value, list):
        return [without_display(item) for item in value]
    if isinstance(value, dict):
        return {
            key: item if key in _USER_KEYED else without_display(item)
            for key, item in value.items()
            if key not in DISPLAY_FIELDS
        }
    return value


def without_made_up_trace_id(event: Json) -> Json:
    """Returns an event without the ID that an SDK gives a call outside any trace, which names no trace."""
    span = event.get("span")
    if not span or "parent_span_id" in span or span.get("trace_stored") or event["type"] == "observed":
        return event
    return event | {"span": span | {"trace_id": None}}
