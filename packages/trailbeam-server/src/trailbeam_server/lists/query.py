"""A request for a list of messages, what its filters are matched against, and the page that it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from trailbeam_server.timeline.findings import Message, Trouble, finding_codes, fixed_cause
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.model.times import SECOND
from trailbeam_server.timeline.response.summary import DuplicateReason, Summary, summarize
from trailbeam_server.timeline.rules.conditions import StoredStatus
from trailbeam_server.timeline.rules.context import ReadContext
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.state import State
from trailbeam_server.timeline.rules.work import RecordedWork

Position = tuple[int, str, str]  # sort time, message ID, team
# A position, and for each team how many messages had changed places in the lists by the first page.
Cursor = tuple[int, str, str, tuple[Annotated[int, Meta(ge=0, le=2**62)], ...]]


@dataclass(frozen=True)
class MessageQuery:
    """The parsed value of each filter that is set, by the filter's name. A message must match them all."""

    values: Mapping[str, Any] = field(default_factory=dict)
    tag_values: tuple[str, ...] = ()  # the recorded values that `tag_value` or `q` was found to mean
    young_dead_letters: bool = False  # whether dead letters match even if they are not `older_than`
    message_ids: tuple[str, ...] = ()  # the messages that either was found to name
    with_total: bool = False

    def get(self, name: str) -> Any:
        return self.values.get(name)

    @property
    def older_than(self) -> int | None:
        """The least age in nanoseconds. Only the stuck list has one, and it is sorted oldest first."""
        age_s = self.get("older_than_s")
        return None if age_s is None else int(age_s * SECOND)


class FilterKey(NamedTuple):
    """What the store knows about a message without reading its row. Changing it needs a rebuild.

    Millions of messages share a few keys. A list picks the matching keys in Python and then reads one
    index, so a rare filter costs no more than a common one, and a new filter needs no new index.
    """

    team: str
    queues: tuple[Queue, ...]
    source: Queue
    current: Queue
    services: tuple[str, ...]
    tag_keys: tuple[str, ...]
    stored_status: StoredStatus
    state: State  # `processing` may have become `not_deleted` since
    candidates: tuple[str, ...]  # the findings that it has, or may have at some time
    duplicate_reasons: tuple[DuplicateReason, ...]
    counted: tuple[tuple[str, str], ...]  # (queue name, figure)
    cause: str | None
    lifespan: int  # an upper bound on the time from its first step to its last
    work: RecordedWork
    timeout_needed_s: int  # see `timeouts.timeout_needed_s`
    trouble: Trouble | None
    may_be_retry: bool
    fingerprinted: bool


class Candidate(Message):
    """A message that the store has read, and that the filters have yet to accept."""

    def __init__(
        self,
        message_id: str,
        digest: Digest,
        context: ReadContext,
        key: FilterKey,
        read_steps: Callable[[], list[Step]],
    ) -> None:
        super().__init__(message_id, digest, context)
        self.key = key
        self.read_steps = read_steps  # slow for a long message, so only for what the digest cannot tell

    @cached_property
    def finding_codes(self) -> list[str]:
        return finding_codes(self)

    @cached_property
    def summary(self) -> Summary:
        cause = fixed_cause(self.key.trouble, self.key.candidates)
        return summarize(self, self.finding_codes, cause)


class Listed(NamedTuple):
    summary: Summary
    first_seen: int
    duplicate_reasons: list[DuplicateReason]


class Total(Struct, frozen=True):
    messages: int  # on all pages
    exact: bool  # false if counting stopped at its limit, so that there may be more


class Page(NamedTuple):
    """A filter that has to examine many messages may give a short page. Only a null cursor ends a list."""

    messages: list[Listed]
    next_cursor: Cursor | None
    whole: bool = True  # false if a message that changed places since the first page may be missed
    total: Total | None = None
