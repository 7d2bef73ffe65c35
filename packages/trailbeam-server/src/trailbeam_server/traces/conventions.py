"""Reads HTTP and database attributes by OpenTelemetry's current and old semantic conventions."""

import re
from collections.abc import Mapping
from typing import Any

from .span import Database, Http, SpanKind

# Replaces a missing attribute in a statistics row. An empty string could not be used as a filter.
UNKNOWN = "unknown"
MAX_LABEL = 256

_OLD_NAMES = {
    "http.method": "http.request.method",
    "http.status_code": "http.response.status_code",
    "http.url": "url.full",
    "http.scheme": "url.scheme",
    "http.user_agent": "user_agent.original",
    "http.flavor": "network.protocol.version",
    "http.client_ip": "client.address",
    "db.system": "db.system.name",
    "db.operation": "db.operation.name",
    "db.statement": "db.query.text",
    "db.name": "db.namespace",
    "db.sql.table": "db.collection.name",
    "db.mongodb.collection": "db.collection.name",
    "deployment.environment": "deployment.environment.name",
}
_UUID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_NUMBER = re.compile(r"(?<=/)[0-9]+(?![^/\s?#])")
_AROUND_PATH = re.compile(r"^[a-z]+://[^/?#]*|[?#].*", re.IGNORECASE | re.DOTALL)


def label(value: object) -> str:
    """Returns the value trimmed, shortened and without NUL, so that it can be passed back as a filter."""
    return str(value).strip()[:MAX_LABEL].rstrip().replace("\0", "\N{REPLACEMENT CHARACTER}")


def first(attributes: Mapping[str, Any], *keys: str) -> str | None:
    """Returns the label of the first of these attributes that is present and not blank."""
    for key in keys:
        if (value := attributes.get(key)) is not None and (found := label(value)):
            return found
    return None


def without_ids(name: str) -> str:
    """Replaces UUIDs and numeric path segments with placeholders, so that similar names group together."""
    return _NUMBER.sub("{n}", _UUID.sub("{uuid}", name))


def with_current_names(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the attributes with each deprecated one also copied to its current name."""
    found = dict(attributes)
    for old in _OLD_NAMES:
        if old in attributes:
            found.setdefault(_OLD_NAMES[old], attributes[old])
    if isinstance(target := attributes.get("http.target"), str):
        path, _, query = target.partition("?")
        found.setdefault("url.path", path)
        if query:
            found.setdefault("url.query", query)
    return found


def http_of(attributes: Mapping[str, Any], kind: SpanKind) -> Http | None:
    method = first(attributes, "http.request.method", "http.method")
    route = first(attributes, "http.route") if kind == "server" else None
    if not (method or route):
        return None
    raw = kind == "server" and not route
    if raw:
        url = first(attributes, "url.path", "http.target", "url.full", "http.url")
        route = label(without_ids(_AROUND_PATH.sub("", url))) or "/" if url else UNKNOWN
    code = first(attributes, "http.response.status_code", "http.status_code") or ""
    status = int(code) if re.fullmatch("[1-9][0-9]{2}", code) else None
    return Http(route, (method or UNKNOWN).upper(), status, raw)


def database_of(attributes: Mapping[str, Any], name: str) -> Database | None:
    if not (system := first(attributes, "db.system.name", "db.system")):
        return None
    return Database(
        system, first(attributes, "db.operation.name", "db.operation", "db.query.summary") or name
    )
