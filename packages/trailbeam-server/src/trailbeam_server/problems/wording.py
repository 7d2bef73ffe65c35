"""A problem's title, next step and labels. The advice for each cause is in its finding's definition."""

from collections.abc import Iterator, Mapping, Sequence

from trailbeam_server.timeline.findings import DEFINITIONS, REDELIVERED, Release
from trailbeam_server.timeline.findings.definition import Definition
from trailbeam_server.timeline.findings.phrases import counted, elapsed, listed
from trailbeam_server.timeline.findings.whereabouts import SET_HASH_KEY
from trailbeam_server.timeline.model.times import iso
from trailbeam_server.timeline.response.labels import WORK_STATUSES, Display
from trailbeam_server.timeline.rules.work import WORST_FIRST, WorkStatus

from .answers import ProblemDisplay, Severity, Status, Version, WorkCount
from .tally import MINUTE, Tally

SEVERITIES: dict[Severity, Display] = {
    "critical": Display("Critical", "bad"),
    "warning": Display("Warning", "warn"),
    "info": Display("Info", "info"),
}
STATUSES: dict[Status, Display] = {
    "open": Display("Open", "warn"),
    "ignored": Display("Ignored", "plain"),
    "resolved": Display("Resolved", "plain"),
}

# A release stands out if it fails this many times as often as another, which had enough deliveries to tell.
_STANDS_OUT = 5
_MIN_COMPARED = 20
_SOON_AFTER_RELEASE = 30 * MINUTE

_REDELIVERED_ADVICE = (
    "No record says why they came back. Wrap the consumer's work in trailbeam.handling to record its "
    "errors, and compare its handling time with the visibility timeout."
)
_WORK: dict[WorkStatus, str] = {
    "lost": "lost",
    "dead_lettered": "dead-lettered",
    "failing": "failing",
    "unknown": "with an unknown outcome",
    "pending": "pending",
    "discarded": "discarded",
    "done": "done",
}


def display_of(
    cause: str,
    severity: Severity,
    status: Status,
    reason: str,
    by_work_status: Mapping[WorkStatus, int],
    only_deleted: bool = False,
    probably_dead: bool = False,
    redriven: str = "",
    only_possible: bool = False,
) -> ProblemDisplay:
    work = []
    for work_status, number in by_work_status.items():
        label = WORK_STATUSES[work_status]
        text = "Deleted" if only_deleted and work_status == "done" else label.label
        if probably_dead and work_status == "dead_lettered":
            text = "Probably dead-lettered"
        if only_possible and work_status == "failing":
            text = "Possibly failing"
        work.append(WorkCount(text, label.tone, work_status, number))
    return ProblemDisplay(cause, SEVERITIES[severity], STATUSES[status], reason, work, redriven=redriven)


def release_name(release: Release) -> str:
    return " ".join(filter(None, [release[0] or "an unnamed service", release[1]]))


def attempts_noun(tally: Tally) -> str:
    if tally.is_only_possible:
        return "process spans"
    return "sends" if is_about_sends(tally) else "deliveries"


def is_about_sends(tally: Tally) -> bool:
    return (definition := _definition(tally)) is not None and definition.about_sends


def _definition(tally: Tally) -> Definition | None:
    """Returns the finding that most of the problem's messages are in it for."""
    findings = tally.findings
    return DEFINITIONS.get(max(sorted(findings), key=findings.__getitem__, default=tally.cause.code))


def cause_of(tally: Tally) -> str:
    code, error_type, function = tally.cause
    definition = DEFINITIONS.get(code) or _definition(tally)
    if definition is None:
        return "Redelivered for no known reason" if code == REDELIVERED else code
    if (code, error_type) == ("handler_failed", "Retry"):
        error_type = "Task retry"
    if function:
        module, _, name = function.rpartition(":")
        # In Node.js, the module is the path of a file.
        is_path = "/" in module or module.endswith((".js", ".mjs", ".cjs", ".ts"))
        place = f"{name} ({module})" if is_path else function.replace(":", ".")
        return f"{error_type or definition.title} in {place}"
    if error_type:
        return error_type if code == "handler_failed" else f"{definition.title} with {error_type}"
    return f"{definition.title}, cause unknown" if definition.effect == "impact" else definition.title


def title_of(tally: Tally, versions: Sequence[Version], is_open: bool) -> str:
    now = tally.context.now
    first, last = clock(tally.first_failed, now), clock(tally.last_failed, now)
    if first != last and first[:-5] == last[:-5]:
        last = last[-5:]
    when = f"since {first}" if is_open else f"at {first}" if first == last else f"from {first} to {last}"
    title = f"{cause_of(tally)}: {_what_became(tally)} {when} UTC{_on_releases(tally, versions)}"
    return "; ".join(filter(None, [title, about_redrive(tally)]))


def about_redrive(tally: Tally) -> str:
    """Says what became of the copies of the problem's dead letters, best first."""
    counts, words = tally.redriven, _WORK | {"dead_lettered": "dead again", "failing": "failing again"}
    parts = [f"{counts[status]:,} {words[status]}" for status in reversed(WORST_FIRST) if counts[status]]
    return f"{counts.total():,} redriven: {', '.join(parts)}" if parts else ""


def clock(time: int, now: int) -> str:
    """Returns the time of day in UTC, with the date unless it is today."""
    day, minute = iso(time)[:16].split("T")
    return minute if iso(now).startswith(day) else f"{day} {minute}"


def _what_became(tally: Tally) -> str:
    counts, words = tally.by_work_status, dict(_WORK)
    if tally.cause.code == "sends_failing":
        return counted(counts.total(), "send") + " not known to have reached the queue"
    if tally.probable_dead_letters:
        words["dead_lettered"] = "probably dead-lettered"
    if tally.is_only_possible:
        words["failing"], words["unknown"] = "possibly failing", "possibly failed"
    if tally.only_deleted:
        words["done"] = "deleted"
    elif tally.cause.code == "handler_failed":
        words["done"] = "done in the end"
    worst, *others = [status for status in WORST_FIRST if counts[status]]
    parts = [f"{counted(counts[worst], 'message')} {words[worst]}"]
    parts += [f"{counts[status]:,} {words[status]}" for status in others]
    if tally.blocked:
        parts.append(f"{tally.blocked:,} more blocked")
    twice = f" ({tally.succeeded_twice:,} succeeded twice)" if tally.succeeded_twice else ""
    return ("" if tally.exact else "about ") + listed(parts) + twice


def _name(version: Version) -> str:
    return release_name((version.service_name, version.service_version))


def _on_releases(tally: Tally, versions: Sequence[Version]) -> str:
    failing = [each for each in versions if each.failed]
    if not any(each.service_name for each in failing):
        return ""
    if len(failing) == 1:
        # With no known cause, some of the messages may have been with a consumer that recorded nothing.
        messages, definition = tally.by_work_status.total(), _definition(tally)
        known = definition is not None and definition.effect != "impact"
        return f", {'all ' if known and 1 < messages <= failing[0].failed else ''}on {_name(failing[0])}"
    if failing[0].failed >= 4 * sum(each.failed for each in failing[1:]):
        return f", mostly on {_name(failing[0])}"
    return f", on {listed([_name(each) for each in failing]) if len(failing) <= 3 else 'several releases'}"


def next_step_of(tally: Tally, versions: Sequence[Version]) -> str:
    leading = _definition(tally)
    losing = [DEFINITIONS[code] for code in sorted(tally.losing_findings)]
    advice = [leading.advice if leading else _REDELIVERED_ADVICE, *(each.advice for each in losing)]
    if tally.error_location:
        advice.insert(0, f"It was last raised at {tally.error_location}.")
    sentences = [_about_release(tally, versions), *advice, *_about_work(tally)]
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _percent(version: Version) -> str:
    share = version.failed / version.deliveries
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _about_release(tally: Tally, versions: Sequence[Version]) -> str:
    """Points at a release, if the records set it apart from another of the same service."""
    worst = versions[0] if versions and versions[0].failed > 1 else None
    if worst is None or not worst.service_version:
        return ""
    others = [each for each in versions[1:] if each.service_name == worst.service_name]
    for other in sorted(others, key=lambda each: -each.deliveries):
        # With one more failure, so that a release with none in a few deliveries is not taken for sound.
        share = (other.failed + 1) / other.deliveries
        if other.deliveries >= _MIN_COMPARED and worst.failed / worst.deliveries >= _STANDS_OUT * share:
            return (
                f"On {_name(worst)}, {_percent(worst)} of {attempts_noun(tally)} failed in this way, "
                f"against {_percent(other)} on {_name(other)}. If it is still running, consider replacing it."
            )
    role = "producer" if is_about_sends(tally) else "consumer"
    began = {
        client.service_version: client.first_seen
        for client in tally.context.facts(tally.queue).clients
        if (client.role, client.service_name) == (role, worst.service_name)
    }
    released = began.get(worst.service_version, 0)
    is_new = min(began.values(), default=0) < released <= tally.first_failed <= released + _SOON_AFTER_RELEASE
    if is_new and not any(each.failed for each in versions[1:]):
        return f"It began {elapsed(released, tally.first_failed)} after {_name(worst)} was first seen."
    return ""


def _about_work(tally: Tally) -> Iterator[str]:
    counts = tally.by_work_status
    if dead := counts["dead_lettered"]:
        queues = f" from {listed(sorted(tally.dead_letter_queues))}" if tally.dead_letter_queues else ""
        if done := tally.succeeded_dead_letters:
            yield (
                f"Do not redrive{queues} blindly: {done:,} of {counted(dead, 'dead letter')} "
                f"{'has' if done == 1 else 'have'} already succeeded, and would run again."
            )
        else:
            yield f"Once it is fixed, redrive {counted(dead, 'dead letter')}{queues}."
    if tally.left_unseen:
        where = listed(sorted(tally.dead_letter_queues) or ["the dead-letter queue"])
        left = counted(tally.left_unseen, "message has", "messages have")
        yield f"{left} left {where} with no known copy, by a redrive, a purge or an unrecorded delete."
    if tally.lacks_fingerprints:
        yield SET_HASH_KEY
    if lost := counts["lost"]:
        yield f"SQS will not retry {counted(lost, 'lost message')}: send that work again if it still matters."
    if tally.succeeded_twice:
        yield f"Check the effects of {counted(tally.succeeded_twice, 'message')} that succeeded twice."
    if tally.possible:
        yield (
            f"For {counted(tally.possible, 'message')}, only stock OpenTelemetry spans show the failure: "
            "look in their traces, and in the dead-letter queue if there is one."
        )
    if tally.blocked:
        yield "A blocked FIFO group moves on once its first message is deleted or dead-lettered."
