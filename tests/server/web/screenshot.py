"""Takes the README's two pictures of the demo, and saves them in the given folder."""

import sys
from pathlib import Path

from examples.demo import EXAMPLES, history, open_stage
from tests.support.browser import chromium, loaded

WIDTH = 1440


def save(page, url, last_part, path):
    """Saves the page from its top to just below `last_part`."""
    page.goto(url)
    loaded(page)
    box = page.locator(last_part).last.bounding_box()
    clip = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 8}
    page.screenshot(path=path, clip=clip, full_page=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    [example] = [each for each in EXAMPLES if each.name == "slow_consumer"]
    with open_stage() as stage, chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 900})
        history.post(stage.api, history.generate())
        save(page, f"{stage.url}/problems?status=open,ignored,resolved", "table", folder / "problems.png")
        stage.play([example])
        message = f"{stage.url}/messages/{stage.message_id(example)}?finding={example.finding}"
        save(page, message, ".story-picture .card", folder / "message.png")
