"""A receipt: what is left of a healthy message once retention has erased its steps."""

from typing import Literal

from msgspec import Struct

from .step import Queue

# How a message is tied to the publish that it is a copy of, or to the message whose handler sent it.
OriginLink = Literal["envelope", "sent_while_handling", "body", "tag"]


class Receipt(Struct, frozen=True, array_like=True, gc=False):
    """A message that was delivered once and deleted. Times are corrected as `Step.time` is."""

    message_id: str
    queue: Queue
    first_seen: int
    received: int
    last_seen: int
    send_observed: bool = False
    via_lambda: bool = False
    done: bool = False  # false if its consumer skipped it, or never reported the outcome that it promised
    children: int = 0  # how many messages its handler sent
    origin_id: str | None = None
    origin_link: OriginLink | None = None
    tags: tuple[tuple[str, str], ...] = ()
    key_id: str | None = None  # of the key that hashed its tags
