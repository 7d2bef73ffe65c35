"""Finds each record's parent, by the best link that the records support.

Only `parent_of` decides a link, and `children_of` returns the candidates that it confirms. So a journey has
the same shape whichever of its records is searched for.
"""

from collections.abc import Iterator
from typing import NamedTuple

from trailbeam_server.timeline.model.publish import MAX_COPY_DELAY, MAX_COPY_LEAD
from trailbeam_server.timeline.model.receipt import OriginLink, Receipt
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.rules.bodies import MAX_EQUAL_BODIES, equal_bodies
from trailbeam_server.timeline.rules.links import body_link, children_link
from trailbeam_server.timeline.rules.redrives import copy_of, original_of

from .answers import MAX_NODES
from .reading import Records, ids_in
from .records import MessageRecord, PublishRecord, Record, same_destination
from .subscriptions import may_feed, synced_subscribers


class Parent(NamedTuple):
    record: Record
    link: OriginLink
    is_copy: bool = False  # the child is what the parent, a publish, delivered to a queue


class Linker:
    def __init__(self, records: Records) -> None:
        self.records, self.context = records, records.context
        self._strong: dict[Record, Parent | None] = {}
        self._parents: dict[Record, Parent | None] = {}
        self._copies: dict[Record, list[MessageRecord]] = {}
        self._by_body: dict[bytes, list[MessageRecord] | None] = {}

    def parent_of(self, record: Record) -> Parent | None:
        if record not in self._parents:
            self._parents[record] = self._strong_parent(record) or self._by_tag(record)
        return self._parents[record]

    def children_of(self, record: Record) -> list[Record]:
        """Returns its children, oldest first. Past `MAX_NODES` of them, some may be left out."""
        candidates = dict.fromkeys(self._candidates(record))
        children = [each for each in candidates if (found := self.parent_of(each)) and found.record is record]
        return sorted(children, key=lambda each: (each.time, each.destination.name, each.id))

    def copies_of(self, publish: PublishRecord) -> list[MessageRecord]:
        """Returns the messages that the publish delivered, and not those that a program forwarded."""
        if publish not in self._copies:
            self._copies[publish] = [
                each
                for each in self.children_of(publish)
                if isinstance(each, MessageRecord) and (found := self.parent_of(each)) and found.is_copy
            ]
        return self._copies[publish]

    def origin_of(self, message: MessageRecord) -> Parent | None:
        """Returns the publish that delivered the message, if one did."""
        found = None if message.call else self.parent_of(message)
        return found if found and found.is_copy else None

    def body_is_ambiguous(self, publish: PublishRecord, queue: Queue) -> bool:
        """Whether a raw copy may be on this queue, unlinked because others have the same body."""
        if publish.fingerprint is None:
            return False
        alike = self._with_body(publish.fingerprint)
        return alike is None or any(
            each.destination.may_be(queue)
            and self._may_be_copy(each, publish)
            and not self._strong_parent(each)
            for each in alike
        )

    def _candidates(self, record: Record) -> Iterator[Record]:
        if isinstance(record, PublishRecord):
            yield from self.records.in_envelope(record.id)
            yield from self.records.erased_copies(record)
            yield from (record.fingerprint and self._with_body(record.fingerprint)) or ()
        else:
            yield from self.records.linked(children_link(record.id))
            if redrive := copy_of(record.id, record.digest, self.context):
                yield from self.records.messages([redrive.copy_id])
            if _was_retried(record):
                yield from self._with_body_of(record)
        yield from self.records.sharing_a_rare_tag(record)

    def _strong_parent(self, record: Record) -> Parent | None:
        """Returns the parent by any link better than a tag that the two merely share."""
        if record not in self._strong:
            self._strong[record] = next(self._strong_parents(record), None)
        return self._strong[record]

    def _strong_parents(self, record: Record) -> Iterator[Parent]:
        """Yields parents, best first."""
        if record.call and record.call.parent_message_id:
            for handled in self.records.messages([record.call.parent_message_id]):
                yield Parent(handled, "sent_while_handling")
        if isinstance(record, PublishRecord):
            return
        if record.receipt:
            yield from self._noted_parent(record.receipt)
            return
        # A redriven copy keeps its envelope, but carries on the dead letter's work.
        if redrive := original_of(record.id, record.digest, self.context):
            for original in self.records.messages([redrive.original_id]):
                yield Parent(original, "tag" if redrive.tag else "body")
        delivered = not record.sent_by_a_program
        for publish in self.records.publishes([each.id for each in record.envelopes]):
            yield Parent(publish, "envelope", delivered)
        if delivered:
            yield from self._by_body_alone(record)
        if record.envelopes:
            yield Parent(self.records.unrecorded_publish(record.envelopes[-1], record), "envelope", delivered)

    def _noted_parent(self, receipt: Receipt) -> Iterator[Parent]:
        """Yields the parent that retention found when it erased the message."""
        id_, link = receipt.origin_id, receipt.origin_link
        if id_ and link == "sent_while_handling":
            yield from (Parent(handled, link) for handled in self.records.messages([id_]))
        elif id_ and link:
            for publish in self.records.publishes([id_]):
                if link == "envelope" or may_feed(publish, receipt.queue, self.context):
                    yield Parent(publish, link, is_copy=True)

    def _by_body_alone(self, message: MessageRecord) -> Iterator[Parent]:
        """Yields the publish or retried send that made this message, if no other match is as good."""
        alike = self._with_body_of(message)
        if not alike:
            return
        since, until = message.time - MAX_COPY_DELAY, message.time + MAX_COPY_DELAY
        linked = self.records.lookup.linked
        ids = [
            id_
            for fingerprint in message.digest.fingerprints
            for id_ in ids_in(linked(body_link(fingerprint), MAX_EQUAL_BODIES, since, until))
        ]
        publishes = [each for each in self.records.publishes(ids) if self._may_be_copy(message, each)]
        sends = [each for each in alike if _may_be_from_retry(message, each)]
        if len(publishes) + len(sends) != 1:
            return
        if sends:
            yield Parent(sends[0], "body")
        elif not self._has_other_candidate(message, publishes[0], alike):
            yield Parent(publishes[0], "body", is_copy=True)

    def _by_tag(self, record: Record) -> Parent | None:
        others = self.records.sharing_a_rare_tag(record)
        if isinstance(record, MessageRecord):
            publishes = [
                each
                for each in others
                if isinstance(each, PublishRecord)
                and self._may_be_copy(record, each)
                and not _bodies_differ(record, each)
            ]
            if len(publishes) > 1:
                publishes = [each for each in publishes if self._may_send_no_envelope(each, record)]
            if len(publishes) == 1 and not self._has_other_candidate(record, publishes[0], others):
                return Parent(publishes[0], "tag", is_copy=True)
        everyone = [record, *others]
        if not self._is_unambiguous(record, everyone):
            return None
        service = record.call.service_name if record.call else None
        earlier = [each for each in others if (each.began, each.id) < (record.began, record.id)]
        # Best is a message that the sending service had received, and then whatever came first.
        for each in sorted(earlier, key=lambda each: (not _received_by(each, service), each.began, each.id)):
            # A publisher's clock may put a copy before its publish.
            if isinstance(record, PublishRecord) and self._may_be_copy(each, record):
                continue
            if self._is_unambiguous(each, everyone) and not self._descends_from(each, record):
                return Parent(each, "tag")
        return None

    def _is_unambiguous(self, record: Record, sharing: list[Record]) -> bool:
        """Whether it is the only record with the tag at its destination, apart from its own chain."""
        return record.failed or not any(
            other is not record
            and same_destination(record, other)
            and not (other.failed or self._descends_from(other, record) or self._descends_from(record, other))
            for other in sharing
        )

    def _descends_from(self, record: Record, ancestor: Record) -> bool:
        seen = {record}
        while (found := self._strong_parent(record)) and found.record not in seen and len(seen) < MAX_NODES:
            seen.add(record := found.record)
        return ancestor in seen

    def _may_be_copy(self, message: Record, publish: PublishRecord) -> bool:
        """Whether the publish can have delivered this message without an envelope that names it."""
        return (
            isinstance(message, MessageRecord)
            and not message.sent_by_a_program
            and message.receipt is None
            and not (publish.call and publish.call.result == "error" and (publish.call.attempts or 1) == 1)
            and publish.began - MAX_COPY_LEAD <= message.time <= publish.time + MAX_COPY_DELAY
            and not any(each.topic.system == publish.destination.system for each in message.envelopes)
            and may_feed(publish, message.destination, self.context)
            and not self._came_before(message, publish)
        )

    def _came_before(self, message: MessageRecord, publish: PublishRecord) -> bool:
        """Whether SQS had this message before it delivered the one whose handler made the publish.

        Both times are SQS's, so no host's clock can mislead.
        """
        parent_id, sent_ms = publish.call and publish.call.parent_message_id, message.digest.sent_timestamp_ms
        return sent_ms is not None and any(
            sent_ms <= (on_source.first.receive.first_receive_timestamp_ms or -1)
            for handled in self.records.messages([parent_id] if parent_id else [])
            if (on_source := handled.digest.by_queue.get(handled.destination.name))
        )

    def _may_send_no_envelope(self, publish: PublishRecord, message: MessageRecord) -> bool:
        """Whether the publish can have reached the message's queue without an envelope.

        Raw delivery from a topic is common. A bus is taken to reshape its events only if sync shows it.
        """
        return publish.destination.kind == "topic" or any(
            each.without_envelope and each.queue.may_be(message.destination)
            for each in synced_subscribers(publish, self.context)
        )

    def _has_other_candidate(
        self, message: MessageRecord, publish: PublishRecord, alike: list[MessageRecord] | list[Record]
    ) -> bool:
        """Whether another message on the same queue could equally be the publish's copy."""
        return any(
            isinstance(other, MessageRecord)
            and other is not message
            and same_destination(other, message)
            and self._may_be_copy(other, publish)
            and not original_of(other.id, other.digest, self.context)
            for other in alike
        )

    def _with_body_of(self, message: MessageRecord) -> list[MessageRecord]:
        return [other for each in message.digest.fingerprints for other in self._with_body(each) or ()]

    def _with_body(self, fingerprint: bytes) -> list[MessageRecord] | None:
        """Returns the messages with this body, or None if they are too many for it to link anything."""
        if fingerprint not in self._by_body:
            found = equal_bodies([fingerprint], self.context)
            self._by_body[fingerprint] = None if found is None else self.records.messages(found)
        return self._by_body[fingerprint]


def _was_retried(message: MessageRecord) -> bool:
    return message.call is not None and (message.call.attempts or 1) > 1


def _may_be_from_retry(message: MessageRecord, sent: MessageRecord) -> bool:
    """Whether `message` can be from an earlier attempt of the send of `sent`, whose answer was lost."""
    return (
        _was_retried(sent)
        and same_destination(message, sent)
        and sent.began - MAX_COPY_LEAD <= message.time <= sent.time + MAX_COPY_LEAD
    )


def _bodies_differ(message: MessageRecord, publish: PublishRecord) -> bool:
    """Whether both have fingerprints under one key, and these are not equal."""
    latest, call = message.digest.latest, publish.call
    if not (latest and call and call.body_fingerprint and latest.receive.body_fingerprint):
        return False
    return latest.receive.key_id == call.key_id and latest.receive.body_fingerprint != call.body_fingerprint


def _received_by(record: Record, service: str | None) -> bool:
    return isinstance(record, MessageRecord) and any(name == service for _, name in record.digest.consumers)
