"""Reports a queue's producers and consumers, from its facts and its counts in a range."""

from collections import Counter
from collections.abc import Sequence

from trailbeam_server.timeline.model.queue_facts import QueueClient, QueueFacts
from trailbeam_server.timeline.model.times import iso

from ..messages.version_counts import by_version
from ..reports import ClientReport, ConsumerReport


def producers_of(
    facts: QueueFacts, observed: Sequence[QueueClient], counts: Counter[str]
) -> list[ClientReport]:
    """Returns those that an SDK has ever recorded, then those that only stock spans show in the range."""
    own = [each for each in facts.clients if each.role == "producer"]
    seen = by_version(counts, "observed_send").keys() - {each.release for each in own}
    stock = [each for each in observed if each.role == "producer" and each.release in seen]
    return [
        ClientReport(*each.release, iso(each.last_seen), observed=index >= len(own))
        for index, each in enumerate(own + stock)
    ]


def consumers_of(
    facts: QueueFacts, observed: Sequence[QueueClient], counts: Counter[str]
) -> list[ConsumerReport]:
    """Returns those that an SDK has ever recorded, then those that only stock spans show in the range."""
    own = [each for each in facts.consumers if each.last_seen]
    processed, failed_spans = by_version(counts, "observed_process"), by_version(counts, "observed_failed")
    others = by_version(counts, "observed_receive") + by_version(counts, "observed_other")
    seen = (processed + others).keys() - {each.release for each in own}
    stock = [each for each in observed if each.role == "consumer" and each.release in seen]
    deliveries, failed = by_version(counts, "deliveries"), by_version(counts, "failed")
    return [
        ConsumerReport(
            *each.release,
            iso(each.last_seen),
            observed=index >= len(own),
            first_seen=iso(each.first_seen),
            deliveries=deliveries[each.release],
            failed=failed[each.release],
            process_spans=processed[each.release],
            failed_process_spans=failed_spans[each.release],
            last_error=each.last_error,
            last_error_at=iso(time) if (time := each.last_error_at or each.last_failed_poll) else None,
        )
        for index, each in enumerate(own + stock)
    ]
