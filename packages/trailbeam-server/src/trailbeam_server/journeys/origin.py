"""Finds the publish that one message came from, for its timeline."""

from trailbeam_server.timeline.model.times import iso
from trailbeam_server.timeline.response.origin import Origin
from trailbeam_server.timeline.response.view import Timeline

from .linking import Linker
from .nodes import LINKS, named
from .reading import Records
from .records import PublishRecord


def add_origin(timeline: Timeline, records: Records) -> None:
    """Gives a timeline its origin. A topic or bus made the send, so no record of it is then missing."""
    if not timeline.send_observed and (origin := origin_of(timeline.message_id, records)):
        timeline.origin = origin
        timeline.notices = [each for each in timeline.notices if each.code != "send_not_observed"]


def origin_of(message_id: str, records: Records) -> Origin | None:
    [message] = records.messages([message_id])
    parent = Linker(records).origin_of(message)
    if parent is None or not isinstance(publish := parent.record, PublishRecord):
        return None
    assert parent.link != "sent_while_handling"
    call, topic = publish.call, named(publish.destination)
    by = f" by {call.service_name}" if call and call.service_name else ""
    if call is None:
        text = f"Came from {topic}, as its envelope shows. The publish is not recorded."
    elif parent.link == "envelope":
        text = f"Published to {topic}{by}."
    else:
        text = f"Possibly published to {topic}{by}: it has the same {parent.link}."
    return Origin(
        id=publish.id,
        destination=publish.destination.name,
        destination_type=publish.destination.kind,
        link=parent.link,
        certainty=LINKS[parent.link][0],
        time=iso(call.end) if call else None,
        service_name=call.service_name if call else None,
        text=text,
    )
