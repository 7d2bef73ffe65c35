"""The tables. Changing one, or a struct packed into a `body`, needs a new revision in `migrations/`."""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table, Text, text
from sqlalchemy.ext.compiler import compiles

metadata = MetaData()


class Name(Text):
    """Text that sorts by code point, because cursors compare it both in SQL and in Python."""


# Not `collation=`, which SQLAlchemy also puts on each parameter, where PostgreSQL may not allow it.
@compiles(Name, "postgresql")
def _by_code_point(*_: object, **__: object) -> str:
    return 'TEXT COLLATE "C"'


def _team() -> Column[str]:
    return Column("team", Name, primary_key=True)


def _arrived() -> Column[int]:
    """When the row last gained a record, for retention. It is null in a row from format 1."""
    return Column("arrived_s", BigInteger)


def distribution_column(table: Table) -> Column[Any] | None:
    """Returns the column that Citus shards the table by, or None if it stays on the coordinator."""
    return table.c[table.info["distributed_by"]] if "distributed_by" in table.info else None


# SQLite keeps these rows in order of arrival, so the ones still changing share a few pages,
# and only the narrow primary-key index takes random writes.
messages = Table(
    "messages",
    metadata,
    _team(),
    Column("message_id", Name, primary_key=True),
    Column("filter_key_id", BigInteger, nullable=False),
    Column("first_seen", BigInteger, nullable=False),
    Column("last_seen", BigInteger, nullable=False),
    Column("due", BigInteger),  # null once the message is deleted
    Column("receive_count", BigInteger, nullable=False),
    Column("step_count", Integer, nullable=False),
    Column("body", LargeBinary, nullable=False),  # a short message's steps, or a long one's digest
    Column("uses_queue_default", Integer),  # these five are null once the message is deleted
    Column("last_received", BigInteger),
    Column("holder", BigInteger),
    Column("fifo_group", BigInteger),
    Column("handler_running", Integer),
    Column("first_failed", BigInteger),  # these three are null unless its filter key has `trouble`
    Column("last_failed", BigInteger),
    Column("failures", Integer),
    Column("copy_clues", LargeBinary),  # null unless it was received in a dead-letter queue
    _arrived(),
    Index("messages_by_activity", "filter_key_id", "last_seen"),
    Index(
        "messages_undeleted",
        *("filter_key_id", "first_seen", "last_seen", "due", "receive_count"),
        *("uses_queue_default", "last_received", "holder", "fifo_group", "handler_running"),
        sqlite_where=text("due IS NOT NULL"),
        postgresql_where=text("due IS NOT NULL"),
    ),
    info={"distributed_by": "message_id"},
)

long_steps = Table(
    "long_steps",
    metadata,
    _team(),
    Column("message_id", Name, primary_key=True),
    Column("span", LargeBinary, primary_key=True),  # trace ID and span ID
    Column("body", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
    info={"distributed_by": "message_id"},
)

long_deliveries = Table(
    "long_deliveries",
    metadata,
    _team(),
    Column("message_id", Name, primary_key=True),
    Column("handle", LargeBinary, primary_key=True),
    Column("queue", Name),
    Column("rank", LargeBinary),  # null until the receive arrives
    Column("body", LargeBinary, nullable=False),
    Index("long_deliveries_in_order", "team", "message_id", "queue", "rank"),
    info={"distributed_by": "message_id"},
)

# Joins a delete or visibility change that has no message ID to its receive, whichever arrives first.
handles = Table(
    "handles",
    metadata,
    _team(),
    Column("handle", LargeBinary, primary_key=True),
    Column("message_id", Name),
    Column("waiting", LargeBinary),
    Column("waiting_since", BigInteger),  # when the latest step arrived or, from format 1, ended
    Index(
        "handles_waiting",
        "waiting_since",
        sqlite_where=text("waiting_since IS NOT NULL"),
        postgresql_where=text("waiting_since IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
    info={"distributed_by": "handle"},
)

links = Table(
    "links",
    metadata,
    _team(),
    Column("link_id", BigInteger, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("message_id", Name, primary_key=True),
    sqlite_with_rowid=False,
    info={"distributed_by": "link_id"},
)

publishes = Table(
    "publishes",
    metadata,
    _team(),
    Column("publish_id", Name, primary_key=True),
    Column("span", LargeBinary, primary_key=True),  # trace ID and span ID
    Column("time", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
    _arrived(),
    Index("publishes_by_time", "team", "time"),
    info={"distributed_by": "publish_id"},
)

publish_links = Table(
    "publish_links",
    metadata,
    _team(),
    Column("link_id", BigInteger, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("publish_id", Name, primary_key=True),
    sqlite_with_rowid=False,
    info={"distributed_by": "link_id"},
)

filter_keys = Table(
    "filter_keys",
    metadata,
    _team(),
    Column("filter_key_id", BigInteger, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    Column("added", BigInteger),  # the revision at which a message first had this key
    Column("revision", BigInteger),  # the latest at which one got it. See `revisions.py`
    Column("earliest", BigInteger),  # no message with this key was first seen earlier
    Column("latest", BigInteger),  # no message with this key was last seen later
    *(Index(f"filter_keys_by_{name}", "team", name) for name in ("added", "earliest", "latest")),
    sqlite_with_rowid=False,
)

# Where messages stood in the lists before they moved. See `messages/reorderings.py`.
reorderings = Table(
    "reorderings",
    metadata,
    _team(),
    Column("number", BigInteger, primary_key=True),  # counts the team's reorderings up to this row's last
    Column("written", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

# Status records.
status_records = Table(
    "status_records",
    metadata,
    _team(),
    Column("span", LargeBinary, primary_key=True),  # span ID first, so that a probe is found by it alone
    Column("kind", Name, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
    _arrived(),
    Index("status_records_by_time", "team", "kind", "time"),
)

queues = Table(
    "queues",
    metadata,
    _team(),
    Column("queue_id", BigInteger, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    Column("revision", BigInteger),
    Index("queues_by_revision", "team", "revision"),
)

buckets = Table(
    "buckets",
    metadata,
    _team(),
    Column("width_s", Integer, primary_key=True),
    Column("start_s", BigInteger, primary_key=True),
    Column("queue_id", BigInteger, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    _arrived(),
)

totals = Table(
    "totals",
    metadata,
    _team(),
    Column("body", LargeBinary, nullable=False),
    Column("epoch", BigInteger),
    Column("revision", BigInteger),
)

# A marker for each erased message, kept for a while so that a late span is not taken for a new message.
tombstones = Table(
    "tombstones",
    metadata,
    _team(),
    Column("message_key", BigInteger, primary_key=True),
    Column("until_s", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("tombstones_by_expiry", "until_s"),
    sqlite_with_rowid=False,
    info={"distributed_by": "message_key"},
)

# The time of the latest record that was ever erased. Every later record is still stored.
horizons = Table(
    "horizons",
    metadata,
    _team(),
    Column("time", BigInteger, nullable=False),
)

# What retention has erased under each period, and up to when.
erasures = Table(
    "erasures",
    metadata,
    _team(),
    Column("what", Name, primary_key=True),
    Column("period", BigInteger, primary_key=True),
    Column("queue", Name, primary_key=True),
    Column("until", BigInteger, nullable=False),
)

receipts = Table(
    "receipts",
    metadata,
    _team(),
    Column("packed_id", LargeBinary, primary_key=True),
    Column("kept_from_s", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("receipts_by_age", "kept_from_s"),
    sqlite_with_rowid=False,
    info={"distributed_by": "packed_id"},
)

receipt_links = Table(
    "receipt_links",
    metadata,
    _team(),
    Column("link_id", BigInteger, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("packed_id", LargeBinary, primary_key=True),
    sqlite_with_rowid=False,
    info={"distributed_by": "link_id"},
)

# The names of receipts' queues. A receipt outlasts every other record of its queue.
receipt_queues = Table(
    "receipt_queues",
    metadata,
    _team(),
    Column("queue_id", BigInteger, primary_key=True),
    Column("kept_from_s", BigInteger, nullable=False),  # no earlier than that of any of its receipts
    Column("body", LargeBinary, nullable=False),
)

# One row for each trace, with all that lists and statistics read. The rest of a trace is on its shard.
traces = Table(
    "traces",
    metadata,
    _team(),
    Column("trace_id", LargeBinary, primary_key=True),
    Column("first_seen", BigInteger, nullable=False),
    Column("last_seen", BigInteger, nullable=False),
    Column("long_until", BigInteger),  # null for a short trace
    Column("heard", BigInteger, nullable=False),  # when a server last took a new record of it
    Column("silent_at", BigInteger),  # null if no more records are due
    Column("cut", Integer, nullable=False),  # 1 once it has had no room for a span
    Column("duration", BigInteger),
    Column("root_name", Name),
    Column("shape_id", BigInteger, nullable=False),
    Column("samples", LargeBinary, nullable=False),
    Column("flows", LargeBinary, nullable=False),
    Column("head", LargeBinary, nullable=False),
    Column("shape", LargeBinary, nullable=False),
    _arrived(),
    Index("traces_by_start", "team", "first_seen", "trace_id"),
    Index(
        "traces_long",
        *("team", "long_until"),
        sqlite_where=text("long_until IS NOT NULL"),
        postgresql_where=text("long_until IS NOT NULL"),
    ),
    info={"distributed_by": "trace_id"},
)

# The statistics of the traces that began in one minute, hour or day. See `traces/rollup_changes.py`.
trace_rollups = Table(
    "trace_rollups",
    metadata,
    _team(),
    Column("width_s", Integer, primary_key=True),
    Column("start_s", BigInteger, primary_key=True),
    Column("changed", BigInteger),  # when one of its traces last changed; null while it is up to date
    *(
        Column(name, LargeBinary)
        for name in ("operations", "entries", "http", "queues", "databases", "statements", "map")
    ),
    Index(
        "trace_rollups_changed",
        *("team", "width_s", "start_s", "changed"),
        sqlite_where=text("changed IS NOT NULL"),
        postgresql_where=text("changed IS NOT NULL"),
    ),
)

# The spans of one trace that arrived together.
trace_parts = Table(
    "trace_parts",
    metadata,
    _team(),
    Column("trace_id", LargeBinary, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("written", BigInteger, nullable=False),  # lets a server tell which parts it has already read
    Column("body", LargeBinary, nullable=False),
    info={"distributed_by": "trace_id"},
)

trace_values = Table(
    "trace_values",
    metadata,
    _team(),
    Column("trace_id", LargeBinary, primary_key=True),
    Column("span_id", LargeBinary, primary_key=True),
    Column("time", BigInteger, nullable=False),  # when they arrived or, from format 1, their span ended
    Column("previews", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("trace_values_by_time", "time"),
    info={"distributed_by": "trace_id"},
)

trace_logs = Table(
    "trace_logs",
    metadata,
    _team(),
    Column("trace_id", LargeBinary, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("log_id", BigInteger, primary_key=True),
    Column("span_id", LargeBinary),
    Column("body", LargeBinary, nullable=False),
    _arrived(),
    Index("trace_logs_by_time", "time"),
    info={"distributed_by": "trace_id"},
)

trace_links = Table(
    "trace_links",
    metadata,
    _team(),
    Column("link_id", BigInteger, primary_key=True),
    Column("time", BigInteger, primary_key=True),  # the start of the trace
    Column("trace_id", LargeBinary, primary_key=True),
    Column("detail", Name, primary_key=True),
    sqlite_with_rowid=False,
    info={"distributed_by": "link_id"},
)

# Tags by which `forget` must find a trace or its logs, and that no stored record has any more.
trace_tags = Table(
    "trace_tags",
    metadata,
    _team(),
    Column("trace_id", LargeBinary, primary_key=True),
    Column("tag_id", BigInteger, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
    info={"distributed_by": "trace_id"},
)

ignored_problems = Table(
    "ignored_problems",
    metadata,
    _team(),
    Column("problem_id", Name, primary_key=True),
    Column("until", BigInteger),  # null for good
)

# What each receiver of notifications has been told, and what waits to be sent to it.
outboxes = Table(
    "outboxes",
    metadata,
    _team(),
    Column("receiver_id", Name, primary_key=True),  # a hash of its URL
    Column("version", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

# Periods in which some server was accepting spans. The gaps between them are outages.
uptime = Table(
    "uptime",
    metadata,
    Column("run_id", BigInteger, primary_key=True, autoincrement=False),
    Column("started", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
)

# Periods in which a server refused one team's spans, because the team sent more than its share.
team_outages = Table(
    "team_outages",
    metadata,
    _team(),
    Column("started", BigInteger, primary_key=True),
    Column("until", BigInteger, nullable=False),
)

# A revoked token keeps its row, so that revoking the last one does not open the store to everyone.
tokens = Table(
    "tokens",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("name", Name),
    Column("role", Name, nullable=False),
    Column("teams", Name, nullable=False),  # separated by commas
    Column("created", BigInteger, nullable=False),
    Column("revoked", BigInteger),
)
