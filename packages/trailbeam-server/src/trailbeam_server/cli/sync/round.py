"""One round of `trailbeam sync`: lists the queues, reads each, and then reads what is connected to them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any
from urllib.parse import urlsplit

from msgspec import convert

from trailbeam_server.timeline.model.aws_facts import (
    MAX_MOVE_TASKS,
    MAX_PER_QUEUE,
    MAX_TEXT,
    Fact,
    MoveTask,
    Unread,
)
from trailbeam_server.timeline.model.aws_readings import Attributes, Listing, Reading
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import MILLISECOND

from ..aws_answers import depth_of, queue_of, settings_of
from ..client import Json
from ..render.text import count
from .aws import Aws, CallError, in_parallel
from .connections import read_mappings, read_pipes, read_rules, read_subscriptions
from .poster import Poster
from .selection import Selection, matches

PROGRESS_EVERY = 500  # queues
_NOUNS = {
    "dead_letter_sources": "dead-letter queue",
    "mappings": "Lambda mapping",
    "pipes": "pipe",
    "subscriptions": "SNS subscription",
    "rules": "EventBridge rule",
}


@dataclass
class Outcome:
    """What to tell the user, a line each."""

    summaries: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # the queues of a region were not listed or posted


class Round:
    def __init__(
        self, aws: Aws, poster: Poster, selection: Selection, progress: Callable[[str], None]
    ) -> None:
        self._aws, self._poster, self._selection, self._progress = aws, poster, selection, progress
        self._outcome = Outcome()
        self._listed: dict[str, list[Queue]] = {}  # by region, whether selected or not
        self._urls: dict[Queue, str] = {}  # of the selected queues
        self._arns: dict[Queue, str] = {}
        self._vanished: set[Queue] = set()  # deleted since they were listed
        self._not_empty: set[Queue] = set()
        self._sources: defaultdict[Queue, list[str]] = defaultdict(list)  # of each dead-letter queue
        self._counts: Counter[tuple[str, str]] = Counter()  # by region and fact

    def run(self, regions: Sequence[str]) -> Outcome:
        # Depth changes fastest, so every region's is posted before the slower calls.
        for region in regions:
            try:
                self._list(region)
            except CallError as error:
                del self._aws.errors[region, error.wording]
                advice = self._aws.unknown_region_hint(region) or error.wording.advice
                self._outcome.failures.append(f"{region}: {error}{advice}")
            else:
                self._poster.post_readings(self._queue_readings(region))
        if self._urls:
            self._poster.post_readings(self._connection_readings())
        self._summarize()
        return self._outcome

    def _selected(self, region: str) -> list[Queue]:
        return [queue for queue in self._listed[region] if queue in self._urls]

    def _list(self, region: str) -> None:
        """Lists a region's queues, and has the server remove the others. A partial listing raises."""
        began, urls = self._poster.now(), {}
        # Without MaxResults, SQS stops at 1,000 and gives no token.
        for url in self._aws.items(region, "sqs:ListQueues", "QueueUrls", MaxResults=1000):
            account, name = ["", *urlsplit(url).path.split("/")][-2:]
            urls[Queue(name, region, account or "unknown")] = url
        self._listed[region] = sorted(urls)
        self._urls |= {queue: url for queue, url in urls.items() if self._selection.admits(queue)}
        for account in {queue.account for queue in urls} or self._own_account(region):
            names = frozenset(queue.name for queue in self._selected(region) if queue.account == account)
            patterns = self._selection.patterns_in(region, account)
            self._poster.post_listing(Listing(region, account, began, names, *patterns))

    def _own_account(self, region: str) -> set[str]:
        """Returns the account, which an empty listing does not show, or nothing if it cannot be read."""
        try:
            return {self._aws.call(region, "sts:GetCallerIdentity")["Account"]}
        except CallError:
            return set()

    def _queue_readings(self, region: str) -> Iterator[Reading]:
        queues, all_read = self._selected(region), True
        for done, reading in enumerate(in_parallel(self._read_attributes, queues), 1):
            if done % PROGRESS_EVERY == 0 and done < len(queues):
                self._progress(f"{region}: read {done:,} of {len(queues):,} queues")
            if reading is None:
                continue
            yield reading
            if (attributes := reading.attributes) is None:
                all_read = False
                continue
            if attributes.depth and attributes.depth.total:
                self._not_empty.add(reading.queue)
            if attributes.dead_letter_queue:
                self._sources[reading.queue._replace(name=attributes.dead_letter_queue)].append(reading.name)
        all_selected = len(queues) == len(self._listed[region])

        def read_redrives(queue: Queue) -> Reading:
            # A queue that was not read may name this one. Asking about every queue would double the calls.
            ask = not all_selected or (not all_read and queue in self._not_empty)
            return self._read_redrives(queue, ask, known=all_read and all_selected)

        for reading in in_parallel(read_redrives, [queue for queue in queues if queue in self._arns]):
            self._counts[region, "dead_letter_sources"] += bool(reading.dead_letter_sources)
            yield reading

    def _read_attributes(self, queue: Queue) -> Reading | None:
        """Returns None if the queue has been deleted since it was listed."""
        time, url = self._poster.now(), self._urls[queue]
        try:
            answer = self._aws.call(
                queue.region, "sqs:GetQueueAttributes", QueueUrl=url, AttributeNames=["All"]
            )
            given = answer.get("Attributes", {})
            attributes = convert(settings_of(given) | {"depth": depth_of(given)}, Attributes)
        except CallError as error:
            if error.missing:
                self._vanished.add(queue)
                return None
            return Reading(*queue, time, unread={"attributes": error.unread})
        except ValueError as error:
            failure = CallError("sqs:GetQueueAttributes", "failed", f"{queue.name}: {error}")
            return Reading(*queue, time, unread={"attributes": self._aws.noted(queue.region, failure).unread})
        self._arns[queue] = given.get("QueueArn", "")
        return Reading(*queue, time, attributes)

    def _read_redrives(self, queue: Queue, ask: bool, known: bool) -> Reading:
        """Reads which queues send their dead letters to this one and, if any do, its move tasks.

        With `ask`, it asks AWS for those queues. `known` says that the redrive policies have named them all.
        """
        time, sources, tasks = self._poster.now(), set(self._sources.get(queue, ())), None
        unread: dict[Fact, Unread] = {}
        if ask:
            try:
                urls = self._aws.items(
                    queue.region,
                    "sqs:ListDeadLetterSourceQueues",
                    "queueUrls",
                    QueueUrl=self._urls[queue],
                    MaxResults=1000,
                )
                sources |= {url.rpartition("/")[2] for url in urls}
                known = True
            except CallError as error:
                unread |= {} if error.missing else {"dead_letter_sources": error.unread}
        if sources:
            try:
                answer = self._aws.call(
                    queue.region,
                    "sqs:ListMessageMoveTasks",
                    SourceArn=self._arns[queue],
                    MaxResults=MAX_MOVE_TASKS,
                )
                tasks = tuple(map(_move_task, answer.get("Results", ())))
            except CallError as error:
                unread |= {} if error.missing else {"move_tasks": error.unread}
        names = tuple(sorted(sources)[:MAX_PER_QUEUE]) if sources or known else None
        return Reading(*queue, time, dead_letter_sources=names, move_tasks=tasks, unread=unread)

    def _connection_readings(self) -> Iterator[Reading]:
        time, regions = self._poster.now(), tuple(self._listed)
        subscriptions = read_subscriptions(self._aws, regions, self._urls)
        for region in filter(self._selected, regions):
            queues = set(self._selected(region)) - self._vanished
            kinds = [read(self._aws, region, queues) for read in (read_mappings, read_pipes, read_rules)]
            for queue in sorted(queues):
                facts: dict[str, Any] = {}
                unread: dict[Fact, Unread] = {}
                for found in (*kinds, subscriptions):
                    items, its_unread = found.of(queue)
                    facts[found.fact], unread = items, unread | its_unread
                    self._counts[region, found.fact] += len(items or ())
                    if len(found.items.get(queue, ())) > MAX_PER_QUEUE:
                        noun = _NOUNS[found.fact]
                        self._outcome.warnings.append(f"{queue.name}: only {MAX_PER_QUEUE} {noun}s are kept")
                yield Reading(*queue, time, **facts, topic_regions=regions, unread=unread)

    def _summarize(self) -> None:
        outcome = self._outcome
        for region, listed in self._listed.items():
            if not listed:
                outcome.warnings.append(
                    f"{region} has no queues; if yours are elsewhere, pass --region or --profile"
                )
                continue
            selected = len(self._selected(region))
            parts = [(f"{selected:,} of " if selected < len(listed) else "") + count(len(listed), "queue")]
            parts += [count(n, noun) for fact, noun in _NOUNS.items() if (n := self._counts[region, fact])]
            outcome.summaries.append(f"{region}, account {listed[0].account}: {', '.join(parts)}")
        for (region, error), calls in sorted(self._aws.errors.items()):
            times = f" for {calls:,} calls" if calls > 1 else ""
            outcome.warnings.append(
                f"{region}: {error.text}{times}, so what it reads was not updated{error.advice}"
            )
        everything = [queue for listed in self._listed.values() for queue in listed]
        for pattern in self._selection.wanted if everything and not outcome.failures else ():
            if not any(matches(pattern, queue) for queue in self._urls):
                outcome.warnings.append(_no_match(pattern, everything))
        if left_out := [each.name for each in (self._sources.keys() & everything) - self._urls.keys()]:
            outcome.warnings.append(f"--queues leaves out dead-letter queues: {_first_few(left_out)}")
        unlisted = self._sources.keys() - everything
        if routes := [f"{name} -> {dlq.name}" for dlq in unlisted for name in self._sources[dlq]]:
            outcome.warnings.append(
                f"redrive policies name queues that AWS does not list: {_first_few(routes)}"
            )


def _first_few(names: list[str]) -> str:
    more = f" and {len(names) - 3:,} more" if names[3:] else ""
    return ", ".join(sorted(names)[:3]) + more


def _no_match(pattern: Queue, listed: list[Queue]) -> str:
    place = "".join(f" in {part}" for part in pattern.location if part)
    names = {queue.name.lower(): queue.name for queue in listed if queue.name != pattern.name}
    nearest = [] if place else get_close_matches(pattern.name.lower(), names, 1)
    guess = f"; did you mean {names[nearest[0]]}?" if nearest else ""
    return f"--queues: {pattern.name}{place} selects no queue{guess}"


def _move_task(task: Json) -> MoveTask:
    destination = queue_of(task.get("DestinationArn"))
    return MoveTask(
        status=task.get("Status") or "UNKNOWN",
        started=max(1, task.get("StartedTimestamp", 0) * MILLISECOND),
        moved=task.get("ApproximateNumberOfMessagesMoved", 0),
        to_move=task.get("ApproximateNumberOfMessagesToMove"),
        destination=destination.name if destination else None,
        failure_reason=task.get("FailureReason", "")[:MAX_TEXT] or None,
    )
