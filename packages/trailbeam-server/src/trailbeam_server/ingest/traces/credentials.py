"""Redacts the credentials that instrumentation puts in spans and logs, so that they are never stored.

Every pattern starts at fixed text, and none searches a value twice, so the time is linear in a text's length.
"""

import re
from functools import lru_cache
from typing import Any

from .plain import Attributes, PlainLog, PlainSpan

REDACTED = "[redacted]"
MAX_CACHED_CHARS = 200

# How the name of a credential ends. The end decides, so that `input_tokens` and `secret.arn` are kept.
_NAME_END = (
    "password|passwd|passphrase|pwd|secret|token|credentials?|authorization|cookies?|signature|jwt"
    "|(?:api|access|account|private|secret|signing|subscription)[-_.]?key|receipt[-_.]?handle"
    "|(?<![a-z])(?:auth|pass|sig)"
)
_SECRET_KEY = re.compile(rf"(?:{_NAME_END})\Z|(?:password|credentials|cookies?)\.")
# Searching for these words is several times quicker than for the patterns, and most text has none.
_HINTS = re.compile(
    "@|pass|pwd|secret|token|credential|auth|cookie|sig|jwt|key|handle|bearer |identified |eyj|aqeb"
)
_NAMED_VALUE = re.compile(
    rf"""
    (?: (?P<name>{_NAME_END})
        (?: \\*+["']?[ ]?(?:=>|:(?!:)|=)[ ]*+       # password=x, "password": x
          | \\*+["'],[ ]*+(?=b?\\*+["'])            # ("Cookie", "x")
          | (?<=password)[ ]++(?=')                 # PASSWORD 'x'
          | (?<=--password)[ ]++
          | (?<=<password)>
        )
      | identified[ ]by[ ]
    )
    (?: \[?b?(?P<quote>\\*+["'])(?P<quoted>(?:''|(?!(?P=quote))(?:\\++.?|.))*+)
      | (?:(?:basic|bearer|token)[ ])?(?P<word>[^\s&;,"'<}})]++)
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# The values of these headers hold spaces and separators, and end with the line.
_HEADER_VALUE = re.compile(r"(?i)((?:authorization|cookie)(?:: ?|=))(?![\s\[\"'\\]|b['\"])[^\r\n&]++")
_URL_USER = re.compile(r"://(?:[^\s/?#\"]+|[^\s/?#\":@\[]*+:(?!\d*+[/?#])(?:(?!://)[^\s\"@])++)@")
_SHAPES = re.compile(
    r"AQEB[\w+/=%-]{40,}"  # an SQS receipt handle
    r"|(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*"  # a JSON Web Token
    r"|(?<=[Bb]earer )(?=[A-Za-z]*+[\d_.~+/=-][\w.~+/=-]|[A-Za-z]{20})[\w.~+/=-]{8,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*"
)


def redact_span(span: PlainSpan) -> PlainSpan:
    """Returns the span without credentials. Its attributes are changed in place."""
    redact_attributes(span.attributes)
    if span.events:
        span.events[:] = [
            (time, redact_text(name), redact_attributes(own)) for time, name, own in span.events
        ]
    for link in span.links:
        redact_attributes(link[3])
    name, message = redact_text(span.name), redact_text(span.status_message)
    if name == span.name and message == span.status_message:
        return span
    return span._replace(name=name, status_message=message)


def redact_log(log: PlainLog) -> PlainLog:
    return log._replace(body=_redact_value(log.body), attributes=redact_attributes(log.attributes))


def redact_attributes(attributes: Attributes) -> Attributes:
    """Redacts attributes in place, and returns them."""
    for key, value in attributes.items():
        # Tags were chosen by the user, and captured values were redacted by Trailbeam's SDK.
        if key.startswith("trailbeam."):
            continue
        if (
            _is_secret_key(key[-MAX_CACHED_CHARS:])
            and value not in (None, "", [])
            and type(value) is not bool
        ):
            attributes[key] = [REDACTED] if type(value) is list else REDACTED
        elif type(value) is not int:
            attributes[key] = _redact_value(value)
    return attributes


def redact_text(text: str) -> str:
    return _cached_text(text) if len(text) <= MAX_CACHED_CHARS else _text(text)


def _redact_value(value: Any) -> Any:
    if type(value) is str:
        return redact_text(value)
    if type(value) is dict:
        # A copy, because the decoder shares a value among the spans that repeat it.
        return redact_attributes(dict(value))
    if type(value) is not list:
        return value
    # In `process.command_args`, an option and its value are separate items.
    return [
        REDACTED if _is_secret_option(before) else _redact_value(item)
        for before, item in zip([None, *value], value, strict=False)
    ]


def _is_secret_option(item: object) -> bool:
    return (
        type(item) is str and item[:1] == "-" and "=" not in item and _is_secret_key(item[-MAX_CACHED_CHARS:])
    )


@lru_cache(maxsize=4096)
def _is_secret_key(key: str) -> bool:
    return _SECRET_KEY.search(key.lower()) is not None


def _text(text: str) -> str:
    if not _HINTS.search(text.lower()):
        return text
    text = _SHAPES.sub(REDACTED, _URL_USER.sub(f"://{REDACTED}@", text))
    return _NAMED_VALUE.sub(_without_value, _HEADER_VALUE.sub(rf"\1{REDACTED}", text))


_cached_text = lru_cache(maxsize=4096)(_text)


def _without_value(found: re.Match[str]) -> str:
    value = "quoted" if found["quote"] else "word"
    # A placeholder in a SQL statement is not a value.
    if re.fullmatch(r"\??|\$\d+|%s|%\(\w+|\[redacted.*", found[value]):
        return found[0]
    return found.string[found.start() : found.start(value)] + REDACTED
