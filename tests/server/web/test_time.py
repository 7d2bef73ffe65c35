"""The Time filter, and dates on the page."""

import time
from datetime import datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.browser import TOUCH_PHONE, loaded, overflow, violations, visit
from tests.support.steps import T0, delete, receive, send
from tests.support.stores import put, uneventful

NEW_YORK = {"timezone_id": "America/New_York"}
# Each page that has a range, with its default in hours.
PAGES = {
    **dict.fromkeys(["/messages", "/stuck", "/duplicates", "/problems"]),
    **dict.fromkeys(["/queues", "/queues/orders"], 1),
    **dict.fromkeys(["/records", "/traces", "/operations", "/insights/databases", "/map"], 24),
}


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp() - T0 // 10**9


def params_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def choose(page, title):
    page.get_by_label("Time", exact=True).select_option(title)


def copied_link(page):
    page.get_by_role("button", name="Copy link").click()
    expect(page.locator("#toast")).to_have_text("Copied the link.")
    return page.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize("device", [NEW_YORK])
def test_days_and_dates_are_in_the_chosen_zone_even_when_its_clocks_change(page, store, url, expected_errors):
    expected_errors.append("400")
    # In New York, 2 November 2025 had 25 hours.
    sent = {"before": "02T03:59", "early": "02T04:01", "late": "03T04:59", "after": "03T05:01"}
    put(store, *(send(seconds(f"2025-11-{at}Z"), message_id=name) for name, at in sent.items()))
    page.clock.set_system_time("2025-11-03T17:00:00Z")
    page.goto(f"{url}/messages")
    ids, start, end = page.locator("tbody .id"), page.get_by_label("From ("), page.get_by_label("Until (")
    choose(page, "Yesterday")
    expect(ids).to_have_text(["early", "before"])
    page.get_by_role("button", name="Local").click()
    expect(ids).to_have_text(["late", "early"])
    assert params_of(page.url) == {"from": "2025-11-02T04:00:00Z", "to": "2025-11-03T05:00:00Z"}
    page.reload()
    expect(page.get_by_label("Time", exact=True)).to_have_value("Yesterday")
    choose(page, "Today")
    expect(ids).to_have_text(["after"])

    choose(page, "Between dates")
    start.fill("2025-11-01 23:30")
    end.fill("2025-11-01")
    end.press("Enter")
    expect(ids).to_have_text(["before"])
    page.get_by_role("button", name="UTC").click()
    expect(page.get_by_label("From (UTC)")).to_have_value("2025-11-02 03:30")
    assert violations(page) == []
    page.get_by_role("button", name="Local").click()

    # 01:30 happened twice. Applying another filter must not move the range to the first.
    visit(page, "/messages?from=2025-11-02T06:30:00Z")
    expect(start).to_have_value("2025-11-02 01:30 UTC−05:00")  # noqa: RUF001
    page.get_by_label("Queue", exact=True).fill("orders")
    page.keyboard.press("Enter")
    assert params_of(page.url) == {"from": "2025-11-02T06:30:00Z", "queue": "orders"}

    start.fill("2025-02-30")
    start.press("Enter")
    expect(page.locator(".state")).to_contain_text("from must be a time")
    expect(start).to_have_value("2025-02-30 UTC")

    typed = {
        " 2025/07/04 9:05 ": "2025-07-04T13:05:00Z",
        "2025-01-04T09:05:07.25": "2025-01-04T14:05:07.25Z",
        "2025-03-09 02:30": "2025-03-09T07:30:00Z",  # skipped by the clocks, so 03:30
        "Yesterday 23:00": "2025-11-03T04:00:00Z",
        "09:30": "2025-11-03T14:30:00Z",
        "2 Nov 00:15": "2025-11-02T04:15:00Z",
        "31 Dec": "2024-12-31T05:00:00Z",
        "2 Nov 2025, 01:30:00 UTC\N{MINUS SIGN}05:00": "2025-11-02T06:30:00Z",
        "2025-11-02T06:30:00Z": "2025-11-02T06:30:00Z",
        "1762065000": "2025-11-02T06:30:00Z",
    }
    read = page.evaluate(
        "all => import('/static/parts/dates.js').then((dates) => all.map((each) => dates.typedMoment(each)))",
        list(typed),
    )
    for text, value in zip(typed, read, strict=True):
        understood = page.request.get(f"{url}/api/screen/range", params={"from": value}).json()["from"]
        assert seconds(understood) == seconds(typed[text]), text


def test_every_page_with_a_range_offers_days_and_copies_a_link_to_the_same_period(page, store, url):
    put(store, *uneventful("m-1"))
    # The browser's clock is wrong, and the link must not be.
    page.clock.set_system_time(time.time() - 86_400 * 3)
    page.goto(url)
    loaded(page)
    for path, hours in PAGES.items():
        visit(page, path)
        if not hours:
            choose(page, "Last 6 hours")
        began = time.time()
        link = copied_link(page)
        since, until = (datetime.fromisoformat(params_of(link)[name]) for name in ("from", "to"))
        assert urlsplit(link).path == path
        assert began <= until.timestamp() <= time.time()
        assert round((until - since) / timedelta(hours=1)) == (hours or 6)
        choose(page, "Yesterday")
        loaded(page)
        assert sorted(params_of(page.url)) == ["from", "to"]
    choose(page, "All time")
    assert copied_link(page) == f"{url}/map?from=0"


def test_steps_have_dates_when_midnight_in_the_chosen_zone_falls_among_them(page, store, url):
    midnight = seconds("2025-11-14T00:00:00+05:30")
    put(store, send(midnight - 2, midnight - 1), receive(midnight + 1, "h", 1), delete(midnight + 2, "h"))
    page.goto(f"{url}/messages/m-1")
    times = page.locator(".step-time time")
    expect(times).to_have_text(["18:29:59.000", "18:30:01.010", "18:30:02.010"])
    page.get_by_role("button", name="Local").click()
    expect(times).to_have_text(["13 Nov 23:59:59.000", "14 Nov 00:00:01.010", "14 Nov 00:00:02.010"])


@pytest.mark.parametrize("device", [TOUCH_PHONE])
def test_on_a_phone_results_start_on_the_first_screen_once_a_filter_is_chosen(page, store, url):
    def results_are_in_view():
        loaded(page)
        return page.locator("main .live").first.bounding_box()["y"] < 600 and overflow(page) == 0

    put(store, *uneventful("m-1"))
    page.goto(f"{url}/traces")
    page.get_by_role("button", name="More filters").click()
    page.get_by_label("At least").fill("5ms")
    page.keyboard.press("Enter")
    expect(page.locator("#sidebar")).to_be_hidden()
    assert results_are_in_view()
    for path in PAGES:
        visit(page, f"{path}?from=2025-11-01T00:00:00Z&to=2025-11-20T00:00:00Z")
        assert results_are_in_view(), path
        # The range shows as fields or as chips, never as both or neither.
        expect(page.locator(".field.date:visible, .chips.dates .chip:visible")).to_have_count(2)
