"""The page of a journey, and the tab of work that was done twice."""

from playwright.sync_api import expect

from tests.support.browser import DESK, PHONE, overflow, violations, visit
from tests.support.journeys import copy, enveloped, order, polled, published, subscribed
from tests.support.steps import body
from tests.support.stores import put, uneventful

POLICY = '{"country": ["<b>DE</b>"]}'


def test_a_search_opens_the_journey_with_its_missing_branch_and_a_message_leads_back(page, store, url):
    put(store, published(100, "sns", **order(1, country="CH"), **body("a")), polled(200, "shipping"))
    put(store, *copy("raw", 100, "mail", **body("a")))
    put(store, *enveloped("sns", 100, "billing", tags=(("sns_message_id", "sns"),)))
    subscribed(store, 0, "shipping", filter_policy=POLICY)
    page.goto(f"{url}/search?q=%23O-1")
    expect(page.locator(".looser")).to_contain_text("order_id=o-1")
    expect(page.locator("h1")).to_contain_text("probably filtered out for shipping")
    expect(page.locator(".stop.missing .policy dd")).to_have_text([POLICY, "country=CH\norder_id=o-1"])
    expect(page.locator("li.possible h3")).to_have_text("Message on mail")
    expect(page.locator("li.proven")).not_to_contain_text("sns_message_id")
    for theme, size in (("dark", PHONE), ("light", DESK)):
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size(size)
        assert (violations(page), overflow(page)) == ([], 0)

    page.locator("li.proven").get_by_role("link", name="Message on billing").press("Enter")
    page.get_by_role("link", name="See its journey").click()
    expect(page.locator(".stop.searched h3")).to_have_text("Message on billing")

    put(store, published(0, None, result="error", error_type="NotFound", **order(2)))
    visit(page, "/search?q=o-2")
    expect(page.locator(".stop")).to_contain_text("AWS refused it with NotFound")

    visit(page, "/search?q=o-3")
    expect(page.locator(".state")).to_contain_text("does not show that it was never sent")


def test_a_large_journey_folds_what_is_done_and_shows_what_failed(page, store, url):
    copies = [enveloped("sns", 100, f"q{n:03}", error="KeyError" if n == 70 else None) for n in range(100)]
    put(store, published(100, "sns", **order(1)), *(step for steps in copies for step in steps))
    page.goto(f"{url}/journey?id=sns")
    titles = page.locator(".stop.message h3:visible")
    expect(titles).to_have_text([f"Message on q{n:03}" for n in (0, 1, 2, 70)])
    page.locator("summary", has_text="96 more").press("Enter")
    expect(titles).to_have_count(100)


def test_work_that_succeeded_in_two_messages_has_a_tab_that_leads_to_its_journey(page, store, url):
    tagged = {"tags": (("invoice", "i-1"),)}
    put(store, *uneventful("a", **tagged), *uneventful("b", 5, **tagged))
    page.goto(f"{url}/duplicates")
    expect(page.locator(".state")).to_be_visible()
    page.get_by_role("link", name="Succeeded in several messages").click()
    expect(page.locator("tbody .id")).to_have_text(["b", "a"])
    assert violations(page) == []
    page.get_by_role("link", name="i-1").click()
    expect(page.locator(".stop")).to_have_count(2)
