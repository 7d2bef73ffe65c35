from playwright.sync_api import expect

from tests.support.browser import DESK, PHONE, overflow, violations, visit


def walk_to_the_causes(page, demo):
    """Follows three orders from a search or from Home, and returns the pages that it read."""
    page.goto(demo.url)
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("o-1042")
    page.keyboard.press("Enter")

    expect(page.locator("h1")).to_contain_text("outlived the visibility timeout")
    finding = page.locator(".finding", has_text="Visibility timeout too short")
    expect(finding).to_contain_text("would have been long enough")
    expect(page.locator(".overlap")).to_contain_text("Consumers overlap")
    finding.get_by_role("button").press("Enter")
    expect(page.locator(".step.evidence").first).to_contain_text("Received from invoices")
    visited = [page.url]

    page.go_back()
    page.locator(".tile", has_text="Dead-lettered").get_by_role("link", name="shipments").click()
    page.locator("tr", has_text="o-1063").locator(".id").click()
    expect(page.locator("h1")).to_contain_text("its handler raised KeyError")
    visited.append(page.url)
    page.get_by_role("link", name="shipments", exact=True).click()
    expect(page.get_by_role("table", name="Dead letters by cause")).to_contain_text("KeyError")
    visited.append(page.url)

    page.goto(f"{demo.url}/queues/ledger.fifo")
    groups = page.get_by_role("table", name="Blocked FIFO groups")
    blocker = groups.locator("a.id").inner_text()
    groups.get_by_role("link", name="2", exact=True).click()
    expect(page.get_by_role("table", name="Stuck messages").locator("tbody tr")).to_have_count(2)
    page.locator("tr", has_text="o-1102").locator(".id").click()
    page.locator(".finding", has_text="Blocked").get_by_role("link", name=blocker).first.click()
    expect(page.locator(".message-id")).to_have_text(blocker)
    paths = ("/", "/messages?state=deleted", "/stuck", "/duplicates", "/queues", "/records")
    return [*visited, *(demo.url + path for path in paths)]


def test_the_walk_gives_the_same_answers_on_postgresql(page, demo_on_postgres):
    pages = walk_to_the_causes(page, demo_on_postgres)
    for address in (*pages, "/problems", "/traces", "/operations", "/map"):
        visit(page, address)
        expect(page.locator(".live > .state")).to_have_count(0)


def test_a_business_key_leads_to_the_cause_and_every_page_on_the_way_is_accessible(page, demo):
    for address in walk_to_the_causes(page, demo):
        visit(page, address)
        for theme, size in (("light", DESK), ("dark", PHONE)):
            page.emulate_media(color_scheme=theme)
            page.set_viewport_size(size)
            assert (violations(page), overflow(page)) == ([], 0), (address, theme)
