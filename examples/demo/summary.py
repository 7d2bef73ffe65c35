"""What the demo prints."""

import os
import sys
from pathlib import Path

from .catalog import EXAMPLES
from .history import LABEL, Shop
from .history.story import BAD_VERSION
from .stage import LIVE_QUEUE, Stage

DEFAULT_PORT = 4318


def about_the_day(stage: Stage, shop: Shop) -> str:
    problems = stage.api.get("/api/problems", params={"status": "open,resolved"}).raise_for_status()
    ids = {(each["queue"], each["kind"]): each["id"] for each in problems.json()["problems"]}
    done = sum(copy.deleted for copy in shop.redriven)
    redrive = f"{len(shop.redriven)} redriven: {done} done, {len(shop.redriven) - done} dead again"
    stories = [
        (f"A bad release, billing {BAD_VERSION}. {redrive}", shop.payments, "incident"),
        (f"A Lambda function lost {shop.lost_emails} emails", shop.emails, "incident"),
        (f"{shop.packed_twice} orders were packed twice", shop.packing, "incident"),
        ("A risk: dead letters expire too soon", shop.payments, "risk"),
    ]
    lines = [
        f"A generated day of {shop.orders:,} orders is loaded. All that is named {LABEL}-* is made up.\n"
    ]
    lines += [f"  {text}\n    {stage.url}/problems/{ids[queue.name, kind]}" for text, queue, kind in stories]
    lines.append(f"  The day in charts\n    {stage.url}/queues/{shop.payments.name}?from=24h")
    return "\n".join(lines)


def commands(stage: Stage, *suggested: str) -> str:
    trailbeam = os.path.relpath(Path(sys.executable).with_name("trailbeam"))
    endpoint = "" if stage.url.endswith(f":{DEFAULT_PORT}") else f"TRAILBEAM_ENDPOINT={stage.url} "
    return "\n".join(f"  {endpoint}{trailbeam} {command}" for command in suggested)


def on_serving(stage: Stage, shop: Shop) -> str:
    return f"""
{about_the_day(stage, shop)}

In another terminal, try:

{commands(stage, "problems", f"journey {shop.redriven[0].order.id}")}

The rest is recorded from real programs on an SQS emulator: steady traffic
on {LIVE_QUEUE}, and {len(EXAMPLES)} examples that are still playing.

Trailbeam is serving at {stage.url} (Ctrl-C stops it)
"""


def on_played(stage: Stage) -> str:
    return f"""The examples have played; examples/README.md lists them. Try:

  {stage.url}/search?q=o-1042
{commands(stage, "journey o-2037", "traces list o-2042")}"""
