"""Reconciles the parts of a journey that different teams recorded, for a reader who sees them all."""

from collections import defaultdict
from collections.abc import Sequence

from trailbeam_server.timeline.model.step import Queue

from .records import MessageRecord
from .walk import Branch, Walk


def note_copies_in_other_teams(walks: Sequence[Walk]) -> None:
    """Tells each publish of its copies that another team recorded, so that these are not called missing."""
    copies: defaultdict[str, list[tuple[Walk, Branch]]] = defaultdict(list)
    for walk in walks:
        for branch in walk.branches.values():
            if isinstance(message := branch.record, MessageRecord) and not message.sent_by_a_program:
                for envelope in message.envelopes:
                    copies[envelope.id].append((walk, branch))
    for walk in walks:
        for id_, branch in walk.branches.items():
            branch.elsewhere = [(other, copy) for other, copy in copies.get(id_, ()) if other is not walk]
            reached = [copy.record.destination for _, copy in branch.elsewhere]
            branch.missing = [
                (subscriber, verdict)
                for subscriber, verdict in branch.missing
                if not any(isinstance(each, Queue) and each.may_be(subscriber.queue) for each in reached)
            ]
