"""Spans as the stock OpenTelemetry instrumentations make them, on the clock of `steps.py`."""

from itertools import count

from tests.support.steps import at
from tests.support.traces import in_protobuf, key_values, request_of, span, span_id, trace_id
from trailbeam_server.ingest.protobuf import PROTOBUF
from trailbeam_server.ingest.request import batch_of

_numbers = count()


def stock_span(name, time, attributes, kind="consumer", error=None, links=(), service="billing", **more):
    """Builds a span of 0.5 s. `error` is an exception's class, and each link is its attributes."""
    trace = more.pop("trace", None) or f"stock {next(_numbers)}"
    record = span(
        trace,
        name,
        id=f"stock {next(_numbers)}",
        kind=kind,
        error=error and "",
        attributes=attributes,
        service=service,
        **more,
    )
    record.wire |= {"startTimeUnixNano": str(at(time)), "endTimeUnixNano": str(at(time + 0.5))}
    ids = {"traceId": trace_id("producer"), "spanId": span_id("producer")}
    record.wire["links"] = [{**ids, "attributes": key_values(each)} for each in links]
    if error:
        exception = key_values({"exception.type": error, "exception.message": "card 4242 declined"})
        record.wire["events"] = [
            {"timeUnixNano": str(at(time)), "name": "exception", "attributes": exception}
        ]
    return record


def java(operation, message_id, time, queue="orders", attributes=None, **more):
    """Builds a span of the Java agent, which gives no region or account."""
    named = {
        "messaging.system": "aws_sqs",
        "messaging.destination.name": queue,
        "messaging.operation": operation,
        "messaging.message.id": message_id,
    }
    kind = "producer" if operation == "publish" else "consumer"
    return stock_span(f"{queue} {operation}", time, named | (attributes or {}), kind, **more)


def decoded(*records):
    return batch_of(in_protobuf(request_of(records)), PROTOBUF, keep_traces=True)


def put_stock(store, *records, team="default"):
    return store.submit(team, decoded(*records)).result()
