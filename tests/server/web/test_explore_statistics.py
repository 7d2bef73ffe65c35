"""The pages of figures: queries by statement, and ranges that are counted from roll-ups."""

from playwright.sync_api import expect

from tests.server.web.test_explore import names, total
from tests.support.browser import DESK, PHONE, overflow, violations, visit
from tests.support.traces import post_spans, span
from trailbeam_server.store.traces import scan

REPORT = (
    "SELECT sales.id, day, sum(sales.amount) FROM sales JOIN customers ON customers.id = sales.customer_id"
    " WHERE sales.day = {} GROUP BY 1, 2"
)


def query(trace, id_, text, ms):
    attributes = {"db.system": "postgresql", "db.statement": text}
    start = trace * 100
    return span(trace, "SELECT", start, start + ms / 1000, id=id_, parent="job", attributes=attributes)


def test_a_slow_statement_opens_its_slowest_queries_and_approximate_figures_say_so(page, api, monkeypatch):
    post_spans(
        api,
        *(span(n, "job", n * 100, kind="consumer") for n in range(20)),
        *(query(n % 20, f"q{n}", f"SELECT * FROM items WHERE id = {n}", 0.036) for n in range(200)),
        *(query(n, "slow", REPORT.format(n), 500 + 100 * n) for n in range(5)),
    )
    page.goto(f"{api.url}/insights/databases")
    expect(names(page, "Databases")).to_have_text(
        ["SELECT * FROM items WHERE id = ?", REPORT.format("?").replace("1, 2", "?, ?")]
    )
    slow = page.locator("tbody tr", has_text="sales")
    expect(slow.locator("td[data-title=Max]")).to_have_text("900 ms")
    expect(slow.locator("td[data-title=Total]")).to_contain_text("3.5")
    expect(page.locator(".results .callout")).to_have_count(0)
    slow.locator("td[data-title=p50] a").click()
    expect(total(page)).to_contain_text("3 traces")
    visit(page, "/insights/databases")
    page.get_by_role("link", name="By operation").click()
    expect(names(page, "Databases")).to_have_text(["SELECT"])

    monkeypatch.setattr(scan, "MAX_TRACES", 19)
    for path in "/operations?from=2h", "/insights/databases":
        visit(page, path)
        expect(page.locator(".results .callout")).to_contain_text("approximate")
        assert violations(page) == []
        page.set_viewport_size(PHONE)
        assert overflow(page) == 0
        page.set_viewport_size(DESK)
    # Lists now read too few traces to reach the slow queries from the end of the range.
    slowest = slow.locator("td[data-title=Max] a").get_attribute("href")
    monkeypatch.setattr(scan, "MAX_TRACES", 6)
    slow.locator("td[data-title=p50] a").click()
    expect(total(page)).to_contain_text("3 traces")
    visit(page, slowest)
    expect(total(page)).to_contain_text("1 trace")
