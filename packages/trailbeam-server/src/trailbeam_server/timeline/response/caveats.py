"""Caveats: reasons why a list or a report may be missing something."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from ..findings.phrases import counted
from ..model.status import Gap
from ..model.step import Queue
from ..model.times import SECOND, duration, iso

CaveatCode = Literal["records_lost", "server_down", "unknown_queue", "not_recorded", "list_changed"]

# Gaps with one cause become one caveat if they are this close together.
MAX_TIME_BETWEEN_MERGED = 60 * SECOND
# Past this many caveats, all the gaps with one cause, queue and service become one.
MAX_SEPARATE_CAVEATS = 50


class Caveat(Struct, frozen=True, kw_only=True):
    """A reason to doubt that an answer is complete. An empty list with a caveat is no all-clear."""

    code: CaveatCode
    message: str
    queue: str | None = None  # null if it may touch any queue
    region: str | None = None
    account: str | None = None
    team: str | None = None  # null if it touches every team
    service_name: str | None = None
    from_: str | None = field(default=None, name="from")  # null, as is `to`, if it is about no period
    to: str | None = None
    lost_spans: int = 0  # as far as the SDKs could report them
    nearest: str | None = None  # for `unknown_queue`, the most similar name that is known


LIST_CHANGED = Caveat(
    code="list_changed",
    message="Too much has changed since the first page of this list, so a message may be missing from it. "
    "Start it again, or narrow it with a filter.",
)


def unknown_queue(queue: Queue, known: Collection[Queue]) -> Caveat:
    """Returns the caveat for a queue that nothing is recorded about, with the nearest one that is known."""
    by_lower_case = {each.name.lower(): each.name for each in known}
    nearest = [by_lower_case[name] for name in get_close_matches(queue.name.lower(), by_lower_case, 1)]
    if any(each.name == queue.name for each in known):
        nearest, hint = (
            [queue.name],
            " in that region and account. A queue of that name is recorded elsewhere.",
        )
    else:
        hint = f". Did you mean {nearest[0]}?" if nearest else "."
    return Caveat(
        code="unknown_queue",
        message=f"Nothing is recorded for the queue {queue.name}{hint}",
        queue=queue.name,
        region=queue.region or None,
        account=queue.account or None,
        nearest=nearest[0] if nearest else None,
    )


def not_recorded(name: str | None, region: str | None, account: str | None) -> Caveat:
    """Returns the caveat for a queue, or with no name for all, on which nothing is recorded."""
    which = f"the queue {name}" if name else "these queues"
    message = f"No SDK records {which}, so only the settings and any counts from AWS are known."
    return Caveat(code="not_recorded", message=message, queue=name, region=region, account=account)


def caveats_of(gaps: Iterable[tuple[str | None, Gap]]) -> list[Caveat]:
    """Returns the caveats for these (team, gap) pairs, latest first."""
    alike: defaultdict[tuple[str | None, object], list[Gap]] = defaultdict(list)
    for team, gap in sorted(gaps, key=lambda pair: (pair[1].start, pair[1].end)):
        alike[team, (gap.cause, gap.queue, gap.queue_inferred, gap.service_name)].append(gap)
    groups = [(team, run) for (team, _), some in alike.items() for run in _runs(some)]
    if len(groups) > MAX_SEPARATE_CAVEATS:
        groups = [(team, some) for (team, _), some in alike.items()]
    caveats = sorted((_caveat(team, some) for team, some in groups), key=lambda each: each.message)
    return sorted(caveats, key=lambda each: each.to or "", reverse=True)


def each_outage_once(caveats: Iterable[Caveat]) -> list[Caveat]:
    """Replaces the caveats that one outage gave to several queues with one that names no queue."""
    alike: defaultdict[object, list[Caveat]] = defaultdict(list)
    for each in caveats:
        alike[(each.team, each.from_, each.to) if each.code == "server_down" else each].append(each)
    return [
        replace(
            first,
            message=first.message.replace(_missing(first.queue), _missing(f"{len(others) + 1:,} queues")),
            queue=None,
            region=None,
            account=None,
        )
        if others
        else first
        for first, *others in alike.values()
    ]


def _missing(where: str | None) -> str:
    return f"What happened on {where or 'any queue'} then may be missing."


def _runs(gaps: list[Gap]) -> list[list[Gap]]:
    """Splits gaps, sorted by their start, wherever records were whole for a while."""
    runs: list[list[Gap]] = []
    end = 0
    for gap in gaps:
        if not runs or gap.start > end + MAX_TIME_BETWEEN_MERGED:
            runs.append([])
        runs[-1].append(gap)
        end = max(end, gap.end)
    return runs


def _caveat(team: str | None, gaps: list[Gap]) -> Caveat:
    first, end = gaps[0], max(gap.end for gap in gaps)
    queue, lost = first.queue, sum(gap.lost_spans for gap in gaps)
    period = period_of(first.start, end)
    if first.cause == "server_down":
        down = duration(sum(gap.end - gap.start for gap in gaps))
        amount = down if len(gaps) == 1 else f"{down} in all, over {len(gaps):,} outages"
        message = (
            f"The Trailbeam server was not accepting records for {amount}, {period}. "
            f"{_missing(queue.name if queue else None)}"
        )
    elif lost:
        where = queue.name if queue else "any queue that it uses"
        verb = "is" if queue and not first.queue_inferred else "may be"
        message = (
            f"{first.service_name or 'An unnamed service'} lost {counted(lost, 'record')} {period}. "
            f"Some of what happened on {where} then {verb} missing."
        )
    else:
        message = (
            f"SDKs reported more losses than can be listed, up to {_moment(end)}. Any queue may lack records."
        )
    return Caveat(
        code=first.cause,
        message=message,
        queue=queue and queue.name,
        region=(queue and queue.region) or None,
        account=(queue and queue.account) or None,
        team=team,
        service_name=first.service_name,
        from_=iso(first.start),
        to=iso(end),
        lost_spans=lost,
    )


def _moment(time: int) -> str:
    return f"{iso(time)[:19].replace('T', ' ')} UTC"


def period_of(start: int, end: int) -> str:
    since, until = _moment(start).removesuffix(" UTC"), _moment(end)
    if until.startswith(since):
        return f"at {until}"
    return f"from {since} to {until.removeprefix(since[:11])}"
