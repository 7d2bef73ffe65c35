"""Finds the queues that a request asks for, in order of team and name, without going through the others."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from trailbeam_server.problems.query import MAX_QUEUE_NAME
from trailbeam_server.timeline.model.step import Queue

from ..packing import id_of
from ..reports import QueueFilter, QueuePosition
from .snapshot import Snapshot


class Place(NamedTuple):
    team: str
    queue: Queue


def position_of(place: Place, urgency: int = 0, figures: Sequence[int] = ()) -> QueuePosition:
    """Sorts by urgency, then the largest figures first, then by team and name."""
    name, region, account = (part[:MAX_QUEUE_NAME] for part in place.queue)
    return urgency, tuple(-each for each in figures), (place.team, name, region, account), id_of(place.queue)


def matching(snapshot: Snapshot, wanted: QueueFilter, after: QueuePosition | None = None) -> Iterator[Place]:
    first_team, first_name = after[2][:2] if after else ("", "")
    for team in snapshot.teams[bisect_left(snapshot.teams, first_team) :]:
        context, names = snapshot.context(team), _names(snapshot, team, wanted)
        names = names[bisect_left(names, first_name) :] if team == first_team else names
        for start, alike in groupby(names, key=lambda name: name[:MAX_QUEUE_NAME]):
            places = [
                Place(team, queue)
                for name in alike
                for queue in context.known_by_name(name)
                if queue.fits(wanted.name, wanted.region, wanted.account)
            ]
            if after and (team, start) == (first_team, first_name):
                places = [place for place in places if position_of(place) > after]
            yield from sorted(places, key=position_of) if len(places) > 1 else places


def _names(snapshot: Snapshot, team: str, wanted: QueueFilter) -> Sequence[str]:
    context = snapshot.context(team)
    names = [wanted.name] if wanted.name else context.queue_names
    if source := wanted.dead_letters_from:
        keys = snapshot.keys(team).naming([("queue", source)]).values()
        holders = {key.current for key in keys if key.source.name == source}
        holders.update(filter(None, [context.dead_letter_queue(each) for each in holders]))
        names = sorted({each.name for each in holders if wanted.name in (None, each.name)})
    if part := (wanted.name_contains or "").lower():
        names = [name for name in names if part in name.lower()]
    return names
