"""What Lambda does with each message of a batch, given the handler's reply."""

import json
import re
import sys
from collections.abc import Set
from typing import Any, NamedTuple

KEY = "batchItemFailures"

_MISSPELT_KEY = r"(?i)\s?(batch[-_ ]?)?items?[-_ ]?failures?\s?|batch[-_ ]?failures?"


class Fault(NamedTuple):
    """What is wrong with a reply. The text never quotes the reply's values, which are the user's data."""

    code: str
    text: str


NOT_SERIALIZABLE = Fault("not_serializable", "the reply cannot be written as JSON")


class BatchResult(NamedTuple):
    outcome: str = "success"
    fault: Fault | None = None
    error_type: str | None = None
    # The IDs in batchItemFailures, and the outcome that those messages get instead.
    listed: Set[str] = frozenset()
    listed_outcome: str = "item_failure"
    # Whether the reply has the list batchItemFailures, even an empty one.
    has_list: bool = False

    def outcome_of(self, message_id: str) -> str:
        return self.listed_outcome if message_id in self.listed else self.outcome


def read_reply(
    reply: object, message_ids: Set[str], *, reports_failures: bool, from_pipe: bool
) -> BatchResult:
    """Applies Lambda's rules to a reply. `reports_failures` is the setting ReportBatchItemFailures."""
    try:
        if not isinstance(reply, bytes):
            json.dumps(reply, default=_serialize_like_the_runtime)
    except (TypeError, ValueError, RecursionError):
        # The runtime finds this after the wrapper has returned, and fails the whole invocation.
        return BatchResult("invalid_response", NOT_SERIALIZABLE, "Runtime.MarshalError")
    result = _read(reply, message_ids, from_pipe)
    if reports_failures:
        return result
    return result._replace(outcome="success", listed_outcome="item_failure_ignored")


def _serialize_like_the_runtime(value: object) -> object:
    if (decimal := sys.modules.get("decimal")) and isinstance(value, decimal.Decimal):
        return str(value)
    if isinstance(value, bytes):
        return value.decode()
    if (fields := _named_tuple_as_dict(value)) is not value:
        return fields
    raise TypeError


def _named_tuple_as_dict(value: Any) -> object:
    """Returns a named tuple as the object that the runtime would write, and any other value unchanged."""
    return value._asdict() if callable(getattr(type(value), "_asdict", None)) else value


def _read(reply: object, message_ids: Set[str], from_pipe: bool) -> BatchResult:
    if isinstance(reply, bytes):
        try:
            reply = json.loads(reply or b"null")
        except (ValueError, RecursionError):
            return BatchResult("invalid_response", Fault("not_json", "the reply is not valid JSON"))
    reply = _named_tuple_as_dict(reply)
    # A pipe's enrichment function is expected to return a list.
    if reply is None or (from_pipe and isinstance(reply, list | tuple)):
        return BatchResult()
    if not isinstance(reply, dict):
        return BatchResult(fault=_wrong_type(reply))
    if KEY not in reply:
        for key in reply:
            if isinstance(key, str) and re.fullmatch(_MISSPELT_KEY, key):
                return BatchResult(fault=Fault("misspelt_key", f"the reply has the key {key}, not {KEY}"))
    if (entries := reply.get(KEY)) is None:
        return BatchResult()
    if not isinstance(entries, list | tuple):
        # AWS does not document this case. Calling it a failure avoids claiming that the messages are gone.
        return BatchResult("invalid_response", Fault("failures_not_a_list", f"{KEY} is not a list"))
    return _read_failures([_named_tuple_as_dict(entry) for entry in entries], message_ids)


def _wrong_type(reply: object) -> Fault:
    if isinstance(reply, str) and KEY in reply:
        return Fault("failures_in_string", f"the reply has {KEY} inside a string; return the object itself")
    kind = "string" if isinstance(reply, str) else "list" if isinstance(reply, list | tuple) else "value"
    return Fault(f"reply_is_{kind}", f"the reply is a {kind}, not an object with {KEY}")


def _read_failures(entries: list[object], message_ids: Set[str]) -> BatchResult:
    listed, fault = set(), None
    for entry in entries:
        if not isinstance(entry, dict) or "itemIdentifier" not in entry:
            fault = fault or Fault("identifier_missing", f"an entry of {KEY} has no itemIdentifier")
        elif (identifier := entry["itemIdentifier"]) is None or identifier == "":
            fault = fault or Fault("identifier_empty", "an itemIdentifier is empty")
        elif not isinstance(identifier, str) or identifier not in message_ids:
            fault = fault or Fault(
                "identifier_unknown", "an itemIdentifier is not a message ID of this batch"
            )
        else:
            listed.add(identifier)
    if fault:
        return BatchResult(
            "invalid_response", fault, listed=listed, listed_outcome="invalid_response", has_list=True
        )
    if len(listed) < len(entries):
        fault = Fault("identifier_repeated", "an itemIdentifier is repeated")
    return BatchResult(fault=fault, listed=listed, has_list=True)
