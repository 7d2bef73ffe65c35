"""Reads a team's messages and publishes as records, each only once."""

from collections.abc import Collection, Iterable

from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.bodies import MAX_EQUAL_BODIES
from trailbeam_server.timeline.rules.business_tags import tags_agree
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.envelopes import Envelope
from trailbeam_server.timeline.rules.links import TagLink, envelope_link, tag_link

from .answers import MAX_NODES
from .records import MessageRecord, PublishLookup, PublishRecord, ReceiptLookup, Record

# A tag is rare if at most this many messages and publishes have its value.
MAX_WITH_RARE_TAG = MAX_EQUAL_BODIES
MAX_TAGS_TRIED = 10
MAX_ARRIVALS = 50


class Records:
    def __init__(self, context: ReadContext, lookup: PublishLookup, receipts: ReceiptLookup) -> None:
        self.context, self.lookup, self._receipts = context, lookup, receipts
        self._messages: dict[str, MessageRecord] = {}
        self._only_noted: set[str] = set()
        self._publishes: dict[str, PublishRecord | None] = {}
        self._unrecorded: dict[str, PublishRecord] = {}
        self._by_tag: dict[str, list[Record]] = {}
        self._arrivals: dict[tuple[Queue, int], list[MessageRecord]] = {}

    def messages(self, ids: Collection[str]) -> list[MessageRecord]:
        if unread := [id_ for id_ in ids if id_ not in self._messages]:
            for id_, digest in self.context.lookup.digests(unread).items():
                self._messages[id_] = MessageRecord(id_, digest)
            for receipt in self._receipts.by_id([id_ for id_ in unread if id_ not in self._messages]):
                self._messages[receipt.message_id] = MessageRecord.erased(receipt)
        return [self._messages[id_] for id_ in dict.fromkeys(ids) if id_ in self._messages]

    def has_timeline(self, message: MessageRecord) -> bool:
        """Whether its steps or its receipt are stored, and not only a note on its publish."""
        return message.id not in self._only_noted

    def erased_copies(self, publish: PublishRecord) -> list[MessageRecord]:
        """Returns the healthy copies that retention has noted on the publish."""
        noted = {each.message_id: each for span in publish.spans for each in span.erased_copies}
        stored = {each.id for each in self.messages(noted)}
        self._only_noted |= noted.keys() - stored
        self._messages |= {id_: MessageRecord.erased(noted[id_]) for id_ in noted.keys() - stored}
        return self.messages(noted)

    def publishes(self, ids: Collection[str]) -> list[PublishRecord]:
        if unread := {id_ for id_ in ids if id_ not in self._publishes}:
            self._publishes |= dict.fromkeys(unread)
            for id_, spans in self.lookup.by_id(unread).items():
                first = spans[0]
                self._publishes[id_] = PublishRecord(id_, first.topic, first.began, first.time, spans)
        return [found for id_ in dict.fromkeys(ids) if (found := self._publishes[id_])]

    def unrecorded_publish(self, envelope: Envelope, copy: MessageRecord) -> PublishRecord:
        """Returns the publish that an envelope names, for a publisher that recorded nothing."""
        publish = PublishRecord(envelope.id, envelope.topic, copy.time, copy.time)
        return self._unrecorded.setdefault(envelope.id, publish)

    def linked(self, link: str, limit: int = MAX_NODES + 1) -> list[Record]:
        """Returns the latest messages and the latest publishes with this link, up to `limit` of each."""
        return [
            *self.messages(self._message_ids(link, limit)),
            *self.publishes(ids_in(self.lookup.linked(link, limit))),
        ]

    def _message_ids(self, link: str, limit: int) -> list[str]:
        ids = ids_in(self.context.lookup.linked(link, limit))
        if isinstance(link, TagLink) and len(ids) < limit:
            ids += self._receipts.linked(link, limit - len(ids))
        return ids

    def in_envelope(self, publish_id: str) -> list[MessageRecord]:
        """Returns the messages whose envelope has this ID."""
        links = envelope_link(publish_id), tag_link(publish_id)
        ids = [id_ for link in links for _, id_ in self.context.lookup.linked(link, MAX_NODES + 1)]
        return [each for each in self.messages(ids) if any(id_ == publish_id for id_, _ in each.envelopes)]

    def sharing_a_rare_tag(self, record: Record) -> list[Record]:
        """Returns the other records that have one of its rare tags, and agree on each key that both have."""
        tags = record.business_tags
        found = {
            other.id: other
            for tag in sorted(tags)[:MAX_TAGS_TRIED]
            for other in self._with_rare_value(tag[1])
            if other is not record and tag in other.business_tags
        }
        return [other for other in found.values() if tags_agree(tags, other.business_tags)]

    def has_rare_tag(self, record: Record) -> bool:
        return any(self._with_rare_value(value) for _, value in sorted(record.business_tags)[:MAX_TAGS_TRIED])

    def _with_rare_value(self, value: str) -> list[Record]:
        if value not in self._by_tag:
            link, limit = tag_link(value), MAX_WITH_RARE_TAG + 1
            messages = self._message_ids(link, limit)
            publishes = ids_in(self.lookup.linked(link, limit)) if len(messages) < limit else []
            is_rare = len(messages) + len(publishes) < limit
            self._by_tag[value] = [*self.messages(messages), *self.publishes(publishes)] if is_rare else []
        return self._by_tag[value]

    def arrivals(self, queue: Queue, since: int) -> list[MessageRecord]:
        """Returns a sample of the queue's messages that have no recorded send, active since this time."""
        if (queue, since) not in self._arrivals:
            self._arrivals[queue, since] = self.messages(self.lookup.arrivals(queue, since, MAX_ARRIVALS))
        return self._arrivals[queue, since]


def ids_in(linked: Iterable[tuple[int, str]]) -> list[str]:
    return list(dict.fromkeys(id_ for _, id_ in linked))
