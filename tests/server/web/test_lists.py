import csv
import time

from playwright.sync_api import expect

from tests.support.browser import loaded, visit
from tests.support.problems import with_dlq
from tests.support.steps import T0, at, delete, outcome, receive, send
from tests.support.stores import put, status, uneventful
from trailbeam_server.store.queries import lists

# Seconds after the builders' T0: recent enough for any range, and old enough to be stuck.
EARLIER = (time.time_ns() - T0) // 10**9 - 900
TO_LIST = ":not([href^='/messages/'], [href^='/problems'])"


def failing(message_id, later=0, **fields):
    fields |= {"message_id": message_id}
    return [
        send(EARLIER + later, **fields),
        receive(EARLIER + later + 1, message_id, 1, **fields),
        outcome(EARLIER + later + 2, message_id, "error", error_type="KeyError", **fields),
    ]


def done_twice(message_id):
    own = {"message_id": message_id}
    return [
        *(receive(EARLIER + n, f"{message_id}{n}", n, **own) for n in (1, 2)),
        *(delete(EARLIER + 2 + n, f"{message_id}{n}", **own) for n in (1, 2)),
    ]


def ids(page):
    return page.locator("tbody .id")


def test_stuck_leads_with_trouble_and_gives_a_backlog_one_line(page, store, url):
    backlog = [send(EARLIER - n, message_id=f"waiting-{n}", queue="mail") for n in range(70)]
    unsent = receive(EARLIER + 5, "h", 1, message_id="unsent", sent_timestamp_ms=at(EARLIER + 4) // 10**6)
    put(store, *backlog, status("polls", EARLIER + 60, queue="mail", polls=1), *failing("poison"), unsent)
    page.goto(f"{url}/stuck")
    expect(ids(page)).to_have_text(["poison", "unsent"])
    expect(page.locator("tr", has_text="unsent")).to_contain_text("Held, overdue")
    expect(page.locator("tr", has_text="≈").locator(".id")).to_have_text("unsent")

    visit(page, "/")
    page.get_by_role("link", name="70 more stuck, but less urgent").click()
    expect(page.locator(".total")).to_have_text("70 messages")

    visit(page, "/stuck")
    page.get_by_role("link", name="70 waiting").click()
    expect(ids(page)).to_have_count(50)
    expect(page.locator(".total")).to_have_text("70 messages")
    page.get_by_role("link", name="Next page").click()
    expect(ids(page)).to_have_text([f"waiting-{n}" for n in range(19, -1, -1)])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 70
    page.reload()
    expect(page.locator(".total")).to_have_text("70 messages")
    page.get_by_role("link", name="Previous page").click()
    expect(ids(page).first).to_have_text("waiting-69")


def test_a_probable_dead_letter_names_its_queue_and_its_age_fits_one_line(page, store, url):
    with_dlq(store, limit=1)
    put(store, *failing("poison", later=900 - 105 * 60))
    page.goto(f"{url}/messages")
    expect(page.locator("tbody tr")).to_contain_text("→ orders-dlq")
    assert page.get_by_text("min ago").evaluate("time => time.getClientRects().length") == 1


def test_a_total_that_stopped_at_its_limit_says_so(page, store, url, monkeypatch):
    monkeypatch.setattr(lists, "MAX_TOTAL", 60)
    monkeypatch.setattr(lists, "MAX_TOTAL_EXAMINED", 55)
    put(store, *(send(EARLIER - n, message_id=f"m-{n}", queue="orders" if n else "mail") for n in range(61)))
    page.goto(url)
    loaded(page)
    for path, total in {
        "/messages": "At least 60 messages",
        "/messages?queue=orders&from=1h": "60 messages",
        "/messages?work_status=pending,unknown": "At least 55 messages",
        "/messages?queue=mail": "1 message",
    }.items():
        visit(page, path)
        expect(page.locator(".total")).to_have_text(total)


def test_filters_live_in_the_url_through_back_forward_and_reload(page, store, url):
    put(store, *failing("a"), *failing("b", 1, queue="mail"))
    page.goto(f"{url}/stuck")
    field = page.get_by_label("Now on")
    field.fill(" mail ")
    field.press("Enter")
    expect(page).to_have_url(f"{url}/stuck?current_queue=mail")
    expect(ids(page)).to_have_text(["b"])
    expect(field).to_be_focused()
    page.go_back()
    expect(ids(page)).to_have_text(["a", "b"])
    expect(field).to_have_value("")
    page.go_forward()
    page.reload()
    expect(ids(page)).to_have_text(["b"])
    expect(field).to_have_value("mail")


def test_duplicates_tell_a_retry_from_work_done_twice(page, store, url):
    put(
        store,
        *done_twice("twice"),
        *failing("retried"),
        receive(EARLIER + 9, "again", 2, message_id="retried"),
    )
    page.goto(f"{url}/duplicates")
    expect(ids(page)).to_have_text(["retried", "twice"])
    page.get_by_role("link", name="Succeeded more than once").click()
    expect(ids(page)).to_have_text(["twice"])


def test_a_spreadsheet_does_not_run_what_was_recorded(page, store, url):
    put(store, *failing('=1+1;@SUM("é",2)\n', service_name="-worker"))
    page.goto(f"{url}/stuck")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["message_id"], row["consumers"]) == ("'=1+1;'@SUM(\"é\",2)\\n", "'-worker")
    assert (row["stuck_reason"], row["age_across_clocks"]) == ("failing", "false")


def test_a_list_waits_while_the_pointer_is_on_it_and_refreshes_once_it_leaves(page, store, url, refresh):
    put(store, *uneventful("old"))
    page.goto(f"{url}/messages")
    ids(page).hover()
    put(store, *uneventful("new", 10))
    refresh()
    expect(page.locator("#toast")).to_contain_text("There is newer data")
    expect(ids(page)).to_have_text(["old"])
    page.mouse.move(0, 0)
    refresh()
    expect(ids(page)).to_have_text(["new", "old"])
    expect(page.locator("#toast")).to_be_empty()


def test_every_number_of_a_queue_opens_that_many_messages(page, store, url):
    dead = receive(EARLIER + 30, "dlq", 2, message_id="dead", queue="dlq", dlq_source_queue="orders")
    healthy = [
        *uneventful("fine", EARLIER),
        *uneventful("old", EARLIER - 86_400),
        *uneventful("x", queue="mail"),
    ]
    put(store, *healthy, *done_twice("twice"), *failing("poison"), *failing("dead"), dead)
    numbers = []
    for path, links in (
        ("/", ".tile.bad .big, .tile.warn .big"),
        ("/queues", f"a.figure{TO_LIST}"),
        ("/queues/orders", f".big a{TO_LIST}, .status-count strong, a.figure.bad{TO_LIST}"),
    ):
        page.goto(url + path)
        expect(page.locator(links).first).to_be_visible()
        numbers += page.locator(links).evaluate_all(
            "all => all.map(e => [e.closest('a').href, +e.textContent])"
        )
    assert len(numbers) == 18
    for address, number in {tuple(pair) for pair in numbers}:
        visit(page, address)
        expect(ids(page)).to_have_count(number)

    page.goto(f"{url}/queues/orders")
    page.locator(".panel", has_text="Dead-lettered").locator(".chart a").click()
    expect(ids(page)).to_have_text(["dead"])


def test_a_blocked_group_opens_only_its_own_waiting_messages(page, store, url):
    def member(name, later):
        return {"message_id": f"{name}{later}", "queue": "ledger.fifo", "group_id": name * 32}

    sends = [send(EARLIER + later, **member(name, later)) for name in "ab" for later in range(3)]
    put(store, *sends, *(receive(EARLIER + 5, name, 1, **member(name, 0)) for name in "ab"))
    page.goto(f"{url}/queues/ledger.fifo")
    page.locator("tr", has_text="b0").get_by_role("link", name="2").click()
    expect(ids(page)).to_have_text(["b1", "b2"])


def test_search_takes_a_key_or_an_id_as_it_is_pasted(page, store, url):
    put(store, *uneventful("m/7?", tags=(("order_id", "o-7"),)), *uneventful("other"))
    page.goto(f"{url}/queues")
    for typed in (" o-7 ", '"o-7"', "order_id=o-7", "order_id: o-7", "m/7?"):
        expect(page.get_by_role("table", name="Queues")).to_be_visible()
        page.keyboard.press("/")
        page.keyboard.insert_text(typed)
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{url}/messages/m%2F7%3F")
        expect(page.locator(".message-id")).to_have_text("m/7?")
        expect(page.locator(".looser")).to_have_count(int(typed in ('"o-7"', "order_id: o-7")))
        page.go_back()


def test_a_second_search_by_keyboard_replaces_the_first(page, store, url):
    put(store, *uneventful("m-1"))
    page.goto(f"{url}/search?q=first")
    for keys, searched in (("second", "second"), ("/third", "third"), ("a/b", "a%2Fb")):
        expect(page.locator(".state")).to_contain_text("Nothing matches")
        page.keyboard.type(keys)
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{url}/search?q={searched}")
    page.locator("h1").click()
    page.keyboard.type("/m-1\n")
    expect(page.locator(".message-id")).to_have_text("m-1")

    visit(page, "/traces")
    page.get_by_label("Search", exact=True).focus()
    page.keyboard.type("first\nsecond\n")
    expect(page).to_have_url(f"{url}/traces?q=second")


def test_a_key_that_several_messages_share_opens_their_journey_which_leads_to_their_list(page, store, url):
    tagged = {"tags": (("tenant", "acme"),)}
    put(store, *uneventful("a", **tagged), *uneventful("b", 5, **tagged), *uneventful("c"))
    page.goto(f"{url}/search?q=acme")
    expect(page.locator(".stop")).to_have_count(2)
    page.get_by_role("link", name="List the messages").click()
    expect(ids(page)).to_have_text(["b", "a"])


def test_every_filter_of_the_api_has_a_control_and_other_parameters_are_not_passed_on(page, store, api):
    put(store, *failing("a"), *failing("b", 1, queue="mail"))
    page.goto(f"{api.url}/messages?utm_source=chat&older_than_s=1")
    expect(ids(page)).to_have_text(["b", "a"])
    page.get_by_role("button", name="More filters").click()
    page.get_by_label("Time", exact=True).select_option("Between dates")
    offered = page.locator(".filters [name]:visible").evaluate_all("all => all.map(({name}) => name)")
    filters = api.get("/api/filters").json()["filters"]
    assert sorted(offered) == sorted(each["name"] for each in filters if "messages" in each["lists"])

    page.get_by_label("Sent to").fill("mail")
    page.get_by_label("Stuck reason").select_option("failing")
    expect(ids(page)).to_have_text(["b"])
    expect(page.locator(".chip")).to_have_text(["Sent tomail", "Stuck reasonFailing"])
    page.locator(".chip").first.click()
    expect(ids(page)).to_have_text(["b", "a"])


def test_the_home_page_leads_to_polls_that_fail(page, store, url):
    denied = status(
        "polls", EARLIER + 800, polls=3, failed_polls=3, error_type="AccessDenied", service_name="packer"
    )
    put(store, *uneventful("fine", EARLIER), denied)
    page.goto(url)
    page.get_by_role("link", name="Polls are failing on 1 queue").click()
    page.get_by_role("table", name="Queues").get_by_role("link", name="orders", exact=True).click()
    expect(page.get_by_role("table", name="Failing polls")).to_contain_text("AccessDenied")
