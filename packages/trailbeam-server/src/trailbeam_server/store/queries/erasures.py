"""Notes and reads what retention has erased."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, bindparam, func, select

from trailbeam_server.timeline.findings.phrases import counted
from trailbeam_server.timeline.model.erasure import Erased, Erasure
from trailbeam_server.timeline.model.times import iso

from ..database import Transaction
from ..schema import erasures, horizons

MAX_DESCRIBED = 8

_OF_TEAMS = select(*erasures.c["what", "period", "queue", "until"]).where(
    erasures.c.team.in_(bindparam("teams", expanding=True))
)
MESSAGES_ERASED_UNTIL = select(func.max(erasures.c.until)).where(
    erasures.c.team == bindparam("team"), erasures.c.what.in_(["healthy messages", "messages"])
)


def note_erasures(tx: Transaction, team: str, done: Iterable[Erasure]) -> None:
    known = _latest(map(Erasure._make, tx.connection.execute(_OF_TEAMS, {"teams": [team]})))
    tx.upsert(erasures, sorted((team, *each) for each in _latest([*known, *done]) - known))


def _latest(some: Iterable[Erasure]) -> set[Erasure]:
    return set({each[:3]: each for each in sorted(some)}.values())


def describe_erasures(connection: Connection, teams: Sequence[str], only: Erased | None = None) -> str | None:
    """Says what has been erased of these teams' records, or of one kind. Returns None if nothing has."""
    found = _latest(map(Erasure._make, connection.execute(_OF_TEAMS, {"teams": list(teams)})))
    found = {each for each in found if only in (None, each.what)}
    clauses = [each.describe() for each in sorted(found, key=lambda each: (bool(each.queue), -each.until))]
    if more := len(clauses[MAX_DESCRIBED:]):
        clauses[MAX_DESCRIBED:] = [f"and records under {counted(more, 'other period')}"]
    if clauses:
        return f"Retention has erased {'; '.join(clauses)}."
    if only:
        return None
    # Format 1 noted only this time.
    horizon = connection.scalar(select(func.max(horizons.c.time)).where(horizons.c.team.in_(teams)))
    return (
        f"Retention or `trailbeam forget` has erased some records up to {iso(horizon)}." if horizon else None
    )
