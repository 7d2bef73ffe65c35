"""Calls that time out or are refused, which have no failed span at their other end."""

import os
import random
import sys
from pathlib import Path

import pytest

from tests.node.programs import run
from tests.server.traces.test_service_map import links
from tests.support.traces import ask, listed, post_spans, span, trace_id

SHOP, BILLING = "service:shop", "service:billing"

PYTHON = """
import asyncio, contextlib, socket
import httpx, uvicorn
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

def provider(name):
    tracing = TracerProvider(resource=Resource({"service.name": name}))
    tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return tracing

async def main():
    gave_up = asyncio.Event()

    async def app(scope, receive, send):
        if scope["path"] == "/slow":
            await gave_up.wait()
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})

    billing = OpenTelemetryMiddleware(app, tracer_provider=provider("billing"))
    server = uvicorn.Server(uvicorn.Config(billing, lifespan="off", log_level="critical"))
    listener, client = socket.create_server(("127.0.0.1", 0)), httpx.AsyncClient(trust_env=False)
    address = listener.getsockname()
    serving = asyncio.create_task(server.serve([listener]))
    HTTPXClientInstrumentor.instrument_client(client, tracer_provider=provider("shop"))

    async def call(path, times, read=60):
        for _ in range(times):
            with contextlib.suppress(httpx.TransportError):
                await client.get("http://%s:%d/" % address + path, timeout=httpx.Timeout(60, read=read))

    await call("quick", 5)
    await call("slow", 10, read=0.02)
    while len(server.server_state.tasks) < 10:
        await asyncio.sleep(0.01)
    gave_up.set()
    server.should_exit = True
    await serving
    # The port stays ours, and refuses connections.
    with socket.socket() as closed:
        closed.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        closed.bind(address)
        await call("quick", 10)

asyncio.run(main())
"""


@pytest.mark.sqlite
@pytest.mark.parametrize("names", ["", "http"], ids=["old-names", "current-names"])
def test_calls_that_timed_out_or_were_refused_are_the_errors_of_their_link(api, names):
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": api.url, "OTEL_SEMCONV_STABILITY_OPT_IN": names}
    run([sys.executable, "-c", PYTHON], cwd=Path(__file__).parent, env=os.environ | settings)
    answer = ask(api, "service-map")
    assert links(answer) == {(SHOP, BILLING): (25, 20)}
    filters, failures = answer["calls"][0]["filters"], listed(api, has_error=True)
    assert (len(listed(api, **filters)), len(failures)) == (25, 20)
    assert listed(api, **filters, link_failed=True) == failures
    # The refused calls' traces have no span of billing.
    answer = ask(api, "service-map", service_name="billing")
    assert links(answer) == {(SHOP, BILLING): (25, 20)}
    assert (
        listed(api, **{"service_name": "billing"} | answer["calls"][0]["filters"], link_failed=True)
        == failures
    )


def call(trace, url, error=None, by="shop", answered_by=None, **more):
    attributes = {"http.request.method": "GET", "url.full": url}
    yield span(trace, "GET", kind="client", service=by, error=error, attributes=attributes, **more)
    if answered_by:
        yield span(trace, "serve", parent="GET", kind="server", service=answered_by)


def test_an_unanswered_call_counts_for_a_service_only_if_that_one_alone_answers_at_its_address(api):
    rpc = {"rpc.system": "grpc", "server.address": "Billing", "server.port": 80}
    spans = [
        *call(1, "http://billing/charge", answered_by="billing"),
        *call(2, "http://user:secret@billing:80/charge", "refused", by="cron"),
        # An error elsewhere in the trace is not one of this link.
        *call(3, "http://billing/charge", answered_by="billing", parent="job"),
        span(3, "job", error="later"),
        # Two instrumentations recorded one call.
        span(4, "Charge", kind="client", error="refused", attributes=rpc),
        *call(4, "http://billing/charge", "refused", parent="Charge"),
        *call(5, "http://gateway/a", answered_by="billing"),
        *call(6, "http://gateway/b", answered_by="stock"),
        *call(7, "http://gateway/b", "refused"),
        *call(8, "http://localhost:81/", answered_by="stock"),
        *call(9, "http://localhost:81/", "refused", by="cron"),
        *call(10, "https://fine.example/"),
        *call(11, "http://[bad/", "unreadable"),
        span(12, "query", kind="client", error="down", attributes={"db.system": "elasticsearch"}),
        *call(12, "http://search:9200/", "down", parent="query"),
    ]
    random.Random(1).shuffle(spans)
    for piece in range(4):
        post_spans(api, *spans[piece::4])
    answer = ask(api, "service-map", sort="errors")
    assert list(links(answer).items()) == [
        ((SHOP, BILLING), (4, 1)),
        (("service:cron", "address:localhost:81"), (1, 1)),
        (("service:cron", BILLING), (1, 1)),
        ((SHOP, "address:gateway"), (1, 1)),
        ((SHOP, "service:stock"), (2, 0)),
    ]
    assert links(ask(api, "service-map", service_name="billing")) == {
        (SHOP, BILLING): (4, 1),
        ("service:cron", BILLING): (1, 1),
    }
    failures = [listed(api, **each["filters"], link_failed=True) for each in answer["calls"]]
    assert failures == [[trace_id(4)], [trace_id(9)], [trace_id(2)], [trace_id(7)], []]
    assert {
        each["name"]: listed(api, **each["filters"]) for each in answer["services"] if each["is_address"]
    } == {
        "gateway": [trace_id(7)],
        "localhost:81": [trace_id(9)],
    }
