"""Serves a generated day, live traffic and the examples, until Ctrl-C."""

import argparse
import signal
import sys
import time

import httpx

from . import EXAMPLES, DemoError, Stage, history, open_stage, summary


def port_number(text: str) -> int:
    if not text.strip().isdecimal() or int(text) > 65535:
        sys.exit(f"demo: the port must be a number up to 65535, not {text!r}")
    return int(text)


def run(stage: Stage) -> None:
    print("Generating a day of history...", flush=True)
    stage.start_live_traffic()
    shop = history.generate()
    history.post(stage.api, shop)
    print(summary.on_serving(stage, shop), flush=True)
    try:
        stage.play(EXAMPLES)
        print(summary.on_played(stage), flush=True)
    except DemoError as error:
        print(f"demo: it is still serving, but {error}", file=sys.stderr)
    stage.keep_syncing()
    while True:
        history.post_depths(stage.api, shop)
        time.sleep(history.READING_INTERVAL_S)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.demo", description=__doc__)
    parser.add_argument(
        "--port", type=port_number, default=summary.DEFAULT_PORT, help="0 takes any free port"
    )
    port = parser.parse_args().port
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
            run(stage)
    except DemoError as error:
        sys.exit(f"demo: {error}")
    except httpx.HTTPError as error:
        sys.exit(f"demo: a request to its server failed: {error}")


main()
