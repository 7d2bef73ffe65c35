"""Finds the expired messages that must stay, because the status of a message that stays rests on them.

Without its copy, a redriven dead letter would look dead again, and without its retry, a task would look lost.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from sqlalchemy import Connection, Table, bindparam, select

from trailbeam_server.timeline.model.arrival import kept_from
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.bodies import MAX_EQUAL_BODIES
from trailbeam_server.timeline.rules.business_tags import Tags, business_tags, tags_agree
from trailbeam_server.timeline.rules.context import Settings
from trailbeam_server.timeline.rules.links import (
    TASK_ID_TAGS,
    TagLink,
    body_link,
    invocation_link,
    needs_link,
    tag_link,
    task_link,
)
from trailbeam_server.timeline.rules.redrives import move_periods, original_of

from ..database import KEYS, AnyRow, AnySelect, rows_for
from ..packing import id_of, unpack_digest
from ..publishes.recording import PUBLISHES_BY_ID, decode_publish
from ..queries.snapshot import MESSAGES_BY_ID, Snapshot, StoredMessageLookup
from ..queries.stored_queues import StoredQueues
from ..schema import links, publish_links
from .candidates import EraseCandidate

# With this many messages, a body or a tag is too common to tie any two together.
_COMMON = MAX_EQUAL_BODIES + 1
_MAX_COUNTED_AHEAD = 1000
_MAX_REMEMBERED = 50_000


@cache
def _queries(table: Table) -> tuple[AnySelect, AnySelect]:
    team, link_id, _, record_id = table.c
    linked = team == bindparam("team"), link_id.in_(KEYS)
    return select(link_id).where(*linked).distinct(), select(link_id, record_id).where(*linked)


def _is_due(row: AnyRow, cutoffs: Mapping[int, int]) -> bool:
    """Whether a row of `messages` is past its period, given the cutoff for each filter key."""
    return kept_from(row.last_seen, row.arrived_s) < cutoffs.get(row.filter_key_id, 0)


class Dependencies:
    """Examines the expired messages of one team."""

    def __init__(self, team: str) -> None:
        self._team = team
        # How many more messages with each common link can go, before it needs to be counted again.
        self._spare: dict[str, int] = {}
        self._any_limit_is_one = True

    def read_limits(self, queues: StoredQueues, settings: Settings) -> None:
        known = queues.facts.values()
        limits = {*settings.max_receive_counts.values(), *(each.settings.max_receive_count for each in known)}
        self._any_limit_is_one = 1 in limits

    def needed(
        self, snapshot: Snapshot, chosen: Sequence[EraseCandidate], cutoffs: Mapping[int, int]
    ) -> set[str]:
        """Returns the IDs of those to keep."""
        connection, by_link = snapshot.connection, defaultdict(list)
        for each in chosen:
            for link in _shared_links(each):
                by_link[link].append(each)
        by_id = {id_of(needs_link(link)): link for link in by_link}
        # A publish can need only a tag.
        tag_ids = [id_ for id_, link in by_id.items() if isinstance(link, TagLink)]
        named = {
            table: [id_ for (id_,) in rows_for(connection, _queries(table)[0], sorted(ids), team=self._team)]
            for table, ids in ((links, list(by_id)), (publish_links, tag_ids))
        }
        at_risk = self._at_risk(connection, by_link, {by_id[id_] for ids in named.values() for id_ in ids})

        def needing(table: Table) -> list[tuple[str, str]]:
            ids = sorted(id_ for id_ in named[table] if by_id[id_] in at_risk)
            return [
                (by_id[row[0]], row[1])
                for row in rows_for(connection, _queries(table)[1], ids, team=self._team)
            ]

        kept, failed = set(), needing(publish_links)
        rows = rows_for(connection, PUBLISHES_BY_ID, sorted({id_ for _, id_ in failed}), team=self._team)
        tags = {row.publish_id: business_tags(decode_publish(row.body).tags) for row in rows}
        for link, id_ in failed:
            kept |= {each.message_id for each in _alike(link, tags.get(id_, frozenset()), at_risk[link])}
        needs = [(id_, link, at_risk[link]) for link, id_ in needing(links)]
        if self._any_limit_is_one:
            needs += self._unmarked_dead_letters(snapshot, chosen)
        return self._kept_by(connection, needs, kept, {each.message_id for each in chosen}, cutoffs)

    def _at_risk(
        self, connection: Connection, by_link: Mapping[str, list[EraseCandidate]], needed: set[str]
    ) -> dict[str, list[EraseCandidate]]:
        """Returns the messages of each needed link, less those that can go while the link stays common."""
        if len(self._spare) > _MAX_REMEMBERED:
            self._spare.clear()
        for link in self._spare.keys() & by_link.keys():
            self._spare[link] -= len(by_link[link])
        lookup, at_risk = StoredMessageLookup(connection, self._team), {}
        for link in needed:
            if self._spare.get(link, -1) < 0:
                some = by_link[link]
                # A task's link is not stored, so it never counts as common.
                left = lookup.count_linked(link, 0, len(some) + _COMMON + _MAX_COUNTED_AHEAD) - len(some)
                self._spare[link] = left - _COMMON
                if left < _COMMON:
                    at_risk[link] = some[left - _COMMON :]
        return at_risk

    def _unmarked_dead_letters(
        self, snapshot: Snapshot, chosen: Sequence[EraseCandidate]
    ) -> Iterator[tuple[str, str, list[EraseCandidate]]]:
        """Yields the originals of redriven copies, on queues where one receive makes a dead letter.

        Such an original may look like any message in flight, so it has no `needs_link`.
        """
        redriven: dict[Queue, bool] = {}
        for each in chosen:
            digest = each.digest
            if digest and not digest.sends and (digest.fingerprints or digest.tags):
                if (queue := digest.queue(digest.source_queue)) not in redriven:
                    context = snapshot.context(self._team)
                    redriven[queue] = context.receive_limit(queue) == 1 and bool(
                        move_periods(context.dead_letter_facts(queue))
                    )
                if redriven[queue] and (redrive := original_of(each.message_id, digest, context)):
                    yield redrive.original_id, "", [each]

    def _kept_by(
        self,
        connection: Connection,
        needs: list[tuple[str, str, list[EraseCandidate]]],
        kept: set[str],
        chosen: set[str],
        cutoffs: Mapping[int, int],
    ) -> set[str]:
        """Adds to `kept` what the messages that stay need, and then what those need in turn."""
        found = rows_for(connection, MESSAGES_BY_ID, sorted({id_ for id_, _, _ in needs}), team=self._team)
        rows = {row.message_id: row for row in found}
        tags = {id_: business_tags(unpack_digest(row.step_count, row.body).tags) for id_, row in rows.items()}
        by_message = defaultdict(list)
        for id_, link, some in needs:
            by_message[id_].append((link, some))
        staying = list(rows.keys() - chosen | rows.keys() & kept)
        while staying:
            row = rows[id_ := staying.pop()]
            # Two expired messages may need each other. The older keeps the newer, and so can itself go.
            after = (row.first_seen, id_) if id_ not in chosen and _is_due(row, cutoffs) else (0, "")
            for link, some in by_message[id_]:
                for each in _alike(link, tags[id_], [each for each in some if each.message_id not in kept]):
                    if (each.first_seen, each.message_id) > after:
                        kept.add(each.message_id)
                        staying += {each.message_id} & rows.keys()
        return kept


def _shared_links(message: EraseCandidate) -> set[str]:
    """Returns each link by which another message may find this one."""
    found = set(map(body_link, message.fingerprints))
    for key, value in message.tags:
        found.add(tag_link(value))
        if key in TASK_ID_TAGS:
            found.add(task_link(value))
    if message.digest and message.digest.failure_times:
        found |= {invocation_link(step.invocation_id) for step in message.steps if step.invocation_id}
    return found


def _alike(link: str, tags: Tags, some: list[EraseCandidate]) -> list[EraseCandidate]:
    """Leaves out the messages that share a tag, such as a customer's, and differ in another."""
    if not isinstance(link, TagLink):
        return some
    return [each for each in some if tags_agree(tags, business_tags(each.tags))]
