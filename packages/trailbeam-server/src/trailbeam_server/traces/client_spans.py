"""Reads what a client span asked for: its database statement, or the address that it called."""

import re
from typing import Any

from msgspec import Struct, field, msgpack

from .conventions import UNKNOWN, label
from .span import Database, Span
from .statements import MAX_QUERY, statement_of

# `urlsplit` refuses a URL whose password has become `[redacted]`.
_URL = re.compile(r"\w+://(?:[^/?#]*@)?(?P<host>\[[^]/]*]|[^:/?#[]+)(?::(?P<port>[0-9]+))?")
_SIGN_OF_VALUES = re.compile("['=<>({]")


class _Attributes(Struct, gc=False):
    """The attributes that are read here. The decoder skips the others."""

    query: Any = field(default=None, name="db.query.text")
    old_query: Any = field(default=None, name="db.statement")
    summary: Any = field(default=None, name="db.query.summary")
    url: Any = field(default=None, name="url.full")
    old_url: Any = field(default=None, name="http.url")
    host: Any = field(default=None, name="server.address")
    old_host: Any = field(default=None, name="net.peer.name")
    port: Any = field(default=None, name="server.port")
    old_port: Any = field(default=None, name="net.peer.port")


class _Detail(Struct, array_like=True, gc=False):
    attributes: _Attributes = field(default_factory=_Attributes)


_decode = msgpack.Decoder(_Detail).decode


def query_in(span: Span) -> tuple[Database | None, str | None]:
    """Returns a database span's operation, and its statement or else summary or name. Neither has values."""
    if (database := span.database) is None:
        return None, None
    found, name = _decode(span.detail).attributes, span.name
    query = str(found.query or found.old_query or "")[:MAX_QUERY]
    statement = statement_of(database.system, query)
    # Instrumentations name a span by its query's first word, which may begin a comment, or by all of it.
    if name.startswith(("--", "/*")) and statement:
        name = statement.split()[0]
    elif _SIGN_OF_VALUES.search(name) or (" " in name and name == label(query)):
        name = statement_of(database.system, name) or UNKNOWN
    if database.operation == span.name:
        database = database._replace(operation=name)
    return database, statement or label(found.summary or "") or name


def address_in(span: Span) -> str | None:
    """Returns the `host:port` that a client span called, unless that is a database or a broker."""
    if span.kind != "client" or span.database or span.messaging:
        return None
    found = _decode(span.detail).attributes
    # The URL comes first, because Node.js records the port by itself only once it has connected.
    if url := _URL.match(str(found.url or found.old_url or "")):
        host, port = url["host"].strip("[]"), url["port"]
    else:
        host, port = found.host or found.old_host, found.port or found.old_port
    if not (host := label(host or "").lower()):
        return None
    host = f"[{host}]" if host.count(":") > 1 else host
    # A comma separates the addresses in a filter.
    return label(host if str(port) in ("None", "80", "443") else f"{host}:{port}").replace(",", ";")
