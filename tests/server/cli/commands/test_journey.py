"""`trailbeam journey`, and what `find` and `show` say about a journey."""

import msgspec
import pytest

from tests.support.journeys import copy, enveloped, journey_in, order, polled, published, subscribed
from tests.support.server import serving
from tests.support.steps import body
from tests.support.stores import put
from trailbeam_server.cli.render.journeys import print_journey
from trailbeam_server.cli.render.text import Console
from trailbeam_server.store import open_store


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    with open_store(str(tmp_path_factory.mktemp("journey") / "store.db")) as store, serving(store) as api:
        put(store, published(100, "sns", **order(1, country="CH"), **body("a")), polled(200, "shipping"))
        put(store, *enveloped("sns", 100, "billing", **order(1)), *copy("raw", 100, "mail", **body("a")))
        subscribed(store, 0, "shipping", filter_policy='{"country": ["DE\x1b[2J"]}')
        put(store, published(0, None, result="error", error_type="NotFound", **order(2)))
        put(store, published(9000, "wide", "wide"))
        for n in range(40):
            put(store, *enveloped("wide", 9000, f"q{n:02}", error="KeyError" if n == 30 else None))
        yield api.url


def test_the_tree_follows_the_answer_and_tells_possible_links_from_proven_ones(trailbeam):
    run = trailbeam("journey", "“O-1”")
    assert "This is a looser match: order_id=o-1. Published to topic order-events:" in run.prose
    heads = [line.partition(":")[0] for line in run.out.splitlines() if line[1:4] in ("-- ", ".. ")]
    assert heads == ["|.. Message on mail", "|-- Message on billing", "`.. No copy on shipping"]
    assert run.out.count("order_id=o-1") == 3  # in the looser note, at the publish, and beside the policy
    assert r"""Filter policy: {"country": ["DE\x1b[2J"]} Publish's tags: country=CH""" in run.prose


def test_a_large_tree_is_folded_around_what_failed(trailbeam):
    out = trailbeam("journey", "wide").out
    assert ("Message on q30" in out, "Message on q29" in out, "And 30 more" in out) == (True, False, True)
    assert trailbeam("journey", "wide", "--all").out.count("Message on q") == 40


def test_find_shows_what_its_list_cannot(trailbeam):
    assert "probably filtered out for shipping" in trailbeam("find", "o-1").prose
    assert "AWS refused it with NotFound" in trailbeam("find", "o-2").prose


def test_show_gives_the_way_to_the_journey(trailbeam):
    prose = trailbeam("show", "MessageId: sns@billing").prose
    assert "trailbeam journey sns@billing" in prose


def test_a_miss_says_what_to_try(trailbeam):
    assert "Give a tag's whole value" in trailbeam("journey", "o-9").failure


def test_each_root_names_its_team_if_there_are_several(tmp_path, capsys):
    with open_store(str(tmp_path / "teams.db")) as store:
        put(store, published(0, "sns", **order(1)))
        put(store, *enveloped("sns", 0, "billing", **order(1)), team="green")
        journey = journey_in(store, order_id="o-1", teams=["default", "green"])
    print_journey(Console(), msgspec.to_builtins(journey), everything=False)
    teams = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Team ")]
    assert teams == ["Team default", "Team green"]
