"""Plays the examples, prints their timelines, and serves them until Ctrl-C."""

import argparse
import os
import signal
import sys
from pathlib import Path

from rich.console import Console

from trailbeam_server.cli import app

from . import EXAMPLES, DemoError, Stage, open_stage

DEFAULT_PORT = 4318


def port_number(text: str) -> int:
    if not text.strip().isdecimal() or int(text) > 65535:
        sys.exit(f"demo: the port must be a number up to 65535, not {text!r}")
    return int(text)


def show(stage: Stage, console: Console) -> None:
    os.environ.clear()
    os.environ.update(stage.env)
    for example in EXAMPLES:
        console.print()
        console.rule(f"{example.title}: examples/{example.script}", align="left")
        app(["show", stage.message_id(example)], standalone_mode=False)
        if example.missing_branch:
            console.print()
            console.rule("Another of its orders is never shipped", align="left")
            app(["journey", example.missing_branch], standalone_mode=False)


def suggest_commands(stage: Stage, console: Console) -> None:
    trailbeam = os.path.relpath(Path(sys.executable).with_name("trailbeam"))
    console.print()
    console.rule()
    console.print("In another terminal, try:\n")
    if not stage.url.endswith(f":{DEFAULT_PORT}"):
        console.print(f"  export TRAILBEAM_ENDPOINT={stage.url}")
    for command in ("find o-1042", "journey o-2037", "stuck", "duplicates", "queues", "traces list o-2042"):
        console.print(f"  {trailbeam} {command}")
    console.print(f"\nTrailbeam is serving at {stage.url} (Ctrl-C stops it)", style="bold")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.demo", description=__doc__)
    parser.add_argument("--port", type=port_number, default=DEFAULT_PORT, help="0 takes any free port")
    port = parser.parse_args().port
    console = Console(markup=False, highlight=False)
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def stop(*_: object) -> None:
        # A second Ctrl-C, or make passing the first one on, must not interrupt the clean-up.
        for number in stops:
            signal.signal(number, signal.SIG_IGN)
        sys.exit()

    for number in stops:
        signal.signal(number, stop)
    try:
        with open_stage(port) as stage:
            console.print(f"Playing {len(EXAMPLES)} examples against an SQS emulator...")
            stage.play(EXAMPLES)
            show(stage, console)
            suggest_commands(stage, console)
            signal.pause()
    except DemoError as error:
        sys.exit(f"demo: {error}")


main()
