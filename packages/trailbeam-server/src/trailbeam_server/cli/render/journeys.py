"""A journey as an indented tree."""

from collections import Counter

from ..client import Json
from .caveats import print_caveats
from .summaries import few_tags_of, tags_of
from .text import TONES, Console, Piece, ago, count, label_piece

# Deeper nodes are not indented further, since a task that retries itself can be hundreds deep.
MAX_DEPTH = 6
MAX_UNFOLDED = 30
ALWAYS_SHOWN = 10


def _needs_attention(node: Json) -> bool:
    return node["type"] == "missing" or node["work_status"] not in ("done", "pending", "discarded")


def _shown(nodes: list[Json]) -> list[Json]:
    """Returns the first few nodes, and every one that needs attention, each with its nearest ancestors."""
    by_id = {node["id"]: node for node in nodes}
    kept = {node["id"] for node in nodes[:ALWAYS_SHOWN]}
    for node in nodes:
        above = node if _needs_attention(node) else None
        while above and above["id"] not in kept:
            kept.add(above["id"])
            above = by_id.get(above["parent"])
    return [node for node in nodes if node["id"] in kept]


def _new_tags(node: Json, parent: Json | None) -> list[Json]:
    """Returns the tags that say something that the parent's line does not."""
    if parent is None:
        return list(node["tags"])
    return [tag for tag in node["tags"] if tag not in parent["tags"] and tag["value"] != parent["id"]]


def _print_node(console: Console, node: Json, parent: Json | None, stem: str, is_last: bool) -> None:
    display = node["display"]
    is_proven = node["certainty"] == "proven" and node["type"] != "missing"
    elbow = "" if parent is None else ("`" if is_last else "|") + ("-- " if is_proven else ".. ")
    under = stem + ("" if parent is None else "    " if is_last else "|   ") + "  "
    detail = f", {display['detail']}" if display.get("detail") else ""
    title = display["title"], TONES[display["tone"]] if node["type"] == "missing" else "bold"
    status: list[Piece | str] = (
        [] if display["title"].startswith(display["label"]) else [": ", label_piece(display)]
    )
    console.line((stem + elbow, "dim"), title, *status, detail)
    facts = [display.get("link")]
    if node["type"] != "missing":
        tags = few_tags_of(node | {"tags": _new_tags(node, parent)})
        facts = [node["id"], node["time"] and ago(node["time"]), *facts, " ".join(tags)]
    if node["depth"] > MAX_DEPTH:
        facts.append(f"after {node['parent']}")
    lines = [("; ".join(filter(None, facts)), "dim")]
    if not (node["type"] == "message" and node["work_status"] == "done"):
        lines.append((node["reason"], ""))
    if node["filter_policy"]:
        name = "Event pattern" if parent and parent["destination_type"] == "bus" else "Filter policy"
        lines.append((f"{name}: {' '.join(node['filter_policy'].split())}", "finding"))
        lines.append((f"Publish's tags: {' '.join(tags_of(node)) or 'none'}", "finding"))
    if node["problem_id"]:
        lines.append((f"trailbeam problems {node['problem_id']}", "dim"))
    for text, style in lines:
        if text:
            console.paragraph(text, style, hang=under)


def _print_tree(console: Console, nodes: list[Json], everything: bool) -> None:
    shown = nodes if everything or len(nodes) <= MAX_UNFOLDED else _shown(nodes)
    by_id = {node["id"]: node for node in shown}
    last_children = {node["parent"]: node["id"] for node in shown}
    has_teams = len({node["team"] for node in nodes}) > 1
    stems: list[str] = []  # what each ancestor below the root adds to the start of a line
    for node in shown:
        depth, is_last = min(node["depth"], MAX_DEPTH), last_children[node["parent"]] == node["id"]
        del stems[max(0, depth - 1) :]
        if not depth:
            console.line()
            if has_teams:
                console.line((f"Team {node['team']}", "dim"))
        _print_node(console, node, by_id.get(node["parent"]), "".join(stems), is_last)
        if depth:
            stems.append("    " if is_last else "|   ")
    if hidden := Counter(node["display"]["label"] for node in nodes if node["id"] not in by_id):
        tally = ", ".join(f"{label}: {number:,}" for label, number in hidden.most_common())
        console.line()
        console.paragraph(f"And {hidden.total():,} more ({tally}); --all prints them.", "dim")


def print_journey(console: Console, answer: Json, everything: bool) -> None:
    console.paragraph(answer["answer"], "bold")
    _print_tree(console, answer["nodes"], everything)
    if answer["truncated"] or answer["caveats"]:
        console.line()
    if answer["truncated"]:
        shown = count(len(answer["nodes"]), "node")
        console.paragraph(f"Only {shown} were examined. `trailbeam find` lists a tag's messages.", "finding")
    print_caveats(console, answer["caveats"])
