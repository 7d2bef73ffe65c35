"""Redacts the credentials that an earlier release left in stored spans and logs."""

from collections.abc import Iterator

from sqlalchemy import Table, literal, select, tuple_

from trailbeam_server.ingest.traces.stored_credentials import redacted_log, redacted_span

from ..database import AnyRow, Transaction
from ..packing import encode
from ..schema import trace_logs, trace_parts
from .logs import decode_log
from .rows import Part, packed

_ROWS_PER_PAGE = 50


def redact_traces(tx: Transaction, team: str) -> None:
    """Rewrites the rows that hold a credential. The traces' outlines must be rebuilt afterwards."""
    for row in _rows(tx, trace_parts, team):
        spans = Part(row.written, row.body).spans()
        if (redacted := list(map(redacted_span, spans))) != spans:
            _set_body(tx, trace_parts, row, packed(redacted))
    for row in _rows(tx, trace_logs, team):
        if (body := encode(redacted_log(decode_log(row.body)))) != row.body:
            _set_body(tx, trace_logs, row, body)


def _rows(tx: Transaction, table: Table, team: str) -> Iterator[AnyRow]:
    key = [column for column in table.primary_key if column is not table.c.team]
    query = page = select(table).where(table.c.team == team).order_by(*key).limit(_ROWS_PER_PAGE)
    while rows := tx.connection.execute(page).all():
        yield from rows
        last = [literal(rows[-1]._mapping[column], column.type) for column in key]
        page = query.where(tuple_(*key) > tuple_(*last))


def _set_body(tx: Transaction, table: Table, row: AnyRow, body: bytes) -> None:
    tx.upsert(table, [tuple((row._asdict() | {"body": body}).values())])
