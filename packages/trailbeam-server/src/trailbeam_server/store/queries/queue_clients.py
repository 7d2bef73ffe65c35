"""Reports a queue's producers and consumers, from its facts and its counts in a range."""

from collections.abc import Mapping, Sequence

from trailbeam_server.timeline.model.queue_facts import QueueClient, QueueFacts
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.timeline.response.version_figures import VersionFigure, by_version, figure_name

from ..reports import ClientReport, ConsumerReport

_CONSUMING: tuple[VersionFigure, ...] = "observed_process", "observed_receive", "observed_other"


def producers_of(
    facts: QueueFacts, observed: Sequence[QueueClient], counts: Mapping[str, int]
) -> list[ClientReport]:
    """Returns those that an SDK has ever recorded, then those that only stock spans show in the range."""
    own = [each for each in facts.clients if each.role == "producer"]
    seen = by_version(counts, "observed_send").keys() - {each.release for each in own} if observed else set()
    stock = [each for each in observed if each.role == "producer" and each.release in seen]
    return [
        ClientReport(*each.release, iso(each.last_seen), observed=index >= len(own))
        for index, each in enumerate(own + stock)
    ]


def consumers_of(
    facts: QueueFacts, observed: Sequence[QueueClient], counts: Mapping[str, int]
) -> list[ConsumerReport]:
    """Returns those that an SDK has ever recorded, then those that only stock spans show in the range."""
    own = [each for each in facts.consumers if each.last_seen]

    def count(figure: VersionFigure, client: QueueClient) -> int:
        return counts.get(figure_name(figure, *client.release), 0)

    stock = [
        each
        for each in observed
        if each.role == "consumer"
        and each.release not in [other.release for other in own]
        and sum(count(figure, each) for figure in _CONSUMING) > 0
    ]
    return [
        ConsumerReport(
            *each.release,
            iso(each.last_seen),
            observed=index >= len(own),
            first_seen=iso(each.first_seen),
            deliveries=count("deliveries", each),
            failed=count("failed", each),
            process_spans=count("observed_process", each),
            failed_process_spans=count("observed_failed", each),
            last_error=each.last_error,
            last_error_at=iso(time) if (time := each.last_error_at or each.last_failed_poll) else None,
        )
        for index, each in enumerate(own + stock)
    ]
