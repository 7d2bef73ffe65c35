"""Related messages: other IDs that carry the same piece of work, or were handled with this one."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from ..ordering.history import OrderedHistory
from ..rules.digest import Digest
from ..rules.envelopes import SNS_TAG
from ..rules.links import children_link, invocation_link, tag_link
from ..rules.redrives import copy_of, original_of
from ..rules.state import State, state_of
from .definition import Certainty
from .phrases import listed
from .whereabouts import redrive_evidence

Reason = Literal[
    "redriven_as", "redriven_from", "sent_while_handling", "same_invocation", "same_sns_message", "shares_tag"
]

MAX_PER_REASON = 20
MAX_LOOK_UPS = 10
# Equal tags or bodies need not mean the same work.
_UNPROVEN = "redriven_as", "redriven_from", "shares_tag"


class Related(Struct, frozen=True):
    message_id: str
    reason: Reason
    certainty: Certainty
    detail: str
    state: State | None  # with `queue`, null for a parent of which nothing is recorded
    queue: str | None


def tag_sharers(history: OrderedHistory) -> list[tuple[str, Digest, list[tuple[str, str]]]]:
    """Returns other messages, each with the tags that it shares with this one.

    Rare tags come first, so that the messages of a tenant cannot crowd out those of an order. Another
    order of the same tenant is left out: it shares only common tags, and differs in a rare one.
    """
    lookup, tags = history.context.lookup, history.digest.tags
    values = list(
        dict.fromkeys(value for key, value in sorted(tags, key=lambda tag: (tag[0] != SNS_TAG, tag)))
    )
    found = [lookup.linked(tag_link(value), MAX_PER_REASON + 1) for value in values[:MAX_LOOK_UPS]]
    ids = dict.fromkeys(
        id_ for linked in sorted(found, key=len) for _, id_ in linked if id_ != history.message_id
    )
    digests = lookup.digests(list(ids)) if ids else {}
    rare_values = {
        value for value, linked in zip(values, found, strict=False) if len(linked) <= MAX_PER_REASON
    }
    rare = {tag for tag in tags if tag[1] in rare_values}

    def is_other_work(other: Digest) -> bool:
        differing = {key for key, _ in other.tags} - {key for key, _ in other.tags & tags}
        return not (other.tags & rare) and any(key in differing for key, _ in rare)

    return [
        (id_, digests[id_], sorted(shared))
        for id_ in ids
        if id_ in digests and (shared := digests[id_].tags & tags) and not is_other_work(digests[id_])
    ]


def _relations(history: OrderedHistory) -> Iterator[tuple[str, Reason, str]]:
    """Yields (message ID, reason, sentence), strongest reasons first."""
    linked = history.context.lookup.linked
    if found := copy_of(history.message_id, history.digest, history.context):
        yield found.copy_id, "redriven_as", f"This dead letter was redriven as it. {redrive_evidence(found)}"
    if found := original_of(history.message_id, history.digest, history.context):
        yield (
            found.original_id,
            "redriven_from",
            f"It was redriven as this message. {redrive_evidence(found)}",
        )
    for send in history.sends:
        if send.parent_message_id:
            yield (
                send.parent_message_id,
                "sent_while_handling",
                "This message was sent while that one was handled.",
            )
    for _, id_ in reversed(linked(children_link(history.message_id), MAX_PER_REASON)):
        yield id_, "sent_while_handling", "It was sent while this message was handled."
    invocations = [
        (number, delivery.receive.invocation_id)
        for number, delivery, _ in history.pairs()
        if delivery.receive.via_lambda and delivery.receive.invocation_id
    ]
    for number, invocation in invocations[:1] + invocations[1:][-MAX_LOOK_UPS:]:
        for _, id_ in linked(invocation_link(invocation), MAX_PER_REASON + 1):
            yield id_, "same_invocation", f"It was in invocation {invocation} with delivery {number}."
    for id_, _, shared in tag_sharers(history):
        if sns := [value for key, value in shared if key == SNS_TAG]:
            yield id_, "same_sns_message", f"Both came from SNS message {sns[0]}."
        else:
            yield id_, "shares_tag", f"Both have {listed([f'{key}={value}' for key, value in shared])}."


def related_to(history: OrderedHistory) -> list[Related]:
    """Lists each related message once, under its strongest reason, and a bounded number for each reason."""
    chosen: dict[str, tuple[Reason, str]] = {}
    counts: dict[Reason, int] = {}
    for id_, reason, detail in _relations(history):
        if id_ != history.message_id and id_ not in chosen and counts.get(reason, 0) < MAX_PER_REASON:
            chosen[id_] = reason, detail
            counts[reason] = counts.get(reason, 0) + 1
    digests = history.context.lookup.digests(list(chosen)) if chosen else {}
    related = []
    for id_, (reason, detail) in chosen.items():
        digest = digests.get(id_)
        state, queue = (state_of(digest, history.context), digest.current_queue) if digest else (None, None)
        related.append(
            Related(id_, reason, "possible" if reason in _UNPROVEN else "proven", detail, state, queue)
        )
    return related
