import time

from playwright.sync_api import expect

from tests.support.browser import violations
from tests.support.otlp import post
from tests.support.processes import eventually, free_port, trailbeam_server
from tests.support.server import serving
from tests.support.stores import put, uneventful
from tests.support.tls import write_certificate
from trailbeam_server.store.tokens import create_token, digest_of, revoke_token


def test_an_empty_store_says_how_to_record_and_notices_the_first_span(page, store, url, refresh):
    page.goto(url)
    expect(page.locator(".welcome")).to_contain_text("trailbeam.instrument(tags=")
    expect(page.locator(".welcome")).to_contain_text(f"TRAILBEAM_ENDPOINT={url}")
    assert violations(page) == []
    page.locator(".welcome").hover()
    put(store, *uneventful("first"))
    refresh()
    expect(page.get_by_role("link", name="first")).to_be_visible()


def test_an_unknown_id_says_what_to_try_and_turns_into_the_message(
    page, store, url, refresh, expected_errors
):
    expected_errors.append("404")
    page.goto(f"{url}/messages/late")
    expect(page.get_by_role("link", name="search for it")).to_have_attribute("href", "/search?q=late")
    assert violations(page) == []
    put(store, *uneventful("late"))
    refresh()
    expect(page.locator("h1")).to_contain_text("Delivered once")


def test_a_page_says_that_it_is_loading_and_names_a_bad_filter(page, url, expected_errors):
    expected_errors.append("400")
    held = []
    page.route("**/api/stuck?*", lambda route: held.append(route))
    with page.expect_request("**/api/stuck?*"):
        page.goto(f"{url}/stuck?older_than_s=soon")
    expect(page.get_by_text("Loading…")).to_be_visible()
    held[0].continue_()
    expect(page.locator(".state")).to_contain_text("older_than_s must be")
    page.unroute_all()
    page.get_by_role("link", name="clear the filters").click()
    expect(page.locator(".state")).to_contain_text("No recorded message here is failing")


def test_data_outlasts_the_server_and_the_page_recovers_by_itself(page, tmp_path, refresh, expected_errors):
    expected_errors.append("net::ERR_")
    port, db = free_port(), tmp_path / "store.db"
    with trailbeam_server(db, port=port) as url:
        post(url, uneventful("kept"))
        page.goto(f"{url}/messages")
        expect(page.get_by_role("link", name="kept")).to_be_visible()
    refresh()
    expect(page.locator("#toast")).to_contain_text("The server is not answering")
    page.get_by_role("link", name="kept").click()
    expect(page.locator(".state")).to_contain_text("Check that trailbeam serve is running")
    with trailbeam_server(db, port=port):
        refresh()
        expect(page.locator("h1")).to_contain_text("Delivered once")


def test_the_theme_follows_the_system_until_it_is_switched(page, url):
    light, dark = "rgb(247, 248, 250)", "rgb(15, 18, 23)"
    page.emulate_media(color_scheme="dark")
    page.goto(url)
    expect(page.locator(".welcome")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="themes").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_signing_in_opens_the_page_that_was_asked_for_until_the_token_is_revoked(
    page, store, url, refresh, expected_errors
):
    expected_errors.append("401")
    token = create_token(store, "read", ["default"])
    put(store, *uneventful("m-1"))
    page.goto(f"{url}/messages/m-1")

    def sign_in(typed):
        page.get_by_label("Token").fill(typed)
        page.keyboard.press("Enter")

    sign_in("wrong")
    expect(page.get_by_role("alert")).to_have_text("The token is unknown or revoked.")
    assert violations(page) == []
    sign_in(token)
    expect(page.locator("h1")).to_contain_text("Delivered once")
    assert token not in page.evaluate(
        "JSON.stringify([document.cookie, localStorage, sessionStorage, location])"
    )
    page.get_by_role("button", name="Sign out").click()
    sign_in(token)
    expect(page.locator("h1")).to_contain_text("Delivered once")
    revoke_token(store, digest_of(token))
    eventually(lambda: page.request.get(f"{url}/api/messages").status == 401)
    refresh()
    expect(page.locator(".state")).to_contain_text("You are signed out")


def test_only_a_team_chosen_in_the_bar_narrows_the_site_and_not_past_sign_out(
    page, store, url, expected_errors
):
    expected_errors.append("400")
    token = create_token(store, "read", ["eu", "us"])
    for team in ("eu", "us"):
        put(store, *uneventful("m-1", queue=f"orders-{team}"), *uneventful(f"only-{team}"), team=team)
    page.request.post(f"{url}/session", data={"token": token})
    menu, rows = page.get_by_role("navigation", name="Pages"), page.locator("tbody tr")
    page.goto(f"{url}/search?q=m-1")
    page.get_by_role("link", name="us", exact=True).click()
    expect(page.locator("h1")).to_contain_text("orders-us")
    page.reload()
    expect(page.get_by_label("Team").locator(":checked")).to_have_text("us (this page)")
    expect(menu.get_by_role("link", name="Home")).to_have_attribute("href", "/")
    page.get_by_role("searchbox").fill("only-eu")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{url}/messages/only-eu?team=eu")
    menu.get_by_role("link", name="Messages").click()
    expect(rows).to_have_count(4)
    page.get_by_role("link", name="orders-eu").click()
    expect(page).to_have_url(f"{url}/queues/orders-eu?team=eu")
    expect(page.get_by_role("link", name="All queues")).to_have_attribute("href", "/queues")

    page.go_back()
    page.get_by_label("Team").select_option("us")
    expect(rows).to_have_count(2)
    page.get_by_role("link", name="only-us").click()
    page.get_by_role("link", name="Skip to the page").press("Enter")
    page.reload()
    menu.get_by_role("link", name="Home").click()
    expect(page).to_have_url(f"{url}/?team=us")

    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").fill(create_token(store, "read", ["eu"]))
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="only-eu")).to_be_visible()
    expect(page).to_have_url(f"{url}/")


def test_signing_in_over_https_gives_a_secure_cookie_and_signing_out_removes_it(browser, store, tmp_path):
    write_certificate(pem := tmp_path / "server.pem")
    token = create_token(store, "read", ["default"])
    put(store, *uneventful("m-1"))
    with serving(store, tls_cert=pem) as api, browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(f"{api.url}/messages/m-1")
        assert page.url.startswith("https://")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text("Delivered once")
        [cookie] = context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert context.cookies() == []


def test_a_server_that_hangs_is_noticed_in_seconds_and_its_late_answer_is_still_shown(page, store, url):
    put(store, *uneventful("old"))
    page.clock.pause_at(time.time() + 3600)
    page.goto(f"{url}/messages")
    expect(page.get_by_role("link", name="old")).to_be_visible()
    held = []
    page.route("**/api/messages?*", lambda route: held.append(route))
    put(store, *uneventful("new", 10))
    with page.expect_request("**/api/messages?*"):
        page.clock.run_for(5000)
    page.clock.run_for(5000)
    expect(page.locator("#toast")).to_contain_text(
        "The server is not answering, or is slow, so this is as of"
    )
    held[0].continue_()
    expect(page.get_by_role("link", name="new")).to_be_visible()
    expect(page.locator("#toast")).to_be_empty()
