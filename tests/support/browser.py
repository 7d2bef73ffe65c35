"""Launches the Chromium on PATH, and has the checks that every page of the screen must pass."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
# Without these, Chromium contacts Google at every start.
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
DESK = {"width": 1440, "height": 900}
PHONE = {"width": 360, "height": 780}
TOUCH_PHONE = {"viewport": PHONE, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=45_000)


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH; `make test` installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


def loaded(page):
    expect(page.locator("main > :not(noscript)").first).to_be_attached()
    expect(page.locator(".loading")).to_have_count(0)


def visit(page, url):
    """Navigates within the screen, which is far quicker than reloading the page."""
    page.evaluate("url => import('/static/router.js').then((router) => router.go(url))", url)
    loaded(page)


def violations(page):
    """Returns the serious and critical accessibility violations that axe finds."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    return [
        (violation["id"], node["target"], node["failureSummary"])
        for violation in found
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]


def overflow(page):
    """Returns how many pixels wider than the window the page is."""
    return max(0, page.evaluate("document.documentElement.scrollWidth - innerWidth"))
