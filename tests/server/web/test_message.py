import json
import re
from hashlib import md5
from urllib.parse import quote

import httpx
from msgspec.structs import replace
from playwright.sync_api import expect

from tests.support.browser import PHONE, loaded, overflow, violations, visit
from tests.support.fragments import fragments
from tests.support.histories import history
from tests.support.steps import change_visibility, delete, offset, outcome, receive, send
from tests.support.stock import java, put_stock
from tests.support.stores import put, uneventful

SECOND_WORKER = {"client_id": "worker-2"}


def two_workers():
    """After an hour's wait, the second worker has the message from 30 s to 50 s, and the first until 45 s."""
    return [
        send(0, tags=(("order_id", "o-1"),)),
        receive(3600, "a", 1, visibility_timeout_s=30),
        receive(3630, "b", 2, **SECOND_WORKER),
        delete(3645, "a"),
        delete(3650, "b", **SECOND_WORKER),
    ]


def extent(locator):
    box = locator.bounding_box()
    return round(box["x"]), round(box["x"] + box["width"])


def test_lanes_shorten_the_wait_and_show_where_two_consumers_overlap(page, store, url):
    put(store, *two_workers())
    page.goto(f"{url}/messages/m-1")
    expect(page.locator(".lane .client")).to_have_text(["shop-1", "worker-1", "worker-2"])
    expect(page.locator(".call")).to_have_count(5)
    expect(page.locator(".wait")).to_have_text("60 min")
    expect(page.locator(".overlap")).to_have_text("Consumers overlap for ≈ 15 s")
    first, second = (extent(bar) for bar in page.locator(".in-flight").all())
    wait, overlap = extent(page.locator(".wait")), extent(page.locator(".overlap"))
    assert wait[1] - wait[0] < first[1] - first[0]
    assert first[1] <= second[0] == overlap[0] < overlap[1] < second[1]
    assert extent(page.locator(".overrun"))[1] == overlap[1]


def test_a_slow_release_is_no_overlap_but_a_late_delete_during_another_delivery_is(page, store, url):
    handed_on = [
        receive(1, "a", 1),
        change_visibility(2, "a", 0, end=3),
        receive(2.5, "b", 2, **SECOND_WORKER),
    ]
    put(store, *handed_on)
    page.goto(f"{url}/messages/m-1")
    expect(page.locator(".in-flight")).to_have_count(2)
    expect(page.locator(".overlap")).to_have_count(0)
    put(store, delete(4.5, "a"))
    page.reload()
    expect(page.locator(".overlap")).to_contain_text("2 s")


def test_steps_say_what_orders_them_and_an_inference_its_window_and_reason(page, store, url):
    steps = two_workers()
    put(store, *steps)
    page.goto(f"{url}/messages/m-1")
    expect(page.locator("#e2 .reason")).to_contain_text("After 1: only by two hosts' clocks")
    expect(page.locator("#e2 .facts")).to_contain_text("Step 1, by host clocks. It ended at 02:13:20.010")
    inferred = page.locator(".step.inferred")
    expect(inferred).to_contain_text("Between 03:13:20.000 and 03:13:50.010")
    expect(inferred).to_contain_text("No delete or release of delivery 1")
    trace, span = steps[0].trace_id.hex(), steps[0].span_id.hex()
    expect(page.locator("#e1 .trace-link")).to_have_attribute(
        "href", f"https://apm.invalid/t/{trace}?s={span}&x=1-{trace[:8]}-{trace[8:]}"
    )

    page.get_by_role("button", name="Local").click()
    expect(inferred).to_contain_text("Between 08:43:20.000 and 08:43:50.010")
    page.reload()
    expect(page.locator(".message-facts")).to_contain_text("13 Nov 2025, 07:43:20 UTC+05:30")


def test_a_selected_finding_marks_its_evidence_even_after_a_reload(page, store, url):
    put(store, *two_workers())
    evidence = httpx.get(f"{url}/api/messages/m-1").json()["findings"][0]["events"]
    page.goto(f"{url}/messages/m-1")
    page.locator(".finding h3").first.click()
    page.reload()
    marked = page.locator(".step", has=page.get_by_text("Evidence", exact=True))
    expect(marked).to_have_count(len(evidence))
    assert [step.get_attribute("id") for step in marked.all()] == evidence
    expect(page.locator(".pin.evidence")).to_have_count(len(evidence))
    page.get_by_role("button", name="Evidence", pressed=True).click()
    expect(page.locator(".evidence")).to_have_count(0)


def test_conflicts_notices_unknown_order_and_related_messages_are_shown(page, store, url):
    tagged = {"tags": (("order_id", "o-1"),)}
    put(
        store,
        receive(3, "a", 1, **tagged),
        receive(1, "b", 2, **SECOND_WORKER),
        *uneventful("twin", **tagged),
    )
    page.goto(f"{url}/messages/m-1")
    expect(page.locator(".concurrent")).to_contain_text("Order unknown")
    expect(page.locator(".concurrent .step:not(.inferred)")).to_have_count(2)
    expect(page.locator(".conflicts li")).to_contain_text(["by host clocks", "by SQS's receive count"])
    expect(page.get_by_role("list", name="Notices")).to_contain_text("contradict each other")
    page.emulate_media(color_scheme="dark")
    assert violations(page) == []
    page.get_by_role("table", name="Related messages").get_by_role("link", name="twin").click()
    expect(page.get_by_text("No findings")).to_be_visible()


def test_thousands_of_deliveries_fold_into_one_row_that_opens_a_part_at_a_time(page, store, url):
    failures = [
        step
        for n in range(1, 2001)
        for step in (
            receive(n, f"h{n}", n, client_id=f"w-{n}"),
            outcome(n + 0.5, f"h{n}", "error", client_id=f"w-{n}"),
        )
    ]
    put(store, send(0), *failures)
    page.goto(f"{url}/messages/m-1")
    fold = page.locator(".fold")
    expect(fold).to_contain_text("1,996 deliveries")
    expect(page.locator(".skipped")).to_have_text("1,996 deliveries")
    expect(page.locator(".in-flight")).to_have_count(4)
    expect(page.locator(".step")).to_have_count(12)
    fold.locator("summary").click()
    expect(fold.locator(".step")).to_have_count(100)
    page.get_by_role("button", name="Show 100 more").click()
    expect(fold.locator(".step")).to_have_count(200)


def test_heartbeats_fold_between_the_first_and_the_last(page, store, url):
    put(
        store,
        receive(0, "a", 1),
        *(change_visibility(10 * n, "a", 30) for n in range(1, 41)),
        delete(405, "a"),
    )
    page.goto(f"{url}/messages/m-1")
    expect(page.locator(".step-title")).to_contain_text(
        [
            "Received",
            "Visibility timeout set to 30 s",
            "38 visibility changes",
            "Visibility timeout set to 30 s",
            "Deleted",
        ]
    )
    expect(page.locator(".folded-mark")).to_have_count(38)


def test_a_timeline_leaves_as_a_link_as_text_and_as_json(page, store, url):
    put(store, *two_workers())
    timeline = httpx.get(f"{url}/api/messages/m-1").json()
    page.goto(f"{url}/messages/m-1")

    def copied(button, said):
        page.get_by_role("button", name=button).click()
        expect(page.locator("#toast")).to_have_text(said)
        return page.evaluate("navigator.clipboard.readText()")

    assert copied("Copy link", "Copied the link.") == f"{url}/messages/m-1"
    text = copied("Copy as text", "Copied the timeline.")
    assert timeline["answer"] in text
    assert f"Next: {timeline['findings'][0]['next_step']}" in text
    assert (
        "2. 2025-11-13T03:13:20.010000Z Received from orders\n   Delivery 1 · worker (worker-1); after 1"
        in text
    )
    with page.expect_download() as download:
        page.get_by_role("button", name="Download JSON").click()
    assert json.loads(download.value.path().read_text()) == timeline

    page.evaluate("delete Navigator.prototype.clipboard")
    page.get_by_role("button", name="Copy as text").click()
    expect(page.get_by_role("dialog").get_by_role("textbox")).to_have_value(text)


def test_any_history_is_drawn_whole_and_within_its_lanes(page, store, url):
    page.goto(url)
    loaded(page)
    for seed in range(20):
        put(store, *history(seed, message_id=f"m-{seed}"))
        visit(page, f"/messages/m-{seed}")
        places = page.locator(".line > *").evaluate_all(
            "all => all.map(({style}) => ['--left', '--width'].map(n => style.getPropertyValue(n) || '0'))"
        )
        assert places
        for left, width in ([float(share.rstrip("%")) for share in place] for place in places):
            assert 0 <= left <= left + width <= 100.001, seed
        expect(page.locator(".lanes .pin")).to_have_count(page.locator(".step > details").count())
        expect(page.locator("main")).not_to_contain_text(re.compile("undefined|NaN|null|\\[object"))


def test_a_message_with_only_one_or_two_of_its_spans_is_drawn(page, store, url):
    page.goto(url)
    loaded(page)
    for name, steps in fragments(2).items():
        if "+" not in name or "handling" in name:
            put(
                store,
                *(
                    replace(
                        step,
                        message_id=name,
                        handle=step.handle and md5(step.handle + name.encode()).digest(),
                    )
                    for step in steps
                ),
            )
            visit(page, f"/messages/{quote(name)}")
            expect(page.locator(".message-id")).to_have_text(name)
            expect(page.locator("main")).not_to_contain_text(re.compile("undefined|NaN|null|\\[object"))


def test_an_overlap_that_a_measured_clock_offset_explains_is_not_drawn(page, store, url):
    ahead, right = offset(59.5, 60.5), offset(-0.5, 0.5) | SECOND_WORKER
    first = receive(61, "a", 1, **ahead), outcome(62, "a", "error", **ahead)
    put(store, *first, receive(31, "b", 2, **right), delete(70, "b", **right))
    page.goto(f"{url}/messages/m-1")
    expect(page.locator(".in-flight")).to_have_count(2)
    expect(page.locator(".overlap")).to_have_count(0)


def test_the_longest_names_fit_a_phone(page, store, url):
    long = {"message_id": "m" * 256, "queue": "q" * 80, "service_name": "s" * 256, "client_id": "c" * 256}
    tags = (("k" * 64, "v" * 1024),)
    put(store, receive(1, "a", 1, tags=tags, **long), outcome(2, "a", "error", error_type="E" * 1024, **long))
    page.set_viewport_size(PHONE)
    page.goto(url)
    loaded(page)
    for path in (
        "/",
        f"/messages/{'m' * 256}",
        f"/messages?queue={'q' * 80}",
        f"/queues/{'q' * 80}",
        "/queues",
    ):
        visit(page, path)
        expect(page.locator("main")).to_contain_text("q" * 80)
        assert overflow(page) == 0, path


def test_an_observed_span_leads_to_its_trace_and_back(page, url, store):
    put(store, send(0))
    put_stock(store, java("process", "m-1", 1, error="<b>SQLException</b>"))
    page.goto(f"{url}/messages/m-1")
    step = page.locator("#e2")
    expect(step).to_contain_text("Observed: processed from orders, and failed: <b>SQLException</b>")
    expect(step).not_to_contain_text("earlier")
    step.get_by_role("link", name="See its trace").click()
    touched = page.get_by_role("table", name="Messages that this trace touched")
    expect(touched).to_contain_text("Processed")
    expect(touched.get_by_role("link", name="m-1")).to_be_visible()


def test_steps_that_a_long_timeline_leaves_out_open_a_page_at_a_time(page, url, store, monkeypatch):
    monkeypatch.setattr("trailbeam_server.timeline.response.paging.MAX_WHOLE_SIZE", 200)
    monkeypatch.setattr("trailbeam_server.timeline.response.paging.MAX_PAGE_SIZE", 200)
    put(store, send(0), *(receive(40 * n, f"h{n}", n) for n in range(1, 71)))
    page.goto(f"{url}/messages/m-1")
    expect(page.get_by_label("Notices")).to_contain_text("of its 140 events are given here")
    expect(page.locator("#e140")).to_be_visible()
    page.get_by_role("link", name="Open these steps").click()
    expect(page.locator("#e1")).to_have_count(0)
    expect(page.get_by_role("link", name="Open these steps")).to_have_count(2)
    page.get_by_role("link", name="Open these steps").last.click()
    expect(page.locator("#e140")).to_be_visible()
