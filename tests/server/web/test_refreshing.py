"""What a reader keeps when a page takes in newer data."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import TOUCH_PHONE
from tests.support.steps import T0, delete, outcome, receive, send
from tests.support.stores import put, status, uneventful


def failures(numbers):
    return [
        step
        for n in numbers
        for step in (receive(n * 10, f"h{n}", n), outcome(n * 10 + 0.02, f"h{n}", "error"))
    ]


def show_newer_data(page, refresh):
    refresh()
    page.get_by_role("button", name="Show it").click()
    expect(page.locator("#toast")).to_be_empty()


def top(locator):
    return pytest.approx(locator.bounding_box()["y"], abs=1)


def test_show_it_keeps_open_folds_and_the_step_in_view_though_steps_are_renumbered(page, store, url, refresh):
    steps = failures(range(1, 46))
    put(store, *steps)
    page.goto(f"{url}/messages/m-1")
    page.locator(".fold summary").click()
    page.get_by_role("button", name="more").click()
    read, last = (page.locator(f"details[data-key$='{steps[n].span_id.hex()}']") for n in (80, -1))
    last.locator("summary").click()
    read.locator("summary").click()
    read.evaluate("element => element.scrollIntoView({block: 'center'})")
    place, number = top(read), int(read.locator(".step-number").inner_text())

    put(store, send(0), *failures(range(46, 50)))
    show_newer_data(page, refresh)
    expect(read.locator(".step-number")).to_have_text(str(number + 1))
    assert read.bounding_box()["y"] == place
    expect(read.locator("summary")).to_be_focused()
    # The last step has become part of the fold.
    expect(page.locator(".fold details[open] details[open] .facts:visible")).to_have_count(2)


@pytest.mark.parametrize("device", [TOUCH_PHONE])
def test_on_a_phone_ages_keep_growing_and_show_it_keeps_the_row_in_view(page, store, url, refresh):
    put(store, *(step for n in range(20) for step in uneventful(f"old-{n}", n)))
    page.goto(f"{url}/messages")
    row = page.get_by_role("link", name="old-10")
    row.evaluate("element => element.scrollIntoView({block: 'center'})")
    place = top(row)
    put(store, *(step for n in range(5) for step in uneventful(f"new-{n}", 100 + n)))
    show_newer_data(page, refresh)
    expect(page.locator("tbody tr")).to_have_count(25)
    assert row.bounding_box()["y"] == place

    now = (time.time_ns() - T0) / 10**9
    put(store, send(now - 600, message_id="waiting"), send(now, message_id="young"))
    page.goto(f"{url}/stuck?stuck_reason=all")
    age = page.locator("td[data-title=Age]")
    minutes = int(age.inner_text().split()[0])
    refresh()
    expect(age).not_to_have_text(f"{minutes} min")

    page.goto(f"{url}/messages/young")
    headline = page.locator("h1").inner_text()
    expect(page.locator("h1")).to_contain_text("ago")
    page.locator(".step summary").tap()
    page.wait_for_timeout(100)  # the sentence has tenths of a second
    refresh()
    expect(page.locator("h1")).not_to_have_text(headline)
    expect(page.locator(".step .facts")).to_be_visible()


@pytest.mark.parametrize("device", [TOUCH_PHONE])
def test_an_age_in_a_problems_title_grows_in_place_and_is_not_called_newer_data(page, store, api, refresh):
    now = (time.time_ns() - T0) / 10**9
    put(store, status("polls", now - 3000, polls=1), send(now - 900))
    answer = api.get("/api/problems").json()
    page.route("**/api/problems?*", lambda route: route.fulfill(json=answer))
    page.goto(f"{api.url}/problems")
    expect(page.locator(".total")).to_have_text("1 problem")
    [problem] = answer["problems"]
    problem["title"], changes = re.subn(r"[\d.]+ min ago", "2.5 h ago", problem["title"])
    assert changes == 1
    refresh()
    expect(page.locator(".problem-title")).to_contain_text("2.5 h ago")
    expect(page.locator("#toast")).to_be_empty()


@pytest.mark.parametrize("device", [TOUCH_PHONE])
def test_a_long_message_has_readable_lanes_and_names_its_steps_one_way(page, store, url):
    put(store, *failures(range(1, 50)), delete(2000, "unknown"))
    page.goto(f"{url}/messages/m-1")
    expect(page.locator(".pin-number.lowered").first).to_be_visible()
    numbers = page.locator(".pin-number:visible").all_inner_texts()
    assert {"145", "146", "147"} <= set(numbers)
    touching = page.locator(".plot :is(.pin-number, .axis span, .wait span):visible").evaluate_all(
        """all => all.flatMap((a, n) => all.slice(0, n).filter((b) => {
            const [p, q] = [a, b].map((each) => each.getBoundingClientRect());
            return p.left < q.right && q.left < p.right && p.top < q.bottom && q.top < p.bottom;
        }).map((b) => [a.textContent, b.textContent]))"""
    )
    assert touching == []

    expect(page.locator(".notices")).to_contain_text("the receipt handle of step 147.")
    page.get_by_role("button", name="Copy as text").click()
    assert "the receipt handle of step 147." in page.evaluate("navigator.clipboard.readText()")
