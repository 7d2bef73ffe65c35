"""Turns a problem's tally into its severity and status, and builds the answer."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from trailbeam_server.timeline.findings import Release, problem_id
from trailbeam_server.timeline.findings.phrases import counted, elapsed
from trailbeam_server.timeline.model.times import DAY, iso
from trailbeam_server.timeline.rules.work import WORST_FIRST

from . import wording
from .answers import Problem, Severity, Version
from .tally import MINUTE, Tally, recent_starts

# A problem is a warning when one in this many recent deliveries fails, out of at least so many.
FAILING_ONE_IN = 5
MIN_DELIVERIES = 20

# Counts the queue's deliveries between two times, by release. For `sends_failing` it counts sends.
Traffic = Callable[[int, int], Counter[Release]]


class _Verdict(NamedTuple):
    severity: Severity
    reason: str


def problem_from(tally: Tally, traffic: Traffic) -> Problem:
    context, queue, now = tally.context, tally.queue, tally.context.now
    open_because = _why_open(tally)
    # Harm that was done over a day ago does not make today's failures more severe.
    severity, reason = _severity(tally, traffic, since=now - DAY if open_because else 0)
    reason += f" {open_because or f'It last happened {elapsed(tally.last_failed, now)} ago.'}"
    by_work_status = {status: tally.by_work_status[status] for status in WORST_FIRST}
    by_work_status = {status: number for status, number in by_work_status.items() if number}
    versions = _versions(tally, traffic)
    return Problem(
        id=problem_id(context.team, queue, tally.cause),
        team=context.team,
        code=tally.cause.code,
        error_type=tally.cause.error_type,
        error_location=tally.error_location,
        queue=queue.name,
        region=queue.region or None,
        account=queue.account or None,
        dead_letter_queues=sorted(tally.dead_letter_queues),
        title=wording.title_of(tally, versions, is_open=bool(open_because)),
        next_step=wording.next_step_of(tally, versions),
        severity=severity,
        status="open" if open_because else "resolved",
        messages=tally.by_work_status.total(),
        by_work_status=by_work_status,
        succeeded_twice=tally.succeeded_twice,
        possible=tally.possible,
        last_seen_failing=tally.last_seen_failing,
        succeeded_dead_letters=tally.succeeded_dead_letters,
        redriven=tally.redriven.total(),
        redriven_by_work_status={
            status: tally.redriven[status] for status in WORST_FIRST if tally.redriven[status]
        },
        blocked=tally.blocked,
        exact=tally.exact,
        as_of=iso(now),
        first_seen=iso(tally.first_failed),
        last_seen=iso(tally.last_failed),
        versions=versions,
        display=wording.display_of(
            wording.cause_of(tally),
            severity,
            "open" if open_because else "resolved",
            reason,
            by_work_status,
            tally.only_deleted,
            tally.probable_dead_letters > 0,
            wording.about_redrive(tally),
            tally.is_only_possible,
        ),
    )


def as_ignored(problem: Problem, until: int | None) -> Problem:
    display = replace(problem.display, status=wording.STATUSES["ignored"])
    ignored_until = None if until is None else iso(until)
    return replace(problem, status="ignored", ignored_until=ignored_until, display=display)


def _why_open(tally: Tally) -> str | None:
    counts, now = tally.by_work_status, tally.context.now
    if counts["failing"] or counts["dead_lettered"]:
        return "It stays open while any of its messages is failing or dead-lettered."
    if counts["lost"] and tally.last_lost > now - DAY:
        return "It stays open for 24 hours after a loss."
    if tally.blocked:
        return "It stays open while it blocks a FIFO group."
    if tally.last_noticed > now - tally.stuck_after:
        return f"It stays open until it has not happened for {elapsed(0, tally.stuck_after)}."
    return None


def _severity(tally: Tally, traffic: Traffic, since: int) -> _Verdict:
    counts, now = tally.by_work_status, tally.context.now
    if tally.last_lost > since:
        return _Verdict("critical", "Work was lost.")
    if counts["dead_lettered"]:
        probably = "probably " if tally.probable_dead_letters == counts["dead_lettered"] else ""
        return _Verdict("critical", f"Work is {probably}in a dead-letter queue.")
    if tally.blocked_since <= now - tally.stuck_after:
        waiting = counted(tally.blocked, "message waits", "messages wait")
        return _Verdict("critical", f"{waiting} in FIFO groups that it blocks.")
    if tally.last_repeated > since:
        return _Verdict("warning", "Work was done twice.")
    if tally.last_refused > since:
        return _Verdict("warning", "SQS refused work, which is lost unless the producer sent it again.")
    if tally.failing_since <= now - tally.stuck_after:
        return _Verdict("warning", f"A message has kept failing for {elapsed(tally.failing_since, now)}.")
    if share := _high_failure_share(tally, traffic):
        return _Verdict("warning", share)
    if counts["lost"]:
        return _Verdict("info", "No work is known to have been lost to it in the last 24 hours.")
    return _Verdict("info", "No work is known to be lost, dead-lettered or stalled by it.")


def _high_failure_share(tally: Tally, traffic: Traffic) -> str | None:
    """Looks at each release as well as at the whole queue, so that a small canary is not drowned out."""
    now = tally.context.now
    for start in recent_starts(now):
        failed = {
            release: count for (since, release), count in tally.recent_failures.items() if since == start
        }
        if sum(failed.values()) * FAILING_ONE_IN < MIN_DELIVERIES:
            continue
        totals = traffic(start, now)
        shares = [("", sum(failed.values()), totals.total())]
        shares += [(f" on {wording.release_name(each)}", failed[each], totals[each]) for each in failed]
        for where, failures, total in shares:
            if total >= MIN_DELIVERIES and failures * FAILING_ONE_IN >= total:
                return (
                    f"At least {min(failures, total):,} of {total:,} recent {wording.attempts_noun(tally)}"
                    f"{where} failed in this way."
                )
    return None


def _versions(tally: Tally, traffic: Traffic) -> list[Version]:
    # A delivery is counted at its receive, which comes a little before its failure.
    totals = traffic(tally.first_failed - MINUTE, tally.last_failed + tally.stuck_after)
    failed = tally.failed_on
    versions = [
        Version(*release, max(totals[release], failed[release]), failed[release])
        for release in +totals | +failed
    ]
    return sorted(
        versions,
        key=lambda each: (
            -each.failed,
            -each.deliveries,
            each.service_name or "",
            each.service_version or "",
        ),
    )
