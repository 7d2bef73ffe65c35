"""Works out how new steps change a queue's count of failed deliveries."""

from collections.abc import Iterable, Iterator, Mapping

from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.rules.delivery import Delivery, empty_delivery, steps_by_handle
from trailbeam_server.timeline.rules.delivery_checks import skipped_task


def failure_changes(stored: Mapping[bytes, Delivery], steps: Iterable[Step]) -> Iterator[tuple[Step, int]]:
    """Yields how new steps change the number of failed deliveries, as (the delivery's receive, 1 or -1).

    A failure is counted at the time of its receive, so that no period has more failures than deliveries.
    """
    for handle, new_steps in steps_by_handle(steps).items():
        before = stored.get(handle) or empty_delivery(handle)
        for delivery, change in ((before, -1), (before.joined_by(new_steps), 1)):
            if delivery.receives and delivery.failed and not skipped_task(delivery):
                yield delivery.receive, change
