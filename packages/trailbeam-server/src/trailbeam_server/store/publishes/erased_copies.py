"""Notes on a publish that a copy of it was erased. That copy would otherwise seem never to have arrived."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, select

from trailbeam_server.timeline.model.publish import Publish, is_in_time_for_copy, publish_period
from trailbeam_server.timeline.model.receipt import OriginLink, Receipt
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.business_tags import business_tags, tags_agree
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.envelopes import envelopes_of
from trailbeam_server.timeline.rules.links import body_link, tag_link

from ..database import KEYS, Transaction, rows_for
from ..packing import id_of
from ..queries.rare_links import rarely_linked
from ..schema import publish_links, publishes
from .recording import ANY_PUBLISH, LOCK_PUBLISHES, decode_publish, publish_row

# A topic has far fewer subscribers. A FIFO topic's publish that is repeated for days could have more copies.
MAX_ERASED_COPIES = 500

_LINKED = select(publish_links.c.link_id, publish_links.c.time, publish_links.c.publish_id).where(
    publish_links.c.team == bindparam("team"),
    publish_links.c.link_id.in_(KEYS),
    publish_links.c.time.between(bindparam("since"), bindparam("until")),
)


class CopyOf(NamedTuple):
    publish: Publish
    link: OriginLink

    def noted_on(self, receipt: Receipt) -> Receipt:
        return replace(receipt, origin_id=self.publish.id, origin_link=self.link)


class _Notes:
    """Locks some publishes, and collects the changes to them."""

    def __init__(self, tx: Transaction, team: str, ids: Iterable[str]) -> None:
        self._tx, self._team = tx, team
        rows = rows_for(tx.connection, LOCK_PUBLISHES, sorted(ids), team=team)
        self._spans = [(decode_publish(row.body), row.arrived_s) for row in rows]
        self.publishes = {publish.id: publish for publish, _ in self._spans}
        self.queues: defaultdict[str, set[Queue]] = defaultdict(set)
        self._copies: defaultdict[str, dict[str, Receipt]] = defaultdict(dict)

    def add(self, publish_id: str, receipt: Receipt) -> None:
        self.queues[publish_id].add(receipt.queue)
        self._copies[publish_id][receipt.message_id] = replace(receipt, tags=(), key_id=None)

    def write(self, without: Collection[str] = ()) -> None:
        rows = []
        for publish, arrived_s in self._spans:
            copies = {each.message_id: each for each in publish.erased_copies} | self._copies[publish.id]
            noted = replace(
                publish,
                erased_on=tuple(sorted({*publish.erased_on, *self.queues[publish.id]})),
                erased_copies=tuple(copies[id_] for id_ in copies if id_ not in without)[:MAX_ERASED_COPIES],
            )
            if noted != publish:
                rows.append(publish_row(self._team, noted, arrived_s))
        self._tx.upsert(publishes, rows)


def note_erased_copies(
    tx: Transaction, team: str, erased: Mapping[str, Digest], receipts: Mapping[str, Receipt]
) -> dict[str, CopyOf]:
    """Notes each message's queue, and any receipt, on its publish. Returns the publishes by message ID."""
    unsent = {id_: digest for id_, digest in erased.items() if not digest.sends}
    if not unsent or tx.connection.scalar(ANY_PUBLISH, {"team": team}) is None:
        return {}
    envelopes = {id_: envelopes_of(digest) for id_, digest in unsent.items()}
    raw = {id_: unsent[id_] for id_, its in envelopes.items() if not (its and its[0].topic.kind == "topic")}
    queues: defaultdict[str, set[Queue]] = defaultdict(set)
    for id_, digest in unsent.items():
        for envelope in envelopes[id_]:
            queues[envelope.id].add(digest.queue(digest.source_queue))
    for publish_id, its_queues in _with_equal_body(tx.connection, team, list(raw.values())):
        queues[publish_id] |= its_queues
    alike = _alike(tx.connection, team, raw)
    notes = _Notes(tx, team, {*queues, *(id_ for found in alike.values() for _, id_ in found)})
    notes.queues |= queues
    origins = {}
    for id_, digest in unsent.items():
        named = [
            CopyOf(notes.publishes[each.id], "envelope")
            for each in envelopes[id_]
            if each.id in notes.publishes
        ]
        if origin := named[0] if named else _only_match(digest, alike.get(id_, set()), notes.publishes):
            origins[id_] = origin
            notes.queues[origin.publish.id].add(digest.queue(digest.source_queue))
            if id_ in receipts:
                notes.add(origin.publish.id, origin.noted_on(receipts[id_]))
    notes.write()
    return origins


def note_receipts(tx: Transaction, team: str, receipts: Collection[Receipt]) -> None:
    notes = _Notes(tx, team, {each.origin_id for each in receipts if each.origin_id})
    for each in receipts:
        if each.origin_id:
            notes.add(each.origin_id, each)
    notes.write()


def forget_noted_receipts(tx: Transaction, team: str, receipts: Collection[Receipt]) -> None:
    """Removes these from their publishes, which go on saying that some copy was erased."""
    notes = _Notes(tx, team, {each.origin_id for each in receipts if each.origin_id})
    notes.write(without={each.message_id for each in receipts})


def _alike(
    connection: Connection, team: str, raw: Mapping[str, Digest]
) -> dict[str, set[tuple[OriginLink, str]]]:
    """Returns, for each message, the publishes of its time that have its body or one of its rare tags."""
    if not raw:
        return {}
    links: dict[str, list[tuple[OriginLink, str]]] = {id_: [] for id_ in raw}
    for id_, digest in raw.items():
        links[id_] += [("body", body_link(each)) for each in digest.fingerprints]
        links[id_] += [("tag", tag_link(value)) for _, value in business_tags(digest.tags)]
    times = {id_: digest.first_seen for id_, digest in raw.items()}
    since, _ = publish_period(min(times.values()))
    _, until = publish_period(max(times.values()))
    wanted = {link for its in links.values() for _, link in its}
    found = rarely_linked(connection, publish_links, team, wanted, since, until)
    return {
        id_: {
            (kind, publish_id)
            for kind, link in links[id_]
            for time, publish_id in found[link]
            if is_in_time_for_copy(time, times[id_])
        }
        for id_ in raw
    }


def _only_match(
    digest: Digest, alike: set[tuple[OriginLink, str]], stored: Mapping[str, Publish]
) -> CopyOf | None:
    """Returns the one publish with the message's body or, if none has that, the one with its tags."""
    found = [CopyOf(stored[id_], link) for link, id_ in alike if id_ in stored]
    found = [each for each in found if each.publish.result != "error" or (each.publish.attempts or 1) > 1]
    key_id = digest.latest.receive.key_id if digest.latest and digest.fingerprints else None
    best = [each for each in found if each.link == "body"] or [
        each
        for each in found
        if tags_agree(business_tags(digest.tags), business_tags(each.publish.tags))
        and not (key_id and each.publish.body_fingerprint and each.publish.key_id == key_id)
    ]
    return best[0] if len(best) == 1 else None


def _with_equal_body(
    connection: Connection, team: str, raw: list[Digest]
) -> Iterator[tuple[str, set[Queue]]]:
    """Yields each publish that one of these messages may be a raw copy of, with the messages' queues."""
    queues: defaultdict[int, set[Queue]] = defaultdict(set)
    periods: dict[int, tuple[int, int]] = {}
    for digest in raw:
        since, until = publish_period(digest.first_seen)
        for link_id in (id_of(body_link(each)) for each in digest.fingerprints):
            queues[link_id].add(digest.queue(digest.source_queue))
            known = periods.get(link_id, (since, until))
            periods[link_id] = min(since, known[0]), max(until, known[1])
    if periods:
        since, until = min(each[0] for each in periods.values()), max(each[1] for each in periods.values())
        rows = rows_for(connection, _LINKED, sorted(periods), team=team, since=since, until=until)
        for link_id, time, publish_id in rows:
            if periods[link_id][0] <= time <= periods[link_id][1]:
                yield publish_id, queues[link_id]
