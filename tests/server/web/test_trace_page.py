"""The page of one trace, on traces built by hand."""

import re
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, loaded, overflow, violations, visit
from tests.support.stores import swept
from tests.support.traces import Tree, key_values, log, nanos, post_logs, post_spans, span, span_id, trace_id
from trailbeam_server.store.maintenance.periods import Periods, Policy
from trailbeam_server.timeline.model.times import SECOND


@pytest.fixture
def show(page, url):
    def show(trace, query=""):
        address = f"{url}/traces/{trace_id(trace)}{query}"
        if page.url == "about:blank":
            page.goto(address)
            loaded(page)
        else:
            visit(page, address)

    return show


def titles(page):
    return page.locator(".span-row .span-title")


def selected(page):
    return page.get_by_role("treeitem", selected=True).locator(".span-title")


def pane(page):
    return page.get_by_role("region", name="Selected span")


def parameters(page):
    return {name: value for name, [value] in parse_qs(urlsplit(page.url).query).items()}


def checkout():
    query = {"db.statement": "select * from Carts", "rows": 42}
    return [
        span("t", "checkout", 0, 8, resource={"k8s.pod.name": "pod-7"}),
        span("t", "cart", 0, 2, parent="checkout"),
        span("t", "query", 1, 1.0000004, parent="cart", attributes=query),
        span("t", "pay", 4, 8, parent="checkout", service="payments"),
        span("t", "bank", 6, 7, parent="pay", service="payments", error="card declined"),
    ]


def test_filters_match_any_field_keep_the_spans_above_and_live_in_the_url(page, api, show):
    post_spans(api, *checkout())
    show("t")
    expect(page.locator("h1")).to_have_text("checkout succeeded in 8 s, though 1 span in the trace failed.")
    expect(page.locator(".span-took")).to_have_text(["8 s", "2 s", "400 ns", "4 s", "1 s"])
    search, least = page.get_by_label("Search the spans"), page.get_by_label("Minimum duration")
    matches = page.locator(".span-row:not(.faint) .span-title")
    page.get_by_role("button", name="Fold all", exact=True).click()
    expect(page.locator(".span-note")).to_have_text(["+1", "+1, 1 failed"])
    for typed, found in {
        " CARTS  select": ["query"],
        "rows=42": ["query"],
        "pod-7": ["checkout"],
        "payments": ["pay", "bank"],
        span_id("bank"): ["bank"],
        "declined": ["bank"],
    }.items():
        search.fill(typed)
        expect(matches).to_have_text(found)
    expect(titles(page)).to_have_text(["checkout", "pay", "bank"])
    search.fill("nowhere")
    page.get_by_role("button", name="Clear the filters").click()
    expect(titles(page)).to_have_text(["checkout", "cart", "pay"])
    page.get_by_role("button", name="Unfold all").click()

    for typed, found in {
        "400ns": 5,
        "0.5 µs": 4,
        "1 us": 4,
        "1500": 3,
        "2001 MS": 2,
        "5s": 1,
        ".1 min": 1,
    }.items():
        least.fill(typed)
        expect(page.get_by_text(f"{found} of 5 spans")).to_be_visible()
    least.fill("1,5 s")
    expect(page.locator(".span-advice")).to_contain_text("ns, µs, ms, s or min")
    expect(matches).to_have_count(5)

    least.fill("1s")
    page.get_by_role("button", name="Errors only").click()
    search.fill("pay")
    search.press("Enter")
    assert parameters(page) == {"q": "pay", "min_duration": "1s", "errors": "1", "span": span_id("bank")}
    page.reload()
    expect(matches).to_have_text(["bank"])
    expect(pane(page).get_by_role("group", name="Error")).to_have_text("card declined")


def test_bars_share_one_axis_and_names_stay_in_view_when_zoomed(page, api, show):
    post_spans(api, *checkout())
    show("t")
    bars = page.locator(".span-bar")
    whole, pay = bars.nth(0).bounding_box(), bars.nth(3).bounding_box()
    assert (pay["x"], pay["width"]) == pytest.approx(
        (whole["x"] + whole["width"] / 2, whole["width"] / 2), abs=1
    )
    colours = bars.evaluate_all("bars => bars.map((bar) => getComputedStyle(bar).backgroundColor)")
    assert colours[0] == colours[1] != colours[3]

    name = titles(page).last.bounding_box()
    titles(page).last.click()
    page.get_by_role("button", name="4×").click()
    assert bars.nth(0).bounding_box()["width"] == pytest.approx(4 * whole["width"], rel=0.06)
    assert page.get_by_role("tree").evaluate("tree => tree.scrollLeft") > whole["width"]
    expect(bars.last).to_be_in_viewport()
    assert titles(page).last.bounding_box()["x"] == pytest.approx(name["x"], abs=1)
    assert parameters(page)["zoom"] == "4"


def test_the_keyboard_selects_folds_and_reaches_the_details(page, api, show):
    post_spans(api, *checkout())
    show("t")
    page.get_by_role("group", name="Zoom").get_by_role("button").last.press("Tab")
    for key, name, rows in [
        ("ArrowDown", "cart", 5),
        ("ArrowLeft", "cart", 4),
        ("ArrowDown", "pay", 4),
        ("ArrowRight", "bank", 4),
        ("ArrowLeft", "pay", 4),
        ("Home", "checkout", 4),
        ("Space", "checkout", 1),
        ("ArrowRight", "checkout", 4),
        ("End", "bank", 4),
    ]:
        page.keyboard.press(key)
        expect(selected(page)).to_have_text(name)
        expect(titles(page)).to_have_count(rows)
    expect(page.get_by_role("tree")).to_have_attribute("aria-activedescendant", f"span-{span_id('bank')}")
    page.keyboard.press("Enter")
    expect(pane(page)).to_be_focused()
    expect(pane(page)).to_contain_text("card declined")
    page.keyboard.press("Escape")
    expect(page.get_by_role("tree")).to_be_focused()


def test_each_value_is_shown_exactly_or_says_why_it_is_missing(page, api, store, show):
    tree = Tree("t")
    cut = {"output": "AAEC", "output.encoding": "base64", "output.truncated": True, "output.bytes": 90_000}
    absent = {"input.state": "redacted", "error.state": "dropped", "logs.state": "sampled_out"}
    retry = {"grouping": "declared", "error": "TimeoutError"}
    post_spans(
        api,
        tree.call(
            1, "jobs.close", 0, 9, slots={"input": '{"id":9007199254740993,"a":"x,\\"y"}', "logs": "", **cut}
        ),
        tree.call(2, "books.Ledger.post", 1, 2, slots=absent, **retry),
        tree.call(2, "books.Ledger.post", 3, 4, attempt=2, **retry),
        tree.call(
            2, "books.Ledger.post", 6, 7, attempt=4, slots={"input.state": "too_large", "output": "null"}
        ),
    )
    show("t")
    values = pane(page).locator(".value")
    expect(values).to_have_text(
        [
            'Arguments{"id": 9007199254740993, "a": "x,\\"y"}',
            "ResultBinary, in base64Cut short, of 90,000 bytesAAEC",
            "Log linesCaptured, and nothing was logged.",
        ]
    )
    titles(page).nth(1).click()
    expect(values).to_contain_text(["ArgumentsRedacted", "ErrorDropped", "Log linesSampled out"])
    expect(pane(page).locator(".attempt")).to_have_text(
        ["Attempt 1TimeoutError1 s", "Attempt 2TimeoutError1 s later1 s", "Attempt 4succeeded1 s"]
    )
    expect(pane(page)).to_contain_text("Declared as retries by the step. 1 attempt is not stored.")
    titles(page).nth(2).click()
    expect(values).to_contain_text(
        ["Arguments, error and log linesNot captured. Turn it on with capture=True"]
    )
    expect(pane(page).get_by_role("group", name="Error")).to_have_text("TimeoutError")
    titles(page).nth(3).click()
    expect(values).to_contain_text(["ArgumentsToo large", "Resultnull", "Log linesNot captured"])

    swept(store, Policy(Periods(999 * SECOND), values=SECOND), nanos(99))
    show("t")
    expect(values).to_contain_text(["Arguments, result and log linesExpired"])


def test_the_function_that_raised_is_not_one_whose_error_was_caught_or_retried_away(page, api, show):
    tree = Tree("t")
    post_spans(
        api,
        tree.call(1, "handling orders", 0, 9, kind="handling", error="ValueError"),
        tree.call(2, "app.fetch", 0, 1, error="ValueError"),
        tree.call(2, "app.fetch", 1, 2, attempt=2),
        tree.call(3, "app.parse", 3, 8, error="ValueError"),
        tree.call(4, "app.look_up", 4, 5, parent=3, error="KeyError"),
    )
    show("t", f"?step={tree.path(1)}")
    expect(selected(page)).to_have_text("parse")
    expect(page.locator("h1")).to_have_text(
        "handling orders failed after 9 s; inside it, parse raised ValueError."
    )
    expect(page.locator(".recording")).to_have_text(
        "Complete. Everything recorded has ended, and no loss is known."
    )

    tree, bad = Tree("request", inside="POST /orders"), {"http.status_code": 502}
    post_spans(
        api,
        span("request", "POST /orders", 0, 9, kind="server", error="", attributes=bad, service="worker"),
        tree.call(1, "app.order", 1, 7, error="HTTPException"),
        span("request", "charge", 2, 6, parent=tree.name_of(1), service="bank", error="down"),
        span("request", "http send", 8, 9, parent="POST /orders", error="", attributes=bad, service="worker"),
    )
    show("request")
    expect(page.locator("h1")).to_have_text(
        "POST /orders failed after 9 s; inside it, charge in bank failed."
    )
    show("request", f"?step={tree.path(1)}")
    expect(selected(page)).to_have_text("order")
    assert trace_id("request") in page.get_by_role("link", name="Open in APM").get_attribute("href")


def test_the_function_that_raised_is_found_beneath_an_error_that_only_reports_it(page, api, show):
    cases = {
        # What `process` raised: the errors of its calls in turn, and the call to look at.
        "RetryError": (["charge KeyError", "charge KeyError", "unlock"], "charge"),
        "GaveUp": (["load OSError", "charge KeyError", "charge KeyError"], "charge"),
        "ValueError": (["charge KeyError", "charge KeyError", "use_default"], "process"),
        "ExceptionGroup": (["charge KeyError", "load CancelledError"], "charge"),
        "TimeoutError": (["load CancelledError"], "load"),
    }
    for raised, (calls, culprit) in cases.items():
        tree = Tree(raised)
        spans = [
            tree.call(1, "handling orders", 0, 9, kind="handling", error=raised),
            tree.call(2, "app.process", 0, 9, error=raised),
        ]
        for at, each in enumerate(calls):
            name, _, error = each.partition(" ")
            number, attempt = 3 + calls.index(each), calls[: at + 1].count(each)
            spans.append(tree.call(number, f"app.{name}", at, parent=2, attempt=attempt, error=error or None))
        post_spans(api, *spans)
        show(raised, f"?step={tree.path(1)}")
        assert selected(page).text_content() == culprit, raised
    show("RetryError")
    expect(page.locator("h1")).to_contain_text("inside it, charge raised KeyError on both attempts.")


def test_an_old_trace_leads_to_its_tag_its_service_and_the_traces_around_it(page, api, show):
    day, order = 86_400, {"trailbeam.tag.order_id": "o-1"}
    starts = {"quote": -5 * day, "cart": -3 * day - 60, "pay": -3 * day, "refund": 0}
    post_spans(api, *(span(name, name, at, attributes=order, service=name) for name, at in starts.items()))
    show("pay")
    related = page.get_by_role("table", name="Related traces").locator("tbody tr")
    expect(related).to_have_text([re.compile("^cart.*60.s earlier"), re.compile("^refund.*3.d later")])
    page.get_by_role("link", name="Look back 7 days").click()
    expect(related.locator("a.name")).to_have_text(["cart", "quote", "refund"])

    listed = page.get_by_role("table", name="Traces", exact=True).locator("a.name")
    page.get_by_role("link", name="order_id o-1").click()
    expect(listed).to_have_text(["refund", "pay", "cart", "quote"])
    show("pay")
    page.locator(".message-facts").get_by_role("link", name="pay").click()
    expect(listed).to_have_text(["pay"])

    visit(page, "/traces?tag_key=order_id")
    page.locator(".facets[aria-busy=false]").get_by_role("link", name="o-1 1").click()
    expect(page.locator(".chip", has_text="Tag value")).to_be_visible()
    expect(listed).to_have_text(["refund"])


def test_a_search_ignores_digits_inside_ids_and_clearing_it_keeps_the_place(page, api, show):
    shared = {"process.pid": 42, "service.instance.id": "0e42c7aa-4242-4c1d-9e42-6f1b2c3d4e5f"}
    chunks = [
        span("t", f"chunk {n}", n, parent="job", resource=shared, attributes={"key": trace_id(n)})
        for n in range(430)
    ]
    post_spans(api, span("t", "job", 0, 500), *chunks, span("t", "read", parent="chunk 0"))
    show("t")
    search, tree = page.get_by_label("Search the spans"), page.get_by_role("tree")
    page.get_by_role("treeitem").nth(1).locator(".span-fold").click()
    tree.evaluate("tree => tree.scrollTop = 6000")
    expect(tree.get_by_text("chunk 1", exact=True)).to_have_count(0)
    before = titles(page).all_text_contents()
    for typed, found in {
        "chunk 42": "chunk 42",
        "read": "read",
        span_id("chunk 7")[:8]: "chunk 7",
        trace_id(9): "chunk 9",
        "pid=42 300": "chunk 300",
    }.items():
        search.fill(typed)
        expect(page.locator(".span-row:not(.faint) .span-title")).to_have_text([found])
    search.fill("")
    expect(titles(page)).to_have_text(before)

    search.fill("chunk 400")
    search.press("Enter")
    search.fill("")
    expect(selected(page)).to_have_text("chunk 400")
    expect(selected(page)).to_be_in_viewport()
    tree.press("Home")
    expect(page.get_by_role("treeitem").nth(1)).to_have_attribute("aria-expanded", "false")


def test_losses_missing_parents_and_cycles_are_stated_and_drawn(page, api, show):
    post_spans(
        api,
        Tree("t").call(1, "jobs.close", 0, 9, totals={"calls": 4, "shed": 2, "lost": 1, "truncated": True}),
        span("t", "orphan", 1, parent="gone"),
        span("t", "hen", 2, parent="egg"),
        span("t", "egg", 3, parent="hen"),
    )
    show("t", "?span=0123456789abcdef")
    expect(page.locator(".recording").first).to_contain_text("Ended, with gaps.")
    expect(page.locator(".recording li")).to_contain_text(
        [
            "1 record was lost",
            "dropped 2 records",
            "cut at its size limit",
            "1 span has a parent that",
            "1 cycle",
        ]
    )
    expect(page.get_by_text("The span that this link names is not stored")).to_be_visible()
    expect(titles(page)).to_have_text(["close", "orphan", "hen", "egg"])
    expect(page.locator(".span-note")).to_have_text(["parent missing", "parent cycle"])
    assert violations(page) == []


def test_ten_thousand_spans_a_thousand_deep_open_with_only_the_rows_in_view(page, api, show, refresh):
    chain = [span("t", f"level {n}", n / 100, 99, parent=n and f"level {n - 1}") for n in range(1000)]
    leaves = [span("t", f"leaf {n}", 20 + n / 200, parent="level 0") for n in range(9000)]
    post_spans(api, *chain, *leaves)
    show("t", f"?span={span_id('level 999')}")
    expect(selected(page)).to_be_in_viewport()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("level 1,000level 999")
    assert titles(page).count() < 60

    page.get_by_role("tree").evaluate("tree => tree.scrollTop = tree.scrollHeight")
    expect(page.get_by_text("leaf 8999")).to_be_in_viewport()
    assert titles(page).count() < 60
    page.get_by_label("Search the spans").fill("leaf 4567")
    expect(page.get_by_role("tree").get_by_text("leaf 4567")).to_be_in_viewport()

    asked = []
    page.on("request", lambda request: asked.append(urlsplit(request.url).path))
    with page.expect_response("**/api/traces?*"):
        refresh()
    page.get_by_role("treeitem").last.click()
    expect(pane(page)).to_contain_text("leaf 4567")
    assert {path for path in asked if path.startswith("/api/")} == {"/api/traces"}


def test_a_running_trace_waits_for_the_pointer_and_keeps_its_place(page, api, show, refresh):
    tree = Tree("t")
    calls = [tree.call(n, f"app.call_{n}", n, parent=2 if n == 3 else 1) for n in range(2, 90)]
    post_spans(api, tree.open(1, "app.batch", 0, 95), *calls)
    show("t")
    expect(page.locator(".recording")).to_contain_text("Still recording")
    page.get_by_role("treeitem").nth(1).locator(".span-fold").click()
    page.get_by_role("tree").evaluate("tree => tree.scrollTop = 900")
    row = page.get_by_role("tree").get_by_text("call_40")
    row.click()
    place = row.bounding_box()

    post_spans(api, tree.call(1, "app.batch", 0, 99))
    refresh()
    expect(page.locator("#toast")).to_contain_text("There is newer data")
    expect(page.locator("h1")).to_contain_text("has no recorded end")
    assert row.bounding_box() == place

    page.get_by_role("button", name="Show it").click()
    expect(page.locator("h1")).to_have_text("batch succeeded in 99 s.")
    expect(selected(page)).to_have_text("call_40")
    assert row.bounding_box() == place


def test_logs_come_in_pages_and_lead_to_their_spans(page, api, show):
    post_spans(api, *checkout())
    post_logs(api, *(log("t", f"line {n}", n / 100, span="bank" if n == 204 else "cart") for n in range(205)))
    show("t", "?q=cart")
    lines = page.get_by_role("list", name="Log records").get_by_role("listitem")
    expect(lines).to_have_count(200)
    page.get_by_role("button", name="Show more").click()
    expect(lines).to_have_count(205)
    lines.last.get_by_role("button").click()
    expect(selected(page)).to_have_text("bank")
    expect(pane(page)).to_contain_text("line 204")


def test_a_span_shows_its_latest_logs_however_many_the_trace_has(page, api, show):
    post_spans(api, *checkout())
    post_logs(api, *(log("t", f"line {n}", n / 100, span="cart" if n < 210 else "bank") for n in range(460)))
    show("t", f"?span={span_id('bank')}")
    own = pane(page).locator(".log-body")
    expect(own.last).to_have_text("line 459")
    while (earlier := pane(page).get_by_role("button", name="Show earlier")).count():
        shown = own.count()
        earlier.click()
        expect(own).not_to_have_count(shown)
    assert own.all_text_contents() == [f"line {n}" for n in range(210, 460)]
    titles(page).first.click()
    loaded(page)
    expect(pane(page).get_by_role("heading", name="Logs")).to_have_count(0)


def test_an_unknown_trace_or_function_says_what_to_do_and_a_late_trace_appears(
    page, api, show, refresh, expected_errors
):
    expected_errors.append("404")
    show("t")
    expect(page.locator(".state")).to_contain_text("--keep-traces")
    post_spans(api, *checkout())
    refresh()
    expect(titles(page)).to_have_count(5)
    visit(page, "/functions/app.missing")
    expect(page.locator(".state")).to_contain_text("@trailbeam.step")


def markup(field):
    return f"></p>\"'><img src=x class=planted>{field}&amp;"


def test_markup_in_every_recorded_field_stays_text(page, api, show):
    tree, tags = Tree("t", service=markup("service")), {"key": markup("tag")}
    slots = {slot: markup(slot) for slot in ("input", "error", "logs")} | {"error.encoding": "text"}
    attributes = {markup("key"): markup("value"), "list": [markup("item")], "db.query.text": markup("query")}
    resource = {
        "service.instance.id": markup("instance"),
        "deployment.environment.name": markup("environment"),
    }
    foreign = span(
        "t",
        markup("span"),
        parent=tree.name_of(1),
        error=markup("status"),
        attributes=attributes,
        scope=markup("scope"),
        resource=resource,
    )
    foreign.wire["traceState"] = markup("state")
    foreign.wire["events"] = [
        {
            "name": markup("event"),
            "timeUnixNano": str(nanos(0)),
            "attributes": key_values({"a": markup("detail")}),
        }
    ]
    foreign.wire["links"] = [
        {
            "traceId": trace_id("other"),
            "spanId": span_id("x"),
            "attributes": key_values({"a": markup("link")}),
        }
    ]
    queue = {"messaging.destination.name": markup("queue")}
    post_spans(
        api,
        tree.call(
            1,
            markup("function"),
            error=markup("class"),
            slots=slots,
            tags=tags,
            handles={markup("message"): b"h" * 16},
            attributes=queue,
        ),
        foreign,
        Tree("other").call(1, markup("related"), tags=tags),
    )
    post_logs(api, log("t", markup("body"), span=markup("span"), severityText=markup("severity")))

    def assert_text(fields):
        # A list is shown as JSON, which escapes the quote before this part.
        tails = [re.escape(markup(field).split('"')[1]) for field in fields.split()]
        expect(page.locator("main")).to_have_text(
            re.compile("^" + "".join(f"(?=.*{tail})" for tail in tails), re.S)
        )
        expect(page.locator(".planted")).to_have_count(0)
        assert overflow(page) == 0

    page.set_viewport_size(PHONE)
    show("t", f"?step={tree.path(1)}")
    assert_text("function service class tag error logs message queue related span status body severity")
    titles(page).last.click()
    pane(page).get_by_text("Resource").click()
    expect(pane(page)).to_contain_text(markup("instance"))
    assert_text("key value item query scope state event detail link environment")
    visit(page, f"/functions/{quote(markup('function'), safe='')}")
    assert_text("function service class error logs")
