"""Finds a team's messages that are past their retention period, and erases them in small transactions."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import Connection, bindparam, or_, select

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.findings import Message, digest_of, finding_codes
from trailbeam_server.timeline.model.arrival import kept_from
from trailbeam_server.timeline.model.erasure import Erasure
from trailbeam_server.timeline.rules.context import ReadContext, Settings

from ..database import Database, Transaction
from ..messages.per_key_scans import with_older
from ..messages.stored_keys import load_filter_keys
from ..packing import MAX_INLINE_STEPS, unpack_steps
from ..queries.erasures import note_erasures
from ..queries.snapshot import Snapshot, StoredMessageLookup
from ..queries.stored_queues import StoredQueues
from ..receipts.making import receipts_of
from ..receipts.rows import store_receipts
from ..receipts.withdrawing import withdraw_contradicted
from ..revisions import load
from ..schema import messages
from ..writer import transact
from .candidates import EraseCandidate, erase_candidate
from .dependencies import Dependencies
from .erasing import MAX_ROWS, MAX_STEPS, erase_messages, steps_in
from .fifo_retention import needed_by_group
from .passes import Pass, Passes
from .periods import Policy, is_healthy, may_have_finding

# Looking for a message's findings takes about as long as erasing this many steps.
_STEPS_PER_CHECK = 10

_seen, _id = messages.c.last_seen, messages.c.message_id
_EXPIRED = (
    select(messages.c.team, _id, _seen, *messages.c["arrived_s", "due", "step_count", "body"])
    .where(messages.c.filter_key_id == bindparam("filter_key_id"), _seen < bindparam("cutoff"))
    .where(_seen >= bindparam("seen"), or_(_seen > bindparam("seen"), _id > bindparam("id")))
    .order_by(_seen, _id)
    .limit(bindparam("limit"))
)


class _Range(NamedTuple):
    """The messages of one filter key that are still to be checked.

    It only advances, so none is read twice.
    """

    filter_key_id: int
    rule: Erasure
    healthy: bool
    checked: bool  # it looks healthy, but each message must be checked for findings
    pass_: Pass
    seen: int
    id: str = ""


class _Expired(Struct, gc=False):
    message: EraseCandidate
    kept_from: int
    range: _Range


class MessageExpiry:
    """Erases the expired messages of one team, sweep after sweep."""

    def __init__(self, database: Database, policy: Policy, settings: Settings, team: str) -> None:
        self._database, self._policy, self._settings, self._team = database, policy, settings, team
        self._passes, self._dependencies = Passes(), Dependencies(team)
        self._keys: Mapping[int, FilterKey] = {}
        self._queues = StoredQueues()
        self._cutoffs: dict[int, int] = {}  # by filter key

    def sweep(self, now: int) -> Iterator[int]:
        """Yields the number of spans that each transaction erased."""
        by_period, ranges = defaultdict(list), []
        with self._database.reading() as connection:
            self._keys = load_filter_keys(connection, self._team)
            rules = {id_: rule for id_, key in self._keys.items() if (rule := self._policy.of(key))}
            self._cutoffs = {id_: now - rule.period for id_, rule in rules.items()}
            for id_, rule in rules.items():
                by_period[rule.period].append(id_)
            begun = {period: self._passes.begin(period, now - period) for period in by_period}
            self._queues = load(StoredQueues, connection, self._team)
            context = self._context(connection, now)
            for period, pass_ in begun.items():
                for id_ in with_older(connection, self._team, by_period[period], pass_.cutoff):
                    healthy = is_healthy(self._keys[id_])
                    matters = healthy and (rules[id_].what == "healthy messages" or self._policy.receipts)
                    checked = bool(matters) and may_have_finding(self._keys[id_], context)
                    ranges.append(_Range(id_, rules[id_], healthy, checked, pass_, pass_.since))
            if ranges:
                self._dependencies.read_limits(self._queues, self._settings)
        # Troubled messages go first, since they may be all that keeps some healthy ones.
        ranges.sort(key=lambda each: each.healthy)
        while ranges:
            spans, ranges = transact(self._database, partial(self._erase_some, ranges=ranges, now=now))
            yield spans
        for period, pass_ in begun.items():
            self._passes.end(period, pass_)

    def _context(self, connection: Connection, now: int) -> ReadContext:
        """Returns a context with the queues that the sweep read first. A writer would load them all again."""
        lookup, known = StoredMessageLookup(connection, self._team), self._queues
        return ReadContext(now, lookup, self._team, self._settings, known.facts, [], known.index)

    def _erase_some(self, tx: Transaction, ranges: list[_Range], now: int) -> tuple[int, list[_Range]]:
        """Erases one transaction of messages. Returns the spans erased and the ranges left.

        It reads inside the transaction, because beside a busy writer this thread would hardly get the GIL.
        """
        expired, left = _take(tx.connection, ranges)
        self._apply_findings(expired, self._context(tx.connection, now))
        if not expired:
            return 0, left
        chosen = [each.message for each in expired.values()]
        snapshot = Snapshot(tx.connection, [self._team], self._settings, now)
        kept = self._dependencies.needed(snapshot, chosen, self._cutoffs)
        chosen = [each for each in chosen if each.message_id not in kept]
        kept |= needed_by_group(
            tx.connection, self._team, chosen, self._keys, partial(self._cutoff_with_finding, now=now)
        )
        for id_ in kept:
            expired.pop(id_).range.pass_.examined += 1
        return sum(len(each.steps) for each in self._erase(tx, expired, now)), left

    def _cutoff_with_finding(self, key: FilterKey, now: int) -> int:
        return now - rule.period if (rule := self._policy.of(key, has_finding=True)) else 0

    def _apply_findings(self, expired: dict[str, _Expired], context: ReadContext) -> None:
        """Gives the period of `--retain` to those that only looked healthy, and removes any not yet due."""
        for id_, each in [pair for pair in expired.items() if pair[1].range.checked]:
            if finding_codes(Message(id_, each.message.digest or digest_of(each.message.steps), context)):
                rule = self._policy.of(self._keys[each.range.filter_key_id], has_finding=True)
                if rule and each.kept_from < context.now - rule.period:
                    each.range = each.range._replace(rule=rule, healthy=False)
                else:
                    expired.pop(id_).range.pass_.examined += 1

    def _erase(self, tx: Transaction, expired: dict[str, _Expired], now: int) -> list[EraseCandidate]:
        team, period = self._team, self._policy.receipts
        back = withdraw_contradicted(tx, team, {id_: each.message.steps for id_, each in expired.items()})
        healthy = {id_: each for id_, each in expired.items() if each.range.healthy and id_ not in back}
        to_store = (
            {id_ for id_, each in healthy.items() if each.kept_from >= now - period} if period else set()
        )
        # The receipt of a publish's copy is noted on that publish, whether or not receipts are kept.
        wanted = [each.message for id_, each in healthy.items() if id_ in to_store or not each.message.sent]
        receipts = receipts_of(
            tx.connection,
            team,
            [(each.message_id, each.digest or digest_of(each.steps), each.steps) for each in wanted],
        )
        erased = erase_messages(tx, team, [each.message for each in expired.values()], now, receipts)
        latest: defaultdict[Erasure, int] = defaultdict(int)
        stored = {}
        for each in erased:
            source = expired[each.message_id]
            if each.last_seen > latest[rule := source.range.rule]:
                latest[rule] = each.last_seen
            if each.message_id in to_store:
                stored[receipts[each.message_id]] = source.kept_from
        store_receipts(tx, team, stored, now)
        note_erasures(tx, team, [rule._replace(until=until) for rule, until in latest.items()])
        return erased


def _take(connection: Connection, ranges: Sequence[_Range]) -> tuple[dict[str, _Expired], list[_Range]]:
    """Reads one transaction of expired messages, from each range in turn. Returns the ranges left too."""
    queued, room, expired = deque(ranges), MAX_STEPS, {}
    while queued and room > 0:
        filter_key_id, _, _, checked, pass_, seen, id_ = left = queued.popleft()
        values = {"filter_key_id": filter_key_id, "cutoff": pass_.cutoff, "seen": seen, "id": id_}
        rows = connection.execute(_EXPIRED, {**values, "limit": MAX_ROWS}).all()
        for row in rows:
            _, id_, seen, arrived_s, due, step_count, body = row
            if pass_.takes(since := kept_from(seen, arrived_s)):
                steps = unpack_steps(body) if step_count <= MAX_INLINE_STEPS else steps_in(connection, row)
                expired[id_] = _Expired(erase_candidate(id_, due is None, steps), since, left)
                room -= step_count + checked * _STEPS_PER_CHECK
            else:
                room -= 1
            if room <= 0:
                break
        if room <= 0 or len(rows) == MAX_ROWS:
            queued.append(left._replace(seen=seen, id=id_))
    return expired, list(queued)
