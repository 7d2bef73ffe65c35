"""Queues whose names are equal, or nearly so."""

from playwright.sync_api import expect

from tests.support.browser import overflow, violations, visit
from tests.support.problems import ago, message
from tests.support.steps import send
from tests.support.stores import put

ACCOUNT = "123456789012"
PREFIX = "production-payments-platform-reconciliation-worker-replies-for-tenant-"


def test_queues_of_one_name_are_told_apart_and_lead_to_each_other(page, url, store):
    for id_, region in (("eu", "eu-west-1"), ("us", "us-east-1")):
        put(store, *message(id_, ago(900), "KeyError", region=region, account=ACCOUNT))
    put(store, send(ago(900), message_id="bare"))
    places = [f"eu-west-1, {ACCOUNT}", f"us-east-1, {ACCOUNT}", "region and account unknown"]
    page.goto(url)
    for place in places:
        expect(page.get_by_role("table", name="Recent messages")).to_contain_text(place)
    for place in places[:2]:
        expect(page.locator(".tile").first).to_contain_text(f"orders ({place})")
        expect(page.get_by_role("table", name="Open problems")).to_contain_text(place)

    visit(page, f"/queues?name=arn:aws:sqs:us-east-1:{ACCOUNT}:orders")
    rows = page.get_by_role("table", name="Queues").locator("tbody tr")
    expect(rows).to_have_count(1)
    rows.locator(".name").click()
    expect(page.locator(".page-head")).to_contain_text("us-east-1")
    expect(page.get_by_role("table", name="Problems")).to_contain_text("KeyError")

    page.get_by_role("link", name="orders (region and account unknown)").click()
    expect(page.locator(".health")).to_contain_text("no recorded consumer")
    assert violations(page) == []
    page.get_by_role("link", name=f"orders ({places[0]})").click()
    expect(page.locator(".page-head")).to_contain_text("eu-west-1")

    visit(page, "/queues/orders")
    rows.filter(has_text=places[2]).locator(".name").click()
    expect(page.locator(".health")).to_contain_text("no recorded consumer")
    for figure in (page.get_by_role("link", name="1 sent on orders"), page.locator("a.status-count")):
        figure.click()
        expect(page.locator("main a.id")).to_have_text(["bare"])
        page.go_back()


def test_many_long_names_are_read_to_their_end_and_never_fetched_whole(page, url, store):
    put(store, *(send(ago(900), message_id=f"m{n}", queue=f"{PREFIX}{n:03}") for n in range(300)))
    asked = []
    page.on("request", lambda request: "/api/queues?" in request.url and asked.append(request.url))
    page.goto(url)
    for path in ("/", f"/queues/{PREFIX}007", "/stuck", "/queues", "/messages"):
        visit(page, path)
        cut = page.locator("main a", has_text=PREFIX).evaluate_all(
            """links => links.filter(link => [link, link.parentElement].some(
                 box => box.clientWidth > 0 && box.scrollWidth > box.clientWidth)).length"""
        )
        assert (path, cut, overflow(page)) == (path, 0, 0)
        if path == "/queues":
            expect(page.locator(".footnote")).to_contain_text("The first 200 of 300 queues")
    assert [each for each in asked if "limit=" not in each and PREFIX not in each] == []
