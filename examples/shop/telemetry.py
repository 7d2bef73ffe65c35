"""Instruments one process with OpenTelemetry and Trailbeam. The server needs `--keep-traces`."""

import logging
import os

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.botocore import BotocoreInstrumentor
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.instrumentation.logging.handler import LoggingHandler
from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import trailbeam


def instrument():
    """Both SDKs take the service's name from OTEL_SERVICE_NAME."""
    server = os.environ.get("TRAILBEAM_ENDPOINT", "http://127.0.0.1:4318").rstrip("/")
    token = os.environ.get("TRAILBEAM_TOKEN")
    headers = {"Authorization": f"Bearer {token}"} if token else None

    spans = TracerProvider()
    spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{server}/v1/traces", headers=headers)))
    trace.set_tracer_provider(spans)

    logs = LoggerProvider()
    logs.add_log_record_processor(
        BatchLogRecordProcessor(OTLPLogExporter(f"{server}/v1/logs", headers=headers))
    )
    logging.getLogger("shop").addHandler(LoggingHandler(logger_provider=logs))
    logging.getLogger("shop").setLevel(logging.INFO)

    for instrumentor in (BotocoreInstrumentor, HTTPXClientInstrumentor, SQLite3Instrumentor):
        instrumentor().instrument()
    trailbeam.instrument(tags={"order_id": "body.order_id", "country": "attributes.country"})
