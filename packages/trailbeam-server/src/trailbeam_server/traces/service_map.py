"""Builds the service map. Calls come from spans, and other links from messages and publishes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from heapq import nlargest
from itertools import pairwise
from typing import Literal, NamedTuple

from trailbeam_server.timeline.findings import digest_of
from trailbeam_server.timeline.model.publish import Publish, Topic, topic_of_arn
from trailbeam_server.timeline.model.queue_facts import QueueFacts
from trailbeam_server.timeline.model.step import Queue, Step
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.timeline.response.summary import moves_of
from trailbeam_server.timeline.rules.delivery import failed_handles

from .flows import queue_node, service_node
from .messaging import EVENTBRIDGE, SNS, SQS
from .span import NO_SERVICE
from .span_links import Counts, SpanLinks, address_of, is_address
from .statistics import row_filters
from .stats_models import FailedPublish, MapCall, MapQueue, MapService
from .topic_map import Publishes

MAX_FAILED_PUBLISHES = 100

_KINDS: dict[str, Literal["queue", "topic", "bus"]] = {SNS: "topic", EVENTBRIDGE: "bus"}
_End = Queue | Topic | str  # a string is a service


class _Hop(NamedTuple):
    team: str
    kind: Literal["send", "receive", "dead_letter", "subscription"]
    source: _End
    target: _End
    evidence: Literal["messages", "bodies", "aws"] = "messages"


class MapContents(NamedTuple):
    services: list[MapService]
    queues: list[MapQueue]
    calls: list[MapCall]
    services_truncated: bool
    calls_truncated: bool


class MapBuilder:
    def __init__(self, several_teams: bool, spans: SpanLinks, spans_exact: bool) -> None:
        self._several_teams = several_teams
        (self._services, self._links), self._spans_exact = spans, spans_exact
        self._hops: dict[_Hop, Counts] = defaultdict(Counts)
        self._publishes: dict[str, Publishes] = defaultdict(Publishes)
        self._publishes_cut = False
        self._failed_publishes: dict[_Hop, list[Publish]] = defaultdict(list)

    def add_publishes(
        self, team: str, publishes: Sequence[Publish], counts: Callable[[Publish], bool], exact: bool
    ) -> None:
        """Adds a team's publishes. Call it before adding that team's messages.

        `counts` picks the publishes to draw. The others only show which topic a message came from.
        """
        self._publishes[team] = Publishes(publishes)
        self._publishes_cut |= not exact
        for each in filter(counts, publishes):
            hop = _Hop(team, "send", each.service_name or NO_SERVICE, each.topic)
            self._count_hop(hop, each.result != "ok", exact)
            if each.result != "ok":
                self._failed_publishes[hop].append(each)

    def add_subscriptions(self, team: str, queues: Mapping[Queue, QueueFacts]) -> None:
        """Links the topics and buses on the map to the queues that AWS says they feed. Call it last."""
        hops = [hop for hop in self._hops if hop.team == team]
        drawn: set[tuple[str, str]] = {
            end[:2] for hop in hops for end in (hop.source, hop.target) if isinstance(end, Topic)
        }
        drawn |= {
            (SNS, target.removeprefix(queue_node(SNS, "")))
            for own, _, target in self._links
            if own == team and target.startswith(queue_node(SNS, ""))
        }
        for queue, facts in queues.items() if drawn else ():
            if aws := facts.aws:
                topics = [topic_of_arn(each.value.topic_arn) for each in aws.subscriptions if not each.ended]
                buses = [each.value.bus for each in aws.rules if each.value.enabled and not each.ended]
                for topic in topics + [Topic("aws.eventbridge", bus, *queue.location) for bus in buses]:
                    if topic[:2] in drawn:
                        self._hops[_Hop(team, "subscription", topic, queue, "aws")] = Counts()

    def add_message(self, team: str, steps: Sequence[Step], period: range, exact: bool) -> None:
        """Counts a message's sends, receives and moves. `exact` is false if similar ones were skipped."""
        failed = failed_handles(steps)
        for step in steps:
            if step.kind not in ("send", "receive") or step.end not in period:
                continue
            queue, service = Queue(step.queue, step.region, step.account), step.service_name or NO_SERVICE
            if step.kind == "send":
                self._count_hop(_Hop(team, "send", service, queue), step.result != "ok", exact)
                continue
            self._count_hop(_Hop(team, "receive", queue, service), step.handle in failed, exact)
        if any(step.dlq_source_queue or step.queue != steps[0].queue for step in steps):
            digest = digest_of(steps)
            for move in moves_of(digest):
                if digest.by_queue[move.to].first.receive.end in period:
                    queue = digest.queue(move.to)
                    self._count_hop(
                        _Hop(team, "dead_letter", queue._replace(name=move.from_), queue), False, exact
                    )
        if (route := self._publishes[team].route_of(steps)) and route.time in period:
            ends: list[_End] = [*route.topics, route.queue]
            for source, target in pairwise(ends):
                hop = _Hop(team, "subscription", source, target, route.evidence)
                self._count_hop(hop, False, exact and not self._publishes_cut)

    def _count_hop(self, hop: _Hop, failed: bool, exact: bool) -> None:
        counts = self._hops[hop]
        counts.count += 1
        counts.errors += failed
        counts.exact &= exact

    def build(
        self, since: int, until: int, service_limit: int, call_limit: int, by_errors: bool
    ) -> MapContents:
        """Returns the map, cut to its busiest services and calls. `by_errors` puts failing ones first."""
        queues: dict[str, MapQueue] = {}
        by_messages: dict[tuple[str, str], MapCall] = {}
        # The strongest evidence for a link comes first, and names it.
        for call in sorted(self._message_calls(queues), key=lambda call: call.evidence, reverse=True):
            if (known := by_messages.setdefault((call.source, call.target), call)) is not call:
                known.count += call.count
                known.error_count += call.error_count
                known.count_exact &= call.count_exact
        # Message records win where both exist. They count messages; spans count calls, even empty polls.
        by_spans = {(call.source, call.target): call for call in self._span_calls(queues, since, until)}
        both = by_messages | by_spans | {ends: call for ends, call in by_messages.items() if call.count}
        calls = sorted(
            both.values(),
            key=lambda call: (-call.error_count * by_errors, -call.count, call.source, call.target),
        )
        weights: Counter[str] = Counter()
        errors: Counter[str] = Counter()
        for call in calls:
            weights.update({call.source: call.count, call.target: call.count})
            errors.update({call.source: call.error_count, call.target: call.error_count})
        named = self._services.keys() | {
            (hop.team, end) for hop in self._hops for end in (hop.source, hop.target) if isinstance(end, str)
        }
        services = [self._service(team, name, since, until) for team, name in named]
        services.sort(
            key=lambda each: (by_errors and not errors[each.id], -each.span_count - weights[each.id], each.id)
        )
        # Addresses come last, so that a program that calls many hosts cannot crowd a service off the map.
        services += sorted(self._addresses(since, until), key=lambda each: (-errors[each.id], each.id))
        nodes = {service.id for service in services[:service_limit]} | queues.keys()
        between = [call for call in calls if call.source in nodes and call.target in nodes]
        shown = between[:call_limit]
        used = {end for call in shown for end in (call.source, call.target)}
        return MapContents(
            services[:service_limit],
            [queue for id_, queue in sorted(queues.items()) if id_ in used],
            shown,
            len(services) > service_limit,
            len(shown) < len(calls) or self._publishes_cut,
        )

    def _id(self, team: str, node: str) -> str:
        return f"{team}/{node}" if self._several_teams else node

    def _service(self, team: str, name: str, since: int, until: int) -> MapService:
        counts = self._services.get((team, name), Counts())
        filters = row_filters(team, since, until, service_name=name)
        id_ = self._id(team, service_node(name))
        return MapService(id_, team, name, counts.traces, counts.count, counts.errors, filters, False)

    def _addresses(self, since: int, until: int) -> Iterator[MapService]:
        for team, node in {(team, target) for team, _, target in self._links if is_address(target)}:
            filters = row_filters(team, since, until, callee=node)
            yield MapService(self._id(team, node), team, address_of(node), 0, 0, 0, filters, True)

    def _span_calls(self, queues: dict[str, MapQueue], since: int, until: int) -> Iterator[MapCall]:
        for (team, source, target), counts in self._links.items():
            kind: Literal["call", "send", "receive", "subscription"] = "call"
            for node in (source, target):
                if node.startswith("queue:"):
                    kind = "receive" if node is source else "send" if kind == "call" else "subscription"
                    id_, (_, system, name) = self._id(team, node), node.split(":", 2)
                    queues.setdefault(
                        id_, MapQueue(id_, team, name, system, None, None, False, _KINDS.get(system, "queue"))
                    )
            filters = row_filters(team, since, until, caller=source, callee=target)
            if counts.addresses:
                filters["callee_address"] = ",".join(sorted(counts.addresses))
            if counts.in_any_trace:
                filters["service_name"] = ""
            ends = self._id(team, source), self._id(team, target)
            yield MapCall(*ends, kind, "spans", counts.count, counts.errors, self._spans_exact, filters)

    def _message_calls(self, queues: dict[str, MapQueue]) -> Iterator[MapCall]:
        places: dict[tuple[str, str, str], set[Queue]] = defaultdict(set)
        for hop in self._hops:
            for end in (hop.source, hop.target):
                if not isinstance(end, str):
                    system, queue = _system_and_place(end)
                    places[hop.team, system, queue.name].add(queue)

        def node(team: str, end: _End) -> str:
            """Returns a node's ID. Same-named ones share it, unless region or account differs."""
            if isinstance(end, str):
                return self._id(team, service_node(end))
            system, queue = _system_and_place(end)
            regions = {each.region for each in places[team, system, queue.name]} - {""}
            accounts = {each.account for each in places[team, system, queue.name]} - {""}
            id_ = self._id(team, queue_node(system, queue.name))
            if len(regions) > 1 or len(accounts) > 1:
                id_ += f"@{queue.region}/{queue.account}"
                regions, accounts = {queue.region}, {queue.account}
            place = max(regions, default="") or None, max(accounts, default="") or None
            found = MapQueue(
                id_, team, queue.name, system, *place, system == SQS, _KINDS.get(system, "queue")
            )
            return queues.setdefault(id_, found).id

        failed: dict[tuple[str, str], list[Publish]] = defaultdict(list)
        for hop, publishes in self._failed_publishes.items():
            failed[node(hop.team, hop.source), node(hop.team, hop.target)] += publishes
        for (team, kind, source, target, evidence), counts in self._hops.items():
            ends = node(team, source), node(team, target)
            latest = nlargest(MAX_FAILED_PUBLISHES, failed.get(ends, ()), key=lambda each: each.time)
            listed = [FailedPublish(each.id, iso(each.time), each.error_type) for each in latest]
            yield MapCall(*ends, kind, evidence, counts.count, counts.errors, counts.exact, None, listed)


def _system_and_place(end: Queue | Topic) -> tuple[str, Queue]:
    return (SQS, end) if isinstance(end, Queue) else (end.system, Queue(*end[1:]))
