"""The ways to read text that was pasted from a ticket, a log, a spreadsheet or a browser."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from trailbeam_server.timeline.model.folding import PUNCTUATION, QUOTES, folded, plain

# A log line can hold many IDs, and each costs a few look-ups.
MAX_EMBEDDED_IDS = 4
# The terminal sends a hash for each spelling, and those of a whole log line would not fit in a URL.
MAX_HASHED_LOOSELY = 128

# A URL of the screen or the API, behind any host and prefix.
_PAGE = re.compile(r"(?:^|/)(?:messages|traces)/([^?#\s]+)")
_QUERY = re.compile(r"/(?:search|journey|messages|stuck|duplicates|traces)\?([^#\s]+)")
_PAIRS = re.compile(r"(.+?)(?:=>|[=:]+)(.+)"), re.compile(r"(.+) (\S+)")
_ID_LABEL = re.compile("(aws|sqs|sns|messaging)?(message|msg|event|trace)|id|traceparent|xamzntrace")
_EMBEDDED_ID = re.compile(
    r"(?<![0-9a-z])([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}|1-[0-9a-f]{8}-[0-9a-f]{24})"
    r"(?![0-9a-z])"
)
# A whole number as a spreadsheet shows it: 1042.0, 1,042 or 1 042.
_NUMBER = re.compile(r"([0-9]{1,3}(?:[, '][0-9]{3})+|[0-9]+)(?:\.00?)?")


class Reading(NamedTuple):
    """A tag that the text may mean. Neither part need be spelt as it was recorded."""

    key: str | None
    value: str


def folded_key(key: str) -> str:
    """Returns a key in a form in which `order_id`, `orderId`, `"Order ID"` and `Order` are equal."""
    letters = re.sub(r"[\W_]", "", folded(key))
    return letters.removesuffix("id") or letters


def exact_readings(typed: str) -> list[Reading]:
    """Returns the text as a value, and then as `key=value`, which is how lists print a tag."""
    key, _, value = typed.strip().partition("=")
    return [Reading(None, typed), *([Reading(key, value)] if key and value[:1].strip() else [])]


def loose_readings(typed: str) -> list[Reading]:
    """Returns every tag that the text may mean, likeliest first. A value may itself contain `=` or `:`."""
    text = plain(typed)
    readings = [Reading(None, text)]
    if asked := _query_of(text):
        value = asked.get("q") or asked.get("tag_value") or asked.get("id")
        if value:
            text = plain(value)
            readings.append(Reading(asked.get("tag_key"), text))
    for each in dict.fromkeys([text, plain(unquote(text))]):
        readings.append(Reading(None, each))
        readings += [Reading(*pair.groups()) for pattern in _PAIRS if (pair := pattern.fullmatch(each))]
    for key, value in list(readings):
        if number := _NUMBER.fullmatch(folded(value)):
            readings.append(Reading(key, re.sub("[^0-9]", "", number[1])))
    return [each for each in dict.fromkeys(readings) if each.value.strip()]


def trimmings(value: str) -> list[str]:
    """Returns the value with more and more punctuation taken from its ends, since some may belong to it."""
    unquoted = value.strip(f"{QUOTES} ,;\\")
    return _distinct([value.strip(), unquoted, value.rstrip(PUNCTUATION), value.strip(PUNCTUATION)])


def recasings(value: str) -> list[str]:
    """Returns the spellings under which a hash is looked for. A hash cannot be compared loosely."""
    return _distinct(case(each) for each in trimmings(value) for case in (str.lower, str.upper))


def spellings(typed: str) -> list[str]:
    """Returns the values whose hashes a search for this text looks for."""
    exact = [each for _, value in exact_readings(typed) for each in (value, value.strip())]
    loose = [each for _, value in loose_readings(typed) for each in trimmings(value) + recasings(value)]
    return _distinct(exact + [each for each in loose if len(each) <= MAX_HASHED_LOOSELY])


def id_readings(typed: str) -> list[str]:
    """Returns the IDs that the text may mean, likeliest first. AWS writes its IDs in lower case."""
    text = plain(typed)
    found = [typed, typed.strip()]
    if page := _PAGE.search(text):
        found += [unquote(each) for each in trimmings(page[1])]
    for key, value in loose_readings(typed):
        if key is None or _ID_LABEL.fullmatch(folded_key(key)):
            found += [*trimmings(value), folded(value)]
    found += _EMBEDDED_ID.findall(unquote(text).lower())[:MAX_EMBEDDED_IDS]
    return _distinct(found)


def trace_id_of(typed: str) -> bytes:
    """Reads a trace ID: 32 or 16 hex digits, a `traceparent` header, an X-Ray ID or a UUID."""
    bare = typed.strip("\"'`, ").lower()
    if header := re.fullmatch("[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}", bare):
        bare = header[1]
    digits = re.sub("^0x|^(root=)?1-|;.*|-", "", bare)
    if not re.fullmatch("([0-9a-f]{16}){1,2}", digits):
        raise ValueError("a trace ID of 32 hex digits")
    return bytes.fromhex(digits.zfill(32))


def trace_ids_among(ids: Iterable[str]) -> Iterator[bytes]:
    for each in ids:
        with suppress(ValueError):
            yield trace_id_of(each)


def _query_of(text: str) -> dict[str, str]:
    found = _QUERY.search(text)
    return dict(parse_qsl(found[1])) if found else {}


def _distinct(values: Iterable[str]) -> list[str]:
    # A percent-encoded NUL would be refused by PostgreSQL, and no recorded text has one.
    return [each for each in dict.fromkeys(values) if each and "\0" not in each]
