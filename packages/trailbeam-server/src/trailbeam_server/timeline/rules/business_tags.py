"""Business tags: those that name a piece of work, such as an order."""

from collections.abc import Iterable

from .envelopes import EVENT_TAG, SNS_TAG
from .links import TASK_ID_TAGS

Tags = frozenset[tuple[str, str]]

# The SDKs add these tags by themselves. They differ from one hop of an order to the next.
_BUILT_IN_TAGS = {SNS_TAG, EVENT_TAG, *TASK_ID_TAGS}


def business_tags(tags: Iterable[tuple[str, str]]) -> Tags:
    return frozenset(tag for tag in tags if tag[0] not in _BUILT_IN_TAGS)


def tags_agree(one: Tags, other: Tags) -> bool:
    """Whether the two share a value for each key that both have."""
    return {key for key, _ in one} & {key for key, _ in other} == {key for key, _ in one & other}
