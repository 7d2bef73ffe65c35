"""Works out what each redriven dead letter adds to its problem."""

from collections.abc import Mapping
from typing import NamedTuple

from trailbeam_server.lists.query import FilterKey
from trailbeam_server.problems.tally import Alike, Tally
from trailbeam_server.timeline.findings import (
    Cause,
    Message,
    Trouble,
    left_to_copy,
    own_membership,
    trouble_without_cause,
)
from trailbeam_server.timeline.rules.work import WorkStatus

from ..queries.redriven import DeadLetter, suspects, with_copies
from ..queries.snapshot import Snapshot

# Each redriven dead letter is a parameter of the queries that leave it out, and SQLite may allow only 32,766.
MAX_REMEMBERED = 25_000


class Redriven(NamedTuple):
    """A dead letter that has a copy."""

    row: DeadLetter
    copy_id: str
    status: WorkStatus
    cause: Cause | None
    trouble: Trouble
    alike: Alike
    late: bool
    left_to_copy: bool  # its copy failed in the same way, and is counted in its place

    def add_to(self, tally: Tally, key: FilterKey, is_a_copy: bool) -> None:
        # Work that was redriven several times counts once.
        if not is_a_copy:
            tally.redriven[self.status] += 1
        if self.left_to_copy:
            tally.add_earlier_failures(self.trouble, self.alike)
        else:
            tally.add(key, self.trouble, self.status, self.alike, self.late, left="copied")


class Redrives(NamedTuple):
    found: list[Redriven]
    examined: int
    unsearched: set[int]  # the filter keys that may have more

    def finished(self) -> dict[str, Redriven]:
        """Returns those that a later count need not read again, by message ID."""
        done = [each for each in self.found if each.status == "done"]
        return {each.row.message_id: each for each in done[:MAX_REMEMBERED]}


def read_redrives(
    snapshot: Snapshot, team: str, keys: Mapping[int, FilterKey], known: Mapping[str, Redriven]
) -> Redrives:
    """Returns the dead letters that have a copy. Those that are `known` and unchanged are not read again."""
    context = snapshot.context(team)
    rows, unsearched = suspects(snapshot, team, keys, known=known)
    same = {row: before for row in rows if (before := known.get(row.message_id)) and before.row == row}
    found, to_read = list(same.values()), [row for row in rows if row not in same]
    copies = with_copies(snapshot, team, to_read)
    digests = context.lookup.digests([row.message_id for row in copies])
    for row, redrive in copies.items():
        message = Message(row.message_id, digests[row.message_id], context)
        member = own_membership(message)
        trouble, failures = (member and member.recorded) or trouble_without_cause(message.digest)
        found.append(
            Redriven(
                row,
                redrive.copy_id,
                message.work.status,
                member.cause if member else None,
                trouble,
                Alike(1, failures.times, failures.first, failures.last, row.first_seen, row.last_seen, None),
                late=member is not None and member.late,
                left_to_copy=member is not None and left_to_copy(message, member.cause),
            )
        )
    return Redrives(found, len(to_read), unsearched)
