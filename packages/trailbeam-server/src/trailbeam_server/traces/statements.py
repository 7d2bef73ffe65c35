"""Reduces a database query to its statement, so that queries which differ only in values group together."""

import re
from functools import lru_cache
from hashlib import blake2b

from .conventions import MAX_LABEL, label, without_ids

# A query is read this far. Beyond that there are usually only more values.
MAX_QUERY = 4096

_KEY_VALUE_STORES = "redis", "valkey", "memcached"
_DOCUMENT_STORES = "mongodb", "elasticsearch", "opensearch", "couchdb", "dynamodb", "aws.dynamodb"
# In these, a backslash escapes a quote, and double quotes enclose a string and not a name.
_LIKE_MYSQL = "mysql", "mariadb", "tidb", "neo4j"

# An instrumentation may cut a query short, so the end of the text also closes a string or comment.
_COMMENT = r"(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))"
_ESCAPED_SINGLE = r"'(?:[^'\\]++|\\.?|'')*+(?:'|\Z)"
_ESCAPED_DOUBLE = r'"(?:[^"\\]++|\\.?|"")*+(?:"|\Z)'
_UNQUOTED_VALUE = (
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?:0x[0-9a-f]+|true|false)\b"
    r"|(?<![\w$)])[-+]?(?<![\w$])(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]+)?(?!\w)"
)
_PLACEHOLDER = r"(?<![\w$:])[$:?][0-9]+|%(?:\(\w+\))?s|@p[0-9]+"
_SQL = (
    rf'{_COMMENT}|(?P<name>"[^"]*"|`[^`]*`)|\be{_ESCAPED_SINGLE}'
    r"|(?:\b[nxb])?'(?:[^']++|'')*+(?:'|\Z)|(?<![\w$])(?P<tag>\$(?:[a-z_]\w*)?\$).*?(?:(?P=tag)|\Z)"
)
_MYSQL = rf"{_COMMENT}|(?P<name>`[^`]*`)|(?:\b[nxb])?{_ESCAPED_SINGLE}|{_ESCAPED_DOUBLE}"
_DOCUMENT = rf"(?P<name>(?:{_ESCAPED_SINGLE}|{_ESCAPED_DOUBLE})(?=\s*:))|{_ESCAPED_SINGLE}|{_ESCAPED_DOUBLE}"
_SQL_TOKENS, _MYSQL_TOKENS, _DOCUMENT_TOKENS = (
    re.compile(tokens, re.IGNORECASE | re.DOTALL)
    for tokens in (
        f"{_SQL}|{_PLACEHOLDER}|{_UNQUOTED_VALUE}",
        f"{_MYSQL}|{_PLACEHOLDER}|{_UNQUOTED_VALUE}",
        f"{_DOCUMENT}|{_UNQUOTED_VALUE}",
    )
)
# SQLAlchemy and Hibernate number the parameters of a list, and Django its savepoints.
_NUMBERED_PARAMETER = re.compile(r"(?<![\w:]):[a-z_]\w*_[0-9]+\b", re.IGNORECASE)
_SAVEPOINT = re.compile(r"\b(SAVEPOINT) [^\s;]+", re.IGNORECASE)
_LIST = re.compile(r"(?<=[(\[]) ?\?(?: ?, ?(?:\?|NULL\b|DEFAULT\b))*+ ?(?=[)\]]|,?\Z)", re.IGNORECASE)
_REPEATED_ROWS = re.compile(r"(\((?:[^()]|\([^()]*\))*+\))(?: ?, ?\1)+(?: ?, ?(?:\([^)]*)?\Z)?")
_COLUMNS = re.compile(r"^(SELECT .{20,60}?,).{40,}?( FROM )", re.IGNORECASE)


@lru_cache(maxsize=1024)
def statement_of(system: str, query: str) -> str:
    """Returns the query with `?` for each value or list of values, and without comments."""
    system = system.lower()
    if system in _KEY_VALUE_STORES:
        # Keys hold IDs in any form, so only the command is kept.
        command, *arguments = query.split(maxsplit=1) or [""]
        return label(command.upper() + " ?" * len(arguments))
    if system in _DOCUMENT_STORES:
        text = _DOCUMENT_TOKENS.sub(_replacement, without_ids(query))
    else:
        text = (_MYSQL_TOKENS if system in _LIKE_MYSQL else _SQL_TOKENS).sub(_replacement, query)
    text = _SAVEPOINT.sub(r"\1 ?", _NUMBERED_PARAMETER.sub("?", " ".join(text.split())))
    return _shortened(_REPEATED_ROWS.sub(r"\1", _LIST.sub("?", text)).rstrip(",; "))


def _replacement(token: re.Match[str]) -> str:
    return token[0] if token.lastgroup == "name" else " " if token.lastgroup == "comment" else "?"


def _shortened(statement: str) -> str:
    """Fits a statement into a label. A hash of the whole keeps apart those that differ in what was cut."""
    if len(statement) <= MAX_LABEL:
        return label(statement)
    mark = f" #{blake2b(statement.encode(), digest_size=3).hexdigest()}"
    # An ORM lists every column, which would push the table and the conditions out of sight.
    short, room = _COLUMNS.sub(r"\1 …\2", statement), MAX_LABEL - len(mark)
    return label((short if len(short) <= room else f"{short[: room - 1]}…") + mark)
