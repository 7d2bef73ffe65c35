"""The screen of someone who runs only `trailbeam serve` and `trailbeam sync`."""

from playwright.sync_api import expect

from tests.support.aws import PLACE, post_readings, reading, topic_arn
from tests.support.browser import violations
from tests.support.problems import ago, message
from tests.support.stores import put
from trailbeam_server.timeline.model.aws_facts import Subscription


def test_home_starts_with_sync_and_leads_to_the_queues_that_need_the_sdk(page, api, store, refresh):
    page.goto(api.url)
    expect(page.locator(".welcome li").first).to_contain_text("trailbeam sync --every 60s")
    subscription = Subscription(topic_arn("shop"), filter_policy='{"<b>": ["x"]}')
    post_readings(
        api,
        reading(ago(5), dead_letter_queue="orders-dlq", max_receive_count=3),
        reading(ago(5), "orders-dlq"),
        reading(ago(900), "mail", 1234, subscriptions=[subscription]),
    )
    refresh()
    page.get_by_role("link", name="2 still need the SDK").click()
    rows = page.get_by_role("table", name="Queues").locator("tbody tr")
    expect(rows.locator(".name")).to_have_text(["mail", "orders"])
    expect(rows.first.locator("[data-title=Visible]")).to_have_text("1,234old")

    put(store, *message("m", ago(20), None, **PLACE))
    page.goto(f"{api.url}/queues")
    expect(rows.locator(".name")).to_have_text(["orders", "orders-dlq", "mail"])
    expect(rows.locator("[data-title=Lost]")).to_have_text(["0", "0", ""])

    page.get_by_role("link", name="mail", exact=True).click()
    expect(page.locator("main")).to_contain_text("nothing is concluded from them")
    expect(page.locator("main")).to_contain_text('shop (filters the attributes by {"<b>": ["x"]})')
    assert violations(page) == []
