import pytest

from tests.support.journeys import TOPIC, copy, enveloped, order, published
from tests.support.otlp import post
from tests.support.server import serving
from tests.support.steps import body
from trailbeam_server.store import open_store

RECORDS = [
    published(0, "sns", **order(1), **body("a")),
    *enveloped("sns", 0, "billing"),
    *copy("raw", 0, "mail", **body("a")),
    *enveloped("unrecorded", 0, "billing"),
    *copy("from nowhere", 0, "other"),
]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with open_store(str(tmp_path_factory.mktemp("journeys") / "store.db")) as store, serving(store) as client:
        post(client.url, RECORDS)
        yield client


def test_a_journey_is_found_by_tag_or_id(api):
    for params in ({"tag_value": "o-1"}, {"tag_value": "o-1", "tag_key": "order_id"}, {"id": "raw"}):
        nodes = api.get("/api/journey", params=params).json()["nodes"]
        assert [(node["type"], node["id"], node["parent"], node["link"]) for node in nodes] == [
            ("publish", "sns", None, None),
            ("message", "raw", "sns", "body"),
            ("message", "sns@billing", "sns", "envelope"),
        ]
    asked = "", "id=sns&tag_value=o-1", "tag_key=order_id", "id=other", "tag_value=o-1&tag_key=customer"
    assert [api.get(f"/api/journey?{query}").status_code for query in asked] == [400, 400, 400, 404, 404]


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ("sns@billing", f"Published to topic {TOPIC} by shop."),
        ("raw", f"Possibly published to topic {TOPIC} by shop: it has the same body."),
        (
            "unrecorded@billing",
            f"Came from topic {TOPIC}, as its envelope shows. The publish is not recorded.",
        ),
        ("from nowhere", None),
    ],
)
def test_a_timeline_has_its_publish_as_origin_and_not_as_a_step(api, message, text):
    timeline = api.get(f"/api/messages/{message}").json()
    assert (timeline["origin"] or {}).get("text") == text
    assert ("send_not_observed" in [each["code"] for each in timeline["notices"]]) == (text is None)
    assert (timeline["events"][0]["type"], timeline["in_dead_letter_queue"]) == ("received", False)


def test_an_export_takes_a_publish_and_brings_each_messages_origin(api, tmp_path):
    def scopes(*ids):
        export = api.get("/api/export", params={"message_id": ids}).json()
        return export, [
            (scope["scope"]["name"], len(scope["spans"]))
            for resource in export["resourceSpans"]
            for scope in resource["scopeSpans"]
        ]

    assert scopes("sns")[1] == [("trailbeam.publish", 1)]
    export, counts = scopes("raw", "sns@billing")
    assert counts == [("trailbeam", 6), ("trailbeam.publish", 1)]
    with open_store(str(tmp_path / "other.db")) as store, serving(store) as other:
        assert other.post("/v1/traces", json=export).json() == {}
        assert other.get("/api/journey?id=sns").json() == api.get("/api/journey?id=sns").json()
