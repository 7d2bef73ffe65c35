"""What a finding's definition holds, and what its functions are given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Literal, NamedTuple

from msgspec import Struct

from ..model.queue_facts import QueueFacts
from ..model.step import Queue, Step
from ..model.times import SECOND
from ..ordering.history import Inference, OrderedHistory
from ..rules.context import ReadContext
from ..rules.delivery import Delivery
from ..rules.digest import Digest
from ..rules.stuck import Rule, StuckReason, stuck_rule
from ..rules.timeouts import timeout_ends, timeout_of
from ..rules.work import Work, work_of

Certainty = Literal["proven", "possible"]


class Finding(Struct, frozen=True):
    code: str
    title: str
    certainty: Certainty
    message: str
    events: list[str]  # the IDs of the events that are its evidence
    next_step: str
    message_ids: list[str]  # the other messages that it is about


class Message:
    """What a list knows about a message: its digest, the time, its queue and other messages."""

    def __init__(self, message_id: str, digest: Digest, context: ReadContext) -> None:
        self.message_id, self.digest, self.context = message_id, digest, context

    @property
    def queue(self) -> Queue:
        """The queue on which it was last seen."""
        return self.digest.queue(self.digest.current_queue)

    @property
    def facts(self) -> QueueFacts:
        return self.context.facts(self.queue)

    @property
    def latest(self) -> Delivery:
        """Its latest delivery. Only for a message that has been received."""
        return self.digest.by_queue[self.digest.current_queue].last

    @cached_property
    def stuck(self) -> Rule | None:
        return stuck_rule(self.digest, self.context)

    @property
    def stuck_reason(self) -> StuckReason | None:
        return self.stuck.reason if self.stuck else None

    @cached_property
    def work(self) -> Work:
        return work_of(self.message_id, self.digest, self.context)

    def timeout(self, delivery: Delivery) -> int | None:
        """Returns the delivery's visibility timeout in seconds, if it is known."""
        return timeout_of(delivery, self.digest, self.context)

    def timeout_ends(self, delivery: Delivery) -> int | None:
        return timeout_ends(delivery, self.digest, self.context)

    def within_timeout(self, delivery: Delivery) -> bool:
        """Whether the delivery's visibility timeout is known, and has not yet ended."""
        ends, receive = self.timeout_ends(delivery), delivery.receive
        return ends is not None and self.context.now <= ends + receive.time - receive.end

    def waited_since(self, time: int) -> bool:
        """Whether the server's `--stuck-after` has passed since `time`."""
        return self.context.now >= time + self.context.settings.stuck_after_s * SECOND


class DeliveryPair(NamedTuple):
    number: int
    delivery: Delivery
    following: Delivery | None


class Redelivery(NamedTuple):
    """A delivery after which the message came back, and the delivery that followed."""

    number: int
    delivery: Delivery
    following: Delivery

    @property
    def ordered_by_count(self) -> bool:
        """Whether SQS's receive counts, and not just two clocks, say which came first."""
        first, second = self.delivery.receive.receive_count, self.following.receive.receive_count
        return first is not None and second is not None and first < second


class FindingInput(Message):
    """What a timeline knows about a message: all that a list does, and every step."""

    def __init__(
        self, history: OrderedHistory, symptoms: Callable[[Delivery, Delivery | None], Sequence[str]]
    ) -> None:
        super().__init__(history.message_id, history.digest, history.context)
        self.history = history
        # Condensed as in the digest, so that whatever raised a finding is found again here.
        chain = [delivery.condensed() for delivery in history.deliveries]
        self.pairs = [
            DeliveryPair(number, *pair) for number, pair in enumerate(zip_longest(chain, chain[1:]), 1)
        ]
        self._by_symptom: dict[str, list[DeliveryPair]] = {}
        for pair in self.pairs:
            for symptom in symptoms(pair.delivery, pair.following):
                self._by_symptom.setdefault(symptom, []).append(pair)

    def showing(self, symptom: str) -> list[DeliveryPair]:
        """Returns the deliveries that show a symptom, which is usually a finding's code."""
        return self._by_symptom.get(symptom, [])

    def redeliveries(self, symptom: str) -> list[Redelivery]:
        """Like `showing`, but only the deliveries after which the message came back."""
        return [
            Redelivery(number, delivery, following)
            for number, delivery, following in self.showing(symptom)
            if following is not None
        ]

    def uncondensed(self, number: int) -> Delivery:
        """Returns a delivery with every one of its steps."""
        return self.history.delivery(number)

    def inferred(self, type_: str) -> list[Inference]:
        return [inference for inference in self.history.inferences if inference.type == type_]


class Explanation(NamedTuple):
    """A finding's wording for one message."""

    proven: bool  # only if the records that are present establish it, whatever others are missing
    text: str
    evidence: Sequence[Step | Inference | None]
    next_step: str
    phrase: str = ""  # a clause for the one-sentence answer, such as "a delete failed"
    others: Sequence[str] = ()  # the IDs of the other messages that it is about


@dataclass(frozen=True, kw_only=True)
class Definition:
    """One kind of finding.

    A message has the finding if any one of `in_delivery`, `in_redelivery` and `in_digest` is true,
    or if `could_have` and then `has` are. Lists run these too, so none of them sees every step.
    Detection may compare two hosts' clocks; `explain` decides what is proven.
    """

    code: str
    title: str
    # Lower ranks are listed first: lost work, then work not done, then work done twice.
    rank: int
    # The rules revision in which its detection last changed. A new or changed finding takes one
    # above the highest in use, which makes every store rebuild its index when it next opens.
    revision: int
    # What it does to the work, by which the answer picks its cause. An `incidental` finding never
    # makes a delivery fail. An `impact`, such as being dead-lettered, has some other cause.
    effect: Literal["loses_work", "repeats_work", "delays_work", "incidental", "impact"]
    # The code of the problem that it feeds. An `impact` does so only when no cause is known.
    problem: str | None
    explain: Callable[[FindingInput], Explanation]

    # The next step for that problem as a whole, so it names no one message or process.
    advice: str = "Open one of its messages: the finding there says what to do."
    # The step whose error type and location tell one such problem from another.
    failed_step: Callable[[Delivery], Step | None] | None = None
    # When given, a message of which this is false has the finding, but is not in the problem for it.
    feeds_if: Callable[[Digest], object] | None = None
    about_sends: bool = False  # the problem's releases are the producer's, not the consumer's

    # Given each delivery and the next one, if any.
    in_delivery: Callable[[Delivery, Delivery | None], object] | None = None
    # Given each delivery after which the message came back, and the next one.
    in_redelivery: Callable[[Delivery, Delivery], object] | None = None
    in_digest: Callable[[Digest], object] | None = None
    # For a finding that depends on the time, the queue or other messages: `could_have` picks the
    # messages to index when they are stored, and `has` decides whenever one is read.
    could_have: Callable[[Digest], object] | None = None
    has: Callable[[Message], object] | None = None

    # Which messages `in_digest` and `could_have` are given. `undeleted` means received, too.
    applies_to: Literal["received", "undeleted", "unreceived", "any"] = "received"
    # To keep ingest fast, detection skips messages that were delivered once with nothing failing,
    # and `in_delivery` skips deliveries in which nothing failed. This turns both skips off.
    even_if_healthy: bool = False
    # This only adds such messages while they are still being worked on.
    even_if_in_flight: bool = False
    # When true, the finding is listed last and the answer does not use it.
    is_minor: Callable[[Message], object] | None = None

    # These three only let a filtered list skip messages that cannot have the finding.
    stuck_reasons: tuple[StuckReason, ...] = ()  # an undeleted message needs one of these
    only_after_wait: bool = False  # it needs to be older than `--stuck-after`
    needs_short_timeout: bool = False  # if delivered once, its work has to outlast the timeout
