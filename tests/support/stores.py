"""Helpers that put records into a store and read whole lists back."""

from trailbeam_server.ingest.batch import Batch
from trailbeam_server.lists.query import MessageQuery
from trailbeam_server.store.schema import metadata
from trailbeam_server.timeline.model.publish import Publish
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.response.view import timeline_of

from .steps import at, delete, receive, send

_QUEUE_FILTERS = "queue", "source_queue", "current_queue"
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


def rows_of(store, *tables):
    with store.database.reading() as connection:
        return {
            table.name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for table in tables or metadata.sorted_tables
        }
