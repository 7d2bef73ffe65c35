"""Turns the conditions of `timeline.rules.conditions` into SQL, to evaluate rules for many messages."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    BindParameter,
    ColumnElement,
    Integer,
    Text,
    and_,
    bindparam,
    case,
    func,
    literal,
    literal_column,
    select,
)

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.conditions import Among, Condition, StoredStatus
from trailbeam_server.timeline.rules.stuck import Rule, StuckReason, stuck_rules
from trailbeam_server.timeline.rules.work import WorkRule

from ..database import AnySelect
from ..schema import messages
from .snapshot import Snapshot

# Counting stops here for each rule group, so that a backlog of millions cannot slow /metrics.
MAX_COUNTED = 100_000

UNDELETED = messages.c.due.is_not(None)
_AGE_WHEN_DUE = messages.c.due - messages.c.first_seen

# For statements that are built once, and run for each of thousands of queues.
HAS_FILTER_KEY = messages.c.filter_key_id.in_(
    bindparam("ids", None, BigInteger, expanding=True, literal_execute=True)
)


class RuleGroup(NamedTuple):
    """The filter keys that have the same queue and stored status, and so the same rules."""

    team: str
    queue: Queue
    stored_status: StoredStatus
    key_ids: list[int]
    rules: list[Rule]
    exact: bool = True  # false if there were too many dead letters to look for every one's copy


class RuleCount(NamedTuple):
    filter_key_id: int
    rule: Rule
    messages: int
    old_enough: int
    earliest: int


def has_filter_key(ids: Collection[int]) -> ColumnElement[bool]:
    """Selects the messages with these keys.

    The IDs are literals, since there may be too many for parameters.
    """
    return messages.c.filter_key_id.in_(
        bindparam(None, sorted(ids), BigInteger, expanding=True, literal_execute=True)
    )


def rule_groups(snapshot: Snapshot, filter_keys: Mapping[int, FilterKey]) -> Iterator[RuleGroup]:
    groups: defaultdict[tuple[str, Queue, StoredStatus], list[int]] = defaultdict(list)
    for id_, key in filter_keys.items():
        if key.stored_status != "closed":
            groups[key.team, key.current, key.stored_status].append(id_)
    for (team, queue, stored_status), ids in groups.items():
        yield RuleGroup(
            team, queue, stored_status, ids, stuck_rules(stored_status, queue, snapshot.context(team))
        )


class _Shape(NamedTuple):
    """A condition without its values."""

    column: str
    test: Literal["range", "range_with_default", "in", "not_in"]


_RulesShape = tuple[tuple[_Shape, ...], ...]


def _shape(conditions: Sequence[Condition]) -> tuple[_Shape, ...]:
    return tuple(
        _Shape(each.column, "in" if each.wanted else "not_in")
        if isinstance(each, Among)
        else _Shape(each.column, "range_with_default" if each.queue_default else "range")
        for each in conditions
    )


def _values(name: str, conditions: Sequence[Condition]) -> dict[str, Any]:
    """Returns the values of the conditions, under the parameter names that `_sql` uses."""
    values: dict[str, Any] = {}
    for n, each in enumerate(conditions):
        if isinstance(each, Among):
            values[f"{name}_{n}_values"] = sorted(each.values)
        else:
            values[f"{name}_{n}_low"], values[f"{name}_{n}_high"] = each.low, each.high
            values[f"{name}_{n}_default"] = each.queue_default
    return values


def _sql(name: str, shape: Sequence[_Shape], values: Mapping[str, Any] | None = None) -> ColumnElement[bool]:
    """Returns the conditions as SQL. Without `values`, they are parameters to pass when it runs."""

    def parameter(n: int, part: str, type_: Any = BigInteger, **options: Any) -> BindParameter[Any]:
        key = f"{name}_{n}_{part}"
        return bindparam(None if values else key, values[key] if values else None, type_, **options)

    tests: list[ColumnElement[bool]] = []
    for n, (column, test) in enumerate(shape):
        value: ColumnElement[int] = _AGE_WHEN_DUE if column == "age_when_due" else messages.c[column]
        if test in ("in", "not_in"):
            # Numbers are literals, since there may be too many for parameters. Text never is.
            is_text = column == "message_id"
            type_ = Text if is_text else BigInteger
            among = value.in_(parameter(n, "values", type_, expanding=True, literal_execute=not is_text))
            tests.append(among if test == "in" else ~among)
            continue
        if test == "range_with_default":
            value = value + messages.c.uses_queue_default * parameter(n, "default")
        tests += [value >= parameter(n, "low"), value < parameter(n, "high")]
    return and_(*tests)


def meets(conditions: Sequence[Condition]) -> ColumnElement[bool]:
    return _sql("", _shape(conditions), _values("", conditions))


def first_holding(rules: Sequence[Rule | WorkRule], values: Sequence[int]) -> ColumnElement[int]:
    """Returns SQL for `values[n]`, where n is the index of the first rule that holds."""
    branches = [(meets(rule.when), value) for rule, value in zip(rules[:-1], values, strict=False)]
    return case(*branches, else_=values[-1]) if branches else literal(values[-1])


def _rule_index(shape: _RulesShape) -> ColumnElement[int]:
    """Returns SQL for the index of the first rule that holds, with the parameters of `_rule_values`."""
    branches = [(_sql(f"rule{n}", each), literal_column(str(n), Integer)) for n, each in enumerate(shape)]
    return case(*branches, else_=literal_column(str(len(shape)), Integer))


def _rules_shape(group: RuleGroup) -> _RulesShape:
    return tuple(_shape(rule.when) for rule in group.rules[:-1])


def _rule_values(group: RuleGroup) -> dict[str, Any]:
    values: dict[str, Any] = {"ids": group.key_ids}
    for n, rule in enumerate(group.rules):
        values |= _values(f"rule{n}", rule.when)
    return values


@lru_cache(maxsize=256)
def _counting(shape: _RulesShape, wanted: tuple[int, ...] | None) -> AnySelect:
    """Builds the counting query. It is cached, since building it costs ten times as much as running it."""
    rule = _rule_index(shape)
    some = (
        select(messages.c.filter_key_id, rule.label("rule"), messages.c.first_seen)
        .where(HAS_FILTER_KEY, UNDELETED, *([] if wanted is None else [rule.in_(wanted)]))
        .limit(bindparam("limit"))
        .subquery()
    )
    old_enough = func.count().filter(some.c.first_seen <= bindparam("first_seen_by"))
    query = select(some.c.filter_key_id, some.c.rule, func.count(), old_enough, func.min(some.c.first_seen))
    return query.group_by(some.c.filter_key_id, some.c.rule)


def count_by_rule(
    snapshot: Snapshot, group: RuleGroup, first_seen_by: int, only: StuckReason | None = None
) -> list[RuleCount]:
    wanted = tuple(n for n, rule in enumerate(group.rules) if rule.reason == only) if only else None
    if wanted == ():
        return []
    values = {**_rule_values(group), "first_seen_by": first_seen_by, "limit": MAX_COUNTED}
    query = _counting(_rules_shape(group), wanted)
    return [
        RuleCount(id_, group.rules[index], total, old, earliest)
        for id_, index, total, old, earliest in snapshot.connection.execute(query, values).all()
    ]


@lru_cache(maxsize=256)
def _counting_moves(shape: _RulesShape, moved: tuple[int, ...]) -> AnySelect:
    in_range = messages.c.last_seen >= bindparam("since"), messages.c.last_seen < bindparam("until")
    some = (
        select((messages.c.last_seen // bindparam("width", type_=BigInteger)).label("period"))
        .where(HAS_FILTER_KEY, UNDELETED, *in_range, _rule_index(shape).in_(moved))
        .limit(MAX_COUNTED)
        .subquery()
    )
    return select(some.c.period, func.count()).group_by(some.c.period)


def count_moves(snapshot: Snapshot, group: RuleGroup, periods: range) -> dict[int, int]:
    """Counts the probable dead letters, by the start of the period in which each was last seen."""
    moved = tuple(n for n, rule in enumerate(group.rules) if rule.moved)
    if not moved:
        return {}
    values = {**_rule_values(group), "since": periods.start, "until": periods.stop, "width": periods.step}
    rows = snapshot.connection.execute(_counting_moves(_rules_shape(group), moved), values).all()
    return {period * periods.step: number for period, number in rows}
