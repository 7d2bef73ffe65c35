"""Turns the branches of a journey into its nodes, each with its work status and wording."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from trailbeam_server.timeline.findings import Cause, problem_id
from trailbeam_server.timeline.findings.definition import Certainty
from trailbeam_server.timeline.findings.phrases import WORK_STATUS, capitalized, counted, listed, times, who
from trailbeam_server.timeline.model.publish import Topic
from trailbeam_server.timeline.model.receipt import OriginLink, Receipt
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.timeline.response.labels import WORK_STATUSES, Display
from trailbeam_server.timeline.response.receipts import (
    WENT_THROUGH,
    display_of,
    what_is_known,
    work_status_of,
)
from trailbeam_server.timeline.response.status_display import reports_outcomes
from trailbeam_server.timeline.response.summary import Summary, Tag, summary_of
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.observed import (
    last_processing,
    observed_failures,
    processing_in_dead_letter_queue,
)
from trailbeam_server.timeline.rules.work import WORST_FIRST, WorkStatus, work_of

from .answers import MissingReason, Node, NodeDisplay, NodeType
from .missing import WORK_STATUS_OF, Verdict
from .records import MessageRecord, PublishRecord
from .subscriptions import Subscriber
from .walk import Branch, Walk

NOT_DELIVERED = Cause("publish_not_delivered")

LINKS: dict[OriginLink, tuple[Certainty, str]] = {
    "envelope": ("proven", "ID in its envelope"),
    "sent_while_handling": ("proven", "sent while handling"),
    "body": ("possible", "same body (possible)"),
    "tag": ("possible", "same tag (possible)"),
}
# Each reason's label, and its words in the answer.
_MISSING: dict[MissingReason, tuple[Display, str]] = {
    "not_observable": (Display("Cannot be seen", "plain"), "a copy would not be seen on"),
    "probably_filtered": (Display("Probably filtered out", "plain"), "probably filtered out for"),
    "probably_waiting": (Display("Probably waiting", "info"), "probably waiting in"),
    "never_arrived": (Display("Never arrived", "bad"), "never arrived in"),
    "no_copy": (Display("No copy recorded", "warn"), "no copy is recorded on"),
}
# Each status in the answer, and the word between it and the queue's name.
_ON_A_QUEUE: dict[WorkStatus, tuple[str, str]] = {
    "lost": ("lost", "on"),
    "dead_lettered": ("dead-lettered", "from"),
    "failing": ("failing", "on"),
    "unknown": ("outcome unknown", "on"),
    "pending": ("pending", "on"),
    "discarded": ("discarded", "on"),
    "done": ("done", "on"),
}


class Entry(NamedTuple):
    """A node, and what it adds to the journey's answer."""

    node: Node
    # What became of this branch, as words to put before its destination. None if other nodes say that.
    outcome: str | None
    assumed_filtered: bool = False  # as in `Verdict`
    failed: bool = False  # it is a send or publish that failed
    only_deleted: bool = False  # it is done, but its consumer reports no outcomes


def worst(statuses: Iterable[WorkStatus]) -> WorkStatus:
    return min(statuses, key=WORST_FIRST.index, default="unknown")


def named(topic: Topic) -> str:
    if topic.name:
        return f"{topic.kind} {topic.name}"
    return "an SNS topic" if topic.kind == "topic" else "an EventBridge bus"


def entries_of(walk: Walk) -> Iterator[Entry]:
    """Yields the nodes depth first."""
    builder = _Builder(walk)
    stack: list[tuple[Branch | Entry, int]] = [(root, 0) for root in reversed(walk.roots)]
    while stack:
        item, depth = stack.pop()
        if isinstance(item, Branch):
            children = sorted(item.children, key=lambda each: (each.record.time, each.record.id))
            below: list[Branch | Entry] = [
                *children,
                *(builder.missing(item, *each) for each in item.missing),
            ]
            stack += [(each, depth + 1) for each in reversed(below)]
            item = builder.entry(item)
        item.node.depth = depth
        yield item


def add_team_to_id(entries: Iterable[Entry], id_: str) -> None:
    """Renames a publish's node, and those of its missing copies, since another team has the same publish."""
    for entry in entries:
        node = entry.node
        if node.id == id_ or (node.type == "missing" and node.parent == id_):
            node.id = f"{node.team}/{node.id}"
        if node.parent == id_:
            node.parent = f"{node.team}/{id_}"


class _Builder:
    def __init__(self, walk: Walk) -> None:
        self._walk, self._context = walk, walk.records.context

    def entry(self, branch: Branch) -> Entry:
        record = branch.record
        if record.failed and not self._copies(branch):
            return self._failed(branch)
        return (
            self._publish(branch, record)
            if isinstance(record, PublishRecord)
            else self._message(branch, record)
        )

    def missing(self, branch: Branch, subscriber: Subscriber, verdict: Verdict) -> Entry:
        queue, team, (display, outcome) = subscriber.queue, self._context.team, _MISSING[verdict.reason]
        policies = [subscriber.subscription.filter_policy] if subscriber.subscription else []
        node = Node(
            type="missing",
            id=f"{branch.record.id}/{queue.region}/{queue.account}/{queue.name}",
            parent=branch.record.id,
            certainty="proven" if verdict.reason == "never_arrived" else "possible",
            team=team,
            **_place(queue),
            work_status=WORK_STATUS_OF[verdict.reason],
            reason=verdict.text,
            reason_code=verdict.reason,
            filter_policy="\n".join(filter(None, [*policies, *(rule.pattern for rule in subscriber.rules)]))
            or None,
            tags=_tags(branch.record.tags),
            problem_id=problem_id(team, queue, NOT_DELIVERED) if verdict.reason == "never_arrived" else None,
            display=NodeDisplay(display.label, display.tone, f"No copy on {queue.name}"),
        )
        return Entry(
            node, "filtered out or waiting in" if verdict.may_wait else outcome, verdict.assumed_filtered
        )

    def _node(self, branch: Branch, label: Display, title: str, detail: str = "", **fields: Any) -> Node:
        record, parent = branch.record, branch.parent
        certainty, link = LINKS[parent.link] if parent else (None, "")
        type_of_send: NodeType = "refused_send" if record.failed else "message"
        return Node(
            type="publish" if isinstance(record, PublishRecord) else type_of_send,
            id=record.id,
            parent=parent.record.id if parent else None,
            link=parent.link if parent else None,
            certainty=certainty,
            team=self._context.team,
            **_place(record.destination),
            time=iso(record.time),
            service_name=record.call.service_name if record.call else None,
            tags=_tags(record.tags),
            matched=branch.matched,
            has_timeline=isinstance(record, MessageRecord) and self._walk.records.has_timeline(record),
            display=NodeDisplay(label.label, label.tone, title, detail, link),
            **fields,
        )

    def _erased(self, branch: Branch, receipt: Receipt) -> Entry:
        status, display = self._status(branch), display_of(receipt)
        reason = f"It {WENT_THROUGH}. {what_is_known(receipt)}"
        if unseen := _erased_children(branch, receipt):
            reason += f" Its handler sent {counted(unseen, 'message')} that can no longer be followed."
        node = self._node(
            branch,
            display if status == "done" else Display(display.label, "plain"),
            f"Message on {receipt.queue.name}",
            display.detail,
            work_status=status,
            reason=reason,
            details_erased=True,
        )
        return Entry(node, "went through once on" if status == "done" else "outcome unknown on")

    def _message(self, branch: Branch, message: MessageRecord) -> Entry:
        if message.receipt:
            return self._erased(branch, message.receipt)
        summary = summary_of(message.id, message.digest, self._context)
        status, display, failures = summary.work_status, summary.display, message.digest.failure_times
        only_deleted = status == "done" and not summary.continued_as and not reports_outcomes(message.digest)
        only_deleted &= summary.stuck_reason is None
        node = self._node(
            branch,
            display,
            f"Message on {message.destination.name}",
            display.detail,
            work_status=status,
            error_type=max(failures, key=lambda key: (failures[key][1], key))[1] or None
            if failures
            else None,
            reason=_what_became(summary, only_deleted),
            problem_id=summary.problem_id,
        )
        if summary.continued_as in self._walk.branches:
            return Entry(node, None)
        if only_deleted:
            return Entry(node, "deleted on", only_deleted=True)
        if status in ("unknown", "failing") and (step := last_processing(message.digest)):
            return _observed(node, step, message.digest)
        probably = status == "dead_lettered" and not summary.in_dead_letter_queue
        has_failed = status in ("lost", "dead_lettered", "failing")
        cause = f" with {node.error_type}" if node.error_type and has_failed else ""
        outcome, preposition = _ON_A_QUEUE[status]
        return Entry(node, f"{'probably ' if probably else ''}{outcome}{cause} {preposition}")

    def _publish(self, branch: Branch, publish: PublishRecord) -> Entry:
        copies, topic = self._copies(branch), publish.destination
        queues = {each.record.destination.name for each in copies}
        queues |= {
            f"{each.record.destination.name} (team {walk.records.context.team})"
            for walk, each in branch.elsewhere
        }
        if queues:
            reason = f"It reached {listed(sorted(queues))}."
        elif branch.missing or not branch.complete:
            reason = "AWS accepted it, and no copy is shown on any queue."
        else:
            cause = "matched no rule" if topic.kind == "bus" else "been filtered out"
            reason = (
                f"AWS accepted it, and no copy is recorded. It may have {cause}, gone to something other "
                "than SQS, or be in a queue that no recorded consumer has read. `trailbeam sync` shows "
                f"which queues the {topic.kind} feeds."
            )
        if len(publish.spans) > 1:
            reason += f" It was published {times(len(publish.spans))}, and SNS dropped the repeats."
        if publish.call is None:
            reason += " The publish itself is not recorded."
        elif publish.failed:
            reason += " AWS's answer never reached the publisher."
        detail = (
            counted(len(copies) + len(branch.elsewhere), "copy", "copies") if queues else "no copy recorded"
        )
        label, title = Display("Published", "plain"), f"Published to {named(topic)}"
        node = self._node(branch, label, title, detail, work_status=self._status(branch), reason=reason)
        return Entry(node, None if queues or branch.missing else "no copy is recorded from")

    def _failed(self, branch: Branch) -> Entry:
        record, status, call = branch.record, self._status(branch), branch.record.call
        assert call is not None
        refused, error = call.result == "error", f" with {call.error_type}" if call.error_type else ""
        if isinstance(record, PublishRecord):
            noun, where, problem = "publish", named(record.destination), None
        else:
            noun, where = "send", record.destination.name
            problem = summary_of(record.id, record.digest, self._context).problem_id
        reason = f"AWS refused it{error}." if refused else f"The call failed{error} and got no answer."
        if not refused or (call.attempts or 1) > 1:
            reason += f" {'An earlier attempt' if refused else 'It'} may have got through."
        if again := branch.sent_again:
            reason += f" A {noun} with the same tags was accepted as {again.id}, and {WORK_STATUS[status]}."
        elif self._walk.records.has_rare_tag(record):
            reason += f" No later {noun} to {where} is recorded with the same tags."
        elif record.business_tags:
            reason += " Its tags are too common to show that it was sent again."
        else:
            reason += " It has no tags, so nothing shows whether it was sent again."
        node = self._node(
            branch,
            Display("Refused" if refused else "Unconfirmed", "warn" if again else WORK_STATUSES[status].tone),
            f"{capitalized(noun)} to {where}",
            "sent again" if again else call.error_type or "",
            work_status=status,
            error_type=call.error_type,
            reason=reason,
            problem_id=problem,
        )
        outcome = f"refused{error} by" if refused else "not known to have reached"
        return Entry(node, None if again else outcome, failed=True)

    def _copies(self, branch: Branch) -> list[Branch]:
        return [each for each in branch.children if each.parent and each.parent.is_copy]

    def _status(self, branch: Branch) -> WorkStatus:
        record, copies = branch.record, self._copies(branch)
        if record.failed and not copies:
            if branch.sent_again:
                again = self._walk.branches.get(branch.sent_again.id)
                return self._status(again) if again else "unknown"
            return (
                "lost"
                if record.business_tags and record.call and record.call.result == "error"
                else "unknown"
            )
        if isinstance(record, MessageRecord):
            if receipt := record.receipt:
                return "unknown" if _erased_children(branch, receipt) else work_status_of(receipt)
            return work_of(record.id, record.digest, self._context).status
        statuses = [WORK_STATUS_OF[each.reason] for _, each in branch.missing if not each.assumed_filtered]
        statuses += map(self._status, copies)
        statuses += [_Builder(walk)._status(copy) for walk, copy in branch.elsewhere]
        return worst(statuses if branch.complete else [*statuses, "unknown"])


def _observed(node: Node, step: Step, digest: Digest) -> Entry:
    """Words a message whose last record is a stock span, which proves less than an SDK's would."""
    failed = step.result == "error"
    if failures := observed_failures(digest):
        node.error_type = failures[-1].last.error_type or node.error_type
    result = "failed" if failed else "shows no error"
    node.reason = (
        f"It was last processed by {who(step)}, in a stock span that {result}. "
        "Such a span does not say what became of its work."
    )
    cause = f" with {node.error_type}" if node.error_type else ""
    if processing_in_dead_letter_queue(digest):
        return Entry(node, f"probably dead-lettered{cause} from")
    if failed:
        return Entry(
            node, f"{'possibly' if node.work_status == 'failing' else 'last seen'} failing{cause} on"
        )
    return Entry(node, "processed, with no outcome recorded, on")


def _erased_children(branch: Branch, receipt: Receipt) -> int:
    """Counts the messages that its handler sent and the journey lacks. Their work may have failed since."""
    shown = sum(
        isinstance(each.record, MessageRecord)
        and bool(each.parent and each.parent.link == "sent_while_handling")
        for each in branch.children
    )
    return max(0, receipt.children - shown)


def _place(destination: Queue | Topic) -> dict[str, Any]:
    return {
        "destination": destination.name,
        "destination_type": destination.kind if isinstance(destination, Topic) else "queue",
        "region": destination.region or None,
        "account": destination.account or None,
    }


def _tags(tags: Collection[tuple[str, str]]) -> list[Tag]:
    return [Tag(*pair) for pair in sorted(tags)]


def _what_became(summary: Summary, only_deleted: bool) -> str:
    received = f"Delivered {times(summary.deliveries)}" if summary.deliveries else "No receive is recorded"
    if summary.continued_as:
        return f"{received}. It went on as {summary.continued_as}, and {WORK_STATUS[summary.work_status]}."
    if only_deleted:
        return f"{received} and deleted. Its consumer reports no outcomes."
    if summary.work_status == "dead_lettered" and not summary.in_dead_letter_queue:
        return f"{received}, and its work is probably dead-lettered."
    return f"{received}, and {WORK_STATUS[summary.work_status]}."
