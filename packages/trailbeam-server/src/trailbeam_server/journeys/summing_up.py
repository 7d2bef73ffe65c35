"""Sums a journey up in a work status and one sentence."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from trailbeam_server.timeline.findings.phrases import capitalized, counted, listed
from trailbeam_server.timeline.response.caveats import Caveat
from trailbeam_server.timeline.response.labels import WORK_STATUSES, Display
from trailbeam_server.timeline.rules.work import WORST_FIRST

from .answers import Journey, Node
from .nodes import Entry, worst


def journey_of(entries: Sequence[Entry], truncated: bool, caveats: list[Caveat]) -> Journey:
    statuses = [each.node.work_status for each in entries if each.outcome and not each.assumed_filtered]
    # A branch that was left out may be worse than any that is shown.
    status = worst([*statuses, "unknown"] if truncated else statuses)
    display = WORK_STATUSES[status]
    if status == "done":
        only_deleted = any(each.only_deleted for each in entries)
        display = Display("Deleted" if only_deleted else display.label, "warn" if caveats else display.tone)
    clauses = _outcomes(entries)
    erased = [each.node for each in entries if each.node.details_erased]
    if erased:
        clauses.append("details erased")
        # A receipt does not say whether its consumer reported an outcome, or only deleted it.
        if status == "done":
            display = Display("Went through", display.tone)
    if truncated:
        clauses.append(f"only {len(entries):,} of its nodes were examined")
    if caveats:
        clauses.append("some records may be missing")
    beginning = _beginning(entries)
    if erased and len(entries) == 1 and status == "done":
        beginning, clauses[0] = "", f"1 message on {erased[0].destination} went through once"
    return Journey(
        answer=f"{capitalized(beginning)}{'; '.join(clauses)}.",
        work_status=status,
        display=display,
        caveats=caveats,
        nodes=[each.node for each in entries],
        truncated=truncated,
    )


def _where(node: Node) -> str:
    if node.destination_type == "queue":
        return node.destination
    return f"{node.destination_type} {node.destination}" if node.destination else f"a {node.destination_type}"


def _beginning(entries: Sequence[Entry]) -> str:
    roots = [each.node for each in entries if each.node.parent is None]
    if len(teams := sorted({root.team for root in roots})) > 1:
        return f"recorded separately by the teams {listed(teams)}: "
    if len(roots) > 1:
        return f"{len(roots):,} separate sends or publishes match: "
    [root] = roots
    if root.type == "publish" and not entries[0].failed:
        return f"published to {_where(root)}: "
    if root.type == "message":
        return f"{counted(sum(each.node.type == 'message' for each in entries), 'message')}: "
    again = "" if entries[0].outcome else ", and was made again"
    return f"the {'publish' if root.type == 'publish' else 'send'} failed{again}: "


def _outcomes(entries: Sequence[Entry]) -> list[str]:
    """Returns a clause for each outcome, worst first, that names where it happened."""
    places: defaultdict[str, Counter[str]] = defaultdict(Counter)
    ranked = sorted(
        entries, key=lambda each: (each.assumed_filtered, WORST_FIRST.index(each.node.work_status))
    )
    for each in ranked:
        if each.outcome:
            places[each.outcome][_where(each.node)] += 1
    return [
        f"{outcome} {listed([name if n == 1 else f'{name} ({n:,})' for name, n in sorted(counts.items())])}"
        for outcome, counts in places.items()
    ]
