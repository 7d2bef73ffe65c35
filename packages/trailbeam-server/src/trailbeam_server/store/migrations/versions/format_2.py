"""Format 2: adds the rules revision, publishes, ignored problems and columns for stuck rules and problems.

Two tables are renamed, and failed sends move from among the status records to `messages`.
"""

import lz4.block
from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, text

from trailbeam_server.store.schema import Name

revision = "2"
down_revision = "1"
rebuilds = True

_FAILED_SENDS = text("SELECT team, span, time, body FROM loose_records WHERE kind = 'send' LIMIT 1000")
_DELETE = text("DELETE FROM loose_records WHERE team = :team AND span = :span")
# The rebuild that follows needs only the body, and fills in the other columns.
_INSERT = text(
    "INSERT INTO messages "
    "(team, message_id, profile_id, first_seen, last_seen, receive_count, step_count, body) "
    "VALUES (:team, :id, 0, :time, :time, 0, 1, :body) ON CONFLICT DO NOTHING"
)
_MSGPACK_LIST_OF_ONE = b"\x91"


def upgrade() -> None:
    op.add_column("trailbeam_format", Column("rules_revision", Integer, nullable=False, server_default="1"))
    added = {
        "uses_queue_default": Integer,
        "last_received": BigInteger,
        "holder": BigInteger,
        "fifo_group": BigInteger,
        "handler_running": Integer,
    }
    for name, type_ in added.items():
        op.add_column("messages", Column(name, type_))
    for name, type_ in (("first_failed", BigInteger), ("last_failed", BigInteger), ("failures", Integer)):
        op.add_column("messages", Column(name, type_))
    op.add_column("messages", Column("copy_clues", LargeBinary))
    op.create_table(
        "ignored_problems",
        Column("team", Name, primary_key=True),
        Column("problem_id", Name, primary_key=True),
        Column("until", BigInteger),
    )
    op.create_table(
        "team_outages",
        Column("team", Name, primary_key=True),
        Column("started", BigInteger, primary_key=True),
        Column("until", BigInteger, nullable=False),
    )
    op.create_table(
        "outboxes",
        Column("team", Name, primary_key=True),
        Column("receiver_id", Name, primary_key=True),
        Column("version", BigInteger, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    op.drop_index("messages_undeleted", "messages")
    op.create_index(
        "messages_undeleted",
        "messages",
        ["profile_id", "first_seen", "last_seen", "due", "receive_count", *added],
        sqlite_where=text("due IS NOT NULL"),
        postgresql_where=text("due IS NOT NULL"),
    )
    op.create_table(
        "reorderings",
        Column("team", Name, primary_key=True),
        Column("number", BigInteger, primary_key=True),
        Column("written", BigInteger, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    _add_publishes()
    _add_trace_rollups()
    _add_retention_tables()
    _move_failed_sends()
    op.rename_table("profiles", "filter_keys")
    for table in ("filter_keys", "messages"):
        op.alter_column(table, "profile_id", new_column_name="filter_key_id")
    op.drop_index("loose_records_by_time", "loose_records")
    op.rename_table("loose_records", "status_records")
    op.create_index("status_records_by_time", "status_records", ["team", "kind", "time"])
    for table in ("messages", "publishes", "status_records", "traces", "trace_logs", "buckets"):
        op.add_column(table, Column("arrived_s", BigInteger))
    _add_revisions()


def _add_revisions() -> None:
    """Adds columns that the rebuild fills in."""
    for table, names in {
        "filter_keys": ("added", "revision", "earliest", "latest"),
        "queues": ("revision",),
        "totals": ("epoch", "revision"),
    }.items():
        for name in names:
            op.add_column(table, Column(name, BigInteger))
    for name in ("added", "earliest", "latest"):
        op.create_index(f"filter_keys_by_{name}", "filter_keys", ["team", name])
    op.create_index("queues_by_revision", "queues", ["team", "revision"])


def _add_trace_rollups() -> None:
    op.create_table(
        "trace_rollups",
        Column("team", Name, primary_key=True),
        Column("width_s", Integer, primary_key=True),
        Column("start_s", BigInteger, primary_key=True),
        Column("changed", BigInteger),
        *(
            Column(name, LargeBinary)
            for name in ("operations", "entries", "http", "queues", "databases", "statements", "map")
        ),
    )
    op.create_index(
        "trace_rollups_changed",
        "trace_rollups",
        ["team", "width_s", "start_s", "changed"],
        sqlite_where=text("changed IS NOT NULL"),
        postgresql_where=text("changed IS NOT NULL"),
    )


def _add_publishes() -> None:
    op.create_table(
        "publishes",
        Column("team", Name, primary_key=True),
        Column("publish_id", Name, primary_key=True),
        Column("span", LargeBinary, primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_index("publishes_by_time", "publishes", ["team", "time"])
    op.create_table(
        "publish_links",
        Column("team", Name, primary_key=True),
        Column("link_id", BigInteger, primary_key=True),
        Column("time", BigInteger, primary_key=True),
        Column("publish_id", Name, primary_key=True),
        sqlite_with_rowid=False,
    )


def _add_retention_tables() -> None:
    op.create_table(
        "erasures",
        Column("team", Name, primary_key=True),
        Column("what", Name, primary_key=True),
        Column("period", BigInteger, primary_key=True),
        Column("queue", Name, primary_key=True),
        Column("until", BigInteger, nullable=False),
    )
    op.create_table(
        "receipts",
        Column("team", Name, primary_key=True),
        Column("packed_id", LargeBinary, primary_key=True),
        Column("kept_from_s", BigInteger, nullable=False),
        Column("body", LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("receipts_by_age", "receipts", ["kept_from_s"])
    op.create_table(
        "receipt_links",
        Column("team", Name, primary_key=True),
        Column("link_id", BigInteger, primary_key=True),
        Column("time", BigInteger, primary_key=True),
        Column("packed_id", LargeBinary, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "receipt_queues",
        Column("team", Name, primary_key=True),
        Column("queue_id", BigInteger, primary_key=True),
        Column("kept_from_s", BigInteger, nullable=False),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_table(
        "trace_tags",
        Column("team", Name, primary_key=True),
        Column("trace_id", LargeBinary, primary_key=True),
        Column("tag_id", BigInteger, primary_key=True),
        Column("body", LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )


def _move_failed_sends() -> None:
    connection = op.get_bind()
    while rows := connection.execute(_FAILED_SENDS).all():
        sends = [
            {
                "team": team,
                "span": span,
                "id": f"unsent-{span[:8].hex()}",
                "time": time,
                "body": lz4.block.compress(_MSGPACK_LIST_OF_ONE + body),
            }
            for team, span, time, body in rows
        ]
        connection.execute(_INSERT, sends)
        connection.execute(_DELETE, sends)
