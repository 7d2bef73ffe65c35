"""Encodes steps, publishes and status records as OTLP requests."""

import base64
import copy

import httpx
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from trailbeam_server.ingest.attributes import STATUS
from trailbeam_server.ingest.export import export_of, key_values, resource_spans
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import Queue


def as_json(records):
    """Returns the request as a dictionary, which a test may alter before sending it."""
    steps = [record for record in records if not isinstance(record, Status)]
    statuses = [_status(record) for record in records if isinstance(record, Status)]
    return {"resourceSpans": export_of(steps).resource_spans + statuses}


def spans_in(request):
    scopes = [scope for resource in request["resourceSpans"] for scope in resource["scopeSpans"]]
    return [span for scope in scopes for span in scope["spans"]]


def json_to_protobuf(request):
    request = copy.deepcopy(request)
    for span in spans_in(request):
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return ParseDict(request, ExportTraceServiceRequest()).SerializeToString()


def as_protobuf(records):
    return json_to_protobuf(as_json(records))


def post(url, records, token=None):
    """Sends the records, and returns once the server has stored them all."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    response = httpx.post(f"{url}/v1/traces", json=as_json(records), headers=headers, timeout=60)
    assert (response.status_code, response.json()) == (200, {}), response.text


def _status(status):
    name, region, account = status.queue or Queue("")
    known = {"schema_version": 3, "queue": name, "region": region, "account": account}
    values = {key: known.get(field) or getattr(status, field, None) for key, (field, _) in STATUS.items()}
    span = {
        "traceId": status.trace_id.hex(),
        "spanId": status.span_id.hex(),
        "name": status.kind,
        "startTimeUnixNano": str(status.start),
        "endTimeUnixNano": str(status.end),
        "attributes": key_values({key: value for key, value in values.items() if value}),
    }
    return resource_spans(status.service_name, status.service_version, "trailbeam.status", [span])
