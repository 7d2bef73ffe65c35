"""The drawn service map."""

import itertools
import random
import re

from playwright.sync_api import expect

from tests.server.web.test_markup import EARLIER
from tests.support.browser import PHONE, overflow, violations, visit
from tests.support.steps import outcome, publish, receive, send
from tests.support.stores import put
from tests.support.traces import post_spans, span

BOXES = "all => all.map((each) => each.getBoundingClientRect().toJSON())"
# Points along each line, but for its two ends, that lie within some node.
CROSSINGS = """() => {
  const nodes = [...document.querySelectorAll(".node")].map((node) => [node.offsetLeft, node.offsetTop]);
  const { offsetWidth: width, offsetHeight: height } = document.querySelector(".node");
  return [...document.querySelectorAll(".route .stroke")].flatMap((line) =>
    Array.from({ length: 19 }, (_, at) => line.getPointAtLength((line.getTotalLength() * (at + 1)) / 20))
      .filter(({ x, y }) =>
        nodes.some(([a, b]) => Math.abs(x - a) < width / 2 - 2 && Math.abs(y - b) < height / 2 - 2)),
  ).length;
}"""
# The x of each node, in a layout with labels and in a dense one.
LAYOUTS = """async (graphs) => {
  const { layOut } = await import("/static/explore/map/layout.js");
  return graphs.map(([ids, pairs]) => [true, false].map((labelled) => {
    const { places } = layOut(ids, pairs.map(([source, target]) => ({ source, target })), labelled, 1200);
    return Object.fromEntries([...places].map(([id, { x }]) => [id, x]));
  }));
}"""


def reached(start, links):
    found = [start]
    for each in found:
        found += [target for source, target in links if source == each and target not in found]
    return found


def call(caller, callee, error=None, trace=None):
    trace = caller, callee, trace
    return [
        span(trace, "ask", service=caller),
        span(trace, "answer", parent="ask", service=callee, error=error),
    ]


def node(page, name):
    return page.locator(".node", has=page.get_by_text(name, exact=True))


def overlapping(elements):
    return [
        (a, b)
        for a, b in itertools.combinations(elements.evaluate_all(BOXES), 2)
        if a["left"] < b["right"]
        and b["left"] < a["right"]
        and a["top"] < b["bottom"]
        and b["top"] < a["bottom"]
    ]


def test_a_queue_stands_between_its_ends_and_each_part_opens_what_it_counts(page, api, store):
    post_spans(api, *call("web", "checkout", "refused"), *call("checkout", "web"), *call("cron", "web"))
    put(
        store,
        send(EARLIER, queue="jobs", service_name="checkout"),
        send(EARLIER, queue="jobs", service_name="checkout", message_id="unread"),
        receive(EARLIER + 1, "a", 1, queue="jobs", service_name="billing"),
        outcome(EARLIER + 2, "a", "error", queue="jobs", service_name="billing"),
        receive(EARLIER + 40, "b", 2, queue="dead", dlq_source_queue="jobs", service_name="checkout"),
    )
    page.goto(f"{api.url}/map")
    rows = page.get_by_role("table", name="Links").locator("tbody tr")
    expect(rows).to_have_count(7)
    expect(rows.filter(has_text="billing").locator("td")).to_have_text(
        ["jobs SQS queue", "billing", "1 delivery", "1 (100%)"]
    )
    lefts = [node(page, name).bounding_box()["x"] for name in ("cron", "web", "checkout", "jobs", "billing")]
    assert lefts == sorted(set(lefts))
    assert (overlapping(page.locator(".node, .link-label")), page.evaluate(CROSSINGS)) == ([], 0)

    messages = page.get_by_role("table", name="Messages").locator("tbody tr")
    for name, count in [("^jobs to billing: 1 delivery, 1 error", 1), ("^jobs to dead", 1), ("^billing", 1)]:
        page.locator(".sheet").get_by_role("link", name=re.compile(name)).click()
        expect(messages).to_have_count(count)
        page.go_back()
    page.get_by_role("link", name="web to checkout: 1 call, 1 error").click()
    expect(page.get_by_role("table", name="Traces").locator("tbody tr")).to_have_text(
        [re.compile("Had errors")]
    )
    page.go_back()

    node(page, "web").focus()
    for key, name in [("ArrowLeft", "cron"), *(("ArrowRight", each) for each in ("web", "checkout", "jobs"))]:
        page.keyboard.press(key)
        expect(node(page, name)).to_be_focused()
    page.keyboard.press("Enter")
    expect(messages).to_have_count(2)


def test_only_a_link_that_is_part_of_a_cycle_may_run_from_right_to_left(page, api):
    chance, graphs = random.Random(19), []
    for number in range(120):
        names = [f"{chance.choice(['service', 'queue'])}:{n}" for n in range(chance.randint(2, 45))]
        chance.shuffle(names)
        pairs = list(itertools.combinations(names, 2))
        links = set(chance.sample(pairs, min(len(pairs), chance.randint(1, 90))))
        # Every other graph has a few short cycles.
        for _ in range(number % 2 * chance.randint(1, 4)):
            ring = names[(first := chance.randrange(len(names) - 1)) : first + chance.randint(2, 4)]
            links |= set(itertools.pairwise([*ring, ring[0]]))
        graphs.append((names, sorted(links)))
    page.goto(f"{api.url}/map")
    for (names, links), layouts in zip(graphs, page.evaluate(LAYOUTS, graphs), strict=True):
        for columns in layouts:
            assert [(a, b) for a, b in links if columns[a] == columns[b]] == []
            backward = [(a, b) for a, b in links if columns[a] > columns[b]]
            assert [(a, b) for a, b in backward if a not in reached(b, links)] == [], (names, links)


def test_the_search_finds_every_node_and_its_links_still_open_their_traces(page, api, store):
    kafka = {"messaging.system": "kafka", "messaging.destination.name": "clicks"}
    post_spans(api, *call("web", "checkout"), span("k", "track", kind="producer", attributes=kafka))
    put(
        store,
        send(EARLIER, queue="jobs", service_name="checkout"),
        receive(EARLIER + 1, "a", 1, queue="jobs", service_name="billing"),
        receive(EARLIER + 40, "b", 2, queue="dead", dlq_source_queue="jobs", service_name="janitor"),
    )
    page.goto(f"{api.url}/map")
    drawn, found = page.locator(".node strong"), page.locator(".node.found strong")
    expect(drawn).to_have_count(8)
    every = drawn.all_text_contents()
    page.get_by_label("Part of the map").select_option("Around checkout")
    typed = {name: name for name in every} | {
        " BILL": "billing",
        "https://sqs.eu-west-1.amazonaws.com/111122223333/jobs": "jobs",
        "arn:aws:sqs:eu-west-1:111122223333:dead": "dead",
        "Click": "clicks",
    }
    for text, name in typed.items():
        page.get_by_label("Search", exact=True).fill(text)
        page.keyboard.press("Enter")
        expect(found).to_have_text([name])
    expect(drawn).to_have_text(["shop", "clicks"])
    page.get_by_role("link", name="shop to clicks: 1 send").click()
    expect(page.get_by_role("table", name="Traces").locator("a.name")).to_have_text(["track"])

    visit(page, "/map?q=ask")
    expect(drawn).to_have_text(["web", "checkout"])


def test_failing_links_are_red_come_first_and_their_errors_open_only_their_failures(page, api, store):
    spans = [each for n in range(30) for each in call("web", "cart", trace=n)]
    for n, error in enumerate([None] * 5 + ["timed out", "refused"] * 10):
        address = {"server.address": "pay.invalid", "server.port": 8443, "http.request.method": "POST"}
        spans.append(span(f"p{n}", "POST", kind="client", service="web", error=error, attributes=address))
        if not error:
            # These traces have a failure too, but not on this link.
            spans.append(span(f"p{n}", "charge", parent="POST", kind="server", service="pay"))
            spans.append(span(f"p{n}", "audit", parent="charge", service="pay", error="full"))
    address = {"server.address": "fraud.invalid", "server.port": 8443, "http.request.method": "POST"}
    post_spans(api, *spans, span("f", "POST", kind="client", service="web", error="", attributes=address))

    def deliveries(message_id, *endings):
        for n, (service, ending) in enumerate(endings):
            own = {"queue": "jobs", "service_name": service, "message_id": message_id}
            yield receive(EARLIER + 40 * n, f"{message_id}{n}", n + 1, **own)
            yield outcome(EARLIER + 40 * n + 1, f"{message_id}{n}", ending, **own)

    put(
        store,
        send(EARLIER, queue="jobs", service_name="web", message_id="sent"),
        send(EARLIER, queue="jobs", service_name="web", message_id=None, result="error"),
        *deliveries("in-between", ("old", "error"), ("new", "error"), ("old", "success")),
        *deliveries("in-old", ("old", "error"), ("new", "success")),
        publish(EARLIER, "published"),
        publish(EARLIER, None, result="error", error_type="Throttled"),
    )
    page.goto(f"{api.url}/map")
    rows = page.get_by_role("table", name="Links").locator("tbody tr")
    expect(rows.first.locator("td")).to_have_text(["web", "pay", "25 calls", "20 (80%)"])
    expect(rows.last.locator("td")).to_have_text(["web", "cart", "30 calls", "0"])
    expect(page.locator(".route:not(.failing) title")).to_have_text(["web to cart: 30 calls"])
    assert (overlapping(page.locator(".node, .link-label")), violations(page)) == ([], [])
    expect(node(page, "pay").locator(".node-detail")).to_have_text(re.compile(r"^\s*\d+ failed spans$"))
    page.get_by_role("link", name="Busiest").click()
    expect(rows.first).to_contain_text("30 calls")

    rows.filter(has_text="25 calls").get_by_role("link", name="20", exact=True).click()
    expect(page.locator(".results-head h2")).to_have_text("20 traces")
    page.go_back()
    node(page, "fraud.invalid:8443").click()
    expect(page.locator(".results-head h2")).to_have_text("1 trace")
    for errors, table, found in [
        ("1 error from web to fraud", "Traces", ["POST"]),
        ("1 error from jobs to new", "Messages", ["in-between"]),
        ("2 errors from jobs to old", "Messages", ["in-between", "in-old"]),
        ("1 error from web to jobs", "Messages", ["unsent-"]),
        ("1 error from shop to order-events", "Failed publishes", ["Throttled"]),
    ]:
        page.go_back()
        page.get_by_role("link", name=errors).click()
        listed = page.get_by_role("table", name=table).locator("tbody tr")
        expect(listed).to_have_text([re.compile(each) for each in found])
    listed.get_by_role("link").click()
    expect(page.locator("main")).to_contain_text("Throttled")
    expect(page).to_have_url(re.compile("/journey"))


def test_a_map_that_is_taller_than_its_pane_opens_at_its_worst_link(page, api):
    post_spans(api, *(each for n in range(40) for each in call("web", f"service-{n:02}")))
    post_spans(
        api,
        span("z", "pay", kind="client", service="worker", error="refused"),
        span("z", "charge", parent="pay", kind="server", service="zz-bank", error="refused"),
    )
    page.goto(f"{api.url}/map")
    expect(node(page, "zz-bank")).to_be_attached()
    page.locator(".pane").scroll_into_view_if_needed()
    expect(node(page, "zz-bank")).to_be_in_viewport()


def test_fifty_services_with_cycles_fit_the_window_and_nothing_covers_a_node(page, api):
    chance = random.Random(9)
    names = [f"service-{number:02}" for number in range(50)]
    ring = list(itertools.pairwise([*names[:12], names[0]]))
    branches = [(chance.choice(names[:number]), names[number]) for number in range(12, 50)]
    links = {*ring, *branches, *(tuple(chance.sample(names, 2)) for _ in range(25))}
    post_spans(api, *(each for link in sorted(links) for each in call(*link)))
    page.goto(f"{api.url}/map")
    expect(page.locator(".node")).to_have_count(50)
    pane = page.locator(".pane")
    expect(pane).to_have_js_property("scrollWidth", pane.evaluate("pane => pane.clientWidth"))
    assert node(page, names[0]).bounding_box()["width"] >= 125
    assert (overlapping(page.locator(".node")), page.evaluate(CROSSINGS)) == ([], 0)

    own = [link for link in links if names[3] in link]
    node(page, names[3]).focus()
    expect(page.locator(".link-label:visible")).to_have_count(len(own))
    page.get_by_label("Part of the map").focus()
    page.get_by_label("Part of the map").select_option(f"Around {names[3]}")
    expect(page.locator(".node")).to_have_count(len({name for link in own for name in link}))
    expect(page.get_by_label("Part of the map")).to_be_focused()
    page.set_viewport_size(PHONE)
    assert (violations(page), overflow(page)) == ([], 0)
