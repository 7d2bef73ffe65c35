"""Writes steps, publishes and receipts as OTLP JSON. Ingesting that JSON gives the same records again."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from msgspec import Struct, structs

from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.model.step import Step

from .attributes import MESSAGE, PUBLISH, RECEIPT, RESOURCE, TAG_PREFIX
from .request import MESSAGE_SCOPE, PUBLISH_SCOPE, RECEIPT_SCOPE

Json = dict[str, Any]

_DEFAULTS = {field.name: field.default for field in structs.fields(Step) if field.name != "schema_version"}
_SPAN_KINDS = {
    "send": 4,
    "publish": 4,
    "receive": 5,
    "delete": 3,
    "change_visibility": 3,
    "outcome": 1,
    "handling": 1,
    "observed": 1,
}


class Export(Struct, rename="camel"):
    """An OTLP ExportTraceServiceRequest."""

    resource_spans: list[Json]


def export_of(records: Iterable[Step | Publish | Receipt]) -> Export:
    spans: dict[tuple[str | None, str | None, str], list[Json]] = {}
    for record in records:
        if isinstance(record, Receipt):
            spans.setdefault((None, None, RECEIPT_SCOPE), []).append(_receipt_span(record))
            continue
        scope = MESSAGE_SCOPE if isinstance(record, Step) else PUBLISH_SCOPE
        spans.setdefault((record.service_name, record.service_version, scope), []).append(_span(record))
    return Export([resource_spans(*key, some) for key, some in spans.items()])


def resource_spans(name: str | None, version: str | None, scope: str, spans: list[Json]) -> Json:
    return {
        "resource": {"attributes": key_values(dict(zip(RESOURCE, (name, version), strict=True)))},
        "scopeSpans": [{"scope": {"name": scope}, "spans": spans}],
    }


def key_values(attributes: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items() if value is not None]


def _span(record: Step | Publish) -> Json:
    if isinstance(record, Step):
        table, kind, destination, start = MESSAGE, str(record.kind), record.queue, record.start
        if record.via_lambda and kind == "receive":
            start = record.end
    else:
        table, kind, destination, start = PUBLISH, "publish", record.destination, record.start
    attributes: Json = {"messaging.system": "aws_sqs", "trailbeam.kind": kind}
    for key, (field, _) in table.items():
        if field != "kind" and (value := getattr(record, field)) != _DEFAULTS.get(field):
            attributes[key] = "lambda" if field == "via_lambda" else value
    for key, value in record.tags:
        attributes.setdefault(TAG_PREFIX + key, []).append(value)
    return {
        "traceId": record.trace_id.hex(),
        "spanId": record.span_id.hex(),
        "parentSpanId": (record.parent_span_id or b"").hex(),
        "name": f"{kind} {destination}",
        "kind": _SPAN_KINDS[kind],
        "startTimeUnixNano": str(start or 0),
        "endTimeUnixNano": str(record.end),
        "attributes": key_values(attributes),
    }


def _receipt_span(receipt: Receipt) -> Json:
    name, region, account = receipt.queue
    fields = structs.asdict(receipt) | {"queue": name, "region": region, "account": account}
    fields |= {"kind": "receipt", "schema_version": 3, "via_lambda": receipt.via_lambda and "lambda"}
    attributes: Json = {key: fields[field] for key, (field, _) in RECEIPT.items() if fields[field]}
    for key, value in receipt.tags:
        attributes.setdefault(TAG_PREFIX + key, []).append(value)
    ids = blake2b(receipt.message_id.encode(), digest_size=24).hexdigest()
    return {
        "traceId": ids[:32],
        "spanId": ids[32:],
        "name": f"receipt {name}",
        "kind": 1,
        "startTimeUnixNano": str(receipt.first_seen),
        "endTimeUnixNano": str(receipt.last_seen),
        "attributes": key_values(attributes),
    }


def _value(value: object) -> Json:
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case bytes():
            return {"stringValue": value.hex()}
        case [only]:
            return _value(only)
        case list():
            return {"arrayValue": {"values": [_value(item) for item in value]}}
    return {"stringValue": value}
