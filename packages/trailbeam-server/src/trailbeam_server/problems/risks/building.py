"""Runs every definition on every queue, and builds the answers."""

from collections import defaultdict

from trailbeam_server.timeline.findings import Cause, problem_id
from trailbeam_server.timeline.model.times import SECOND, duration, iso
from trailbeam_server.timeline.response.labels import Display
from trailbeam_server.timeline.rules.context import ReadContext

from ..answers import FigureDisplay, Problem, ProblemDisplay, Version
from ..consumers import latest_consumers
from ..wording import STATUSES
from .definitions import RISKS
from .evidence import Definition, Figure, QueueRecords, Risk, Subject

_BADGES = {"info": Display("Risk", "info"), "warning": Display("Risk", "warn")}


def risks_of(context: ReadContext, records: QueueRecords) -> list[Problem]:
    """Returns one team's risks."""
    problems = []
    found: defaultdict[str, list[tuple[Subject, Risk]]] = defaultdict(list)
    # Spans that name no region or account make a second queue with the same settings. It comes last.
    for queue, facts in sorted(context.queues.items(), key=lambda item: not all(item[0])):
        if facts.deleted_at:
            continue
        subject = Subject(queue, facts, facts.settings, context, records)
        for definition in RISKS.values():
            if (risk := definition.find(subject)) and not _is_repeat(subject, risk, found[queue.name]):
                found[queue.name].append((subject, risk))
                problems.append(_problem(definition, subject, risk))
    return problems


def _is_repeat(subject: Subject, risk: Risk, namesakes: list[tuple[Subject, Risk]]) -> bool:
    return any(risk == its and subject.queue.may_be(other.queue) for other, its in namesakes)


def _problem(definition: Definition, subject: Subject, risk: Risk) -> Problem:
    queue, context = subject.queue, subject.context
    now = iso(context.now)
    return Problem(
        id=problem_id(context.team, queue, Cause(definition.code)),
        team=context.team,
        kind="risk",
        code=definition.code,
        queue=queue.name,
        region=queue.region or None,
        account=queue.account or None,
        dead_letter_queues=list(risk.dead_letter_queues),
        title=f"{definition.title}: {risk.text}",
        next_step=risk.next_step,
        severity=definition.severity,
        status="open",
        figures={name: figure.value for name, figure in risk.figures.items()},
        fixes=list(risk.fixes),
        deadline=None if risk.deadline is None else iso(risk.deadline),
        as_of=now,
        first_seen=now,
        last_seen=now,
        # A deploy that gates on its release must see the risks of the queues that it consumes.
        versions=[
            Version(each.service_name, each.service_version, 0, 0, implicated=True)
            for each in latest_consumers(queue, context)
        ],
        display=ProblemDisplay(
            definition.title,
            _BADGES[definition.severity],
            STATUSES["open"],
            definition.reason,
            [],
            [FigureDisplay(figure.label, _written(name, figure)) for name, figure in risk.figures.items()],
        ),
    )


def _written(name: str, figure: Figure) -> str:
    return duration(int(figure.value * SECOND)) if name.endswith("_s") else f"{figure.value:,}"
