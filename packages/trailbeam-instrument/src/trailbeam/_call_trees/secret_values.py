"""Finds the values in a text that follow a secret name, and the credentials in its URLs.

Every pattern starts at fixed text or at the start of a word, and a value is never searched twice, so the time
is linear in the text's length.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

REDACTED = "[redacted]"
# For a value whose end is not certain, so that more than the secret may have been removed.
REDACTED_AND_MORE = "[redacted, with what follows]"

# `\\*+` before a quote allows for JSON inside a JSON string, at any depth.
_NAME = re.compile(
    r"""
      <(?P<element>[\w:.-]++)\s*+>                                          # <password>x
    | <(?P<element_with_attributes>[\w:.-]++)(?=\s[^<>=]*+=[^<>]*+(?<!/)>)  # <password type="text">x
    | (?<![\w.-])(?:
        (?P<sql>(?i:identified))\s++(?i:by|with\s++\S{1,64}+\s++(?:by|as))\s++(?i:password\s++)?
      | (?P<name>[\w.-]++)(?:
          \\*+["'][ \t]{0,8}+(?P<after_quote>:|=>?)\s*+                     # "password": x
        | [ \t]{0,8}+(?P<separator>:=?|=>?)[ \t]*+                          # password=x
        | (?P<comma>\\*+["'],\s*+)(?=b?\\*+["']|\d)                         # "--password", "x"
        | (?:[ \t]++|\()(?P<quoted>(?=[bEN]?\\*+(?:'|"(?![,}\]]))|\$\$))    # PASSWORD 'x'
      )
      | (?P<option>--?[A-Za-z][\w.-]*+)[ \t]++(?!--)                        # --password x
    )""",
    re.VERBOSE,
)
_LIST_START = re.compile(r"""[\[(]\s{0,16}b?\\{0,7}["']\Z""")
_OPENING_QUOTE = re.compile(r"""[bEN]?(\\*+)(["'])""")
_QUOTE_OR_BRACKET = re.compile(r"""(?<![\\\w])b?\\*+["']|[\[\]{}()]""")
_QUOTES = {quote: re.compile(rf"(?<!\\)(\\*+){quote}") for quote in "\"'"}
# A shell puts a quote in a string by closing the string, writing the quote, and opening it again.
_SHELL_QUOTE = re.compile(r"""\\*+"\\*+'\\*+"\\*+'|\\++'\\*+'""")
_WORD_CHARACTER = re.compile(r"\w")
# The next field, or the end of the text or of an enclosing string. Each group is a quote's backslashes.
_AFTER_VALUE = re.compile(r"""[\s}\])]*+(?:,[\s{]*+b?(\\*+)["'][\w-]|(\\*+)["']\s*+(?:[,}\]]|\Z)|\Z)""")
_BRACKETED = re.compile(r"[\w.]*+[\[{(]")
_LABEL = re.compile(r"""(?:b?\\*+["'])?([\w./:-]{1,128})""")

_END_OF_JSON_STRING = r"""\\*+"\s*+(?:,\s*+\\*+"|[}\]])"""
_SCHEME = r"(?:(?:Basic|Bearer|Digest|Token) )?"


def _until(end: str) -> re.Pattern[str]:
    # A run of backslashes is taken whole, so that it is not scanned again from each one.
    return re.compile(rf"{_SCHEME}(?:(?!{end}|{_END_OF_JSON_STRING})(?:\\++|.))*+")


_JSON_VALUE = re.compile(r"<[^<>]*+>|[^,}\]\r\n]*")
_WORD = _until(r"\s")
_REST_OF_LINE = _until(r"\r")
_REST_OF_FIELD = _until(r"\r|[,;]\s++[\w.-]++[:=]")
_PARAMETER = _until(r"[\s&]|[,;]\s*+[\w.-]++=")
_COMPOUND_PARAMETER = _until(r"[\s&]")
_YAML_BLOCK = re.compile(r"(?:[|>][+-]?)?(?:\r?\n[ \t]++[^\r\n]*+)++")
_ONE_WORD = re.compile(rf"<[^<>]*+>|{_SCHEME}[^\s,;]*+[,;]?\s*")
# The values of these names are themselves lists of `name=value`.
_COMPOUND_NAME = re.compile(r"(?i)cookie|auth|connection|credential|dsn")

_URL = re.compile(r"""://((?:(?!://|"[}\]]*+,(?:\s|[{\[]*+\\*+"))\S)++)""")
# `_URL` ends where a JSON string seems to. These credentials go on past such a `",`: they have something
# other than a port after their colon, and their `@` comes before any further JSON key.
_CREDENTIALS_WITH_QUOTE = re.compile(
    r"""://[^\s:/@"\[]{0,64}+:(?!\d++(?:[/?#;]|\\*+"))(?:(?!://)[^\s@]){0,64}?"[}\]]*+,"""
    r"""(?:(?!://|":)[^@\n]){1,64}+@"""
)
_HOST_AND_PORT = re.compile(r"(?:\[[\w:.]*\]|[^:@]*)(?::\d*)?")
_AUTHORITY = re.compile(r"[^/?#]*")

# Commands that take a password after a one-letter option, which means something else to most others.
_COMMAND = re.compile(r"mysql|mariadb|sshpass|mongo(?:sh|dump|restore)|docker\W{1,8}login|redis-cli")
_ATTACHED_PASSWORD = re.compile(r"""(?<![\w\\-])(\\*+["'])?-p(?=\S)""")


class _Value(NamedTuple):
    start: int
    end: int
    mark: str = REDACTED


def _without_url_credentials(text: str) -> str:
    """Redacts `user:password` or a token before the `@` of each URL."""
    if "@" not in text:
        return text
    return _URL.sub(_without_credentials, _CREDENTIALS_WITH_QUOTE.sub("://user:password@", text))


def _without_credentials(url: re.Match[str]) -> str:
    rest = url[1]
    authority = rest[: _end(_AUTHORITY, rest, 0)]
    is_web = url.string.endswith(("http", "https", "ws", "wss"), 0, url.start())
    # A password may hold an unescaped `/`, `?` or `#`, and then looks like a host and a path.
    may_be_password = ":" in authority and not (is_web and _HOST_AND_PORT.fullmatch(authority))
    at = (rest if may_be_password else authority).rfind("@")
    return url[0] if at <= 0 else f"://{REDACTED}{rest[at:]}"


class PasswordOptions(NamedTuple):
    """The one-letter options that take a password, given the commands that a text names."""

    # As in `sshpass -p x`.
    before_value: frozenset[str]
    # As in `mysql -px`. After a space, mysql reads a database's name.
    attached: bool

    @classmethod
    def of(cls, text: str) -> "PasswordOptions":
        commands = set(_COMMAND.findall(text))
        spaced = ("-a" if each == "redis-cli" else "-p" for each in commands - {"mysql", "mariadb"})
        return cls(frozenset(spaced), attached=bool(commands - {"redis-cli"}))


def without_secret_values(text: str, is_secret: Callable[[str], bool]) -> str:
    """Redacts the credentials in URLs, the values of secret names, and the passwords of commands."""
    text = _without_url_credentials(text)
    if "-p" not in text and "-a" not in text:
        return _without_named_values(text, is_secret)
    options = PasswordOptions.of(text)
    text = _without_named_values(text, lambda name: name in options.before_value or is_secret(name))
    return _without_attached_passwords(text) if options.attached else text


def _without_attached_passwords(text: str) -> str:
    pieces: list[str] = []
    copied = 0
    while found := _ATTACHED_PASSWORD.search(text, copied):
        start = found.end()
        # The quote comes before the option in a list of arguments, and after it in a shell.
        if found[1]:
            value = _quoted_value(text, start, len(found[1]) - 1, found[1][-1], in_json=False)
        elif quote := _OPENING_QUOTE.match(text, start):
            value = _quoted_value(text, quote.end(), len(quote[1]), quote[2], in_json=False)
        else:
            value = _Value(start, _end(_WORD, text, start))
        pieces += [text[copied : value.start], value.mark if value.end > value.start else ""]
        copied = value.end
    return "".join(pieces) + text[copied:]


def _without_named_values(text: str, is_secret: Callable[[str], bool]) -> str:
    """Redacts the value after each secret name, in JSON, XML, SQL, headers, query strings and commands."""
    pieces: list[str] = []
    copied = position = 0
    after_secret_label = False
    while found := _NAME.search(text, position):
        name = found["name"] or found["option"] or found["element"] or found["element_with_attributes"] or ""
        position, value, lower = found.end(), None, name.lower()
        # AWS and many configuration files write {"Name": "db-password", "Value": "x"}.
        if found["sql"] or is_secret(name) or (after_secret_label and lower == "value"):
            value = _value_after(found, name)
        elif lower in ("name", "key") and (label := _LABEL.match(text, position)):
            after_secret_label = is_secret(label[1])
        elif name in ("-u", "--user") and ":" in text[position : position + 128].partition(" ")[0]:
            value = _value_after(found, name)
        if value:
            # An element's attributes lie between its name and its value, and may be secret too.
            between = text[position : value.start]
            if found["element_with_attributes"]:
                between = _without_named_values(between, is_secret)
            pieces += [text[copied:position], between, value.mark]
            copied = position = value.end
            after_secret_label = False
    return "".join(pieces) + text[copied:]


def _value_after(found: re.Match[str], name: str) -> _Value | None:
    text, start = found.string, found.end()
    if found["element"] or found["element_with_attributes"]:
        start = text.index(">", found.start()) + 1
        end = text.find(f"</{name}", start)
        return _Value(start, end) if end >= 0 else _Value(start, len(text), REDACTED_AND_MORE)
    # In a list, the next item is the value only after an option, or in a pair such as ("Cookie", "x").
    if found["comma"] and not (
        name.startswith("-") or _LIST_START.search(text, max(0, found.start() - 32), found.start())
    ):
        return None
    in_json = bool(found["after_quote"] or found["comma"])
    if quote := _OPENING_QUOTE.match(text, start):
        return _quoted_value(text, quote.end(), len(quote[1]), quote[2], in_json=in_json)
    if text.startswith("$$", start) and (found["sql"] or found["quoted"] is not None):
        end = text.find("$$", start + 2)
        return _Value(start + 2, end) if end >= 0 else _Value(start + 2, len(text), REDACTED_AND_MORE)
    if text.startswith(("{", "[", "("), start) or (in_json and _BRACKETED.match(text, start)):
        end = _closing_bracket(text, start)
        return _Value(start, end) if end >= 0 else _Value(start, len(text), REDACTED_AND_MORE)
    return _unquoted_value(found, name)


def _unquoted_value(found: re.Match[str], name: str) -> _Value:
    text, start, is_compound = found.string, found.end(), _COMPOUND_NAME.search(name)
    if found["after_quote"] or found["comma"]:
        pattern = _JSON_VALUE
    elif found["separator"] == ":":
        if block := _YAML_BLOCK.match(text, start):
            return _Value(start, block.end(), REDACTED_AND_MORE)
        pattern = _REST_OF_LINE if is_compound else _REST_OF_FIELD
    elif found["separator"]:
        pattern = _COMPOUND_PARAMETER if is_compound else _PARAMETER
    else:
        pattern = _WORD
    end = _end(pattern, text, start)
    return _Value(start, end, REDACTED if _ONE_WORD.fullmatch(text, start, end) else REDACTED_AND_MORE)


def _quoted_value(text: str, start: int, escapes: int, quote: str, *, in_json: bool) -> _Value:
    """Returns a string's content. `escapes` is the number of backslashes before its opening quote.

    A backslash escapes a quote in JSON, Python and MySQL, but not in standard SQL or a shell. Where the
    language is unknown, the longer reading counts.
    """
    end = _closing_quote(text, start, escapes, quote)
    other_end = end if in_json else _closing_quote_without_escaping(text, start, escapes, quote)
    if end < 0 or other_end < 0:
        return _Value(start, len(text), REDACTED_AND_MORE)
    return _Value(start, max(end, other_end), REDACTED if end == other_end else REDACTED_AND_MORE)


def _closing_quote(text: str, position: int, escapes: int, quote: str) -> int:
    """Returns where a string ends, or -1, if a backslash escapes a quote."""
    while found := _QUOTES[quote].search(text, position):
        position, backslashes = found.end(), len(found[1])
        # Each level of nesting doubles the backslashes, so an escaped quote and a closing one differ by this.
        if backslashes % (2 * escapes + 2) != escapes:
            continue
        # Python's repr of a JSON text doubles its backslashes too, so only what follows can tell them apart.
        if backslashes > escapes:
            after = _AFTER_VALUE.match(text, position)
            if not after or len(after[1] or after[2] or "") > escapes:
                continue
        if (resumes_at := _string_resumes_at(text, position, escapes, quote)) is None:
            return position - 1 - escapes
        position = resumes_at
    return -1


def _closing_quote_without_escaping(text: str, position: int, escapes: int, quote: str) -> int:
    """Returns where a string ends, or -1, if a backslash is an ordinary character."""
    while (at := text.find(quote, position)) >= 0:
        if (resumes_at := _string_resumes_at(text, at + 1, escapes, quote)) is None:
            return max(position, at - escapes)
        position = resumes_at
    return -1


def _string_resumes_at(text: str, position: int, escapes: int, quote: str) -> int | None:
    """Returns where a string goes on after the quote before `position`, or None if that quote closed it."""
    # SQL escapes a quote by doubling it.
    if text.startswith("\\" * escapes + quote, position):
        return position + escapes + 1
    found = (quote == "'" and _SHELL_QUOTE.match(text, position)) or _WORD_CHARACTER.match(text, position)
    return found.end() if found else None


def _closing_bracket(text: str, position: int) -> int:
    """Returns where the first bracket from `position` on is closed, or -1. Strings are skipped."""
    depth = 0
    while found := _QUOTE_OR_BRACKET.search(text, position):
        position, escapes = found.end(), found[0].count("\\")
        if found[0][-1] in _QUOTES:
            if (end := _closing_quote(text, position, escapes, found[0][-1])) < 0:
                break
            position = end + escapes + 1
        elif (depth := depth + (1 if found[0] in "{[(" else -1)) == 0:
            return position
    return -1


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start
