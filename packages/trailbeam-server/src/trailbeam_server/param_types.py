"""Parsers for the values of API parameters and flags, as people type or paste them.

Each parser raises ValueError with words that complete the sentence "NAME must be ...".
"""

import base64
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from trailbeam_server.ingest.limits import MAX_TEXT
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import LATEST, MILLISECOND, SECOND

_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"
_UNITS: dict[str, Decimal | int] = {
    "ms": Decimal("0.001"),
    "s": 1,
    "m": 60,
    "h": 3_600,
    "d": 86_400,
    "w": 604_800,
}
_UNIT = r"ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?"
_TERM = re.compile(rf"({_NUMBER}) *({_UNIT})(?![a-z]) *")
_REGION = re.compile(r"(?:^|\.)([a-z]{2,4}(?:-[a-z]+)+-[0-9]+)\.")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_DURATION_S = 1_000_000_000
_SMALL_UNITS = {"": MILLISECOND, "ns": 1, "us": 1000, "µs": 1000, "\N{GREEK SMALL LETTER MU}s": 1000}
# Names that people try for a parameter, and that are not spelt like it.
_SYNONYMS = {"since": "from", "start": "from", "until": "to", "end": "to", "tag": "tag_value"}

Kind = Literal["text", "queue", "time", "duration", "boolean", "integer", "choice"]


@dataclass(frozen=True, eq=False)
class ParamType:
    """How one parameter is read, and how the OpenAPI document describes it."""

    parse: Callable[[str], Any]
    schema: Mapping[str, Any]
    kind: Kind = "text"  # tells the screen and the terminal what control to offer
    choices: Mapping[str, str] = field(default_factory=dict)  # each value, and its label
    comma_separated: bool = False
    max_values: int = 1  # above 1, the parameter may be repeated and its value is a tuple
    verbatim: bool = False  # spaces around it may be part of it


def text(value: str) -> str:
    if len(value) > MAX_TEXT or "\0" in value:
        raise ValueError(f"at most {MAX_TEXT} characters, without NUL")
    return value


def _typed_seconds(value: str) -> Decimal | None:
    value = value.lower()
    if not value or _TERM.sub("", value):
        return None
    terms = _TERM.findall(value)
    return sum((Decimal(size) * _UNITS[unit if unit == "ms" else unit[0]] for size, unit in terms), Decimal())


def seconds(low: int, high: int) -> ParamType:
    def parse(value: str) -> float:
        number = Decimal(value) if re.fullmatch(f"[-+]?{_NUMBER}", value) else _typed_seconds(value)
        if number is None:
            raise ValueError(f"between {low} and {high} seconds, written like 90, 90s, 15m or 2h")
        if not low <= number <= high:
            raise ValueError(f"between {low} and {high}")
        return int(number) if number == int(number) else float(number)

    return ParamType(parse, {"type": "number", "minimum": low, "maximum": high}, "duration")


def _span_duration(value: str) -> int:
    """Returns nanoseconds. Spans are short, so a bare number is milliseconds."""
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20}) *(\w*)", value.lower())
    try:
        if match and match[2] in _SMALL_UNITS:
            return min(int(Decimal(match[1]) * _SMALL_UNITS[match[2]]), _MAX_DURATION_S * SECOND)
        return int(Decimal(str(AGE.parse(value))) * SECOND)
    except ValueError:
        raise ValueError("milliseconds, or a duration such as 250us, 40ms, 1.5s or 2min") from None


def integer(low: int, high: int) -> ParamType:
    def parse(value: str) -> int:
        if not re.fullmatch("[-+]?[0-9]+", value):
            raise ValueError(f"between {low} and {high}, as a whole number")
        if not low <= int(value) <= high:
            raise ValueError(f"between {low} and {high}")
        return int(value)

    return ParamType(parse, {"type": "integer", "minimum": low, "maximum": high}, "integer")


def choice(*choices: str, labels: Mapping[str, str] | None = None) -> ParamType:
    """One of these values. Where `labels` has none, `not_deleted` is labelled "Not deleted"."""

    def parse(value: str) -> str:
        if (word := re.sub("[- ]", "_", value.strip().lower())) not in choices:
            raise ValueError(f"one of: {', '.join(choices)}")
        return word

    labelled = {value: (labels or {}).get(value, value.replace("_", " ").capitalize()) for value in choices}
    return ParamType(parse, {"type": "string", "enum": list(choices)}, "choice", labelled)


def several(*choices: str, labels: Mapping[str, str] | None = None) -> ParamType:
    """Any of these values, separated by commas. The parsed value is a tuple."""
    one, words = choice(*choices, labels=labels), "|".join(choices)
    return ParamType(
        lambda value: tuple(dict.fromkeys(one.parse(word) for word in value.split(",") if word.strip())),
        {"type": "string", "pattern": f"^({words})(,({words}))*$"},
        "choice",
        one.choices,
        comma_separated=True,
    )


def _flag(value: str) -> bool:
    if value.lower() not in ("true", "false", "1", "0", "yes", "no"):
        raise ValueError("true or false")
    return value.lower() in ("true", "1", "yes")


def _timestamp(value: str) -> int:
    value = value.lower()
    if value == "now":
        nanoseconds = time.time_ns()
    elif (ago := _typed_seconds(re.sub("^(now *)?- *| +ago$", "", value))) is not None:
        nanoseconds = time.time_ns() - int(ago * SECOND)
    elif match := re.fullmatch(r"([0-9]{9,10}|[0-9]{13}|[0-9]{16}|[0-9]{19}|0)(\.[0-9]{1,9})?", value):
        # Seconds, milliseconds, microseconds and nanoseconds since 1970 differ in length for centuries.
        unit = SECOND // 1000 ** max(0, (len(match[1]) - 9) // 3)
        nanoseconds = int(Decimal(value) * unit)
    else:
        nanoseconds = _date(value.upper())
    if not 0 <= nanoseconds <= LATEST:
        raise ValueError("between the years 1970 and 2200")
    return nanoseconds


def _date(value: str) -> int:
    value = re.sub(r" *[(]?(UTC|GMT)|[)]", "", value.replace("/", "-"))
    # A `+` that was not escaped in a URL arrives as a space.
    value = re.sub(r"(:[0-9.,]+) +\+?([0-9]{2}:?[0-9]{2})$", r"\1+\2", value)
    value = re.sub(r" +(?=-[0-9:]+$)", "", value)
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        raise ValueError(
            "a time with the year first (2025-11-14, 2025-11-14T09:30:00Z), a Unix time, or an age such as 2h"
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def queue(value: str) -> Queue:
    """Reads a queue's name, URL or ARN. Only a URL or an ARN gives its region and account."""
    value = value.strip().strip("\"'")
    if match := re.fullmatch("arn:[^:]*:sqs:([^:]*):([^:]*):([^:]+)", value, re.IGNORECASE):
        return Queue(match[3], match[1], match[2])
    if value and not re.match("arn:|https?://", value, re.IGNORECASE):
        return Queue(value)
    if match := re.fullmatch(r"https?://[^?#\[\]]*?(?:/([0-9]+))?/([\w.-]+)/?", value, re.I | re.ASCII):
        host = urlsplit(value.encode("ascii", "replace").decode()).hostname or ""
        if host != match[2].lower():
            region = _REGION.search(host)
            return Queue(match[2], region[1] if region else "", match[1] or "")
    raise ValueError("the name, URL or ARN of an SQS queue")


def region_and_account(
    region: str | None, account: str | None, queues: Iterable[Queue]
) -> tuple[str | None, str | None]:
    """Combines these with what the queues' URLs or ARNs say, or raises ValueError if they differ."""
    queues = list(queues)
    regions = {(region or "").lower(), *(each.region for each in queues)} - {""}
    # The AWS console shows an account as 1234-5678-9012.
    accounts = {(account or "").replace("-", ""), *(each.account for each in queues)} - {""}
    for what, values in (("region", regions), ("account", accounts)):
        if len(values) > 1:
            raise ValueError(f"the parameters name more than one {what}: {', '.join(sorted(values))}")
    return next(iter(regions), None), next(iter(accounts), None)


def _span_id(value: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]{16}", value):
        raise ValueError("16 hex digits")
    return bytes.fromhex(value)


def _problem_id(value: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]{16}", value):
        raise ValueError("a problem's ID, which has 16 hex digits")
    return value.lower()


def cursor_text(position: tuple[int, *tuple[Any, ...]] | None) -> str | None:
    return position and base64.urlsafe_b64encode(msgspec.msgpack.encode(position)).decode().rstrip("=")


def cursor_of(shape: Any) -> ParamType:
    """Reads what `cursor_text` wrote. `shape` is a tuple type: a sort value, then two tie-breakers."""

    def parse(value: str) -> tuple[Any, ...]:
        try:
            number, *rest = msgspec.msgpack.decode(base64.urlsafe_b64decode(value + "=="), type=shape)
            if abs(number) < 2**63:
                return number, *(text(each) if isinstance(each, str) else each for each in rest)
        except (ValueError, msgspec.DecodeError):
            pass
        raise ValueError("the next_cursor of an earlier answer")

    return ParamType(parse, {"type": "string"})


def unknown_name(noun: str, name: str, known: Iterable[str]) -> str:
    """Returns the error for a name that does not exist, with the nearest one that does."""
    known, name = list(known), name[:80]
    word = name.lower().replace("-", "_")
    nearest = [each for each in known if each == _SYNONYMS.get(word)] or get_close_matches(word, known, 1)
    guess = f" (did you mean {nearest[0]}?)" if nearest else ""
    return f"there is no {noun} {name!r}{guess}; the choices are {', '.join(known) or 'none'}"


_STRING = {"type": "string", "maxLength": MAX_TEXT}
TEXT = ParamType(text, _STRING)
VERBATIM = ParamType(text, _STRING, verbatim=True)
FLAG = ParamType(_flag, {"type": "boolean"}, "boolean")
QUEUE = ParamType(lambda value: queue(text(value)), _STRING, "queue")
TIMESTAMP = ParamType(
    _timestamp, {**_STRING, "examples": ["2025-11-14T09:30:00Z", "2025-11-14", "2h"]}, "time"
)
SPAN_ID = ParamType(_span_id, {"type": "string", "pattern": "^[0-9a-fA-F]{16}$"})
PROBLEM_ID = ParamType(_problem_id, SPAN_ID.schema)
AGE = seconds(0, _MAX_DURATION_S)
SPAN_DURATION = ParamType(_span_duration, {"type": "string", "examples": ["250", "1.5s"]}, "duration")
LAMBDA_TIMEOUT = seconds(1, 86_400)
