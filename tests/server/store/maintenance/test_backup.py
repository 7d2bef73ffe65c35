import sqlite3
from contextlib import closing

import pytest

from tests.support.commands import run
from tests.support.stores import put, rows_of, uneventful
from trailbeam_server.store import open_store

pytestmark = pytest.mark.sqlite


@pytest.fixture
def backup(store):
    put(store, *uneventful("m-1"), *uneventful("m-2"))
    return lambda *arguments: run("backup", "--db", store.database.path, *arguments)


def test_the_copy_is_one_private_file_that_holds_what_is_still_in_the_wal(store, backup, tmp_path):
    folder = tmp_path / "copies"
    folder.mkdir()
    done = backup(folder)
    [copy] = folder.iterdir()
    assert done.out.startswith(f"Copied 2 messages to {copy}")
    assert copy.stat().st_mode & 0o077 == 0
    with open_store(str(copy)) as restored:
        assert rows_of(restored) == rows_of(store)
        assert put(restored, *uneventful("m-3")).inserted == 3
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("PRAGMA auto_vacuum").fetchone() == (2,), "it could never shrink"


def test_a_file_is_replaced_only_when_asked(backup, tmp_path):
    target = tmp_path / "notes"
    target.write_text("mine")
    assert "--overwrite" in backup(target).err
    assert target.read_text() == "mine"
    assert backup(target, "--overwrite").status == 0
    assert target.read_bytes().startswith(b"SQLite")


def test_a_store_in_use_is_never_replaced(store, backup, tmp_path):
    (tmp_path / "link").symlink_to(store.database.path)
    for name in (store.database.path, f"{store.database.path}-wal", tmp_path / "link"):
        assert "is the store itself" in backup(name, "--overwrite").err
    with open_store(str(tmp_path / "other.db")) as other:
        put(other, *uneventful("m-9"))
        assert "is a store in use" in backup(tmp_path / "other.db", "--overwrite").err


def test_a_damaged_store_does_not_replace_a_good_copy(tmp_path):
    source, target = tmp_path / "store.db", tmp_path / "copy.db"
    with open_store(str(source)) as store:
        put(store, *(step for number in range(2000) for step in uneventful(f"m-{number}")))
    run("backup", "--db", source, target)
    good, content = target.read_bytes(), source.read_bytes()
    source.write_bytes(content[: len(content) // 2].ljust(len(content), b"\xff"))
    done = run("backup", "--db", source, target, "--overwrite")
    assert (done.status, target.read_bytes()) == (1, good)
    assert "the store is damaged" in done.err
    assert not list(tmp_path.glob("*.partial"))


def test_a_store_of_another_format_is_copied_as_it_is(store, backup, tmp_path):
    store.write(
        lambda connection: connection.exec_driver_sql("UPDATE trailbeam_format SET version_num = '99'")
    )
    assert backup(tmp_path / "copy.db").status == 0


def test_a_missing_store_or_folder_is_named(backup, tmp_path):
    assert "there is no store at" in run("backup", "--db", tmp_path / "none.db", tmp_path / "copy.db").err
    assert "No such file or directory" in backup(tmp_path / "missing" / "copy.db").err
