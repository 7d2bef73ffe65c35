"""Keeps every test away from real AWS and from the developer's own settings."""

import gc
import os
from pathlib import Path

import pytest

for name in [name for name in os.environ if name.startswith(("AWS_", "OTEL_", "TRAILBEAM_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
# `make` links Node.js and Chromium there when the system's own will not do.
os.environ["PATH"] = os.pathsep.join([str(Path(__file__).parents[1] / ".tools/path"), os.environ["PATH"]])


# `make test-java` runs that folder, so that `make test` needs no Java.
collect_ignore = ["java"]
pytest_plugins = ["tests.support.engines"]


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=50, help="how often the kill test kills the server")


def pytest_collection_finish():
    # Otherwise the garbage collector takes a fifth of the time, going through every imported module.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def moto_url():
    from tests.support.processes import moto

    with moto() as url:
        yield url


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"no test may be skipped: {report.longrepr}"
    return report
