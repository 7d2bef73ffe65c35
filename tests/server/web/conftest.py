import pytest

from examples.demo import EXAMPLES, open_stage
from tests.support.browser import DESK, chromium
from tests.support.postgres import empty_schema
from tests.support.server import serving
from trailbeam_server.store import open_store

PLAYED = ("slow_consumer", "poison_message", "blocked_fifo_group", "killed_worker", "run_shop")


def play(stage):
    stage.play([example for example in EXAMPLES if example.name in PLAYED])


@pytest.fixture(scope="session")
def demo():
    """A stage on which some of the examples have run. Tests only read from it."""
    with open_stage() as stage:
        play(stage)
        yield stage


@pytest.fixture(scope="module")
def demo_on_postgres(postgres_url):
    with empty_schema(postgres_url) as location, open_stage(server_flags=["--db", location]) as stage:
        play(stage)
        assert not list(stage.folder.glob("*.db"))
        yield stage


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, which must be gone before another module's tests start."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def store(tmp_path):
    with open_store(str(tmp_path / "store.db")) as opened:
        yield opened


@pytest.fixture
def api(store):
    template = "https://apm.invalid/t/{trace_id}?s={span_id}&x={xray_trace_id}"
    with serving(store, keep_traces=True, trace_url=template) as client:
        yield client


@pytest.fixture
def url(api):
    return api.url


@pytest.fixture
def expected_errors():
    """A test adds the words of the failed requests that it provokes."""
    return []


@pytest.fixture
def device():
    """A test overrides the browser's settings by parametrizing this."""
    return {}


@pytest.fixture
def page(browser, url, expected_errors, device):
    """Fails the test on an error in the console, or a request to another host. It closes before `url`."""
    settings = {"viewport": DESK, "timezone_id": "Asia/Kolkata", **device}
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **settings)
    page, errors, requested = context.new_page(), [], []
    page.clock.install()
    page.on("console", lambda line: line.type in ("error", "warning") and errors.append(line.text))
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: requested.append(request.url))
    yield page
    context.close()
    assert [error for error in errors if not any(words in error for words in expected_errors)] == []
    assert [url for url in requested if not url.startswith("http://127.0.0.1:")] == []


@pytest.fixture
def refresh(page):
    """Moves the page's clock on until it asks the server again."""

    def move_on():
        with page.expect_request(lambda request: "/api/" in request.url):
            page.clock.fast_forward(61_000)

    return move_on
