"""The publish that a message came from. `journeys.origin` finds it."""

from typing import Literal

from msgspec import Struct

from ..findings.definition import Certainty


class Origin(Struct, frozen=True, kw_only=True):
    """The publish that delivered a message to its queue. It is not ordered against the steps."""

    id: str  # for /api/journey
    destination: str  # empty if only an envelope shows the publish, and does not name its topic or bus
    destination_type: Literal["topic", "bus"]
    link: Literal["envelope", "body", "tag"]
    certainty: Certainty
    time: str | None  # null, as is `service_name`, if the publish itself is not recorded
    service_name: str | None
    text: str  # a sentence for people
