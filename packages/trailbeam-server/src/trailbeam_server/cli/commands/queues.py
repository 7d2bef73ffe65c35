"""`trailbeam queues` and `trailbeam queues import`."""

import json
from typing import Annotated

import msgspec
import typer

from trailbeam_server.timeline.model.queue_facts import QueueSettings
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.response.queue_display import describe_settings

from .. import options
from ..client import DEFAULT_ENDPOINT, Client
from ..render.caveats import print_caveats
from ..render.formats import check_one_format, print_csv, print_json
from ..render.queues import print_queue_details, print_queue_tables
from ..render.text import Console, count, remark
from .aws_settings import ADVICE, ImportedSettings
from .documents import read_documents

app = typer.Typer()


@app.callback(invoke_without_command=True)
def queues(
    ctx: typer.Context,
    queue: options.Queue = None,
    since: options.Since = None,
    until: options.Until = None,
    as_json: options.AsJson = False,
    as_csv: options.AsCsv = False,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """Show each queue's figures, or one queue in full with --queue."""
    if ctx.invoked_subcommand:
        # Otherwise `queues --endpoint X import` would quietly write to another server.
        ctx.obj = {"endpoint": endpoint, "token": token, "queue": queue}
        return
    check_one_format(as_json, as_csv)
    with Client(endpoint, token, team) as client:
        asked = {"queue": queue, "from": since, "to": until, "series": str(as_json)}
        if as_csv:
            print_csv(client.csv_listing("/api/queues", asked, None))
            return
        answer = client.queues(asked)
    reports, console = answer["queues"], Console()
    if as_json:
        print_json(answer)
    elif not reports:
        unknown = [each for each in answer["caveats"] if each["code"] == "unknown_queue"]
        console.paragraph(
            unknown[0]["message"]
            if unknown
            else "No queue is recorded yet. `trailbeam sync` reads yours from AWS."
        )
        print_caveats(console, [each for each in answer["caveats"] if each not in unknown])
    else:
        print_queue_tables(console, answer)
        print_caveats(console, answer["caveats"])
        for report in reports if queue else ():
            print_queue_details(console, report)


def _typed_queue(typed: str) -> Queue:
    from trailbeam_server import param_types

    try:
        queue = param_types.queue(typed)
    except ValueError:
        queue = Queue("")
    if not (queue.region and queue.account):
        raise typer.BadParameter(
            "give the ARN, or a URL that has the region and account", param_hint="--queue"
        )
    return queue


@app.command("import")
def import_(
    ctx: typer.Context,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Without one, standard input.")
    ] = None,
    queue: Annotated[
        str | None,
        typer.Option(
            "--queue", "-q", metavar="QUEUE", help="The URL or ARN, for attributes with no QueueArn."
        ),
    ] = None,
    endpoint: Annotated[str | None, typer.Option("--endpoint", metavar="URL", help="The server.")] = None,
    token: Annotated[str | None, typer.Option("--token", metavar="TOKEN", help="If it needs one.")] = None,
) -> None:
    """Read queue settings from the AWS CLI's JSON, where `trailbeam sync` cannot have credentials.

    Takes what `aws sqs get-queue-attributes` and `aws lambda list-event-source-mappings` print.
    """
    queue = queue or ctx.obj["queue"]
    imported = ImportedSettings(_typed_queue(queue) if queue else None)
    for label, document in read_documents(files, ADVICE):
        imported.read(label, document)
    changes = [queue._asdict() | {"settings": settings} for queue, settings in imported.queues.items()]
    if changes:
        with Client(endpoint or ctx.obj["endpoint"], token or ctx.obj["token"], None) as client:
            client.post("/v1/queues", json.dumps({"queues": changes}).encode())
    console = Console()
    for change in changes:
        settings = describe_settings(msgspec.convert(change["settings"], QueueSettings))
        text = "; ".join(f"{setting.name} {setting.value}" for setting in settings)
        console.paragraph(text, lead=[(f"{change['name']}: ", "bold")], hang="  ")
    others = imported.other_sources
    skipped = f" Skipped {count(others, 'mapping')} not from SQS." if others else ""
    console.paragraph(f"Imported the settings of {count(len(changes), 'queue')}.{skipped}")
    for warning in imported.warnings():
        remark(warning)
