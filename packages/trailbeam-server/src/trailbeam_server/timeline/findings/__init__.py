"""Findings: the causes that Trailbeam can name.

Each one is a file in `definitions/`. The other modules run those definitions.
"""

from .answer import answer_of
from .definition import Finding, Message
from .detect import candidate_codes, causes_of, finding_codes, suggests_trouble
from .digests import digest_of, insert_delivery, remove_delivery
from .explain import Explained, findings_of
from .failed_deliveries import REDELIVERED
from .from_digest import findings_from_digest
from .groups import BlockedGroup, blocked_group
from .membership import (
    cause_by_status,
    fixed_cause,
    is_celery_retry,
    left_to_copy,
    left_to_last_retry,
    membership_of,
    own_membership,
    possible_causes,
    problem_id,
    problem_id_of,
    when_to_examine,
)
from .registry import CODES, DEFINITIONS, RULES_REVISION
from .related import Related, related_to
from .trouble import MAX_FAILURES_IN_KEY, Cause, Release, Trouble, recorded_trouble, trouble_without_cause

__all__ = [
    "CODES",
    "DEFINITIONS",
    "MAX_FAILURES_IN_KEY",
    "REDELIVERED",
    "RULES_REVISION",
    "BlockedGroup",
    "Cause",
    "Explained",
    "Finding",
    "Message",
    "Related",
    "Release",
    "Trouble",
    "answer_of",
    "blocked_group",
    "candidate_codes",
    "cause_by_status",
    "causes_of",
    "digest_of",
    "finding_codes",
    "findings_from_digest",
    "findings_of",
    "fixed_cause",
    "insert_delivery",
    "is_celery_retry",
    "left_to_copy",
    "left_to_last_retry",
    "membership_of",
    "own_membership",
    "possible_causes",
    "problem_id",
    "problem_id_of",
    "recorded_trouble",
    "related_to",
    "remove_delivery",
    "suggests_trouble",
    "trouble_without_cause",
    "when_to_examine",
]
