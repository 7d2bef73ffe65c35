"""Erases every record that has one tag, for `trailbeam forget`."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from sqlalchemy import ColumnElement, Connection, Table, literal, select, tuple_

from trailbeam_server.timeline.model.hashed_tags import is_hashed
from trailbeam_server.timeline.model.times import LATEST

from ..database import AnyRow, Database, Transaction, rows_for
from ..errors import LockedError
from ..messages.reorderings import erase_reorderings
from ..messages.stored_keys import load_filter_keys
from ..packing import unpack_steps
from ..publishes.erasing import forget_publishes, page_of_publishes
from ..queries.snapshot import MESSAGES_BY_ID
from ..receipts.lookup import StoredReceipts
from ..receipts.rows import StoredReceipt, decode_receipt, unpacked_id
from ..receipts.withdrawing import withdraw_receipts
from ..schema import handles, messages, receipts, totals, trace_tags
from ..traces.erasing import TRACES_PER_COMMIT, erase_traces, tag_keys_with
from ..traces.kept_tags import Record, decode_kept_tag, has_traces, traces_touching, with_copies
from ..writer import transact
from .candidates import EraseCandidate, erase_candidate
from .erasing import MAX_ROWS, erase_messages, erase_waiting, steps_in
from .fifo_retention import unlink_overtaken

T = TypeVar("T")

_TRIES = 10
# A pause between transactions. A server that found the store locked tries again within this time.
_PAUSE_S = 0.1
_MESSAGES_PER_COMMIT = 1000


@dataclass
class Forgotten:
    messages: int = 0
    spans: int = 0  # of those messages
    publishes: int = 0
    receipts: int = 0
    other_spans: int = 0  # deletes and visibility changes that wait for their receive
    traces: set[tuple[str, bytes]] = field(default_factory=set)  # tagged, or touching those messages
    # Of the tags with this key, on any record: which keys hashed their values, and how the key is spelt.
    key_ids: set[str] = field(default_factory=set)
    key_variants: set[str] = field(default_factory=set)


class Forgetting:
    """One run of erasing.

    It reads every tagged message, since links cover only a message's first 100 tags.
    """

    def __init__(self, database: Database, key: str, values: Collection[str], dry_run: bool = False) -> None:
        self._database, self._key, self._values, self._dry_run = database, key, values, dry_run
        self.forgotten = Forgotten()

    def run(self, teams: Sequence[str] = ()) -> Forgotten:
        for team in teams or teams_in(self._database):
            # An unjoined step may join its message at any moment, so messages are erased after those.
            self._unjoined_steps(team)
            ids = self._tagged_messages(team)
            # Retention may meanwhile turn a message into a receipt, and leave its tags with its traces.
            # A message that came back after it was erased has a receipt too, and only one may have the tag.
            ids = sorted({*ids, *self._tagged_receipts(team)})
            self._messages(team, ids)
            self._receipts(team, ids)
            self._publishes(team)
            self._tagged_traces(team)
            if ids and not self._dry_run:
                # The log holds the IDs of messages.
                self._write(partial(erase_reorderings, team=team, written_before=LATEST))
        return self.forgotten

    def _tagged(self, records: Iterable[Record | StoredReceipt]) -> bool:
        # Every tag is looked at, to learn of other spellings and hash keys.
        return sum(self._is_wanted(*tag, each.key_id) for each in records for tag in each.tags) > 0

    def _is_wanted(self, key: str, value: str, key_id: str | None) -> bool:
        if key.lower() == self._key.lower():
            self.forgotten.key_variants.add(key)
        if key == self._key and key_id and is_hashed(value):
            self.forgotten.key_ids.add(key_id)
        return key == self._key and value in self._values

    def _pages(self, table: Table, team: str, *where: ColumnElement[bool]) -> Iterator[Sequence[AnyRow]]:
        _, *key = table.primary_key
        query = first = select(table).where(table.c.team == team, *where).order_by(*key).limit(MAX_ROWS)
        while True:
            with self._database.reading() as connection:
                rows = connection.execute(query).all()
            if not rows:
                return
            yield rows
            last = [literal(getattr(rows[-1], column.name), column.type) for column in key]
            query = first.where(key[0] >= last[0], tuple_(*key) > tuple_(*last))

    def _tagged_messages(self, team: str) -> list[str]:
        ids: list[str] = []
        for rows in self._pages(messages, team):
            with self._database.reading() as connection:
                tagged = {id_ for id_, key in load_filter_keys(connection, team).items() if key.tag_keys}
                ids += [
                    row.message_id
                    for row in rows
                    if row.filter_key_id in tagged and self._tagged(steps_in(connection, row))
                ]
        return ids

    def _tagged_receipts(self, team: str) -> Iterator[str]:
        for rows in self._pages(receipts, team):
            yield from (
                unpacked_id(row.packed_id) for row in rows if self._tagged([decode_receipt(row.body)])
            )

    def _receipts(self, team: str, ids: list[str]) -> None:
        for start in range(0, len(ids), _MESSAGES_PER_COMMIT):
            with self._database.reading() as connection:
                found = StoredReceipts(connection, team).by_id(ids[start : start + _MESSAGES_PER_COMMIT])
                touching = _touching(connection, team, [found])
            self._traces(team, touching)
            self.forgotten.receipts += len(found)
            if found and not self._dry_run:
                self._write(partial(withdraw_receipts, team=team, chosen=found))

    def _messages(self, team: str, ids: list[str]) -> None:
        while ids:
            some, ids = ids[:_MESSAGES_PER_COMMIT], ids[_MESSAGES_PER_COMMIT:]
            with self._database.reading() as connection:
                found = list(rows_for(connection, MESSAGES_BY_ID, some, team=team))
                chosen = [
                    erase_candidate(row.message_id, row.due is None, steps_in(connection, row))
                    for row in found
                ]
                touching = _touching(connection, team, [each.steps for each in chosen])
            # Their values may hold a message's body. They go first, as only the message leads to them.
            self._traces(team, touching)
            if not chosen:
                continue
            erased = chosen if self._dry_run else self._write(partial(_erase, team=team, chosen=chosen))
            self.forgotten.messages += len(erased)
            self.forgotten.spans += sum(len(each.steps) for each in erased)
            ids += {each.message_id for each in chosen} - {each.message_id for each in erased}

    def _publishes(self, team: str) -> None:
        last, counted = None, set[str]()
        while True:
            with self._database.reading() as connection:
                page = page_of_publishes(connection, team, last)
                tagged = [each for each in page if self._tagged([each])]
                touching = _touching(connection, team, [[each] for each in tagged])
            if not page:
                break
            self._traces(team, touching)
            last, ids = page[-1], {each.id for each in tagged}
            counted |= ids
            if ids and not self._dry_run:
                self._write(partial(forget_publishes, team=team, ids=ids, now=time.time_ns()))
        self.forgotten.publishes += len(counted)

    def _unjoined_steps(self, team: str) -> None:
        for rows in self._pages(handles, team, handles.c.waiting_since.is_not(None)):
            chosen = {row.handle: row.waiting for row in rows if self._tagged(unpack_steps(row.waiting))}
            with self._database.reading() as connection:
                touching = _touching(connection, team, [unpack_steps(body) for body in chosen.values()])
            self._traces(team, touching)
            if self._dry_run:
                self.forgotten.other_spans += sum(len(unpack_steps(body)) for body in chosen.values())
            elif chosen:
                self.forgotten.other_spans += self._write(partial(erase_waiting, team=team, chosen=chosen))

    def _tagged_traces(self, team: str) -> None:
        with self._database.reading() as connection:
            found = tag_keys_with(connection, team, self._values)
        self.forgotten.key_variants |= {key for _, key in found if key.lower() == self._key.lower()}
        self._traces(team, {trace_id for trace_id, key in found if key == self._key})
        for rows in self._pages(trace_tags, team):
            self._traces(team, {row.trace_id for row in rows if self._is_wanted(*decode_kept_tag(row.body))})

    def _traces(self, team: str, trace_ids: set[bytes]) -> None:
        self.forgotten.traces |= {(team, trace_id) for trace_id in trace_ids}
        ordered = [] if self._dry_run else sorted(trace_ids)
        for start in range(0, len(ordered), TRACES_PER_COMMIT):
            self._write(
                partial(erase_traces, team=team, trace_ids=ordered[start : start + TRACES_PER_COMMIT])
            )

    def _write(self, work: Callable[[Transaction], T]) -> T:
        time.sleep(_PAUSE_S)
        return retry_if_locked(lambda: transact(self._database, work))


def _touching(connection: Connection, team: str, groups: Sequence[Sequence[Record]]) -> set[bytes]:
    """Returns the traces that touched these messages or publishes, or a copy of one."""
    if not has_traces(connection, team):
        return set()
    return set[bytes]().union(*traces_touching(connection, team, with_copies(connection, team, groups)))


def _erase(tx: Transaction, team: str, chosen: list[EraseCandidate]) -> list[EraseCandidate]:
    erased = erase_messages(tx, team, chosen, time.time_ns(), {})
    unlink_overtaken(tx.connection, team, erased)
    return erased


def teams_in(database: Database) -> list[str]:
    with database.reading() as connection:
        return sorted(connection.scalars(select(totals.c.team)))


def retry_if_locked(work: Callable[[], T]) -> T:
    """Runs `work`, and again while the store is locked. A busy server frees the lock only for moments."""
    for _ in range(_TRIES - 1):
        try:
            return work()
        except LockedError:
            continue
    return work()
