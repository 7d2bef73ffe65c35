"""What the screen says about messages that retention has erased."""

from playwright.sync_api import expect

from tests.support.browser import DESK, PHONE, loaded, overflow, violations, visit
from tests.support.journeys import enveloped, order, published
from tests.support.steps import at
from tests.support.stores import put, swept, uneventful
from tests.support.traces import Tree, post_spans, trace_id
from trailbeam_server.cli.admin.periods import periods_of, receipt_period
from trailbeam_server.store import Policy

ID = "0f8fad5b-d9cb-469f-a165-70867728950e"
PAGES = {
    "/search?q=o-A7": "It went through once; details erased.",
    "/search?q=o-B8": "went through once on billing",
    "/messages?q=o-A7": f"Message {ID} on orders went through once; details erased.",
    "/search?q=never-sent": "; healthy messages after 60 min",
    f"/traces/{trace_id('t')}": "Retention has erased traces after",
    "/messages/never-sent": "; healthy messages after 60 min",
}


def test_a_receipt_shows_that_it_went_through_and_a_miss_what_was_erased(
    page, url, api, store, expected_errors
):
    post_spans(api, Tree("t").call(1, "charge"))
    swept(store, Policy(periods_of("1d")), 2**62)
    expected_errors.append("404")
    put(store, *uneventful(ID, **order("A7", customer="ada")), published(0, "p", **order("B8")))
    put(store, *enveloped("p", 0, "billing"), *enveloped("p", 0, "mail", error="KeyError"))
    swept(store, Policy(healthy=periods_of("1h"), receipts=receipt_period("30d")), at(86_400))
    page.goto(url)
    loaded(page)
    for path, words in PAGES.items():
        visit(page, path)
        expect(page.locator("main")).to_contain_text(words)
        if path.startswith("/messages?"):
            expect(page.get_by_role("link", name="See the journey")).to_be_visible()
        assert violations(page) == [], path
        for size in (PHONE, DESK):
            page.set_viewport_size(size)
            assert overflow(page) == 0, path
