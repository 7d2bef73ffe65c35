"""What the screen says about messages that retention has erased."""

from playwright.sync_api import expect

from tests.support.browser import DESK, PHONE, loaded, overflow, violations, visit
from tests.support.journeys import enveloped, order, published
from tests.support.steps import at
from tests.support.stores import put, swept, uneventful
from trailbeam_server.cli.admin.periods import periods_of, receipt_period
from trailbeam_server.store import Policy

ID = "0f8fad5b-d9cb-469f-a165-70867728950e"
PAGES = {
    "/search?q=o-A7": "It went through once; details erased.",
    "/search?q=o-B8": "went through once on billing",
    "/messages?q=o-A7": f"Message {ID} on orders went through once; details erased.",
    "/search?q=never-sent": "Retention has erased healthy messages after",
    "/messages/never-sent": "Retention has erased healthy messages after",
}


def test_a_receipt_shows_that_it_went_through_and_a_miss_what_was_erased(page, url, store, expected_errors):
    expected_errors.append("404")
    put(store, *uneventful(ID, **order("A7", customer="ada")), published(0, "p", **order("B8")))
    put(store, *enveloped("p", 0, "billing"), *enveloped("p", 0, "mail", error="KeyError"))
    swept(store, Policy(healthy=periods_of("1h"), receipts=receipt_period("30d")), at(86_400))
    page.goto(url)
    loaded(page)
    for path, words in PAGES.items():
        visit(page, path)
        expect(page.locator("main")).to_contain_text(words)
        assert violations(page) == [], path
        for size in (PHONE, DESK):
            page.set_viewport_size(size)
            assert overflow(page) == 0, path
