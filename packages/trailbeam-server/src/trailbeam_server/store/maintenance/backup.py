"""Backs up a SQLite store as of one moment, while a server goes on writing to it."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from ..backends.sqlite import is_fresh
from ..errors import StoreError

_SQLITE_SUFFIXES = "", "-wal", "-shm", "-journal"
# Older versions of SQLite take a damaged length for a value that is too big.
_DAMAGE = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_TOOBIG


def back_up(source: Path, target: Path, overwrite: bool = False) -> int:
    """Returns the number of messages copied. It does not migrate the store, so it can precede an upgrade."""
    try:
        is_fresh(source, create=False)
        _check_target(source, target, overwrite)
        # The copy gets the target's name only once it is complete and checked.
        with tempfile.TemporaryDirectory(".partial", f"{target.name}.", target.parent) as folder:
            copy = Path(folder, "copy")
            copy.touch(0o600)
            with closing(
                sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", timeout=30, uri=True)
            ) as store:
                store.execute("VACUUM INTO ?", [str(copy.resolve())])
            messages = _verified(copy)
            _sync(copy)
            _check_target(source, target, overwrite)
            copy.replace(target)
        if os.name == "posix":
            _sync(target.parent)
    except OSError as error:
        raise StoreError(f"cannot back up {source} to {target}: {error.strerror}") from error
    except sqlite3.Error as error:
        damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
        cause = f"the store is damaged ({error})" if damaged else error
        raise StoreError(f"cannot back up {source} to {target}: {cause}") from error
    return messages


def _check_target(source: Path, target: Path, overwrite: bool) -> None:
    if target.resolve() in [Path(f"{source.resolve()}{suffix}") for suffix in _SQLITE_SUFFIXES]:
        raise StoreError(f"{target} is the store itself; name another file")
    if Path(f"{target}-wal").exists():
        raise StoreError(f"{target}-wal exists, so {target} is a store in use; name another file")
    if target.exists() and not target.is_file():
        raise StoreError(f"{target} is not an ordinary file; name another")
    if os.path.lexists(target) and not overwrite:
        raise StoreError(f"{target} exists; name another file, or pass --overwrite")


def _verified(copy: Path) -> int:
    with closing(sqlite3.connect(copy)) as connection:
        [result] = connection.execute("PRAGMA integrity_check(1)").fetchone()
        if result != "ok":
            raise sqlite3.DatabaseError(f"the copy is damaged ({' '.join(result.split())})")
        return int(connection.execute("SELECT count(*) FROM messages").fetchone()[0])


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
