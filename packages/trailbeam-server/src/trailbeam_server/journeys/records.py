"""The records that a journey is made of, and the interface through which it reads them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from trailbeam_server.timeline.model.publish import Publish, Topic
from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.model.times import LATEST
from trailbeam_server.timeline.rules.business_tags import Tags, business_tags
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.envelopes import Envelope, envelopes_of


class ReceiptLookup(Protocol):
    """Finds one team's receipts."""

    def by_id(self, ids: Collection[str]) -> list[Receipt]:
        """Returns the receipts of these messages. Unknown IDs are left out."""

    def linked(self, link: str, limit: int) -> list[str]:
        """Returns the message IDs of the latest receipts with this tag's link."""


class PublishLookup(Protocol):
    """Finds one team's publishes, by their IDs or by the links that `links.py` gives each one."""

    @property
    def exist(self) -> bool:
        """Whether the team has any publish."""

    def by_id(self, ids: Collection[str]) -> dict[str, list[Publish]]:
        """Returns the spans of each publish, oldest first. Unknown IDs are left out."""

    def linked(
        self, link: str, limit: int, since: int = 0, until: int = LATEST, oldest_first: bool = False
    ) -> list[tuple[int, str]]:
        """Returns (time, publish ID) of the publishes with this link in this period, latest first."""

    def count_linked(self, link: str, since: int, limit: int) -> int:
        """Counts the publishes with this link from the time `since`, up to `limit`."""

    def arrivals(self, queue: Queue, since: int, limit: int, latest: bool = False) -> list[str]:
        """Returns the IDs of this queue's first or latest messages since this time that have no send."""

    @property
    def erased_until(self) -> int:
        """The time of the latest record that retention or `forget` has erased, or 0."""


@dataclass(frozen=True, eq=False)
class MessageRecord:
    """An SQS message, or a send that failed."""

    id: str
    digest: Digest
    receipt: Receipt | None = None  # set if nothing else is left. The digest then has no steps

    @classmethod
    def erased(cls, receipt: Receipt) -> "MessageRecord":
        name, region, account = receipt.queue
        digest = Digest(
            earliest=(receipt.first_seen, name),
            last_seen=receipt.last_seen,
            queues={name: (region, account)},
            tags=set(receipt.tags),
        )
        return cls(receipt.message_id, digest, receipt)

    @cached_property
    def destination(self) -> Queue:
        return self.digest.queue(self.digest.source_queue)

    @property
    def call(self) -> Step | None:
        """Its send, if that is recorded."""
        return self.digest.sends[0] if self.digest.sends else None

    @property
    def sent_by_a_program(self) -> bool:
        """Whether an SDK or a stock span shows its send, so that no topic or bus delivered it."""
        return self.call is not None or any(each.last.operation == "send" for each in self.digest.observed)

    @property
    def failed(self) -> bool:
        return self.digest.unsent

    @property
    def time(self) -> int:
        return self.digest.first_seen

    @property
    def began(self) -> int:
        send = self.call
        return self.time - (send.end - (send.start or send.end) if send else 0)

    @property
    def tags(self) -> Collection[tuple[str, str]]:
        return self.digest.tags

    @cached_property
    def business_tags(self) -> Tags:
        return business_tags(self.tags)

    @cached_property
    def envelopes(self) -> list[Envelope]:
        return envelopes_of(self.digest)


@dataclass(frozen=True, eq=False)
class PublishRecord:
    """A publish. It has several spans if a FIFO topic dropped repeats, and none if only a copy shows it."""

    id: str
    destination: Topic
    began: int
    time: int
    spans: Sequence[Publish] = ()

    @property
    def call(self) -> Publish | None:
        return self.spans[0] if self.spans else None

    @property
    def failed(self) -> bool:
        return self.call is not None and self.call.result != "ok"

    @property
    def fingerprint(self) -> bytes | None:
        return self.call.body_fingerprint if self.call else None

    @cached_property
    def tags(self) -> Tags:
        return frozenset(tag for span in self.spans for tag in span.tags)

    @cached_property
    def business_tags(self) -> Tags:
        return business_tags(self.tags)

    def erased_on(self, queue: Queue) -> bool:
        """Whether a copy on this queue was recorded, and has been erased."""
        return any(each.may_be(queue) for span in self.spans for each in span.erased_on)


Record = MessageRecord | PublishRecord


def same_destination(one: Record, other: Record) -> bool:
    a, b = one.destination, other.destination
    if isinstance(a, Queue):
        return isinstance(b, Queue) and a.may_be(b)
    return isinstance(b, Topic) and a.may_be(b)
