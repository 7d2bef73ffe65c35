"""Reads a page of a list. SQL narrows the messages down, and the filters then check each one in Python."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from sqlalchemy import ColumnElement, case, false, literal, or_, select, tuple_

from trailbeam_server.lists.filters import FILTERS, Matcher
from trailbeam_server.lists.query import (
    Candidate,
    Cursor,
    FilterKey,
    Listed,
    MessageQuery,
    Page,
    Position,
    Total,
)
from trailbeam_server.timeline.findings import DEFINITIONS
from trailbeam_server.timeline.model.times import LATEST, MAX_CLOCK_SKEW, SECOND
from trailbeam_server.timeline.response.summary import duplicate_reasons
from trailbeam_server.timeline.rules.links import tag_link
from trailbeam_server.timeline.rules.stuck import POSSIBLE_REASONS, Rule, stuck_rule
from trailbeam_server.timeline.rules.timeouts import may_outlast_timeout
from trailbeam_server.timeline.rules.work import WorkRule, WorkStatus, work_rules

from ..database import rows_for
from ..messages.filter_key import LIFESPANS
from ..messages.long_messages import read_steps
from ..messages.per_key_scans import nth_time
from ..packing import id_of, unpack_digest
from ..schema import links, messages
from . import many_keys
from .many_keys import MessageRow, Source, in_key_order
from .paging import FirstPagePlaces
from .redriven import DeadLetter, rule_groups_with_copies, suspects
from .snapshot import MESSAGES_BY_ID, Snapshot, merged
from .stuck_sql import MAX_COUNTED, UNDELETED, count_by_rule, first_holding, has_filter_key

# A page ends early, with a cursor, once this many candidates have failed the filters.
MAX_EXAMINED = 5000
# It also ends once its messages have this many consumers and tags, which 100 messages never reach.
MAX_LISTED_ITEMS = 110_000
# A total stops at this many messages, or sooner if Python has to check each one.
MAX_TOTAL, MAX_TOTAL_EXAMINED = 10_000, 1000
# A query's cost grows with the square of its CASE branches. Past this many, counting first is cheaper.
MAX_BRANCHES = 30


class _Part(NamedTuple):
    """Some of a list's messages, as far as SQL decides on them."""

    filter_keys: Mapping[int, FilterKey]
    is_wanted: Callable[[Rule], bool] | None  # tests the stuck rule, and leaves out deleted messages
    older_than: int | None
    with_bodies: bool = True

    def has(self, row: MessageRow, message: Candidate) -> bool:
        if row.filter_key_id not in self.filter_keys:
            return False
        if self.older_than is not None and row.first_seen > message.context.now - self.older_than:
            return False
        rule = stuck_rule(message.digest, message.context)
        return self.is_wanted is None or (rule is not None and self.is_wanted(rule))


def list_messages(snapshot: Snapshot, query: MessageQuery, limit: int, cursor: Cursor | None) -> Page:
    matcher = Matcher(query)
    parts = _parts(snapshot, query, matcher)
    page = _page(snapshot, query, matcher, parts, limit, cursor)
    if not query.with_total:
        return page
    if cursor is None and page.next_cursor is None:
        return page._replace(total=Total(len(page.messages), exact=True))
    found, exact = _count(snapshot, query, matcher, parts)
    return page._replace(total=Total(found if exact else max(found, len(page.messages)), exact))


def _count(snapshot: Snapshot, query: MessageQuery, matcher: Matcher, parts: list[_Part]) -> tuple[int, bool]:
    """Returns how many messages match now, and whether that is all of them."""
    # SQL compares the times itself, except those of a second success.
    in_sql = () if query.get("reason") == "succeeded_more_than_once" else ("from", "to")
    examine = any(each.on_message for each in FILTERS if each.name in query.values.keys() - in_sql)
    left = MAX_TOTAL_EXAMINED if examine else MAX_TOTAL
    found: set[tuple[str, str]] = set()
    for part in parts:
        keys = part.filter_keys
        for source in _sources(snapshot, query, part._replace(with_bodies=examine)) if keys else ():
            rows = source(None, left + 1)
            for row in rows[:left]:
                if not examine or (
                    row.filter_key_id in keys and matcher.message(_candidate(snapshot, row, keys))
                ):
                    found.add((row.team, row.message_id))
            if (left := left - len(rows)) < 0:
                return len(found), False
    return len(found), True


def _candidate(snapshot: Snapshot, row: MessageRow, filter_keys: Mapping[int, FilterKey]) -> Candidate:
    digest, steps = unpack_digest(row.step_count, row.body), partial(read_steps, snapshot.connection, row)
    return Candidate(
        row.message_id, digest, snapshot.context(row.team), filter_keys[row.filter_key_id], steps
    )


def _page(
    snapshot: Snapshot,
    query: MessageQuery,
    matcher: Matcher,
    parts: list[_Part],
    limit: int,
    cursor: Cursor | None,
) -> Page:
    filter_keys = merged([part.filter_keys for part in parts])
    stuck = query.older_than is not None
    sources = [source for part in parts if part.filter_keys for source in _sources(snapshot, query, part)]
    places = FirstPagePlaces(snapshot, cursor, filter_keys, oldest_first=stuck)

    def next_rows(after: Position | None, size: int) -> dict[Position, MessageRow | None]:
        """None stands for a row that is listed somewhere else, or has been erased."""
        rows: dict[Position, MessageRow | None] = {}
        for source in sources:
            for row in source(after, size):
                team, message_id, _, first_seen, last_seen, *_ = row
                moved = places.has_moved(team, message_id)
                rows[first_seen if stuck else last_seen, message_id, team] = None if moved else row
        return rows | places.moved_rows(after, size)

    def matching(row: MessageRow | None) -> Candidate | None:
        if row is None or row.filter_key_id not in filter_keys:
            return None
        message = _candidate(snapshot, row, filter_keys)
        if places.has_moved(row.team, row.message_id) and not any(part.has(row, message) for part in parts):
            return None
        return message if matcher.message(message) else None

    found: list[Listed] = []
    at = last_listed = cursor[:3] if cursor else None
    rejected = items = 0
    while rejected < MAX_EXAMINED:
        size = limit + 1 - len(found) + min(rejected, 1000)
        rows = next_rows(at, size)
        for at in sorted(rows, reverse=not stuck)[:size]:
            message = matching(rows[at])
            if message is None:
                rejected += 1
            elif len(found) == limit or items > MAX_LISTED_ITEMS:
                return Page(found, places.cursor(last_listed), places.whole)
            else:
                found.append(
                    Listed(message.summary, message.digest.first_seen, duplicate_reasons(message.digest))
                )
                last_listed = at
                items += len(message.digest.consumers) + len(message.digest.tags)
        if len(rows) < size:
            return Page(found, None, places.whole)
    return Page(found, places.cursor(at), places.whole)


def _parts(snapshot: Snapshot, query: MessageQuery, matcher: Matcher) -> list[_Part]:
    near = _keys_by_name(snapshot, query)

    def passing(name: object, test: Callable[[FilterKey], bool]) -> Mapping[int, FilterKey]:
        if near is None or len(near) > many_keys.MAX_KEYS_AT_ONCE:
            return snapshot.keys_passing((name, matcher.key_tests), test)
        return {id_: key for id_, key in near.items() if test(key)}

    own = passing("all", matcher.key)
    parts = [_Part(own, matcher.stuck_rule if matcher.tests_stuck_rules else None, query.older_than)]
    if query.young_dead_letters:
        dead = passing(
            "dead", lambda key: "dead_lettered" in POSSIBLE_REASONS[key.stored_status] and matcher.key(key)
        )
        parts.append(_young_dead_letters(dead, matcher))
    names_a_queue = query.get("queue") or query.get("current_queue")
    if near and names_a_queue and not query.get("counted") and not query.get("in_dead_letter_queue"):
        # A probable dead letter has no span on the dead-letter queue, so it is matched as if it had one,
        # except by the filter that asks whether it was seen there.
        others = {name: value for name, value in query.values.items() if name != "in_dead_letter_queue"}
        as_if_moved = Matcher(replace(query, values=others))
        moved = {
            id_: key
            for id_, key in near.items()
            if key.stored_status in ("held", "held_by_lambda", "failing")
            and id_ not in own
            and (dlq := snapshot.context(key.team).dead_letter_queue(key.current))
            and as_if_moved.key(key._replace(current=dlq, queues=(*key.queues, dlq)))
        }
        parts.append(_Part(moved, lambda rule: rule.moved and matcher.stuck_rule(rule), query.older_than))
        if query.young_dead_letters:
            parts.append(_young_dead_letters(moved, matcher))
    return parts


def _young_dead_letters(keys: Mapping[int, FilterKey], matcher: Matcher) -> _Part:
    return _Part(
        keys, lambda rule: rule.reason == "dead_lettered" and matcher.stuck_rule(rule), -MAX_CLOCK_SKEW
    )


def _keys_by_name(snapshot: Snapshot, query: MessageQuery) -> Mapping[int, FilterKey] | None:
    """Returns all the keys that can match, if the query names a queue or a service."""
    if queue := query.get("queue") or query.get("current_queue") or query.get("source_queue"):
        return merged([snapshot.keys_around(team, [queue.name]) for team in snapshot.teams])
    if service := query.get("service_name"):
        return merged([snapshot.keys(team).naming([("service", service)]) for team in snapshot.teams])
    return None


def _by_rule(
    snapshot: Snapshot, is_wanted: Callable[[Rule], bool], filter_keys: Mapping[int, FilterKey]
) -> tuple[list[int], list[ColumnElement[bool]]]:
    """Returns the keys whose messages can meet a wanted stuck rule, and SQL that selects those that do."""
    ids: list[int] = []
    mixed = defaultdict(list)
    for group in rule_groups_with_copies(snapshot, filter_keys):
        wanted = [is_wanted(rule) for rule in group.rules]
        if all(wanted):
            ids += group.key_ids
        elif any(wanted):
            mixed[tuple(group.rules)].append(group)
    branches = []
    for rules, groups in mixed.items():
        undecided = []
        for group in groups:
            found = {True, False}
            if len(mixed) > MAX_BRANCHES:
                counts = count_by_rule(snapshot, group, snapshot.now)
                if sum(count.messages for count in counts) < MAX_COUNTED:
                    found = {is_wanted(count.rule) for count in counts}
            if True in found:
                ids += group.key_ids
                undecided += group.key_ids if False in found else []
        if undecided:
            values = [int(is_wanted(rule)) for rule in rules]
            branches.append((has_filter_key(undecided), first_holding(rules, values)))
    return ids, [case(*branches, else_=1) == 1] if branches else []


def _by_work_status(
    snapshot: Snapshot, statuses: Collection[WorkStatus], filter_keys: Mapping[int, FilterKey]
) -> tuple[list[int], list[ColumnElement[bool]]]:
    """Returns the keys whose messages can have these statuses, and SQL that rules out most that do not."""
    # A task's retry or a dead letter's copy can give it any status, so it is always read.
    always = {id_ for id_, key in filter_keys.items() if key.work.may_continue}
    copied: list[DeadLetter] = []
    for team in snapshot.teams:
        of_team = {id_: key for id_, key in filter_keys.items() if key.team == team}
        found, unsearched = suspects(snapshot, team, of_team)
        copied, always = copied + found, always | unsearched
    with_copied = {each.key_id for each in copied}
    ids, groups = sorted(always), defaultdict(list)
    for id_, key in filter_keys.items():
        if id_ not in always:
            groups[key.team, key.work, key.stored_status, key.current].append(id_)
    mixed: defaultdict[tuple[WorkRule, ...], list[int]] = defaultdict(list)
    for (team, work, stored_status, queue), group in groups.items():
        rules = tuple(work_rules(work, stored_status, queue, snapshot.context(team)))
        wanted = [rule.status in statuses for rule in rules]
        if chosen := group if any(wanted) else sorted(with_copied.intersection(group)):
            ids += chosen
            if not all(wanted):
                mixed[rules] += chosen
    branches = [
        (has_filter_key(group), first_holding(rules, [int(rule.status in statuses) for rule in rules]))
        for rules, group in islice(mixed.items(), MAX_BRANCHES)
    ]
    if branches and copied:
        branches.insert(0, (messages.c.message_id.in_([each.message_id for each in copied]), literal(1)))
    return ids, [case(*branches, else_=1) == 1] if branches else []


def _sources(snapshot: Snapshot, query: MessageQuery, part: _Part) -> list[Source]:
    """Returns the index scans that together hold every match."""
    since, until, stuck = query.get("from") or 0, query.get("to"), part.older_than is not None
    if _is_search(query) and not stuck and part.is_wanted is None:
        link_ids = [id_of(tag_link(value)) for value in query.tag_values]
        tagged = [_by_link(snapshot, team, id_, since) for team in snapshot.teams for id_ in link_ids]
        return tagged + [_by_id(snapshot, team, query.message_ids) for team in snapshot.teams]
    first_seen_by = LATEST if part.older_than is None else snapshot.now - part.older_than
    if until is not None and not query.get("counted"):
        first_seen_by = min(first_seen_by, until)

    def scans(keys: Mapping[int, FilterKey]) -> list[Source]:
        return _scans(snapshot, query, part._replace(filter_keys=keys))

    return in_key_order(snapshot, part.filter_keys, scans, stuck, since, first_seen_by)


def _is_search(query: MessageQuery) -> bool:
    return bool(query.tag_values or query.get("tag_value") or query.get("q"))


def _scans(snapshot: Snapshot, query: MessageQuery, part: _Part) -> list[Source]:
    """Returns scans of the index on filter keys, narrowed as far as the columns allow."""
    link_ids = [id_of(tag_link(value)) for value in query.tag_values]
    since, until = query.get("from"), query.get("to")
    filter_keys, is_wanted, older_than, with_bodies = part
    stuck, is_search = older_than is not None, _is_search(query)
    where: list[ColumnElement[bool]] = []
    # Some findings have many candidates, such as a whole backlog, which would crowd out the real ones.
    finding = DEFINITIONS.get(
        query.get("finding") or ("dead_lettered" if query.get("counted") == "dead_lettered" else "")
    )
    if finding and finding.needs_short_timeout:
        filter_keys = {
            id_: key
            for id_, key in filter_keys.items()
            if may_outlast_timeout(key.timeout_needed_s, key.current, snapshot.context(key.team))
        }
    ids = list(filter_keys)
    if is_wanted:
        ids, where = _by_rule(snapshot, is_wanted, filter_keys)
    elif finding and (reasons := finding.stuck_reasons):
        ids, where = _by_rule(snapshot, lambda rule: rule.reason in reasons, filter_keys)
        ids += [id_ for id_, key in filter_keys.items() if key.stored_status == "closed"]
    if statuses := query.get("work_status") or (query.get("counted") == "lost" and ["lost"]):
        ids, by_work = _by_work_status(snapshot, statuses, {id_: filter_keys[id_] for id_ in ids})
        where += by_work
    if query.get("problem"):
        # An unreceived message is in a problem only once it is lost, and a backlog would crowd those out.
        waiting = {id_: key for id_ in ids if (key := filter_keys[id_]).stored_status == "unreceived"}
        waiting = {id_: key for id_, key in waiting.items() if key.trouble is None}
        lost, by_work = _by_work_status(snapshot, ["lost"], waiting)
        ids, where = [id_ for id_ in ids if id_ not in waiting] + lost, where + by_work
    if finding and finding.only_after_wait:
        where.append(messages.c.first_seen <= snapshot.now - int(snapshot.settings.stuck_after_s * SECOND))
    if is_search:
        with_tag = select(links.c.message_id).where(
            links.c.team.in_(snapshot.teams), links.c.link_id.in_(link_ids)
        )
        ways = [messages.c.message_id.in_(with_tag)] if link_ids else []
        ways += [messages.c.message_id.in_(query.message_ids)] if query.message_ids else []
        where.append(or_(false(), *ways))
    if older_than is not None:
        where += [UNDELETED, messages.c.first_seen <= snapshot.now - older_than]
    if since is not None:
        where.append(messages.c.last_seen >= since)
    if until is not None and not query.get("counted"):
        where.append(messages.c.first_seen < until)
    if until is None or stuck:
        parts = [(ids, where)]
    else:
        parts = [
            (
                [id_ for id_ in ids if filter_keys[id_].lifespan == lifespan],
                [*where, messages.c.last_seen < min(until + lifespan, LATEST + 1)],
            )
            for lifespan in LIFESPANS
        ]
    return [
        _by_filter_key(snapshot, stuck, some, conditions, is_search, with_bodies)
        for some, conditions in parts
        if some
    ]


def _by_filter_key(
    snapshot: Snapshot,
    oldest_first: bool,
    ids: list[int],
    where: list[ColumnElement[bool]],
    tagged: bool,
    with_bodies: bool,
) -> Source:
    connection, fitting = snapshot.connection, has_filter_key(ids)
    time = messages.c.first_seen if oldest_first else messages.c.last_seen
    identity = [messages.c[name] for name in ("team", "message_id", "first_seen", "last_seen")]
    selected = select(messages) if with_bodies else select(*identity)
    order = [
        column if oldest_first else column.desc() for column in (time, messages.c.message_id, messages.c.team)
    ]

    def source(cursor: Position | None, size: int) -> list[MessageRow]:
        conditions = list(where)
        if cursor is not None:
            key, at = tuple_(messages.c.message_id, messages.c.team), cursor[0]
            if oldest_first:
                conditions += [time >= at, or_(time > at, key > cursor[1:])]
            else:
                conditions += [time <= at, or_(time < at, key < cursor[1:])]
        # Sorting by the time alone lets the database stop early in each key's range of the index.
        times = select(time).where(*conditions).order_by(order[0])
        # With a tag, its links bound the work.
        if connection.dialect.name == "sqlite" or tagged:
            edge = connection.scalar(times.where(fitting).offset(size - 1).limit(1))
        else:
            edge = nth_time(connection, times, ids, size, oldest_first)
        if edge is not None:
            conditions.insert(0, time <= edge if oldest_first else time >= edge)
        return list(connection.execute(selected.where(fitting, *conditions).order_by(*order).limit(size)))

    return source


def sources_among(
    snapshot: Snapshot, query: MessageQuery, matcher: Matcher, filter_keys: Mapping[int, FilterKey]
) -> list[Source]:
    """Returns the index scans, latest activity first, that hold every match with one of these keys."""
    part = _Part(filter_keys, matcher.stuck_rule if matcher.tests_stuck_rules else None, None)
    return _sources(snapshot, query, part) if filter_keys else []


def latest_rows(snapshot: Snapshot, size: int) -> list[MessageRow]:
    """Returns the rows of the messages with the latest activity."""
    sources = sources_among(snapshot, MessageQuery(), Matcher(MessageQuery()), snapshot.filter_keys)
    return [row for source in sources for row in source(None, size)]


def _by_id(snapshot: Snapshot, team: str, message_ids: Collection[str]) -> Source:
    rows = (
        rows_for(snapshot.connection, MESSAGES_BY_ID, sorted(message_ids), team=team) if message_ids else ()
    )
    placed = {(row.last_seen, row.message_id, team): row for row in rows}

    def source(cursor: Position | None, size: int) -> list[MessageRow]:
        return [placed[at] for at in sorted(placed, reverse=True) if cursor is None or at < cursor][:size]

    return source


def _by_link(snapshot: Snapshot, team: str, link_id: int, since: int) -> Source:
    def source(cursor: Position | None, size: int) -> list[MessageRow]:
        query = select(links.c.message_id).where(
            links.c.team == team, links.c.link_id == link_id, links.c.time >= since
        )
        if cursor is not None:
            key = tuple_(links.c.time, links.c.message_id)
            query = query.where(key <= cursor[:2] if team < cursor[2] else key < cursor[:2])
        ids = snapshot.connection.scalars(
            query.order_by(links.c.time.desc(), links.c.message_id.desc()).limit(size)
        )
        return list(rows_for(snapshot.connection, MESSAGES_BY_ID, ids.all(), team=team))

    return source
