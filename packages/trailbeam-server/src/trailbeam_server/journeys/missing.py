"""Says why a queue shows no copy of a publish. The first reason that fits is given."""

from typing import NamedTuple

from trailbeam_server.timeline.findings.phrases import counted, elapsed, listed
from trailbeam_server.timeline.findings.whereabouts import PURGE_DURATION
from trailbeam_server.timeline.model.publish import MAX_COPY_LEAD
from trailbeam_server.timeline.model.times import DAY, SECOND
from trailbeam_server.timeline.rules.consumers import only_lambda_consumes
from trailbeam_server.timeline.rules.links import topic_link
from trailbeam_server.timeline.rules.liveness import LIFE_AFTER_REPORT, silent_processes
from trailbeam_server.timeline.rules.stuck import POLL_SILENCE, SDK_RETRY_TIME
from trailbeam_server.timeline.rules.work import WorkStatus

from .answers import MissingReason
from .linking import Linker
from .reading import MAX_ARRIVALS, ids_in
from .records import MessageRecord, PublishRecord
from .subscriptions import Subscriber

WORK_STATUS_OF: dict[MissingReason, WorkStatus] = {
    "not_observable": "unknown",
    "probably_filtered": "unknown",
    "probably_waiting": "pending",
    "never_arrived": "lost",
    "no_copy": "unknown",
}
# A standard queue keeps only a rough order, so a later message shows nothing until it is this much later.
MAX_REORDERING = 60 * SECOND
# This many of the topic's next publishes, and as many of its latest, are searched for a copy.
_LATER_PUBLISHES = 10
# Stock spans are sampled, so a consumer may still be running this long after its last one.
_MAX_UNSAMPLED = DAY
_SAME_KEY = "Give the publisher and the consumer the same TRAILBEAM_HASH_KEY"


class Verdict(NamedTuple):
    reason: MissingReason
    text: str
    may_wait: bool = False  # if it passed its filter, it is probably still in the queue
    assumed_filtered: bool = False  # if so, it does not count toward the journey's status


def delivery_advice(subscriber: Subscriber) -> str:
    """Says what to check when SNS delivers nothing to a queue."""
    name, subscription = subscriber.queue.name, subscriber.subscription
    advice = f"Check that the policy of {name} lets the topic send to it, and that SNS may use its KMS key."
    if subscription and subscription.raw:
        advice += " Raw delivery also drops a message that has over 10 attributes."
    if subscription and subscription.dead_letter_queue:
        advice += f" SNS puts what it cannot deliver in {subscription.dead_letter_queue}."
    return advice


class MissingCopy:
    """The evidence about one publish and one queue."""

    def __init__(self, publish: PublishRecord, subscriber: Subscriber, linker: Linker) -> None:
        self._publish, self._subscriber, self._linker = publish, subscriber, linker
        self._context, self._queue, self._name = linker.context, subscriber.queue, subscriber.queue.name
        self._facts = self._context.facts(self._queue)
        self._visible = publish.time + self._context.delay(self._queue)
        # Rounded, so that publishes that are close together share one sample of the queue.
        self._since = (publish.began - MAX_COPY_LEAD) // MAX_COPY_LEAD * MAX_COPY_LEAD

    def verdict(self) -> Verdict:
        if self._publish.erased_on(self._queue):
            return Verdict(
                "no_copy", f"A copy on {self._name} has been erased by retention or `trailbeam forget`."
            )
        # Only a recorded publish keeps a note of its erased copies.
        if self._publish.call is None and self._publish.time <= self._linker.records.lookup.erased_until:
            return Verdict(
                "no_copy",
                f"No copy is stored on {self._name}. Retention or `trailbeam forget` has erased messages of "
                "that time, which may include it.",
            )
        if text := self._not_observable():
            return Verdict("not_observable", text)
        why = self.why_waiting()
        if cause := self._filter():
            text = f"It was probably filtered out: {cause}."
            text += f" If it matched, it is probably waiting: {why}." if why else ""
            return Verdict(
                "probably_filtered", text, bool(why), assumed_filtered=not (why and self._is_behind())
            )
        if why:
            text = f"It is probably waiting in {self._name}: {why}."
            if self._subscriber.subscription is None:
                text += " Only `trailbeam sync` can rule out a filter policy."
            return Verdict("probably_waiting", text)
        if doubt := self._other_explanation():
            return Verdict("no_copy", f"No copy is recorded on {self._name}. {doubt}")
        return Verdict(
            "never_arrived",
            f"It never arrived in {self._name}: the queue was subscribed with no filter, a long poll has "
            f"since found it empty, and no later publish has arrived. {delivery_advice(self._subscriber)}",
        )

    def _not_observable(self) -> str | None:
        name, publish = self._name, self._publish
        if stock := self._stock_consumers():
            return (
                f"{name} is consumed by {listed(stock)}, whose stock spans do not name the publish, "
                "so a copy cannot be recognised. Record the same tag in the publisher and on those spans."
            )
        if not self._facts.consumers:
            return f"No consumer of {name} is recorded, so a copy would not be seen. Turn on Trailbeam in it."
        if self._subscriber.without_envelope:
            if publish.destination.kind == "bus":
                return (
                    f"Events reach {name} reshaped and without their ID, so a copy cannot be recognised. "
                    "Send the whole event, or record the same tag in the publisher and the consumer."
                )
            if publish.fingerprint is None:
                return (
                    f"{name} gets raw messages, and this publish has no fingerprint to recognise one by. "
                    f"{_SAME_KEY}. A message over 16 KiB needs a tag."
                )
            if self._linker.body_is_ambiguous(publish, self._queue):
                return (
                    f"{name} gets raw messages, and others have the same body, so a copy cannot be told "
                    "apart. Put an ID in the body, or turn raw delivery off."
                )
        soon = publish.time + MAX_COPY_LEAD
        if not any(each.time <= soon for each in self._unrecognised()):
            return None
        if self._subscriber.without_envelope:
            return (
                f"{name} gets raw messages, and its consumer recorded no fingerprint under the publisher's "
                f"key, so a copy cannot be recognised. {_SAME_KEY}, and the latest SDK."
            )
        return (
            f"Messages reached {name} then with no recorded envelope, so a copy may be among them. "
            "Upgrade the SDK in its consumer, or for raw delivery run `trailbeam sync`."
        )

    def _stock_consumers(self) -> list[str]:
        """Returns the services without an SDK that may have taken a copy."""
        with_sdk = {each.release for each in self._facts.consumers}
        return sorted(
            {
                each.service_name or ""
                for each in self._context.observed_clients(self._queue)
                if each.role == "consumer"
                and each.release not in with_sdk
                and each.last_seen > self._publish.time - _MAX_UNSAMPLED
            }
        )

    def _unrecognised(self) -> list[MessageRecord]:
        """Returns the messages since the publish whose consumer is not known to record what a link needs."""
        call, raw = self._publish.call, self._subscriber.without_envelope
        # The releases that are seen to record an envelope or fingerprint, and the messages that have neither.
        able, unsure = set(), []
        for message in self._linker.records.arrivals(self._queue, self._since):
            if latest := message.digest.latest:
                receive = latest.receive
                release = receive.service_name, receive.service_version, receive.key_id
                # An SDK that records fingerprints also records envelopes.
                if (raw and receive.body_fingerprint and call and receive.key_id == call.key_id) or (
                    not raw and (receive.body_fingerprint or message.envelopes)
                ):
                    able.add(release)
                else:
                    unsure.append((message, release))
        # In a full sample, the messages that matter may not be among those read.
        full = len(self._linker.records.arrivals(self._queue, self._since)) == MAX_ARRIVALS
        earliest = 0 if full else self._publish.began - MAX_COPY_LEAD
        return [each for each, release in unsure if release not in able and each.time >= earliest]

    def _filter(self) -> str | None:
        """Returns a clause that names the filter between the publish and the queue, if there is one."""
        name, subscription, rules = self._name, self._subscriber.subscription, self._subscriber.rules
        if subscription and subscription.filter_policy:
            scope = "body" if subscription.filters_body else "attributes"
            return f"the subscription of {name} has a filter policy on the message's {scope}"
        if rules:
            names = listed(sorted({rule.name for rule in rules}))
            return f"{name} gets only the events that match the pattern of {names}"
        if self._publish.destination.kind == "bus":
            return f"{name} gets only the events that match a rule, whose pattern `trailbeam sync` can show"
        return None

    def _is_behind(self) -> bool:
        """Whether the queue has a backlog or a stopped consumer, which also explains a missing copy."""
        facts, now = self._facts, self._context.now
        if depth := facts.fresh_depth(now):
            return depth.visible > 0
        # Lambda's empty polls are not recorded, so its silence shows nothing.
        return not only_lambda_consumes(facts) and self._visible + POLL_SILENCE < now

    def why_waiting(self) -> str | None:
        """Returns a clause on why a copy would still be in the queue, or None if it would not."""
        facts, now, time = self._facts, self._context.now, self._publish.time
        if self._found_empty() or self._left_unseen() or (facts.aws and facts.aws.emptied_at > self._visible):
            return None
        if self._visible > max(now, time):
            return "the queue's delay has not ended"
        polled = facts.last_polled
        if polled is None or polled <= self._visible:
            return f"no poll is recorded in the {elapsed(time, now)} since the publish"
        newest = facts.newest_receive
        reached = newest.sent_before or 0 if newest else 0
        # A FIFO queue keeps an order only within each group.
        if reached > time + MAX_REORDERING and not self._name.endswith(".fifo"):
            return None
        depth = facts.fresh_depth(now)
        if depth and depth.visible:
            return f"AWS counts a backlog of {counted(depth.visible, 'message')}"
        if newest and reached <= time < newest.time and newest.time + POLL_SILENCE >= polled:
            return "its consumers have so far received only messages that were sent earlier"
        return None

    def _found_empty(self) -> bool:
        poll, aws = self._facts.last_empty_poll, self._facts.aws
        if poll is None or poll.time <= self._visible:
            return False
        # A poll of a FIFO queue is also empty while its groups are blocked.
        return not self._name.endswith(".fifo") or bool(aws and aws.last_empty > self._visible)

    def _left_unseen(self) -> str | None:
        """Says how a copy can have left the queue without a receive."""
        facts, time = self._facts, self._publish.time
        if any(end + PURGE_DURATION >= time for _, end in facts.purges):
            return f"{self._name} was purged, which may have deleted it."
        if time + facts.retention < self._context.now:
            return "It is older than the queue's retention, so it may have expired."
        return None

    def _other_explanation(self) -> str | None:
        """Returns what could explain the missing copy, or None if the records show that it never arrived."""
        subscriber, subscription = self._subscriber, self._subscriber.subscription
        if doubt := self._left_unseen() or self._taken_unseen():
            return doubt
        if subscription is None:
            return (
                "Earlier publishes reached it. A filter policy, an ended subscription, or the queue's policy "
                "or KMS key could explain that. `trailbeam sync` can tell them apart."
            )
        if subscription.raw is None:
            return "It may have been filtered out: `trailbeam sync` could not read the subscription's policy."
        if not subscriber.seen_before:
            return (
                "`trailbeam sync` first saw this subscription after the publish, so it may be newer or have "
                f"changed. {delivery_advice(subscriber)}"
            )
        if not subscriber.seen_after:
            return "`trailbeam sync` has not seen the subscription since, so it may have changed or ended."
        if self._later_publish_arrived():
            return (
                "A later publish has arrived there. Delivery may have failed for a while, or a consumer "
                "without Trailbeam may have taken this one."
            )
        if not self._found_empty():
            return (
                f"No long poll has since found it empty, so it may be waiting. {delivery_advice(subscriber)}"
            )
        if self._may_have_come_late():
            return "The last empty poll came moments after the publish, so it may have arrived since."
        return None

    def _may_have_come_late(self) -> bool:
        """Whether SNS's delay or a wrong clock can explain the empty poll, and AWS has not confirmed it."""
        poll, aws = self._facts.last_empty_poll, self._facts.aws
        confirmed = aws is not None and aws.last_empty > self._visible
        return not confirmed and poll is not None and poll.time < self._visible + MAX_COPY_LEAD

    def _taken_unseen(self) -> str | None:
        """Says how a consumer can have had a copy without that being recorded."""
        facts, time = self._facts, self._publish.time
        for gap in self._context.gaps_over(self._queue, time, self._context.now):
            if gap.cause == "server_down" and gap.end - gap.start >= SDK_RETRY_TIME:
                return "The Trailbeam server has been down since, so its records may be missing."
            if gap.cause == "records_lost" and not gap.outcomes_only:
                return "An SDK has dropped records of this queue since, which may include this one's."
        reports = [facts.untracked_until, *silent_processes(facts, self._context).values()]
        if max(reports) + LIFE_AFTER_REPORT >= time:
            return "A consumer has stopped reporting without a clean exit, so its last records may be lost."
        if any(mapping.filtered for mapping in facts.settings.mappings or ()):
            return "A Lambda event filter may have discarded it."
        if facts.aws and facts.aws.pipes:
            return "An EventBridge pipe consumes this queue, and records nothing."
        if self._unrecognised():
            return "Messages have reached it since that could not be recognised, and one may be the copy."
        return None

    def _later_publish_arrived(self) -> bool:
        records, topic, since = self._linker.records, self._publish.destination, self._publish.time + 1
        for message in records.arrivals(self._queue, self._since):
            origin = self._linker.origin_of(message)
            later = origin.record if origin else None
            if isinstance(later, PublishRecord) and later.time >= since and later.destination.may_be(topic):
                return True
        link, linked = topic_link(topic), records.lookup.linked
        found = [
            *linked(link, _LATER_PUBLISHES, since, oldest_first=True),
            *linked(link, _LATER_PUBLISHES, since),
        ]
        return any(
            later.erased_on(self._queue)
            or any(copy.destination.may_be(self._queue) for copy in self._linker.copies_of(later))
            for later in records.publishes(ids_in(found))
        )
