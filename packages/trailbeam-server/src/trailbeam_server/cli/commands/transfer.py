"""`trailbeam export` and `trailbeam import`: chosen messages as OTLP JSON."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from .. import options
from ..client import DEFAULT_ENDPOINT, Client, Json, Refusal
from ..render.formats import print_json
from ..render.text import count, remark
from .documents import read_documents, read_text

IDS_PER_REQUEST = 100
SPANS_PER_REQUEST = 500
ADVICE = "use a file that `trailbeam export` wrote"


class _Scope(msgspec.Struct):
    name: str = ""


class _ScopeSpans(msgspec.Struct):
    scope: _Scope = msgspec.field(default_factory=_Scope)
    spans: list[dict[str, Any]] = []


class _ResourceSpans(msgspec.Struct, rename="camel"):
    resource: dict[str, Any] = {}
    scope_spans: list[_ScopeSpans] = []


class _Request(msgspec.Struct, rename="camel"):
    resource_spans: list[_ResourceSpans]


def _exported(client: Client, ids: list[str]) -> list[Json]:
    """Fetch the messages' spans, halving any request that names too many messages or spans."""
    if len(ids) <= IDS_PER_REQUEST:
        try:
            return list(client.get("/api/export", {"message_id": ids})["resourceSpans"])
        except Refusal as refusal:
            if refusal.status != 400:
                raise
    if len(ids) == 1:
        return _exported_in_pages(client, ids[0])
    half = len(ids) // 2
    return _exported(client, ids[:half]) + _exported(client, ids[half:])


def _exported_in_pages(client: Client, message_id: str) -> list[Json]:
    resources: list[Json] = []
    offset = 0
    while page := client.get("/api/export", {"message_id": message_id, "offset": offset})["resourceSpans"]:
        resources += page
        offset += sum(len(scope["spans"]) for resource in page for scope in resource["scopeSpans"])
    return resources


def _write_privately(path: Path, text: str) -> None:
    """Write a file that only its owner can read, because spans hold business keys."""
    with open(path, "w", opener=partial(os.open, mode=0o600)) as file:
        # A file that already exists keeps its mode. A device, such as /dev/stdout, is not ours to change.
        if path.is_file():
            path.chmod(0o600)
        file.write(text)


def export(
    message_ids: Annotated[
        list[str], typer.Argument(metavar="MESSAGE_ID...", help="A lone - reads them from standard input.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to the terminal.")
    ] = None,
    team: options.Team = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """Write messages' spans as OTLP JSON, to attach to a ticket."""
    given = read_text("-").splitlines() if message_ids == ["-"] else message_ids
    ids = list(dict.fromkeys(filter(None, map(str.strip, given))))
    if not ids:
        raise typer.TyperException("no message ID was given")
    with Client(endpoint, token, team) as client:
        resources = _exported(client, ids)
    if output is None or str(output) == "-":
        print_json({"resourceSpans": resources})
        return
    try:
        _write_privately(output, json.dumps({"resourceSpans": resources}) + "\n")
    except OSError as error:
        raise typer.TyperException(f"cannot write {output}: {error.strerror}") from None
    remark(f"Wrote {count(len(ids), 'message')} to {output}")


def _pieces(label: str, document: object) -> list[_ResourceSpans]:
    """Return the document's Trailbeam spans, split into pieces that each fit one request."""
    try:
        request = msgspec.convert(document, _Request)
    except msgspec.ValidationError as error:
        raise typer.TyperException(f"{label} is not OTLP JSON ({error}); {ADVICE}") from None
    return [
        _ResourceSpans(
            resource.resource, [_ScopeSpans(scope.scope, scope.spans[at : at + SPANS_PER_REQUEST])]
        )
        for resource in request.resource_spans
        for scope in resource.scope_spans
        if scope.scope.name.partition(".")[0] == "trailbeam"
        for at in range(0, len(scope.spans), SPANS_PER_REQUEST)
    ]


def _size(piece: _ResourceSpans) -> int:
    return len(piece.scope_spans[0].spans)


def _requests(pieces: list[_ResourceSpans]) -> Iterator[bytes]:
    batch: list[_ResourceSpans] = []
    spans = 0
    for piece in pieces:
        batch.append(piece)
        spans += _size(piece)
        if spans >= SPANS_PER_REQUEST or piece is pieces[-1]:
            yield json.dumps(msgspec.to_builtins(_Request(batch))).encode()
            batch, spans = [], 0


def import_(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Without one, standard input.")
    ] = None,
    endpoint: options.Endpoint = DEFAULT_ENDPOINT,
    token: options.Token = None,
) -> None:
    """Load what `trailbeam export` wrote. Loading it twice changes nothing."""
    pieces = [piece for found in read_documents(files, ADVICE) for piece in _pieces(*found)]
    if not pieces:
        raise typer.TyperException(f"found no Trailbeam spans; {ADVICE}")
    with Client(endpoint, token, None) as client:
        answers = [client.post("/v1/traces", body).get("partialSuccess", {}) for body in _requests(pieces)]
    total = sum(map(_size, pieces))
    if rejected := sum(int(answer.get("rejectedSpans", 0)) for answer in answers):
        cause = next(answer["errorMessage"] for answer in answers if answer.get("errorMessage"))
        raise typer.TyperException(f"imported {total - rejected:,} of {count(total, 'span')}: {cause}")
    print(f"Imported {count(total, 'span')}.")
