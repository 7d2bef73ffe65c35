"""`trailbeam forget`, beside a store that is open as a server's would be."""

import random
import time
from pathlib import Path

import pytest
from msgspec import structs

from tests.support.commands import run
from tests.support.steps import at, delete, receive, send
from tests.support.stores import listed_ids, put, rows_of, timeline_in, uneventful
from trailbeam_server.store.maintenance.candidates import erase_candidate
from trailbeam_server.store.maintenance.erasing import erase_messages
from trailbeam_server.timeline.model.hashed_tags import hashed_tag, key_id_of

ADA = (("customer", "ada"),)


@pytest.fixture
def forget(store, location):
    return lambda *arguments: run("forget", "--db", location, *arguments)


def kept(store, team="default"):
    with store.read([team]) as reader:
        return sorted(listed_ids(reader))


def test_every_record_with_the_tag_goes_and_no_other(store, forget):
    put(store, *uneventful("hers", tags=ADA), *uneventful("his", tags=(("customer", "bob"),)))
    put(store, *uneventful("other key", tags=(("author", "ada"),)), *uneventful("untagged"))
    put(store, send(0, message_id=None, result="error", tags=ADA), delete(0, "h", message_id=None, tags=ADA))
    done = forget("--tag", " customer = ada ")
    assert (done.status, done.out) == (
        0,
        "Erased 2 messages (4 spans) and 1 span of no message with customer=ada.\n",
    )
    assert kept(store) == ["his", "other key", "untagged"]
    with store.read(["default"]) as reader:
        assert structs.astuple(reader.totals()) == ({"send": 3, "receive": 3, "delete": 3}, 3, 0)


def test_a_tag_is_found_on_a_message_with_too_many_to_index(store, forget):
    tags = [(("attempt", str(number)),) for number in range(150)] + [ADA]
    put(store, *(receive(number, f"h{number}", number + 1, tags=each) for number, each in enumerate(tags)))
    assert forget("--tag", "customer=ada").out.startswith("Erased 1 message (151 spans)")
    assert {name for name, rows in rows_of(store).items() if rows} <= {
        *("buckets", "queues", "filter_keys", "totals", "tombstones", "horizons")
    }


@pytest.mark.sqlite
def test_no_byte_is_left_in_any_file(store, forget):
    rng, value = random.Random(1), "Qz8xKv3Jw7Yp1Lm5"
    ids = [rng.randbytes(18).hex() for _ in range(1500)]
    hers = set(ids[::7])
    made = [uneventful(id_, tags=(("customer", value if id_ in hers else "bob"),)) for id_ in ids]
    # Rows that grow are moved between pages, and leave copies behind.
    for stage in range(3):
        put(store, *(steps[stage] for steps in made))

    def on_disk():
        # Closing a file drops this process's locks on it, which is harmless with no other process about.
        content = b"".join(path.read_bytes() for path in Path(store.database.path).parent.iterdir())
        return {secret for secret in (value, *hers) if secret.encode() in content}

    assert on_disk() == {value, *hers}
    assert forget("--tag", f"customer={value}").status == 0
    assert on_disk() == set()
    assert set(kept(store)) == set(ids) - hers


def test_hashed_values_go_too_and_a_key_that_is_missing_is_named(store, forget, monkeypatch):
    for key in ("trailbeam", "secret"):
        put(
            store,
            send(0, message_id=key, tags=(("customer", hashed_tag("ada", key)),), key_id=key_id_of(key)),
        )
    done = forget("--tag", "customer=ada")
    assert (done.status, kept(store)) == (1, ["secret"])
    assert f"hashed with another key ({key_id_of('secret')})" in done.err
    monkeypatch.setenv("TRAILBEAM_HASH_KEY", "secret")
    assert (forget("--tag", "customer=ada").status, kept(store)) == (0, [])


def test_a_key_in_another_letter_case_is_pointed_out(store, forget):
    put(store, *uneventful("hers", tags=ADA))
    done = forget("--tag", "Customer=ada")
    assert done.status == 1
    assert "tags spelt customer were left alone" in done.err


def test_a_dry_run_counts_and_changes_nothing(store, forget):
    put(store, *uneventful("hers", tags=ADA))
    before = rows_of(store)
    assert forget("--tag", "customer=ada", "--dry-run").out.startswith("Would erase 1 message (3 spans)")
    assert rows_of(store) == before


def test_a_team_limits_it(store, forget):
    for team in ("red", "blue"):
        put(store, *uneventful("hers", tags=ADA), team=team)
    assert "no records of team green" in forget("--tag", "customer=ada", "--team", "green").err
    forget("--tag", "customer=ada", "--team", "Red")
    assert (kept(store, "red"), kept(store, "blue")) == ([], ["hers"])


@pytest.mark.parametrize("typed", ["ada", "=ada", "customer=", "customer= "])
def test_a_tag_needs_a_key_and_a_value(forget, typed):
    done = forget("--tag", typed)
    assert done.status == 2
    assert "KEY=VALUE" in done.err


def test_a_message_forgotten_in_flight_is_not_brought_back_by_its_delete(store, forget):
    *before, deleted = uneventful("hers", tags=ADA)
    put(store, *before)
    forget("--tag", "customer=ada")
    put(store, deleted)
    assert kept(store) == []


def test_forgetting_the_head_of_a_fifo_group_makes_no_older_message_a_blocker(store, forget):
    group = {"queue": "jobs.fifo", "group_id": "g"}
    put(store, *uneventful("delete unrecorded", **group)[:2], *uneventful("hers", 10, tags=ADA, **group))
    put(store, send(20, message_id="next", **group))
    forget("--tag", "customer=ada")
    assert [finding.code for finding in timeline_in(store, "next", at(3600)).findings] == ["never_received"]


def test_a_message_that_grew_after_it_was_chosen_is_left_whole(store):
    steps = uneventful("m-1")
    put(store, *steps)
    chosen = erase_candidate("m-1", True, steps)
    put(store, receive(1.5, "again", 2))
    before = rows_of(store)
    with store.database.writing() as tx:
        assert erase_messages(tx, "default", [chosen], time.time_ns(), {}) == []
    assert rows_of(store) == before
