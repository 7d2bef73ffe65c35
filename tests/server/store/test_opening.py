import sqlite3
from contextlib import closing

import pytest

from trailbeam_server.store import StoreError, open_store


def text_file(path):
    path.write_text("my notes\n")


def another_database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE messages (body)")


def newer_store(path):
    open_store(str(path)).close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE trailbeam_format SET version_num = '99'")


def cut_short(path):
    open_store(str(path)).close()
    path.write_bytes(path.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (text_file, "is not a Trailbeam store"),
        (another_database, "is not a Trailbeam store"),
        (newer_store, "is from a newer Trailbeam"),
        (cut_short, "is damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(tmp_path, make, complaint):
    path = tmp_path / "some.db"
    make(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=complaint):
        open_store(str(path))
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["missing/store.db", "."])
def test_a_path_that_cannot_hold_a_store_is_named(tmp_path, name):
    with pytest.raises(StoreError, match="cannot open the store"):
        open_store(str(tmp_path / name))


def test_a_new_store_is_private_whatever_its_name(tmp_path):
    path = tmp_path / "what? 100% #1.db"
    open_store(str(path)).close()
    assert list(tmp_path.iterdir()) == [path]
    assert path.stat().st_mode & 0o077 == 0


def test_other_users_cannot_read_a_store_that_began_as_an_empty_file(tmp_path):
    (path := tmp_path / "made-by-touch.db").touch()
    path.chmod(0o644)
    with open_store(str(path)):
        assert {file.stat().st_mode & 0o007 for file in tmp_path.iterdir()} == {0}
