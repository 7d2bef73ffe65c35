"""`trailbeam backup`, `forget` and `rebuild`. They open the store directly, and work while a server runs."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from trailbeam_server.store import (
    Forgotten,
    StoreError,
    UnavailableError,
    back_up,
    postgres_url,
)
from trailbeam_server.timeline.model.hashed_tags import BUILT_IN_HASH_KEY, key_id_of, tag_variants

from ..render.text import count, printable, remark
from .stores import DEFAULT_DB, Db, opened

_REWRITING = "Rewriting the store's file. A running server refuses spans until that is done."
_VACUUMING = (
    "Vacuuming. PostgreSQL keeps erased bytes in free space, its WAL and backups until it reuses them."
)


def backup(
    target: Annotated[
        Path, typer.Argument(metavar="FILE", help="The file to write, or a folder for a timestamped one.")
    ],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")] = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Copy the store as of this moment, and check the copy."""
    source, target = Path(db).expanduser(), target.expanduser()
    if target.is_dir():
        target /= time.strftime("trailbeam-%Y%m%dT%H%M%SZ.db", time.gmtime())
    try:
        if postgres_url(db):
            raise StoreError("backup copies a SQLite store; for PostgreSQL use pg_dump, or your snapshots")
        messages = back_up(source, target, overwrite)
    except StoreError as error:
        raise typer.TyperException(str(error)) from None
    size = f"{target.stat().st_size / 1e6:,.1f} MB"
    print(printable(f"Copied {count(messages, 'message')} to {target} ({size}), and checked the copy."))


def forget(
    tag: Annotated[
        list[str], typer.Option(metavar="KEY=VALUE", help="Also matches its hash. May be repeated.")
    ],
    team: Annotated[list[str] | None, typer.Option(metavar="NAME", help="[default: every team]")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    rewrite: Annotated[
        bool, typer.Option(help="Rewrite the file, so that no erased byte is left. Ingest waits meanwhile.")
    ] = True,
    db: Db = DEFAULT_DB,
) -> None:
    """Erase every message, receipt, publish and trace that has a tag, such as one customer's."""
    pairs = [_parse_tag(typed) for typed in tag]
    hash_key = os.environ.get("TRAILBEAM_HASH_KEY") or None
    teams = sorted({name.strip().lower() for typed in team or () for name in typed.split(",")})
    reasons = []
    with opened(db) as store:
        if unknown := set(teams) - set(store.teams()):
            raise typer.TyperException(f"the store has no records of team {', '.join(sorted(unknown))}")
        for key, value in pairs:
            found = store.forget(key, tag_variants(value, hash_key), teams, dry_run)
            print(
                printable(
                    f"{'Would erase' if dry_run else 'Erased'} {_describe(found)} with {key}={value.strip()}."
                )
            )
            reasons += _reasons_incomplete(found, key, hash_key)
        if rewrite and not dry_run:
            remark(_VACUUMING if postgres_url(db) else _REWRITING)
            try:
                store.scrub()
            except UnavailableError as error:
                reasons.append(f"erased bytes are still in the file, because {error}; run this again")
    if reasons:
        raise typer.TyperException("; and ".join(dict.fromkeys(reasons)))


def _parse_tag(typed: str) -> tuple[str, str]:
    key, _, value = typed.partition("=")
    if not key.strip() or not value.strip():
        raise typer.BadParameter("write KEY=VALUE, such as customer_id=4711", param_hint="--tag")
    return key.strip(), value


def _describe(found: Forgotten) -> str:
    text = f"{count(found.messages, 'message')} ({count(found.spans, 'span')})"
    text += (
        f" and {found.publishes:,} publish{'' if found.publishes == 1 else 'es'}" if found.publishes else ""
    )
    text += f" and {count(found.receipts, 'receipt')}" if found.receipts else ""
    text += f" and {count(len(found.traces), 'trace')}" if found.traces else ""
    return text + (f" and {count(found.other_spans, 'span')} of no message" if found.other_spans else "")


def _reasons_incomplete(found: Forgotten, key: str, hash_key: str | None) -> list[str]:
    """Returns the reasons why some records with the tag may remain."""
    reasons = []
    if found.key_variants - {key}:
        others = ", ".join(sorted(found.key_variants - {key}))
        reasons.append(f"tags spelt {others} were left alone; repeat this with that spelling")
    if other_keys := found.key_ids - {key_id_of(each) for each in (BUILT_IN_HASH_KEY, hash_key) if each}:
        reasons.append(
            f"values of {key} that were hashed with another key ({', '.join(sorted(other_keys))}) could not "
            "be compared; repeat this with that key in TRAILBEAM_HASH_KEY"
        )
    return reasons


def rebuild(db: Db = DEFAULT_DB) -> None:
    """Derive lists, links and counts again from the stored spans. Ingest waits meanwhile."""
    with opened(db) as store:
        done = store.rebuild()
    print(f"Rebuilt {count(done.messages, 'message')} from {count(done.spans, 'span')}.")
