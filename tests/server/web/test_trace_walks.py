"""From a message to the call that explains it and back, on the demo's data."""

import re

from playwright.sync_api import expect

from tests.support.browser import DESK, PHONE, loaded, overflow, violations, visit


def open_message(page, demo, order_id):
    found = demo.api.get("/api/messages", params={"tag_value": order_id}).json()["messages"]
    [message] = [each for each in found if each["finding_codes"]]
    page.goto(f"{demo.url}/messages/{message['message_id']}")
    return message["message_id"]


def assert_accessible(page):
    loaded(page)
    for theme, size in (("dark", PHONE), ("light", DESK)):
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size(size)
        assert (violations(page), overflow(page)) == ([], 0), (page.url, theme)


def test_one_click_leads_from_a_failed_delivery_to_the_function_that_raised(page, demo):
    message_id = open_message(page, demo, "o-1063")
    failed = page.locator(".step", has_text="Handler raised: KeyError").filter(has_text="Delivery 2")
    failed.get_by_role("link", name="See what raised").click()

    expect(page.locator("h1")).to_contain_text("inside it, find_address raised KeyError on both attempts")
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("find_addressattempt 2")
    pane = page.get_by_role("region", name="Selected span")
    expect(pane).to_contain_text("called again at once with the same arguments")
    for attempt in (2, 1):
        pane.get_by_role("button", name=f"Attempt {attempt} KeyError").click()
        expect(page.get_by_role("treeitem", selected=True)).to_contain_text(f"attempt {attempt}")
        expect(pane.get_by_role("group", name="Arguments")).to_have_text(
            '{"order_id": "o-1063", "api_key": "[redacted]"}'
        )
        expect(pane.get_by_role("group", name="Error")).to_contain_text("KeyError: 'o-1063'")
        expect(pane.get_by_role("group", name="Log lines")).to_contain_text("no entry for o-1063")
    assert_accessible(page)

    trace = page.url
    pane.get_by_role("link", name="Example calls").click()
    failures, successes = (
        page.locator("section", has_text=f"{each} calls") for each in ("Failed", "Successful")
    )
    expect(failures.get_by_role("group", name="Arguments")).to_contain_text(["o-1063"] * 3)
    expect(successes.get_by_role("group", name="Result")).to_have_text(['"Porto"', '"Lyon"'])
    assert_accessible(page)
    successes.get_by_role("link", name="Open its trace").first.click()
    expect(pane.get_by_role("group", name="Result")).to_have_text('"Porto"')

    visit(page, trace)
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("attempt 1")
    page.locator(".way-back").get_by_role("link").click()
    expect(page.locator(".message-id")).to_have_text(message_id)


def test_a_vanished_handler_leads_to_the_call_that_was_still_open(page, demo):
    open_message(page, demo, "o-1116")
    page.locator(".finding").get_by_role(
        "link", name="See the call that was still open in delivery 1"
    ).click()

    expect(page.locator("h1")).to_contain_text("has no recorded end; run_model was still open")
    expect(page.get_by_role("treeitem", selected=True)).to_have_text(re.compile("run_modelopen≥"))
    expect(page.get_by_role("region", name="Selected span")).to_contain_text("had not ended")
    assert_accessible(page)


def test_a_request_leads_to_its_message_to_the_query_that_failed_and_back(page, demo):
    message_id = open_message(page, demo, "o-2042")
    page.locator("#e1").get_by_role("link", name="See its trace").click()
    expect(page.locator("h1")).to_contain_text("POST /orders answered 201")
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("place_order")
    expect(page.get_by_role("treeitem").first.locator(".method")).to_have_text("POST")
    assert_accessible(page)

    page.get_by_role("table", name="Messages that this trace touched").get_by_role("link").click()
    expect(page.locator(".message-id")).to_have_text(message_id)
    page.locator(".finding").get_by_role("link", name="See what raised in delivery 2").click()
    pane = page.get_by_role("region", name="Selected span")
    expect(pane.get_by_role("group", name="Arguments")).to_contain_text("samovar")
    page.locator(".error-groups li", has_text="Innermost").get_by_role("button").click()
    expect(pane).to_contain_text("UPDATE stock SET units = units - ?")
    expect(pane.get_by_role("group", name="Stack trace")).to_contain_text("CHECK constraint failed")

    related = page.locator("section", has_text="Related traces")
    expect(related).to_contain_text("does not mean that one caused another")
    related.get_by_role("link", name="/orders").first.click()
    expect(page.locator("h1")).to_contain_text("POST /orders answered 201")
