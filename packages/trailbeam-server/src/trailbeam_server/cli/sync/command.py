"""`trailbeam sync`: its options, and the loop of `--every`."""

import json
import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from trailbeam_server import param_types

from .. import options
from ..client import DEFAULT_ENDPOINT, Client
from ..render.text import printable, remark
from .policy import POLICY
from .selection import Selection, region_of, regions_of

if TYPE_CHECKING:
    from .aws import Aws
    from .round import Outcome

_EVERY = param_types.seconds(1, 86_400)


def sync(
    every: Annotated[
        str | None,
        typer.Option("--every", metavar="DURATION", help="Keep running, and read this often, such as 60s."),
    ] = None,
    region: Annotated[
        list[str] | None,
        typer.Option("--region", metavar="REGION", help="Repeatable. By default, your configured region."),
    ] = None,
    profile: Annotated[str | None, typer.Option("--profile", metavar="NAME", help="An AWS profile.")] = None,
    queues: Annotated[
        list[str] | None,
        typer.Option(
            "--queues", metavar="PATTERNS", help="Names, URLs, ARNs or patterns, such as 'orders*,!*-test'."
        ),
    ] = None,
    print_policy: Annotated[
        bool, typer.Option("--print-policy", help="Print the IAM policy that it needs, and stop.")
    ] = False,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """Read your queues' settings and depth from AWS.

    It also reads their redrives, Lambda mappings, pipes, SNS subscriptions and EventBridge rules. It uses
    your usual AWS credentials, makes only read-only calls, and never receives a message.
    """
    if print_policy:
        print(json.dumps(POLICY, indent=2))
        return
    try:
        every_s = None if every is None else _EVERY.parse(every.strip())
    except ValueError as error:
        raise typer.BadParameter(f"it must be {error}", param_hint="--every") from None
    regions, selection = regions_of(region or ()), Selection.parse(queues or ())
    with Client(endpoint, token, None) as client:
        syncer = _Syncer(client, (profile or "").strip() or None, regions, selection)
        try:
            if every_s is not None:
                syncer.repeat(every_s)
            elif syncer.once(0).failures:
                raise typer.Exit(1)
        finally:
            syncer.close()


class _Syncer:
    def __init__(
        self, client: Client, profile: str | None, regions: Sequence[str], selection: Selection
    ) -> None:
        self._client, self._profile, self._regions, self._selection = client, profile, regions, selection
        self._aws: Aws | None = None
        self._last: Outcome | None = None

    def repeat(self, every_s: float) -> None:
        took_s = 0.0
        while True:
            began = time.monotonic()
            self.once(math.ceil(max(every_s, took_s)))
            took_s = time.monotonic() - began
            time.sleep(max(0, every_s - took_s))

    def once(self, interval_s: int) -> "Outcome":
        """Runs one round, and prints its outcome unless that is the same as the last."""
        # `trailbeam --help` imports this module, and should not wait for botocore.
        from .aws import Aws
        from .poster import Poster
        from .round import Outcome, Round

        try:
            aws = self._aws = self._aws or Aws(self._profile)
            poster = Poster(self._client, interval_s)
            aws.begin_round()
            outcome = Round(aws, poster, self._selection, self._progress).run(self._chosen_regions(aws))
        except typer.TyperException as error:
            outcome = Outcome(failures=[error.format_message()])
        if outcome.failures:
            # A new session reads the credentials again, which the user may have renewed.
            self.close()
        if outcome != self._last:
            for summary in outcome.summaries:
                print(printable(summary), flush=True)
            for warning in outcome.warnings:
                remark(f"trailbeam: {warning}")
            for failure in outcome.failures:
                remark(f"trailbeam: {failure}{' (it keeps trying)' if interval_s else ''}")
        self._last = outcome
        return outcome

    def _progress(self, line: str) -> None:
        if self._last is None or self._last.failures:
            remark(line)

    def _chosen_regions(self, aws: "Aws") -> list[str]:
        """Returns those of `--region` or else the configured one, and those of pasted URLs and ARNs."""
        regions, wanted = list(self._regions), self._selection.wanted
        if not regions and not all(each.region for each in wanted):
            if not (default := aws.default_region()):
                raise typer.TyperException("no AWS region is configured; pass --region, such as eu-west-1")
            regions = [region_of(default, "the configured region")]
        pasted = [region_of(each.region, "--queues") for each in wanted if each.region]
        return list(dict.fromkeys(regions + pasted))

    def close(self) -> None:
        if self._aws:
            self._aws.close()
        self._aws = None
