"""The list of traces, its filters, the statistics over it, and the search for a trace."""

import re

from playwright.sync_api import expect

from tests.server.web.test_markup import markup
from tests.support.browser import DESK, PHONE, loaded, overflow, violations, visit
from tests.support.server import serving
from tests.support.steps import send
from tests.support.stores import put
from tests.support.traces import Tree, post_spans, span, trace_id
from trailbeam_server.api.parameters import parameters_in
from trailbeam_server.api.traces import search
from trailbeam_server.api.traces.parameters import TraceFilters

DAY = 86_400


def request(name, start=0, took=1, code=200, **more):
    attributes = {"http.request.method": "GET", "http.route": f"/{name}", "http.response.status_code": code}
    attributes |= more.pop("attributes", {})
    error = "" if code >= 500 else None
    return span(name, name, start, start + took, kind="server", attributes=attributes, error=error, **more)


def names(page, table="Traces"):
    return page.get_by_role("table", name=table).locator("a.name")


def total(page):
    return page.locator(".results-head h2")


def facet(page, title):
    return page.locator(".facets[aria-busy=false]").get_by_role("list", name=title, exact=True)


def test_a_slow_route_leads_to_its_trace(page, demo):
    page.goto(demo.url)
    page.get_by_role("navigation", name="Pages").get_by_role("link", name="Traces").click()
    page.get_by_role("link", name="HTTP", exact=True).click()
    page.locator("tbody tr", has_text="POST /orders").locator("td[data-title=Requests]").click()
    expect(total(page)).to_have_text("20 traces")
    page.get_by_label("At least").fill("1.1 s")
    page.keyboard.press("Enter")
    expect(page.locator(".chip", has_text="At least")).to_be_visible()
    page.locator("tbody tr", has_text="order_id=o-2042").locator("a.name").click()
    expect(page).to_have_url(re.compile("/traces/[0-9a-f]{32}[?]span=[0-9a-f]{16}$"))
    expect(page.locator("h1")).to_contain_text("/orders")
    expect(page.locator("main")).to_contain_text("shop-payments")


def test_each_view_of_the_demo_is_accessible_and_its_counts_equal_the_traces_they_open(page, demo):
    counts = "td[data-title=Traces] a"
    views = {
        "/traces?service_name=shop-api": "ul[aria-label=Status] a",
        "/operations?service_name=shop-worker": f"{counts}, td[data-title=Errors] a",
        "/insights/http?http_method=POST": f"{counts}, tr:first-child .families a",
        "/insights/databases?status=error": f"{counts}, td[data-title=Errors] a",
        "/insights/queues?service_name=shop-api": counts,
        "/map": ".node:has-text('shop-payments')",
    }
    page.goto(f"{demo.url}/traces")
    for number, (path, links) in enumerate(views.items()):
        visit(page, path)
        expect(page.locator(".facets[aria-busy=false]")).to_be_attached()
        page.emulate_media(color_scheme=("light", "dark")[number % 2])
        assert violations(page) == [], path
        page.set_viewport_size(PHONE)
        assert overflow(page) == 0, path
        page.set_viewport_size(DESK)
        # A node with failed spans shows those, and has its count of traces in its title.
        label = "a.title" if path == "/map" else "a.textContent"
        opened = page.locator(links).evaluate_all(f"all => all.map((a) => [a.href, {label}])")
        assert opened, path
        for address, text in opened:
            visit(page, address)
            promised = re.search(r"\b[0-9]+\b", text)[0]
            expect(total(page)).to_have_text(re.compile(f"^{promised} traces?$"))


def test_filters_live_in_the_url_through_back_reload_and_another_view(page, api):
    post_spans(
        api,
        request("tiny", 0, 0.0000005),
        request("quick", 1, 0.002),
        request("broken", 2, 3, 503),
        request("long", 3, 150, service="reports"),
        request("old", -3 * DAY),
    )
    page.goto(f"{api.url}/traces")
    expect(facet(page, "Service").get_by_role("link")).to_have_text(["shop 3", "reports 1"])
    facet(page, "Service").get_by_role("link", name="shop").press("Enter")
    expect(facet(page, "Status").get_by_role("link")).to_have_text(["OK 2", "Error 1"])
    expect(facet(page, "Service").locator("[aria-current]")).to_be_focused()

    for least, most, found in [("400ns", "1 µs", ["tiny"]), ("2ms", "2 min", ["broken", "quick"])]:
        page.get_by_label("At least").fill(least)
        page.get_by_label("At most").fill(most)
        page.keyboard.press("Enter")
        expect(names(page)).to_have_text([f"GET {name}" for name in found])
    page.reload()
    expect(page.get_by_label("At most")).to_have_value("2 min")
    page.get_by_role("link", name="Operations").click()
    expect(total(page)).to_have_text("2 operations")
    page.get_by_role("link", name="Slowest").click()
    expect(names(page, "Operations")).to_have_text(["broken", "quick"])
    page.evaluate("history.go(-3)")
    expect(names(page)).to_have_text(["GET tiny"])

    page.get_by_role("link", name="Clear").click()
    page.get_by_label("Time", exact=True).select_option("All time")
    expect(total(page)).to_have_text("5 traces")
    page.get_by_role("link", name="Operations").click()
    expect(page.get_by_role("region", name="Latency").locator("dd")).to_have_text(
        ["1 s", "2.5 min", "2.5 min", "5"]
    )


def test_whatever_is_typed_is_applied_by_every_control(page, api):
    post_spans(api, request("quick", 0, 0.1), request("slow", 1, 2), request("slow job", 2, 9, 503))
    page.goto(f"{api.url}/traces")
    controls = [
        lambda: page.locator("#filter-apply").click(),
        lambda: page.get_by_role("button", name="Apply the duration").click(),
        lambda: page.get_by_label("Time", exact=True).select_option("Last 7 days"),
        lambda: facet(page, "Service").get_by_role("link", name="shop").click(),
    ]
    for use in controls:
        visit(page, "/traces")
        page.get_by_label("At most").fill("5 s")
        page.get_by_label("Search", exact=True).fill("slow")
        use()
        expect(names(page)).to_have_text(["GET slow"])


def test_a_downstream_route_is_filtered_and_sorted_by_its_own_duration(page, api):
    route = {"http.request.method": "POST", "http.route": "/charge"}
    charge = {"kind": "server", "service": "pay", "attributes": route}
    # The seconds that each request took, and its call to the other service.
    for start, (name, whole, own) in enumerate([("a", 2, 0.9), ("b", 9, 0.1), ("c", 1, 0.5), ("d", 3, 0.2)]):
        post_spans(
            api, request(name, start, whole), span(name, "pay", start, start + own, parent=name, **charge)
        )

    def assert_listed(letters):
        expect(names(page)).to_have_text([f"GET {name}" for name in letters])

    page.goto(f"{api.url}/traces?service_name=pay&http_route=/charge")
    page.get_by_role("link", name="Slowest root").click()
    assert_listed("bdac")
    page.get_by_role("link", name="Slowest span").click()
    assert_listed("acdb")
    page.get_by_label("At least").fill("400 ms")
    page.keyboard.press("Enter")
    assert_listed("ac")
    expect(page.locator("td[data-title='Span duration']")).to_have_text(["900 msroot 2 s", "500 msroot 1 s"])
    assert violations(page) == []

    page.get_by_label("Duration of").select_option("Root span")
    assert_listed("acdb")
    expect(page.get_by_label("At least")).to_have_value("400 ms")
    page.get_by_role("link", name="Measure the matching span instead").click()
    assert_listed("ac")
    names(page).first.click()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("900 ms")


def test_a_bar_of_a_sparkline_opens_the_traces_that_it_counts(page, api):
    post_spans(api, *(span(start, "job", start) for start in (-9000, -8999.9, -20_000, 0)))
    page.goto(f"{api.url}/operations")
    page.locator(".chart a").nth(1).click()
    expect(total(page)).to_have_text("2 traces")


def test_every_filter_of_the_api_can_be_seen_and_a_rare_value_found(page, api, expected_errors):
    post_spans(api, *(request(f"r{n}", n, service=f"service-{n:02}") for n in range(55)))
    page.goto(f"{api.url}/traces?trace_id={trace_id('r1')}&trace_id={trace_id('r2')}")
    expect(names(page)).to_have_text(["GET r2", "GET r1"])
    titles = page.evaluate("import('/static/explore/selection.js').then((module) => module.TITLES)")
    # Only a client that holds the hash key can send `tag_hash`.
    assert {*titles, "team", "tag_hash"} == {parameter.name for parameter in parameters_in(TraceFilters)}

    visit(page, "/traces")
    expect(facet(page, "Service").get_by_role("link")).to_have_count(6)
    page.get_by_label("Find a filter value").fill("VICE-54")
    facet(page, "Service").get_by_role("link", name="service-54").click()
    expect(names(page)).to_have_text(["GET r54"])

    page.get_by_text("Type a value").click()
    page.get_by_role("textbox", name="HTTP status").fill("5xx")
    page.keyboard.press("Enter")
    expect(page.locator(".state h2")).to_have_text("No traces match")

    expected_errors.append("400")
    page.get_by_label("At least").fill("soon")
    page.keyboard.press("Enter")
    expect(page.locator(".state")).to_contain_text("min_span_duration must be milliseconds, or a duration")
    expect(page.get_by_label("At least")).to_have_value("soon")


def test_the_list_has_pages_and_says_when_its_total_is_a_lower_bound(page, api, monkeypatch):
    post_spans(api, *(span(n, f"job {n}", n) for n in range(60)))
    page.goto(f"{api.url}/traces")
    expect(total(page)).to_have_text("60 traces")
    page.get_by_role("link", name="Next page").click()
    expect(names(page)).to_have_text([f"job {n}" for n in range(9, -1, -1)])
    monkeypatch.setattr(search, "COUNTING_WORK", 0)
    page.get_by_role("link", name="Previous page").click()
    expect(total(page)).to_have_text(re.compile("^At least 5[0-9] traces$"))


def test_a_server_that_keeps_no_traces_says_what_it_ignored_and_names_the_flag(page, store):
    with serving(store) as plain:
        post_spans(plain, request("a"), request("b"), request("c"))
        page.goto(f"{plain.url}/traces")
        expect(page.locator(".state")).to_contain_text(re.compile("ignored 3 .* --keep-traces"))
        assert violations(page) == []

        post_spans(plain, Tree("t").open(1, "app.hangs", 0, 5))
        visit(page, "/traces")
        expect(page.locator("tbody tr")).to_contain_text(re.compile("app.hangs.*Running"))
        expect(page.locator(".callout")).to_contain_text(re.compile("ignored 3 .* --keep-traces"))
        page.goto("about:blank")


def test_search_finds_a_trace_by_its_id_as_it_is_pasted_and_by_a_business_key(
    page, api, store, expected_errors
):
    expected_errors.append("404")  # a tag that only a trace has, has no journey
    own = trace_id("old")
    tagged = [request(name, attributes={"trailbeam.tag.order_id": name}) for name in ("o-1", "o-2")]
    post_spans(api, request("old", -40 * DAY), *tagged)
    put(store, send(0, tags=(("order_id", "o-2"),)))
    page.goto(f"{api.url}/traces")
    found = {
        f" {own.upper()} ": own,
        f"00-{own}-00f067aa0ba902b7-01": own,
        f"Root=1-{own[:8]}-{own[8:]};Sampled=1": own,
        "order_id=o-1": trace_id("o-1"),
    }
    for typed, id_ in found.items():
        visit(page, "/stuck")
        page.locator("#search").fill(typed)
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{api.url}/traces/{id_}")

    visit(page, "/search?q=o-2")
    expect(page.get_by_role("table", name="Messages found").locator("tbody tr")).to_have_count(1)
    expect(names(page, "Traces found")).to_have_text(["GET o-2"])


def test_markup_in_every_recorded_field_stays_text_in_every_view(page, api):
    keys = (
        *("http.route", "db.system.name", "db.operation.name", "messaging.system"),
        *("messaging.destination.name", "messaging.operation.type", "trailbeam.tag.key"),
    )
    # It has no quotes, since a statement loses what is between them.
    query = "SELECT <img src=x class=planted>"
    attributes = {key: markup(key) for key in keys} | {"http.request.method": "<B>", "db.query.text": query}
    resource = {key: markup(key) for key in ("deployment.environment.name", "k8s.namespace.name")}
    own = {"attributes": attributes | {f"trailbeam.tag.{markup('k')}": "v"}, "resource": resource}
    post_spans(
        api,
        span("t", markup("name"), kind="server", service=markup("service"), **own),
        span("t", "send", parent=markup("name"), kind="producer", service=markup("other"), **own),
    )
    shown = {
        "/traces": (".results", ["name", "service", "other", "k", "trailbeam.tag.key"]),
        "/traces?tag_key=key": (".sidebar", ["name", "service", "k", *keys, *resource]),
        "/operations": (".results", ["name", "service"]),
        "/insights/http": (".results", ["http.route", "service"]),
        "/insights/databases": (".results", ["service", keys[1]]),
        "/insights/databases?group_by=operation": (".results", keys[1:3]),
        "/insights/queues": (".results", keys[3:6]),
        "/map": (".sheet", ["service", "other", *keys[3:5]]),
    }
    page.goto(f"{api.url}/traces")
    loaded(page)
    for path, (part, fields) in shown.items():
        visit(page, path)
        expect(page.locator(".facets[aria-busy=false]")).to_be_attached()
        text = page.locator(part).text_content()
        assert [field for field in fields if markup(field) not in text] == [], path
        assert query in text or path != "/insights/databases"
        expect(page.locator(".planted, main b")).to_have_count(0)
    page.locator(".node.queue").click()
    expect(total(page)).to_have_text("1 trace")
    expect(page.locator(".chips:not(.dates)")).to_contain_text(markup("messaging.system"))
