"""Fetches a trace for `traces get`, and chooses which spans of a large one to show."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import typer

from ..client import Client, Json

MAX_UNFOLDED = 80
MAX_OF_A_KIND = 8
MAX_ANCESTORS = 8
MAX_LOGS = 20
MAX_FULL_ATTEMPTS = 200  # each request for values makes the server read the whole trace
PATHS_PER_REQUEST = 8
LOGS_PER_REQUEST = 200


@dataclass
class FetchedTrace:
    trace: Json
    full: bool
    everything: bool
    shown: list[int] = field(default_factory=list)  # indexes into the trace's spans
    narrowed: bool = False
    steps: dict[str, Json] = field(default_factory=dict)  # by path
    values: dict[tuple[str, int, str], Json] = field(default_factory=dict)  # by path, attempt and slot
    origins: list[Json] = field(default_factory=list)  # groups of errors with no failure beneath
    logs: list[Json] = field(default_factory=list)

    def as_json(self) -> Json:
        spans = [self.trace["spans"][index] for index in self.shown]
        paths = {span.get("step_path") for span in spans}
        steps = [step for path, step in self.steps.items() if path in paths]
        values = {"values": list(self.values.values())} if self.full else {}
        return self.trace | {"spans": spans, "steps": steps, "logs": self.logs} | values


def _failed_or_open(span: Json) -> bool:
    return bool(span["status"] == "error" or span.get("in_flight"))


def _mentions(span: Json, text: str) -> bool:
    fields = [span["span_id"], span["name"], span["service"], span.get("status_message", "")]
    return any(text in str(each).casefold() for each in (*fields, *span["attributes"].values()))


def _worth_showing(spans: list[Json], candidates: list[int], origins: list[Json]) -> set[int]:
    """Choose the first and last spans, the origins of failures, the innermost open calls and the slowest."""
    began = {group["span_ids"][0] for group in origins[:MAX_OF_A_KIND]}
    failed = [index for index in candidates if spans[index]["status"] == "error"]
    still_open = [index for index in candidates if spans[index].get("in_flight")]
    return {
        *candidates[:MAX_OF_A_KIND],
        *candidates[-2:],
        *(index for index in failed if spans[index]["span_id"] in began),
        *failed[:3],
        *failed[-3:],
        *sorted(still_open, key=lambda index: -spans[index]["depth"])[:MAX_OF_A_KIND],
        *sorted(candidates, key=lambda index: -spans[index]["duration_ns"])[:MAX_OF_A_KIND],
    }


def _with_ancestors(spans: list[Json], chosen: set[int]) -> list[int]:
    """Add the ancestors of the chosen spans. `spans` must be in depth-first order."""
    shown: set[int] = set()
    above: list[int] = []
    for index, span in enumerate(spans):
        above[span["depth"] :] = [index]
        if index in chosen:
            shown.update(above[:1], above[-MAX_ANCESTORS - 1 :])
    return sorted(shown)


def _fetch_values(client: Client, path: str, fetched: FetchedTrace, spans: Iterable[Json]) -> None:
    attempts = {(span["step_path"], span["attempt"]) for span in spans if "step_path" in span}
    wanted = [
        (step["path"], attempt["attempt"])
        for step in fetched.steps.values()
        for attempt in step["attempts"]
        if (step["path"], attempt["attempt"]) in attempts
        and any(slot["state"] == "stored" for slot in attempt.get("slots", {}).values())
    ]
    if len(wanted) > MAX_FULL_ATTEMPTS:
        raise typer.TyperException(
            f"--full reads the values of at most {MAX_FULL_ATTEMPTS} attempts, and {len(wanted):,} have some;"
            " choose with --match or --errors"
        )

    def fetch(parameters: Json) -> None:
        for value in client.get(f"{path}/values", parameters)["values"]:
            fetched.values[value["path"], value["attempt"], value["slot"]] = value

    paths = list(dict.fromkeys(step_path for step_path, _ in wanted))
    for at in range(0, len(paths), PATHS_PER_REQUEST):
        fetch({"path": paths[at : at + PATHS_PER_REQUEST]})
    # The server returns only a step's latest attempts, so older ones are fetched by number.
    for step_path, number in sorted(set(wanted) - {key[:2] for key in fetched.values}):
        fetch({"path": step_path, "attempt": number})


def fetch_trace(
    client: Client, trace_id: str, match: str | None, errors: bool, full: bool, everything: bool
) -> FetchedTrace:
    trace = client.trace(trace_id)
    path, spans = f"/api/traces/{trace['trace_id']}", trace["spans"]
    fetched = FetchedTrace(trace, full, everything, narrowed=bool(match or errors))
    if trace["error_count"]:
        fetched.origins = [group for group in client.get(f"{path}/errors")["groups"] if group["origin"]]
    if trace["step_count"]:
        fetched.steps = {
            step["path"]: step for step in client.listing(f"{path}/steps", "steps", {}, None)["steps"]
        }
    if trace["log_count"]:
        most = None if everything else MAX_LOGS
        fetched.logs = client.listing(f"{path}/logs", "logs", {}, most, LOGS_PER_REQUEST)["logs"]
    if fetched.origins and len(fetched.logs) < trace["log_count"]:
        failed = [group["span_ids"][-1] for group in fetched.origins[:MAX_OF_A_KIND]]
        latest = client.get(f"{path}/logs", {"span_id": failed, "sort": "newest", "limit": MAX_LOGS})
        fetched.logs += [log for log in reversed(latest["logs"]) if log not in fetched.logs]
    text = (match or "").strip().casefold()
    candidates = [
        index
        for index, span in enumerate(spans)
        if (not errors or _failed_or_open(span)) and (not text or _mentions(span, text))
    ]
    folds = len(candidates) > MAX_UNFOLDED and not everything
    fetched.shown = _with_ancestors(
        spans, _worth_showing(spans, candidates, fetched.origins) if folds else set(candidates)
    )
    if full:
        _fetch_values(client, path, fetched, (spans[index] for index in fetched.shown))
    return fetched
