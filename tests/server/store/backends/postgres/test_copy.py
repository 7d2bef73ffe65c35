import shutil

import pytest
from msgspec import structs

from tests.support.commands import run
from tests.support.histories import history
from tests.support.postgres import execute
from tests.support.steps import at, delete, publish
from tests.support.stores import listed_ids, put, rows_of, status, swept, uneventful
from trailbeam_server.store import open_store
from trailbeam_server.store.maintenance.copying import copy_store
from trailbeam_server.store.maintenance.periods import Periods, Policy
from trailbeam_server.store.tokens import create_token, digest_of, revoke_token


def sqlite_store(path, *records):
    """Creates a SQLite store with these records and an uptime row, as a server would."""
    with open_store(str(path)) as store:
        store.keep_uptime()
        put(store, *records)
    return path


def rows_at(location):
    with open_store(str(location)) as store:
        return rows_of(store, arrivals=True)


@pytest.fixture
def source(tmp_path):
    steps = [step for number in range(20) for step in history(number, f"m-{number}", None if number else 70)]
    tagged = [structs.replace(step, tags=(("order", "é"),)) for step in steps]
    others = delete(0, "waits", message_id=None), status("purge", 400), *uneventful("erased", -9000)
    others += (publish(0, "sns", tags=(("order", "é"),)),)
    with open_store(str(sqlite_store(tmp_path / "source.db", *tagged, *others))) as store:
        create_token(store, "read", ["default"])
        swept(store, Policy(healthy=Periods(1), receipts=10**15), at(-8000))
        put(store, status("polls", 0))
    return tmp_path / "source.db"


def test_every_row_arrives_and_the_target_goes_on_from_there(source, location):
    done = run("copy", source, location)
    assert done.out.startswith("Copied 20 messages (")
    assert "100%" in done.err.splitlines()[-1]
    assert rows_at(location) == rows_at(source)
    with open_store(location) as target:
        assert put(target, *uneventful("erased", -9000)[:1], *uneventful("new")) == (3, 1)


def test_copying_again_brings_what_the_source_has_gained_and_erased(source, location, tmp_path):
    run("copy", source, location)
    assert run("copy", source, location).status == 0
    with open_store(location) as tried:
        tried.keep_uptime()
    moved = sqlite_store(shutil.move(source, tmp_path / "moved.db"), *uneventful("later"))
    run("forget", "--db", moved, "--tag", "order=é")
    assert run("copy", moved, location).status == 0
    assert rows_at(location) == rows_at(moved)
    with open_store(location) as target, target.read(["default"]) as reader:
        assert listed_ids(reader) == ["later"]


def refusal(source, location):
    before = rows_at(location)
    done = run("copy", source, location)
    assert (done.status, rows_at(location)) == (1, before)
    return done.err


def test_a_target_with_records_of_its_own_is_left_alone(source, store, location):
    put(store, *uneventful("theirs"))
    assert "has records of its own" in refusal(source, location)


def test_a_second_store_does_not_replace_the_first(source, location):
    run("copy", source, location)
    source.unlink()
    assert "a copy of another store" in refusal(sqlite_store(source, *uneventful("other")), location)


def test_a_token_that_was_revoked_in_the_target_does_not_come_back(source, store, location):
    with open_store(str(source)) as origin:
        token = create_token(origin, "ingest", ["default"])
    run("copy", source, location)
    revoke_token(store, digest_of(token))
    assert "has been written to since" in refusal(source, location)


def test_an_interrupted_copy_leaves_the_earlier_one_whole(source, location):
    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    run("copy", source, location)
    before = rows_at(location)
    sqlite_store(source, *uneventful("later"))
    with pytest.raises(KeyboardInterrupt):
        copy_store(str(source), location, interrupt)
    assert rows_at(location) == before
    assert run("copy", source, location).out.startswith("Copied 21 messages")


def test_rows_that_go_missing_fail_the_copy(source, store, location):
    execute(location, "CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
    execute(location, "CREATE TRIGGER lose BEFORE INSERT ON tokens FOR EACH ROW EXECUTE FUNCTION lose()")
    assert "tokens has 1 rows, but 0 arrived" in refusal(source, location)


def test_a_missing_source_touches_nothing(location, tmp_path):
    done = run("copy", tmp_path / "none.db", location)
    assert done.err == f"trailbeam: there is no store at {tmp_path / 'none.db'}\n"
    assert "there is no store" in run("rebuild", "--db", location).err
