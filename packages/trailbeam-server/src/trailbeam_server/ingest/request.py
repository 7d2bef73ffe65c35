"""Decodes the body of one request into a Batch."""

import gzip
import io
import zlib
from collections.abc import Callable
from typing import Any

from .batch import Batch
from .decoder import Encoded, MessageDecoder
from .limits import MAX_BYTES, MalformedError, RejectedError, too_many_bytes
from .protobuf import PROTOBUF
from .protobuf_fast_path import records_alike
from .records import Fields, publish_of, receipt_of, resource_of, status_of, step_of
from .traces.calls import CALLS_SCOPE
from .traces.decoding import TraceBatchBuilder

MESSAGE_SCOPE = "trailbeam"
PUBLISH_SCOPE = "trailbeam.publish"
RECEIPT_SCOPE = "trailbeam.receipt"
STATUS_SCOPE = "trailbeam.status"
COMPRESSIONS = ("gzip", "deflate")


def inflate(body: bytes, compression: str) -> bytes:
    """Decompresses a body. It stops at the size limit, so a compression bomb does no harm."""
    try:
        if compression == "gzip":
            plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BYTES + 1)
        else:
            stream = zlib.decompressobj()
            plain = stream.decompress(body, MAX_BYTES + 1)
            if len(plain) <= MAX_BYTES and (stream.unused_data or not stream.eof):
                raise EOFError
    except (OSError, EOFError, zlib.error):
        raise MalformedError(f"the body is not valid {compression}") from None
    if len(plain) > MAX_BYTES:
        raise too_many_bytes()
    return plain


def batch_of(body: bytes, encoding: MessageDecoder, keep_traces: bool = False) -> Batch:
    batch = Batch()
    traces = TraceBatchBuilder(batch, encoding)
    # For each scope, the list that its records go in and the function that decodes one.
    routes: dict[str, tuple[list[Any], Callable[[Encoded, Fields, MessageDecoder], Any]]] = {
        MESSAGE_SCOPE: (batch.steps, step_of),
        PUBLISH_SCOPE: (batch.publishes, publish_of),
        RECEIPT_SCOPE: (batch.receipts, receipt_of),
        STATUS_SCOPE: (batch.statuses, status_of),
    }
    # One resource may have many scopes, and must not be read again for each.
    resources: dict[Encoded, Fields | RejectedError] = {}
    for scoped in encoding.scopes(body):
        encoded_resource, scope, spans, _ = scoped
        if scope == CALLS_SCOPE or (keep_traces and scope not in routes):
            traces.add_spans(scoped)
            continue
        if scope not in routes:
            batch.ignored += len(spans)
            continue
        records, record_of = routes[scope]
        if encoded_resource not in resources:
            try:
                resources[encoded_resource] = resource_of(encoded_resource, encoding)
            except RejectedError as error:
                resources[encoded_resource] = RejectedError(*error.args)
        resource = resources[encoded_resource]
        if isinstance(resource, RejectedError):
            batch.reject(len(spans), resource)
            continue
        if encoding is PROTOBUF and scope in (MESSAGE_SCOPE, PUBLISH_SCOPE):
            decoded, spans = records_alike(spans, resource, record_of)
            records += decoded
        for span in spans:
            try:
                records.append(record_of(span, resource, encoding))
            except RejectedError as error:
                batch.reject(1, error)
    return batch


def logs_of(body: bytes, encoding: MessageDecoder, keep_traces: bool) -> Batch:
    batch = Batch()
    traces = TraceBatchBuilder(batch, encoding)
    for scoped in traces.decoder.scopes(body, "ExportLogsServiceRequest"):
        if keep_traces:
            traces.add_logs(scoped)
        else:
            batch.ignored += len(scoped.spans)
    return batch
