"""Collects the records of one journey into trees, starting from those that were asked for."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from trailbeam_server.timeline.model.publish import MAX_COPY_LEAD
from trailbeam_server.timeline.rules.links import tag_link

from .answers import MAX_NODES
from .linking import Linker, Parent
from .missing import MissingCopy, Verdict
from .reading import Records
from .records import MessageRecord, PublishRecord, Record, same_destination
from .subscribers import Subscribers
from .subscriptions import Subscriber

# The index has only a tag's value, so this many records are read to find those with the key.
MAX_WITH_VALUE = 10 * MAX_NODES


class Start(NamedTuple):
    """What a journey is asked for: exact IDs, or a tag with any of these exact values."""

    ids: Collection[str] = ()  # of SQS, SNS or EventBridge
    tag_key: str | None = None
    tag_values: Collection[str] = ()


@dataclass
class Branch:
    """A record, and its place in the journey."""

    record: Record
    parent: Parent | None
    matched: bool
    children: list["Branch"] = field(default_factory=list)
    missing: list[tuple[Subscriber, Verdict]] = field(default_factory=list)
    elsewhere: list[tuple["Walk", "Branch"]] = field(default_factory=list)  # copies in other teams
    sent_again: Record | None = None  # for a failed call, the later one that was accepted
    complete: bool = False  # false if there was no room for all its children

    @property
    def is_unrecorded_publish(self) -> bool:
        """Whether it is a publish that only its copies' envelopes show."""
        return isinstance(self.record, PublishRecord) and self.record.call is None


class Walk:
    """Collects one team's part of a journey, up to `room` nodes."""

    def __init__(self, start: Start, records: Records, room: int = MAX_NODES) -> None:
        self.records, self.linker = records, Linker(records)
        self.branches: dict[str, Branch] = {}
        self.roots: list[Branch] = []
        self.truncated = False
        self._subscribers, self._room = Subscribers(self.linker), room
        matched, more = _matching(start, records)
        self._matched = dict.fromkeys(matched)
        self._starts = deque(self._matched)
        while self._starts and not self.truncated:
            self._add_tree(self._starts.popleft())
        self.truncated |= more
        self.roots = sorted(
            map(self._trimmed, self.roots), key=lambda each: (each.record.time, each.record.id)
        )

    @property
    def size(self) -> int:
        """The number of its nodes."""
        return sum(1 + len(each.missing) for each in self.branches.values())

    def _add_tree(self, start: Record) -> None:
        """Adds the record, its ancestors, and then their descendants, nearest first."""
        chain: dict[str, Record] = {}
        above: Record | None = start
        # Wrong clocks and reused IDs can make a cycle, which is broken here.
        while above and above.id not in self.branches and above.id not in chain and self._take_room():
            chain[above.id] = above
            above = found.record if (found := self.linker.parent_of(above)) else None
        waiting = deque(self._place(record) for record in reversed(chain.values()))
        while waiting:
            branch = waiting.popleft()
            for child in self.linker.children_of(branch.record):
                if child.id not in self.branches:
                    if not self._take_room():
                        return
                    waiting.append(self._place(child))
            if isinstance(publish := branch.record, PublishRecord):
                for subscriber in self._subscribers.without_copy(publish):
                    if not self._take_room():
                        return
                    branch.missing.append(
                        (subscriber, MissingCopy(publish, subscriber, self.linker).verdict())
                    )
            branch.complete = True

    def _take_room(self) -> bool:
        self.truncated |= not self._room
        self._room = max(0, self._room - 1)
        return not self.truncated

    def _place(self, record: Record) -> Branch:
        parent = self.linker.parent_of(record)
        above = self.branches.get(parent.record.id) if parent else None
        branch = self.branches[record.id] = Branch(record, parent if above else None, record in self._matched)
        (above.children if above else self.roots).append(branch)
        if record.failed and (again := _sent_again(record, self.linker)):
            branch.sent_again = again
            self._starts.appendleft(again)
        return branch

    def _trimmed(self, root: Branch) -> Branch:
        """Leaves out an unrecorded publish that would add nothing to its only copy."""
        if not root.is_unrecorded_publish or root.missing or len(root.children) != 1:
            return root
        if any(each.sent_again is root.record for each in self.branches.values()):
            return root
        del self.branches[root.record.id]
        root.children[0].parent = None
        return root.children[0]


def _matching(start: Start, records: Records) -> tuple[list[Record], bool]:
    """Returns the records that were asked for, latest first, and whether there may be more."""
    publishes = records.publishes(start.ids)
    found: list[Record] = [*publishes, *records.messages(start.ids)]
    for id_ in {*start.ids} - {each.id for each in publishes}:
        found += records.in_envelope(id_)
    more = False
    for wanted in start.tag_values:
        for limit in (MAX_NODES + 1, MAX_WITH_VALUE):
            with_value = records.linked(tag_link(wanted), limit)
            tagged = [
                each
                for each in with_value
                if any(value == wanted and start.tag_key in (None, key) for key, value in each.tags)
            ]
            if len(with_value) < limit or len(tagged) > MAX_NODES:
                break
        else:
            more = True
        found += tagged
    return sorted(found, key=lambda each: (-each.time, each.id)), more


def _sent_again(failed: Record, linker: Linker) -> Record | None:
    """Returns the first later call that the same destination accepted, with all the failed one's tags."""
    alike = [
        other
        for other in linker.records.sharing_a_rare_tag(failed)
        if failed.business_tags <= other.business_tags
    ]
    # A publish that is not recorded, such as an attempt whose answer was lost, shows in its copies.
    origins = [linker.origin_of(each) for each in alike if isinstance(each, MessageRecord)]
    alike += [each.record for each in origins if each and each.record.call is None]
    accepted = [
        other
        for other in alike
        if not other.failed
        and same_destination(failed, other)
        # Without a recorded call, its time is SQS's, which the sender's clock may be ahead of.
        and other.time >= failed.began - (0 if other.call else MAX_COPY_LEAD)
    ]
    return min(accepted, key=lambda each: (each.time, each.id), default=None)
