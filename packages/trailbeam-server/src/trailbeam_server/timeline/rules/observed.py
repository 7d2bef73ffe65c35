"""What a message's observed steps add to the records of Trailbeam's own SDKs."""

from ..model.observed import UNKNOWN_QUEUE, Observed
from ..model.step import Step, by_end
from .digest import Digest
from .state import recorded_state


def is_duplicate(step: Step, digest: Digest) -> bool:
    """Whether an observed step comes from a process that also recorded this message with Trailbeam's SDK.

    The two name their processes differently, so this goes by the trace, or else by the service.
    """
    if step.operation == "send":
        own, clients = (
            digest.sends,
            {(send.client_id or "", send.service_name or "") for send in digest.sends},
        )
    else:
        own = [each.receive for queue in digest.by_queue.values() for each in (queue.first, queue.last)]
        clients = digest.consumers
    if any(each.trace_id == step.trace_id for each in own):
        return True
    # While the SDK is being rolled out, only some releases and hosts of a service have it.
    versions = {each.service_version for each in own if each.service_name == step.service_name}
    if step.service_version and versions and versions.isdisjoint((step.service_version, None)):
        return False
    # Client IDs begin `HOST-PID`. A forked worker's stock spans keep the PID of its parent.
    host = (step.client_id or "").rpartition("-")[0]
    return any(service == step.service_name and client.startswith(host) for client, service in clients)


def observed_alone(digest: Digest) -> list[Observed]:
    """Returns the observed steps that no SDK recorded too, in the order in which they last ended."""
    alone = [each for each in digest.observed if not is_duplicate(each.last, digest)]
    return sorted(alone, key=lambda each: by_end(each.last))


def queue_of(step: Step, digest: Digest) -> str:
    return digest.current_queue if step.queue == UNKNOWN_QUEUE else step.queue


def observed_failures(digest: Digest) -> list[Observed]:
    """Returns the failed process spans on the source queue, the latest last."""
    if not digest.observed:
        return []
    source = digest.source_queue
    return [each for each in observed_alone(digest) if each.failed and queue_of(each.last, digest) == source]


def last_processing(digest: Digest) -> Step | None:
    """Returns the latest process span, if it is the last that is known of a message with no delete."""
    if not digest.observed or digest.in_dead_letter_queue:
        return None
    spans = [each.last for each in observed_alone(digest) if each.last.operation == "process"]
    if not spans or recorded_state(digest) in ("deleted", "deleted_inferred"):
        return None
    latest, began = digest.latest, spans[-1].start or spans[-1].end
    return spans[-1] if latest is None or latest.receive.time < began else None


def processing_in_dead_letter_queue(digest: Digest) -> Step | None:
    """Returns `last_processing` if it was on another queue. Only dead-lettering keeps a message's ID."""
    step = last_processing(digest)
    return step if step and queue_of(step, digest) != digest.source_queue else None


def is_left_to_stock_spans(digest: Digest) -> bool:
    """Whether no delete can be expected: only stock spans name the message, or one processed it last."""
    return bool(digest.observed) and (not digest.spans or last_processing(digest) is not None)
