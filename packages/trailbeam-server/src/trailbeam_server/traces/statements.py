"""Reduces a database query to its statement, so that queries which differ only in values group together."""

import re
from functools import lru_cache
from hashlib import blake2b

from .conventions import MAX_LABEL, label, without_ids

# A query is read this far. Beyond that there are usually only more values.
MAX_QUERY = 4096

_KEY_VALUE_STORES = (
    *("redis", "valkey", "keydb", "dragonfly", "memcached"),
    *("etcd", "aerospike", "hbase", "geode", "hazelcast"),
)
_DOCUMENT_STORES = "mongodb", "elasticsearch", "opensearch", "couchdb", "dynamodb", "aws.dynamodb"

# An instrumentation may cut a query short, so the end of the text also closes a string or comment.
# A word straight after a string means that its quotes were misread, so the rest may be values too.
_END = r"(?:{0}(?:\w.*)?|\Z)"
_SINGLE = r"(?:\b[nxb])?'(?:[^']++|'')*+" + _END.format("'")
_ESCAPED_SINGLE = r"(?:\b[nxb])?'(?:[^'\\]++|\\.?|'')*+" + _END.format("'")
_ESCAPED_DOUBLE = r'"(?:[^"\\]++|\\.?|"")*+' + _END.format('"')
_ESCAPED = f"{_ESCAPED_SINGLE}|{_ESCAPED_DOUBLE}"
_DOLLAR_QUOTED = r"(?<![\w$])(?P<tag>\$(?:[a-z_]\w*)?\$).*?(?:(?P=tag)|\Z)"
_Q_QUOTED = r"\bn?q'(?:\[.*?]'|\(.*?\)'|{.*?}'|<.*?>'|(?P<mark>.).*?(?:(?P=mark)'|\Z))"
_STANDARD = rf"\be{_ESCAPED_SINGLE}|{_Q_QUOTED}|{_SINGLE}|{_DOLLAR_QUOTED}"
_UNQUOTED_VALUE = (
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?:true|false)\b"
    r"|(?<![\w$)])[-+]?(?<![\w$])(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]+)?\w*"
)
# Drivers and ORMs number the parameters of a list.
_PLACEHOLDER = r"(?<![\w$:])(?:[$?]|[:@]\w*?)[0-9]+\b|%(?:\(\w+\))?s"


def _tokens(strings: str, names: str = r'"[^"]*"|`[^`]*`', line_comment: str = "--") -> re.Pattern[str]:
    """Returns a pattern for one query language's comments, quoted names and values."""
    comments = rf"(?:{line_comment})[^\n]*|/\*.*?(?:\*/|\Z)"
    return re.compile(
        f"(?P<comment>{comments})|(?P<name>{names})|{strings}|{_PLACEHOLDER}|{_UNQUOTED_VALUE}",
        re.IGNORECASE | re.DOTALL,
    )


_BACKTICKS = "`[^`]*`"
_SQL = _tokens(_STANDARD)
_TOKENS = {
    system: tokens
    for systems, tokens in (
        (
            ("mysql", "mariadb", "tidb", "bigquery", "gcp.bigquery", "spanner", "gcp.spanner"),
            _tokens(_ESCAPED, _BACKTICKS, "--|#"),
        ),
        (
            ("hive", "spark", "databricks", "couchbase", "cosmosdb", "azure.cosmosdb"),
            _tokens(_ESCAPED, _BACKTICKS),
        ),
        (("neo4j",), _tokens(_ESCAPED, _BACKTICKS, "//")),
        (("cassandra",), _tokens(_STANDARD, line_comment="--|//")),
        (
            ("clickhouse", "snowflake", "redshift", "aws.redshift"),
            _tokens(f"{_ESCAPED_SINGLE}|{_DOLLAR_QUOTED}"),
        ),
        (("mssql", "microsoft.sql_server"), _tokens(_SINGLE, r'"[^"]*"|\[[^]]*]')),
        # A string before a colon is a key. Values are also in a URL's path and query, and between slashes.
        (
            _DOCUMENT_STORES,
            _tokens(
                rf"{_ESCAPED}|(?<=/_doc/)\S+|(?<=/_update/)\S+|(?<=/_create/)\S+|(?<=\w)\?\S+"
                r"|(?:(?<=:)|(?<=: ))/(?:[^/\\]++|\\.)++/\w*",
                r"""(?:'[^'\\]*+'|"[^"\\]*+")(?=\s*:)""",
                line_comment=r"(?<!\S)//",
            ),
        ),
    )
    for system in systems
}
# SQLite takes a name in double quotes as a string, if no column has it.
_SQLITE_STRINGS = re.compile(
    r'(?:[=<>] ?| LIKE )"[^"]*"(?![."])|\b(?:IN|VALUES) ?\((?!SELECT\b).*?(?:\)(?! ?,)|\Z)', re.IGNORECASE
)
_DOUBLE_QUOTED = re.compile(r'"[^"]*(?:"|\Z)')
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]++\.[\w.-]+")
# Django numbers its savepoints.
_SAVEPOINT = re.compile(r"\b(SAVEPOINT) [^\s;]+", re.IGNORECASE)
_ITEM = r"(?:\?|NULL\b|DEFAULT\b)"
_LIST = re.compile(rf"(?<=[(\[]) ?{_ITEM}(?: ?, ?{_ITEM})*+ ?(?=[)\]]|,?\Z)", re.IGNORECASE)
# Such as `?::uuid`, `DATE ?` or `UUID(?)`.
_REPEATED_ITEMS = re.compile(r"(?<=[(\[])(\w*+ ?(?:\?|\(\?\))(?:::\w++)?)(?: ?, ?\1)++(?=[)\]])")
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
    text = " ".join(_TOKENS.get(system, _SQL).sub(_replacement, query).split())
    if system == "sqlite":
        text = _SQLITE_STRINGS.sub(lambda found: _DOUBLE_QUOTED.sub("?", found[0]), text)
    text = _LIST.sub("?", _SAVEPOINT.sub(r"\1 ?", _EMAIL.sub("?", without_ids(text))))
    return _shortened(_REPEATED_ROWS.sub(r"\1", _REPEATED_ITEMS.sub(r"\1", text)).rstrip(",; "))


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
