"""Reads a journey from each of a caller's teams, and finds the caveats that touch it."""

from collections import Counter
from collections.abc import Iterator

from trailbeam_server.journeys.answers import MAX_NODES, Journey
from trailbeam_server.journeys.caveats import Extent, extent_of, lost_publishes
from trailbeam_server.journeys.nodes import Entry, add_team_to_id, entries_of
from trailbeam_server.journeys.reading import Records
from trailbeam_server.journeys.summing_up import journey_of
from trailbeam_server.journeys.teams import note_copies_in_other_teams
from trailbeam_server.journeys.walk import Start, Walk
from trailbeam_server.timeline.response.caveats import Caveat, each_outage_once

from ..queries.caveats import MAX_LOSSES_IN_RANGE, find_caveats
from ..queries.snapshot import LOSSES, Snapshot, decode_status
from ..receipts.lookup import StoredReceipts
from .lookup import StoredPublishes

_LOSSES_SINCE = LOSSES.limit(MAX_LOSSES_IN_RANGE)


def records_of(snapshot: Snapshot, team: str) -> Records:
    return Records(
        snapshot.context(team), StoredPublishes(snapshot, team), StoredReceipts(snapshot.connection, team)
    )


def read_journey(snapshot: Snapshot, start: Start) -> Journey | None:
    """Returns the journey, or None if no record matches. No link crosses from one team to another."""
    walks: list[Walk] = []
    for team in snapshot.teams:
        walks.append(Walk(start, records_of(snapshot, team), MAX_NODES - sum(each.size for each in walks)))
    note_copies_in_other_teams(walks)
    entries: list[Entry] = []
    caveats: list[Caveat] = []
    truncated = any(each.truncated for each in walks)
    unrecorded: list[tuple[str, list[Entry]]] = []
    for team, walk in zip(snapshot.teams, walks, strict=True):
        if found := list(entries_of(walk)):
            entries += found
            unrecorded += [(root.record.id, found) for root in walk.roots if root.is_unrecorded_publish]
            caveats += _caveats(snapshot, team, extent_of(walk, found, bool(start.tag_values)))
    # One team often publishes what others consume, and each of those knows the publish from its envelopes.
    nodes_by_id = Counter(each.node.id for each in entries)
    for id_, found in unrecorded:
        if nodes_by_id[id_] > 1:
            add_team_to_id(found, id_)
    return journey_of(entries, truncated, each_outage_once(dict.fromkeys(caveats))) if entries else None


def _caveats(snapshot: Snapshot, team: str, extent: Extent) -> Iterator[Caveat]:
    for caveat in find_caveats(snapshot, (), None, None, extent.since, extent.until):
        if caveat.team in (None, team) and extent.touched_by(caveat):
            yield caveat
    bodies = snapshot.connection.scalars(_LOSSES_SINCE, {"team": team, "since": extent.since})
    yield from lost_publishes(map(decode_status, bodies), extent, team)
