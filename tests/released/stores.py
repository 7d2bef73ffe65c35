"""Unpacks the released stores, and the release's answers about them. README.md lists their data."""

import json
import lzma
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.postgres import execute
from tests.support.server import serving
from trailbeam_server.store import open_store


def _unpack(name):
    return lzma.decompress((Path(__file__).parent / "format_1" / f"{name}.xz").read_bytes())


_recorded = json.loads(_unpack("answers.json"))
NOW, TOKENS, DEMO, ANSWERS = (_recorded[key] for key in ("now", "tokens", "demo", "answers"))


# The tables that the release distributed on Citus. Those with the same column were colocated.
_DISTRIBUTED = {
    "message_id": ["messages", "long_steps", "long_deliveries"],
    "handle": ["handles"],
    "link_id": ["links", "trace_links"],
    "message_key": ["tombstones"],
    "trace_id": ["traces", "trace_parts", "trace_values", "trace_logs"],
}


def restore(location, distributed=False):
    """Puts the released store at an empty location, on either engine."""
    if location.startswith("postgresql://"):
        execute(location, _unpack("postgres.sql").decode())
        for column, tables in _DISTRIBUTED.items() if distributed else ():
            for table in tables:
                alike = "none" if table == tables[0] else tables[0]
                spread = "SELECT create_distributed_table(%s, %s, colocate_with => %s)"
                execute(location, spread, table, column, alike)
                execute(location, "SELECT truncate_local_data_after_distributing_table(%s)", table)
    else:
        Path(location).write_bytes(_unpack("sqlite.db"))
    return location


def bearer(token):
    return {"Authorization": f"Bearer {TOKENS[token]}"}


@contextmanager
def clock_at(now=NOW):
    """Stops the clock, by default at the moment of the release's answers."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: now)
        yield


@contextmanager
def served(location):
    """Yields a client that may read both teams."""
    with open_store(location) as store, serving(store, keep_traces=True, hash_key="demo") as api:
        api.headers.update(bearer("read_both"))
        yield api
