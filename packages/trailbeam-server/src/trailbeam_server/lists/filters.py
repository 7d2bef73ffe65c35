"""Every filter of the message lists.

To add one, add an entry to `FILTERS`. The API parameter, its OpenAPI and MCP description, the terminal's
option and the screen's control all follow from that entry.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from trailbeam_server import param_types as types
from trailbeam_server.search.answers import Match
from trailbeam_server.timeline.findings import CODES, possible_causes, problem_id
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.model.times import LATEST
from trailbeam_server.timeline.response import labels
from trailbeam_server.timeline.response.queue_counts import Counted, counts_of
from trailbeam_server.timeline.response.summary import DuplicateReason
from trailbeam_server.timeline.rules.delivery import failed_handles
from trailbeam_server.timeline.rules.links import fifo_group
from trailbeam_server.timeline.rules.state import State, state_of
from trailbeam_server.timeline.rules.stuck import POSSIBLE_REASONS, Rule, StuckReason, probably_dead_lettered
from trailbeam_server.timeline.rules.work import WORST_FIRST
from trailbeam_server.traces.span import NO_SERVICE

from .query import Candidate, FilterKey, MessageQuery

ListName = Literal["messages", "stuck", "duplicates"]


@dataclass(frozen=True)
class Filter:
    """A message matches if it passes each test that the filter has. A test gets the parsed value.

    `on_key` is the quickest: it rules messages out before any is read. `on_message` can look at
    anything, such as `message.summary`, but a page ends early after 5,000 messages fail it. The results of
    `on_key` are reused, so it may read only the values of filters that have an `on_key` too.
    """

    name: str  # the API parameter; the terminal's option is `--name`, with hyphens
    label: str  # on the screen
    type: types.ParamType
    description: str
    on_key: Callable[[FilterKey, Any, MessageQuery], bool] | None = None
    on_message: Callable[[Candidate, Any, MessageQuery], bool] | None = None
    on_stuck_rule: Callable[[Rule, Any], bool] | None = None  # run as SQL; leaves out deleted messages
    finds_failed_sends: bool = False  # they never became messages, so lists leave them out unless asked
    lists: tuple[ListName, ...] = get_args(ListName)
    options: tuple[str, ...] = ()  # more names for the terminal's option, the preferred one first
    list_options: Mapping[ListName, str] = field(default_factory=dict)  # a preferred name in one list only


def _labels(terms: Mapping[str, labels.Display]) -> dict[str, str]:
    return {value: term.label for value, term in terms.items()}


def _on_queue(key: FilterKey, _: object, query: MessageQuery) -> bool:
    """Whether one of the message's queues has the name, the region and the account that are asked for."""
    if "counted" in query.values:
        # That filter decides: a dead letter counts for its source queue, even with no span there.
        return True
    queue, region, account = query.get("queue"), query.get("region"), query.get("account")
    return any(each.fits(queue and queue.name, region, account) for each in key.queues)


def _on_exact_queue(key: FilterKey, wanted: bool, query: MessageQuery) -> bool:
    place = query.get("region") or "", query.get("account") or ""
    return not wanted or any((each.region, each.account) == place for each in key.queues)


def _may_be_counted(key: FilterKey, figure: Counted, query: MessageQuery) -> bool:
    name = query.get("queue").name
    if figure == "lost":
        return key.source.name == name and key.source.fits(None, query.get("region"), query.get("account"))
    may_be_dead = figure == "dead_lettered" and figure in key.candidates and key.current == key.source
    if (name, figure) not in key.counted and not (may_be_dead and key.current.name == name):
        return False
    queue = next((each for each in key.queues if each.name == name), key.source._replace(name=name))
    # A figure belongs to exactly one row of /api/queues, so an unknown region does not match a known one.
    return queue.fits(None, query.get("region"), query.get("account"))


def _is_counted(message: Candidate, figure: Counted, query: MessageQuery) -> bool:
    digest, until = message.digest, query.values.get("to", LATEST + 1)
    counts = counts_of(digest)
    if figure == "dead_lettered" and probably_dead_lettered(digest, message.context):
        counts.append((digest.current_queue, figure, digest.last_seen))
    if figure == "lost" and message.work.status == "lost" and not message.work.redrive:
        counts.append((digest.source_queue, figure, digest.last_seen))
    wanted, since = (query.get("queue").name, figure), query.get("from") or 0
    return any((queue, counted) == wanted and since <= time < until for queue, counted, time in counts)


def _period(message: Candidate, query: MessageQuery) -> tuple[int, int]:
    """Returns when the message was active. A list of work done twice goes by the second success instead."""
    digest = message.digest
    if query.get("reason") == "succeeded_more_than_once":
        time = digest.by_queue[digest.source_queue].second_success
        return time, time
    return digest.first_seen, digest.last_seen


def _was_found(message: Candidate, _: str, query: MessageQuery) -> bool:
    tag_key = query.get("tag_key")
    return message.message_id in query.message_ids or any(
        value in query.tag_values and tag_key in (None, key) for key, value in message.digest.tags
    )


def _in_group(message: Candidate, group_id: str, _: MessageQuery) -> bool:
    group = fifo_group(message.digest)
    return group is not None and group[1] == group_id


def _failed_in(message: Candidate, service: str, query: MessageQuery) -> bool:
    digest, queue = message.digest, query.get("queue")
    period = range(query.get("from") or 0, query.values.get("to", LATEST + 1))

    def is_among(steps: list[Step]) -> bool:
        failed = failed_handles(steps)
        return any(
            step.kind == "receive"
            and step.handle in failed
            and (step.service_name or NO_SERVICE) == service
            and (queue is None or step.queue == queue.name)
            and step.end in period
            for step in steps
        )

    ends = [each for on_queue in digest.by_queue.values() for each in (on_queue.first, on_queue.last)]
    return bool(digest.failure_times) and (
        is_among([step for each in ends for step in (each.receive, *each.outcomes)])
        or (digest.deliveries > 1 and is_among(message.read_steps()))
    )


def may_be_in_problem(key: FilterKey, wanted: str) -> bool:
    causes = possible_causes(key.trouble, key.candidates, key.stored_status, key.work)
    return any(problem_id(key.team, key.source, cause) == wanted for cause in causes if cause)


FILTERS = [
    Filter(
        "queue",
        "Queue",
        types.QUEUE,
        "Has a span on this queue, or is a dead letter probably in it: a name, URL or ARN.",
        on_key=_on_queue,
        options=("--queue", "-q"),
    ),
    Filter("region", "Region", types.TEXT, "The queue's region.", on_key=_on_queue),
    Filter("account", "Account", types.TEXT, "The queue's AWS account.", on_key=_on_queue),
    Filter(
        "exact_queue",
        "Exact queue",
        types.FLAG,
        "Has exactly the region and account given. One that is left out must be unknown.",
        on_key=_on_exact_queue,
    ),
    Filter(
        "source_queue",
        "Sent to",
        types.QUEUE,
        "Was sent to this queue.",
        on_key=lambda key, queue, _: key.source.name == queue.name,
    ),
    Filter(
        "current_queue",
        "Now on",
        types.QUEUE,
        "Was last delivered on this queue, or is a dead letter probably in it.",
        on_key=lambda key, queue, _: key.current.name == queue.name,
    ),
    Filter(
        "in_dead_letter_queue",
        "In a DLQ",
        types.FLAG,
        "Whether it was last seen in a dead-letter queue.",
        on_key=lambda key, wanted, _: (key.current.name != key.source.name) == wanted,
    ),
    Filter(
        "from",
        "From",
        types.TIMESTAMP,
        "Was active at or after this time, such as 2026-03-01T09:00Z or 2h (ago).",
        on_message=lambda message, since, query: _period(message, query)[1] >= since,
        options=("--since",),
    ),
    Filter(
        "to",
        "Until",
        types.TIMESTAMP,
        "Was active before this time.",
        on_message=lambda message, until, query: (
            "counted" in query.values or _period(message, query)[0] < until
        ),
        options=("--until",),
    ),
    Filter(
        "q",
        "ID or key",
        types.VERBATIM,
        "Anything as pasted: a tag's value, key=value, a message, publish or trace ID, or a page's URL.",
        on_message=_was_found,
        finds_failed_sends=True,
        lists=("messages",),
    ),
    Filter(
        "tag_value",
        "Business key",
        types.VERBATIM,
        "Has a tag with this value, recorded plain or hashed. If none has, a looser match is taken.",
        on_message=_was_found,
        finds_failed_sends=True,
    ),
    Filter(
        "tag_key",
        "Tag",
        types.TEXT,
        "Has a tag with this key.",
        on_key=lambda key, name, _: name in key.tag_keys,
        finds_failed_sends=True,
        options=("--key",),
    ),
    Filter(
        "service_name",
        "Service",
        types.TEXT,
        "Has a span from this service.",
        on_key=lambda key, name, _: name in key.services,
        options=("--service",),
    ),
    Filter(
        "failed_in",
        "Failed in",
        types.TEXT,
        "A delivery to this service failed, on the queue and within the time range if those are given.",
        on_key=lambda key, name, _: name == NO_SERVICE or name in key.services,
        on_message=_failed_in,
    ),
    Filter(
        "finding",
        "Finding",
        types.choice(*CODES, labels=CODES),
        "Has the finding with this code.",
        on_key=lambda key, code, _: code in key.candidates,
        on_message=lambda message, code, _: code in message.finding_codes,
        finds_failed_sends=True,
    ),
    Filter(
        "problem",
        "Problem",
        types.PROBLEM_ID,
        "Is in the problem with this ID.",
        on_key=lambda key, wanted, _: may_be_in_problem(key, wanted),
        on_message=lambda message, wanted, _: message.summary.problem_id == wanted,
        finds_failed_sends=True,
    ),
    Filter(
        "work_status",
        "Work",
        types.several(*WORST_FIRST, labels=_labels(labels.WORK_STATUSES)),
        "What became of its work: any of these, separated by commas.",
        on_message=lambda message, statuses, _: message.work.status in statuses,
        finds_failed_sends=True,
    ),
    Filter(
        "succeeded",
        "Succeeded",
        types.FLAG,
        "Whether a delivery of it did the work. A dead letter that succeeded runs twice if it is redriven.",
        on_key=lambda key, wanted, _: (key.work.result == "done") == wanted,
    ),
    Filter(
        "state",
        "State",
        types.choice(*get_args(State), labels=_labels(labels.STATES)),
        "Is in this state.",
        on_key=lambda key, state, _: (
            key.state == state or (state, key.state) == ("not_deleted", "processing")
        ),
        on_message=lambda message, state, _: state_of(message.digest, message.context) == state,
    ),
    Filter(
        "stuck_reason",
        "Stuck reason",
        types.several(*get_args(StuckReason), labels=_labels(labels.STUCK_REASONS)),
        "Is not deleted, for any of these reasons, separated by commas.",
        on_key=lambda key, reasons, _: not POSSIBLE_REASONS[key.stored_status].isdisjoint(reasons),
        on_stuck_rule=lambda rule, reasons: rule.reason in reasons,
        list_options={"stuck": "--reason"},
    ),
    Filter(
        "visibility_expired",
        "Overdue",
        types.FLAG,
        "For a held message, whether its visibility timeout has ended. Other stuck reasons always match.",
        on_stuck_rule=lambda rule, wanted: rule.reason != "held" or rule.overdue == wanted,
    ),
    Filter(
        "cause",
        "Cause",
        types.TEXT,
        "Has this cause, as given in a queue's dead_letters.",
        on_key=lambda key, cause, _: key.cause == cause,
    ),
    Filter(
        "group_id",
        "FIFO group",
        types.TEXT,
        "Is in this FIFO group, hashed as in a queue's blocked_groups.",
        on_key=lambda key, _, __: key.source.name.endswith(".fifo"),
        on_message=_in_group,
    ),
    Filter(
        "counted",
        "Counted as",
        types.choice(*get_args(Counted), labels=_labels(labels.FIGURES)),
        "Adds to this figure of the queue, within the time range. Needs a queue.",
        on_key=_may_be_counted,
        on_message=_is_counted,
        finds_failed_sends=True,
    ),
    Filter(
        "reason",
        "Duplicate",
        types.choice(*get_args(DuplicateReason)),
        "Is a duplicate in this way. With succeeded_more_than_once, from and to apply to the second success.",
        on_key=lambda key, reason, _: reason in key.duplicate_reasons,
        lists=("duplicates",),
    ),
    Filter(
        "older_than_s",
        "Older than",
        types.AGE,
        "Was first seen at least this long ago, such as 90s or 2h. "
        "Without it, the server's --stuck-after, and dead letters of any age.",
        # The store's SQL compares the age, because the list is sorted by it.
        on_key=lambda key, _, __: key.stored_status != "closed",
        lists=("stuck",),
        options=("--older-than",),
    ),
    # This one has no test of its own. It changes the state and the findings that other filters see.
    Filter(
        "lambda_timeout_s",
        "Lambda timeout",
        types.LAMBDA_TIMEOUT,
        "Seconds after which a Lambda delivery with no outcome is over.",
        options=("--lambda-timeout",),
    ),
]


def filters_of(name: ListName) -> list[Filter]:
    return [each for each in FILTERS if name in each.lists]


def query_of(given: Mapping[str, Any], match: Match | None = None) -> MessageQuery:
    """Builds a query from parsed values, or raises ValueError if they contradict each other.

    `match` is what the search for `q` or `tag_value` found.
    """
    if given.get("q") and given.get("tag_value"):
        raise ValueError("pass q or tag_value, not both")
    if given.get("counted") and not given.get("queue"):
        raise ValueError("counted needs queue")
    queues = [value for value in given.values() if isinstance(value, Queue)]
    region, account = types.region_and_account(given.get("region"), given.get("account"), queues)
    values = {**given, "region": region, "account": account}
    if match and match.tag_key:
        values["tag_key"] = match.tag_key
    return MessageQuery(
        {name: value for name, value in values.items() if value not in (None, ())},
        tag_values=tuple(match.tag_values if match else ()),
        message_ids=tuple(match.message_ids if match else ()),
    )


class Matcher:
    """Runs the tests of the filters that a query sets."""

    def __init__(self, query: MessageQuery) -> None:
        self._query = query
        by_name = {each.name: each for each in FILTERS}
        used = [(by_name[name], value) for name, value in query.values.items()]
        self._on_key = [(each.on_key, value) for each, value in used if each.on_key]
        self._on_message = [(each.on_message, value) for each, value in used if each.on_message]
        self._on_rule = [(each.on_stuck_rule, value) for each, value in used if each.on_stuck_rule]
        self.tests_stuck_rules = bool(self._on_rule)
        self._finds_failed_sends = any(each.finds_failed_sends for each, _ in used)
        # Matchers that agree on this pass the same keys.
        self.key_tests = tuple(self._on_key), self.tests_stuck_rules, self._finds_failed_sends

    def key(self, key: FilterKey) -> bool:
        if key.stored_status == "closed" and (
            self._on_rule
            or ((key.source.name, "failed_sends") in key.counted and not self._finds_failed_sends)
        ):
            return False
        return all(test(key, value, self._query) for test, value in self._on_key)

    def message(self, message: Candidate) -> bool:
        return all(test(message, value, self._query) for test, value in self._on_message)

    def stuck_rule(self, rule: Rule) -> bool:
        return all(test(rule, value) for test, value in self._on_rule)
