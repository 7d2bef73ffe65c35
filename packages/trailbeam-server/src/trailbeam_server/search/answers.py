"""What an answer says about the search that led to it."""

from msgspec import Struct

from trailbeam_server.timeline.response.receipts import ErasedMessage


class Match(Struct, kw_only=True):
    """How a searched value was understood, and what is recorded under it."""

    searched: str
    found: bool  # something is recorded under it, though other filters may leave that out
    exact: bool  # false if it was found only by a looser reading
    message: str | None = None  # says that the match is looser, that it has receipts, or that nothing matches
    advice: list[str] = []  # what to try, if nothing was found
    tag_key: str | None = None
    tag_values: list[str] = []  # as recorded, plain or hashed
    message_ids: list[str] = []  # the message with this ID, or those of the publish or trace with it
    publish_ids: list[str] = []  # the publish with this ID, or those made in the trace with it
    receipts: list[ErasedMessage] = []  # in a list's answer: the latest 100 that match
    trace_id: str | None = None
    trace_stored: bool = False  # /api/traces/{id} has it
