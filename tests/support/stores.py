"""Helpers that put records into a store and read whole lists back."""

import time
from dataclasses import replace

from sqlalchemy import select

from trailbeam_server.ingest.batch import Batch
from trailbeam_server.lists.query import MessageQuery
from trailbeam_server.store.maintenance.retention import Retention
from trailbeam_server.store.maintenance.rolling_up import RollupMaker
from trailbeam_server.store.packing import unpack_steps
from trailbeam_server.store.schema import handles, metadata, trace_values
from trailbeam_server.store.traces.rows import parts_of, spans_in
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.response.view import timeline_of

from .steps import at, delete, receive, send

_QUEUE_FILTERS = "queue", "source_queue", "current_queue"
_ARRIVALS = "arrived_s", "waiting_since", "epoch", "revision", "added", "changed"
_numbers = iter(range(1 << 40, 1 << 41))


def put(store, *records, team="default"):
    steps = [record for record in records if isinstance(record, Step)]
    statuses = [record for record in records if isinstance(record, Status)]
    publishes = [record for record in records if isinstance(record, Publish)]
    return store.submit(team, Batch(steps, statuses, publishes=publishes)).result()


def status(kind, start, end=None, queue="orders", **fields):
    number = next(_numbers)
    period = at(start), at(start if end is None else end)
    return Status(kind, number.to_bytes(16), number.to_bytes(8), *period, queue and Queue(queue), **fields)


def query(
    since=None, until=None, older_than=None, stuck_reasons=None, duplicate=None, tag_values=(), **values
):
    """Other filters go by their names in the API. Times are nanoseconds, and a queue is its name."""
    values = {name: Queue(value) if name in _QUEUE_FILTERS else value for name, value in values.items()}
    values |= {"from": since, "to": until, "stuck_reason": stuck_reasons, "reason": duplicate}
    values["older_than_s"] = None if older_than is None else older_than / 10**9
    values["tag_value"] = next(iter(tag_values), None)
    return MessageQuery({name: value for name, value in values.items() if value is not None}, tag_values)


def listed(reader, page_size=1000, **selection):
    """Returns the summaries from every page of a list."""
    summaries, cursor = [], None
    while True:
        page = reader.messages(query(**selection), page_size, cursor)
        assert len(page.messages) <= page_size
        summaries += [each.summary for each in page.messages]
        if (cursor := page.next_cursor) is None:
            return summaries


def total(reader, **selection):
    """Returns a list's total as its page of one message gives it."""
    return reader.messages(replace(query(**selection), with_total=True), 1).total


def listed_ids(reader, **selection):
    return [summary.message_id for summary in listed(reader, **selection)]


def uneventful(message_id, time=0, **fields):
    """Returns the steps of a message that is sent, received and deleted. Its handle is its ID."""
    return [
        send(time, message_id=message_id, **fields),
        receive(time + 1, message_id, 1, message_id=message_id, **fields),
        delete(time + 2, message_id, message_id=message_id, **fields),
    ]


def timeline_in(store, message_id, now):
    with store.read(["default"], now=now) as reader:
        return timeline_of(message_id, reader.steps("default", message_id), reader.context("default"))


def rows_of(store, *tables, arrivals=False):
    """Returns the rows of each table. Times of arrival differ from run to run, so they must be asked for."""

    def rows(table):
        columns = [column for column in table.c if arrivals or column.name not in _ARRIVALS]
        return connection.execute(select(*columns).order_by(*table.primary_key)).all()

    with store.database.reading() as connection:
        return {table.name: rows(table) for table in tables or metadata.sorted_tables}


def rolled_up(store):
    """Makes every roll-up of traces, as a server would have two days from now."""
    return list(RollupMaker(store.database).steps(lambda: time.time_ns() + 2 * 86_400 * 10**9))


def backdate(store):
    """Makes it as if every record had arrived at its own time, so that a test can sweep at any time."""
    with store.database.writing() as tx:
        execute = tx.connection.execute
        for table in metadata.sorted_tables:
            if "arrived_s" in table.c:
                execute(table.update().values(arrived_s=None))
        for row in execute(handles.select().where(handles.c.waiting.is_not(None))).all():
            tx.upsert(handles, [(*row[:-1], max(step.end for step in unpack_steps(row.waiting)))])
        for row in execute(trace_values.select()).all():
            span = spans_in(parts_of(tx.connection, row.team, [row.trace_id])[row.trace_id])[row.span_id]
            tx.upsert(trace_values, [(*row[:3], min(row.time, span.end), *row[4:])])


def swept(store, policy, now):
    """Backdates the store, sweeps it, and returns the number of spans erased."""
    backdate(store)
    return Retention(store.database, policy).sweep(now)
