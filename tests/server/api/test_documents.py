"""The docs, the OpenAPI document and the example alerts, held to the real server."""

import inspect
import re
import time
from pathlib import Path
from typing import get_args

import yaml
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from tests.support.otlp import as_json, post
from tests.support.problems import lost
from tests.support.steps import T0, at, delete, outcome, receive, send
from trailbeam_server.api.endpoints import ENDPOINTS
from trailbeam_server.api.health import Health
from trailbeam_server.api.parameters import parameters_in
from trailbeam_server.cli.admin.serve import serve
from trailbeam_server.timeline.model.status import Status
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.response.view import Timeline

ROOT = Path(__file__).parents[3]
DOCS = "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))


def undocumented(names):
    return [name for name in names if f"`{name}`" not in DOCS]


def test_every_flag_has_a_variable_and_both_are_documented():
    options = [get_args(each.annotation)[1] for each in inspect.signature(serve).parameters.values()]
    flags = [f"--{name.replace('_', '-')}" for name in inspect.signature(serve).parameters]
    assert undocumented(flags + [option.envvar for option in options]) == []


def test_every_endpoint_and_parameter_is_documented(api):
    document = api.get("/api/openapi.json").json()
    validate(document)
    assert [path for path in document["paths"] if f"{path}`" not in DOCS] == []
    assert undocumented(each.name for row in ENDPOINTS for each in parameters_in(row.parameters)) == []
    assert undocumented(Timeline.__struct_encode_fields__ + Health.__struct_encode_fields__) == []
    assert all(row.summary for row in ENDPOINTS)


def scrape(api):
    families = list(text_string_to_metric_families(api.get("/metrics").text))
    return families, [sample for family in families for sample in family.samples]


def test_every_metric_is_documented(api):
    names = [family.name + ("_total" if family.type == "counter" else "") for family in scrape(api)[0]]
    assert undocumented(names) == []


def alerts_with_a_signal(api):
    """Those in which every series that the rule selects is above zero somewhere."""
    [group] = yaml.safe_load((ROOT / "examples/prometheus-rules.yml").read_text())["groups"]
    raised = [sample for sample in scrape(api)[1] if sample.value > 0]
    signals = {}
    for rule in group["rules"]:
        selectors = re.findall(r'(trailbeam_\w+)(?:\{(\w+)="(\w+)"\})?', rule["expr"])
        used = set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"])))
        signals[rule["alert"]] = all(
            any(
                sample.name == name and sample.labels.get(label, "") == value and used <= set(sample.labels)
                for sample in raised
            )
            for name, label, value in selectors
        )
    return signals


def test_example_alerts_are_quiet_for_a_healthy_message_and_see_each_incident(api, store):
    t = time.time() - T0 / 10**9 - 500

    def history(name, *steps):
        return [
            send(t, message_id=name),
            *(make(t + after, *rest, message_id=name) for make, after, *rest in steps),
        ]

    post(api.url, history("healthy", (receive, 1, "a", 1), (delete, 2, "a")))
    assert not any(alerts_with_a_signal(api).values())

    records = [
        *history("failing", (receive, 1, "b", 1), (outcome, 2, "b", "error")),
        *history("twice", (receive, 1, "c", 1), (receive, 40, "d", 2), (delete, 41, "c"), (delete, 42, "d")),
        *history("perhaps", (receive, 1, "e", 1), (receive, 40, "f", 2), (delete, 42, "f")),
        delete(t + 2, "e", message_id="perhaps", result="error", error_type="AccessDenied"),
        *history("overdue", (receive, 1, "g", 1)),
        *history("dead"),
        *lost("lost", t),
        receive(t, "i", 4, message_id="expiring", queue="brief-dlq", dlq_source_queue="brief"),
        receive(t + 9, "h", 4, message_id="dead", queue="orders-dlq", dlq_source_queue="orders"),
        Status("loss", b"t" * 16, b"l" * 8, at(t - 200), at(t - 199), lost_spans=7),
        receive(t, "rejected", 0),
    ]
    api.post("/v1/traces", json=as_json(records))
    store.set_queue_settings("default", {Queue("brief-dlq"): {"retention_s": 620}})
    assert [alert for alert, signal in alerts_with_a_signal(api).items() if not signal] == []
    labels = {label for sample in scrape(api)[1] for label in sample.labels}
    assert labels == {
        "team",
        "queue",
        "region",
        "account",
        "reason",
        "kind",
        "result",
        "health",
        "severity",
        "code",
    }
