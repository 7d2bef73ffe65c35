import time

from playwright.sync_api import expect

from tests.support.aws import synced
from tests.support.browser import DESK, PHONE, loaded, overflow, violations, visit
from tests.support.problems import message, with_dlq
from tests.support.steps import T0, delete, handle_hash, send
from tests.support.stores import put, status, uneventful
from tests.support.traces import Tree, post_spans
from trailbeam_server.store.tokens import create_token

EARLIER = (time.time_ns() - T0) // 10**9 - 1800
GREEN = "main .good"


def bad_release(store):
    """1.5.0 fails 18 of 30 deliveries, all for one customer, and 1.4.0 fails 1 of 100."""
    with_dlq(store, "pay")
    plans = [
        ("dead", 6, ["KeyError"] * 3, "1.5.0", "acme"),
        ("new", 12, [None], "1.5.0", "other"),
        ("cured", 1, ["KeyError", None], "1.4.0", "other"),
        ("old", 98, [None], "1.4.0", "other"),
    ]
    steps = []
    for name, number, errors, version, customer in plans:
        fields = {"where": "billing:charge:44", "version": version, "tags": (("customer", customer),)}
        for n in range(number):
            steps += message(f"{name}-{n}", EARLIER, *errors, queue="pay", **fields)
    put(store, *steps)


def ids(page):
    return page.locator("tbody .id")


def assert_accessible(page):
    for theme, size in (("dark", PHONE), ("light", DESK)):
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size(size)
        assert (violations(page), overflow(page)) == ([], 0), (page.url, theme)


def test_an_alarm_on_a_dlq_that_nobody_polls_leads_to_the_bug_its_release_and_its_messages(page, store, api):
    bad_release(store)
    handles = {"dead-0": handle_hash("dead-0/3")}
    post_spans(api, Tree("t").call(1, "charge", 0, 1, error="KeyError", handles=handles))
    page.goto(f"{api.url}/queues/pay-dlq")
    expect(page.locator(".health")).to_contain_text("Trouble")
    expect(page.locator(".status-count")).to_have_text("6dead-lettered (6 probable)")
    expect(page.locator(GREEN)).to_have_count(0)
    page.get_by_role("link", name="KeyError in billing.charge").press("Enter")

    expect(page.locator(".next-step code")).to_have_text("billing:charge:44")
    releases = page.get_by_role("table", name="Releases").locator("tbody tr")
    expect(releases).to_have_text(["billing 1.5.060%1830", "billing 1.4.01%1100"])
    bad, good = (bar.bounding_box()["width"] for bar in releases.locator(".track > span").all())
    assert bad > 30 * good
    expect(page.locator("tr", has_text="Over-represented")).to_contain_text("customer=acme")
    assert_accessible(page)
    problem = page.url

    page.get_by_role("link", name="See a failed call tree").click()
    expect(page.locator("h1")).to_contain_text("charge")
    visit(page, problem)
    page.locator(".status-count", has_text="dead-lettered").click()
    expect(ids(page)).to_have_text([f"dead-{n}" for n in range(5, -1, -1)])
    page.go_back()
    page.get_by_role("link", name="1 done", exact=True).click()
    expect(ids(page)).to_have_text(["cured-0"])
    ids(page).click()
    page.get_by_role("link", name="See its problem").click()
    expect(page).to_have_url(problem)

    # Both queues report these dead letters, and they still count once.
    visit(page, "/stuck")
    expect(page.get_by_role("link", name="Dead-lettered").locator(".tally")).to_have_text("6")
    visit(page, "/queues/pay")
    expect(page.get_by_role("table", name="Consumers").locator("tr", has_text="1.5.0")).to_contain_text("60%")
    page.get_by_role("table", name="Dead letters by cause").get_by_role("link", name="6").click()
    expect(ids(page)).to_have_count(6)
    seen = api.get("/api/stuck?current_queue=pay-dlq&in_dead_letter_queue=true")
    assert seen.json()["messages"] == []


def test_home_leads_to_lost_work_and_a_stopped_consumer_and_the_list_filters_them(page, store, url):
    lost = [*message("lost", EARLIER, "ValueError"), delete(EARLIER + 2, "lost/1", message_id="lost")]
    waiting = [*uneventful("last", EARLIER, queue="mail"), send(EARLIER + 60, message_id="w", queue="mail")]
    put(store, *lost, *waiting)
    page.goto(url)
    causes = page.locator(".problem-title strong")
    expect(causes).to_have_text(["ValueError", "Consumer stopped"])
    causes.first.click()
    page.get_by_role("link", name="1 lost").click()
    expect(page.locator("tbody .badge")).to_have_text("Work lost")

    visit(page, "/problems?utm_source=chat")
    assert_accessible(page)
    page.get_by_label("Severity").select_option("warning")
    expect(causes).to_have_text(["Consumer stopped"])
    expect(page.locator("tbody tr")).to_contain_text("ongoing")
    causes.click()
    expect(page.locator("h1")).to_contain_text("1 message wait")
    visit(page, "/problems?service_version=1.0")
    expect(causes).to_have_text(["ValueError"])
    visit(page, "/problems?service_version=1.O")
    expect(page.locator(".state h2")).to_have_text("Nothing is recorded for these filters")


def test_a_command_in_a_next_step_is_code_and_a_users_backticks_stay_text(page, store, url):
    put(store, *message("m", EARLIER, "ValueError", where="jobs:`<b>run`:4"))
    synced(store, EARLIER, "pay-dlq", depth=3, dead_letter_sources=("pay",))
    advice = page.locator(".next-step p").first
    page.goto(f"{url}/problems")
    page.get_by_role("link", name="Dead letters in pay-dlq").click()
    expect(advice).to_have_text("Run trailbeam sync --every 60s, to keep the count current.")
    expect(advice.locator("code")).to_have_text("trailbeam sync --every 60s")
    page.go_back()
    page.get_by_role("link", name="ValueError").click()
    expect(advice).to_contain_text("It was last raised at jobs:`<b>run`:4.")


def test_only_a_triage_token_can_ignore_a_problem_and_home_still_mentions_it(page, store, url):
    bad_release(store)
    tokens = {role: create_token(store, role, ["default"]) for role in ("read", "triage")}
    page.request.post(f"{url}/session", data={"token": tokens["read"]})
    page.goto(url)
    page.locator(".problem-title").click()
    expect(page.get_by_role("button", name="Copy link")).to_be_visible()
    ignore = page.get_by_role("group", name="Ignore this problem")
    expect(ignore).to_have_count(0)

    page.request.post(f"{url}/session", data={"token": tokens["triage"]})
    page.reload()
    problem, head = page.url, page.locator(".message-name")
    ignore.get_by_role("button", name="1 hour").press("Enter")
    expect(head).to_contain_text("Ignoreduntil")
    page.get_by_role("button", name="Stop ignoring").click()
    ignore.get_by_role("button", name="Always").click()
    expect(head).to_contain_text("Ignoredfor good")
    visit(page, "/")
    expect(page.locator(".note")).to_contain_text("apart from those that are ignored")
    visit(page, "/queues/pay-dlq")
    expect(page.locator(GREEN)).to_have_count(0)
    page.locator(".problem-title").click()
    expect(page).to_have_url(problem)


def test_no_page_gives_an_all_clear_beside_lost_records(page, store, url):
    put(store, *uneventful("fine", EARLIER), *uneventful("other", EARLIER, queue="mail"))
    page.goto(f"{url}/queues")
    expect(page.locator(GREEN)).to_have_text(["OK", "OK"])
    visit(page, "/")
    expect(page.locator(".note")).to_have_text("No problem is open in what was recorded.")

    losses = [status("loss", EARLIER - ago, lost_spans=5, service_name="worker") for ago in (0, 3 * 86_400)]
    put(store, *losses)
    for path in (
        "/",
        "/problems",
        "/stuck",
        "/duplicates",
        "/messages?finding=handler_failed",
        "/queues/orders",
    ):
        visit(page, path)
        expect(page.locator(".callout.warn")).to_contain_text("worker lost 5 records")
        expect(page.locator("main")).to_contain_text("None found, but")
        expect(page.locator(f"{GREEN}:not(tbody *)")).to_have_count(0)
    visit(page, "/queues")
    expect(page.locator(".queue-name .badge")).to_have_text(["Unknown", "OK"])
    expect(page.locator(GREEN)).to_have_count(0)

    page.get_by_role("link", name="See lost records").click()
    doubted = page.get_by_role("table", name="Queues and periods to doubt").locator(".name")
    expect(doubted).to_have_text(["orders"])
    page.get_by_label("From (").fill("4d")
    page.get_by_label("Until (").fill("2d")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{url}/records?from=4d&to=2d")
    loaded(page)
    expect(doubted).to_have_text(["orders"])
    assert_accessible(page)
    visit(page, "/records?from=4d")
    expect(doubted).to_have_count(2)


def test_a_mistyped_queue_is_not_called_healthy_and_the_nearest_name_is_offered(page, store, url):
    put(store, *uneventful("fine", EARLIER))
    page.goto(url)
    loaded(page)
    for path in (
        "/queues/",
        "/problems?queue=",
        "/duplicates?queue=",
        "/stuck?current_queue=",
        "/records?queue=",
    ):
        visit(page, f"{path}ordres")
        expect(page.locator(".live h2")).to_have_text("No such queue is recorded")
        page.get_by_role("link", name="Show orders").click()
        expect(page).to_have_url(f"{url}{path}orders")


def test_settings_alone_show_risks_on_home_and_on_the_queues_page_and_no_all_clear(page, store, url):
    for number in range(30):
        with_dlq(store, f"q-{number:02}", limit=1)
    page.goto(url)
    rows = page.get_by_role("table", name="Risks").locator("tbody tr")
    expect(rows).to_have_count(2)
    expect(page.locator("main")).to_contain_text("cannot tell")
    expect(page.locator(GREEN)).to_have_count(0)
    assert_accessible(page)
    page.get_by_role("link", name="And on 28 more queues").click()
    expect(rows).to_have_count(30)
    visit(page, "/queues/q-07-dlq")
    page.get_by_role("link", name="Receive limit too low").click()
    expect(page.locator(".facts code")).to_have_text("RedrivePolicy.maxReceiveCount = 5")
    assert_accessible(page)
