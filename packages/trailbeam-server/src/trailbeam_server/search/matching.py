"""Decides what a pasted value means, by looking up each way to read it in the store's indexes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from msgspec import structs

from trailbeam_server.timeline.findings.phrases import listed
from trailbeam_server.timeline.model.hashed_tags import tag_variants
from trailbeam_server.timeline.model.text import printable

from .answers import Match
from .pasted import (
    exact_readings,
    folded_key,
    id_readings,
    loose_readings,
    recasings,
    trace_ids_among,
    trimmings,
)


class Named(NamedTuple):
    """The records that an ID leads to."""

    message_ids: list[str]
    publish_ids: list[str]
    trace_stored: bool = False


class Index(Protocol):
    """The look-ups that a search needs. The cost of each does not grow with the store."""

    def tag_keys(self) -> set[str]:
        """Returns the keys of all messages' tags."""

    def recorded(self, values: Collection[str]) -> list[str]:
        """Returns those of the values that some tag has exactly."""

    def spellings(self, value: str) -> set[str]:
        """Returns the recorded values that equal this one, ignoring case and punctuation at the ends."""

    def keys_of(self, values: Collection[str]) -> tuple[set[str], bool]:
        """Returns the keys that the latest records have for these values, and whether all were read."""

    def erased(self) -> str | None:
        """Returns a sentence on what has been erased, if anything has."""

    def named(self, id_: str) -> Named | None:
        """Returns the message or receipt with this ID, or else the publish with it and its copies."""

    def in_trace(self, trace_id: bytes) -> Named | None:
        """Returns what was sent, published or handled in this trace."""

    def with_own_trace_id(self, trace_id: bytes) -> Named | None:
        """Returns a recent message with a call that was made outside any trace, and was given this ID."""


@dataclass(frozen=True)
class Question:
    typed: str
    tag_key: str | None = None
    # The kind of thing that the caller expects. The other kind is only a looser match.
    expects: Literal["tag", "id"] | None = None
    hash_key: str | None = field(default=None, repr=False)
    hashes: Mapping[str, str] = field(default_factory=dict)  # by value, under a key that only the caller has

    def variants(self, value: str) -> set[str]:
        """Returns each form in which an SDK may have recorded exactly this value."""
        given = {self.hashes[each] for each in (value, value.strip()) if each in self.hashes}
        return {*tag_variants(value, self.hash_key), *given}


class _Tags(NamedTuple):
    key: str | None
    values: list[str]
    described: str


class _Id(NamedTuple):
    named: Named
    described: str
    trace_id: str | None = None


def match(question: Question, index: Index) -> Match:
    """Returns what the text means exactly or, only if that is nothing, what it means loosely."""
    search = _Search(question, index)
    return search.attempt(exact=True) or search.attempt(exact=False) or search.own_trace_id() or search.miss()


class _Search:
    def __init__(self, question: Question, index: Index) -> None:
        self._question, self._index = question, index
        self._quoted = f"“{printable(question.typed.strip())}”"
        self._under_other_keys: dict[str, None] = {}

    def attempt(self, exact: bool) -> Match | None:
        question = self._question
        tags = self._tags(exact) if question.expects != "id" else None
        by_id = None if question.tag_key or (tags and (question.expects or not exact)) else self._id(exact)
        if question.expects == "id" and not by_id:
            tags = self._tags(exact)
        return self._found(tags, by_id, exact)

    def own_trace_id(self) -> Match | None:
        """Looks for a trace ID that an SDK made up for one call. These are not indexed, so they come last."""
        id_ = None if self._question.tag_key else self._bare_trace_id()
        if not (id_ and (named := self._index.with_own_trace_id(bytes.fromhex(id_)))):
            return None
        return self._found(None, _Id(named, f"the trace ID {id_}", id_), self._question.typed.strip() == id_)

    def _bare_trace_id(self) -> str | None:
        """Returns 32 hex digits from the text. A UUID reads as a trace ID too, but is seldom one."""
        return next(filter(re.compile("[0-9a-f]{32}").fullmatch, id_readings(self._question.typed)), None)

    def _found(self, tags: _Tags | None, by_id: _Id | None, exact: bool) -> Match | None:
        question = self._question
        if not (first := by_id or tags):
            return None
        found = Match(searched=question.typed, found=True, exact=exact)
        if tags:
            found.tag_key, found.tag_values = tags.key, tags.values
        if by_id:
            found.message_ids, found.publish_ids, found.trace_stored = by_id.named
            found.trace_id = by_id.trace_id
        if not exact or question.expects == ("tag" if by_id else "id"):
            note = f"No exact match for {self._quoted}. This is a looser match: {printable(first.described)}."
            return structs.replace(found, exact=False, message=note)
        return found

    def _tags(self, exact: bool) -> _Tags | None:
        typed, given = self._question.typed, self._question.tag_key
        for key, value in exact_readings(typed) if exact else loose_readings(typed):
            if key and given and folded_key(key) != folded_key(given):
                continue
            for values in self._recorded(value, exact):
                if tags := self._with_key(given or key, values, exact):
                    return tags
        return None

    def _recorded(self, value: str, exact: bool) -> list[dict[str, str]]:
        """Returns groups of recorded values, nearest first. Each maps to its unhashed text."""
        variants = self._question.variants
        groups = [
            {variant: each.strip() for variant in variants(each)}
            for each in ([value] if exact else trimmings(value))
        ]
        if not exact:
            recased = {variant: each for each in recasings(value) for variant in variants(each)}
            groups.append(recased | {each: each for each in self._index.spellings(value)})
        recorded = set(self._index.recorded({variant for group in groups for variant in group}))
        return [
            {each: group[each] for each in sorted(some)} for group in groups if (some := recorded & {*group})
        ]

    def _with_key(self, key: str | None, values: Mapping[str, str], exact: bool) -> _Tags | None:
        spelt = sorted(set(values.values()))
        if key is None and exact:
            return _Tags(None, list(values), f"the tag value {listed(spelt)}")
        keys, complete = self._index.keys_of(values)
        seen = [f"{name}={value}" for name in sorted(keys) for value in spelt[:1]]
        if key is None:
            return _Tags(None, list(values), listed(seen if len(keys) == len(spelt) == 1 else spelt))
        possible = keys if complete else keys | self._index.tag_keys()
        alike = [] if exact else sorted(each for each in possible if folded_key(each) == folded_key(key))
        # Only some records were read, so an older one may have the key.
        if key in possible or (exact and not complete and key == self._question.tag_key):
            alike = [key]
        if not alike:
            self._under_other_keys |= dict.fromkeys(seen)
            return None
        return _Tags(alike[0], list(values), listed([f"{alike[0]}={value}" for value in spelt]))

    def _id(self, exact: bool) -> _Id | None:
        typed = self._question.typed
        as_typed = dict.fromkeys([typed, typed.strip()])
        ids = as_typed if exact else [each for each in id_readings(typed) if each not in as_typed]
        for id_ in ids:
            if named := self._index.named(id_):
                return _Id(named, f"the {'message' if named.message_ids == [id_] else 'publish'} ID {id_}")
        for trace_id in dict.fromkeys(trace_ids_among(ids)):
            if named := self._index.in_trace(trace_id):
                return _Id(named, f"the trace ID {trace_id.hex()}", trace_id.hex())
        return None

    def miss(self) -> Match:
        question = self._question
        what = (
            f"value of the tag {printable(question.tag_key)}"
            if question.tag_key
            else "tag, message ID, publish ID or trace ID"
        )
        return Match(
            searched=question.typed,
            found=False,
            exact=False,
            message=f"No {what} matches {self._quoted}, "
            "even ignoring case, quotes and punctuation at the ends.",
            advice=self._advice(),
        )

    def _advice(self) -> list[str]:
        advice = [erased] if (erased := self._index.erased()) else []
        if self._under_other_keys:
            others = printable(listed(list(self._under_other_keys)))
            advice.append(f"That value is recorded under another key: {others}. Search for the value alone.")
        if self._bare_trace_id():
            advice.append(
                "A trace ID finds the messages that were sent or handled in that trace. "
                "The ID given to a call outside any trace finds only a recent message. "
                "The trace itself is stored only if it was sampled, and the server has --keep-traces."
            )
        if keys := sorted(self._index.tag_keys()):
            advice += [
                f"Give a tag's whole value. Messages are tagged with {printable(listed(keys))}.",
                "A hashed tag is found only as it was spelt, or in all upper or lower case. "
                "If the SDK has its own TRAILBEAM_HASH_KEY, the server or the terminal needs the same one.",
            ]
        else:
            advice.append(
                "No message has a tag yet, and a business key is found only if the SDK records it as one: "
                'trailbeam.instrument(tags={"order_id": "body.order_id"}).'
            )
        advice.append(
            "This does not show that it was never sent. "
            "Its programs may not be recorded, or its records may be lost or past retention."
        )
        return advice
