"""Trailbeam as a user gets it: in a new environment, far from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.processes import free_port, running

ROOT = Path(__file__).resolve().parents[2]
UV = shutil.which("uv", path=os.pathsep.join([str(ROOT / ".tools/bin"), os.environ["PATH"]])) or "uv"
STEP = re.compile(r"^  \d\. +[\d:.]+ +(\w+)", re.MULTILINE)
PROGRAM = """
import sys, botocore.session, trailbeam

assert trailbeam.__file__.startswith(sys.prefix), trailbeam.__file__
trailbeam.aws_lambda.wrap(print)
trailbeam.instrument()
sqs = botocore.session.get_session().create_client("sqs", endpoint_url=sys.argv[1])
queue = sqs.create_queue(QueueName=sys.argv[2])["QueueUrl"]
print(sqs.send_message(QueueUrl=queue, MessageBody="hello")["MessageId"])
[message] = sqs.receive_message(QueueUrl=queue)["Messages"]
sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])
assert trailbeam.flush(60)
"""


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of what gets built, as it is in the working tree."""
    folder = tmp_path_factory.mktemp("source")
    left_out = shutil.ignore_patterns("__pycache__", "node_modules")
    shutil.copytree(ROOT / "packages", folder / "packages", ignore=left_out)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    alone = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Source"]):
        run("git", *step, cwd=folder, env=alone)
    return folder


@pytest.fixture(scope="module")
def wheels(source, tmp_path_factory):
    """Builds the wheels from source archives, which shows that those are complete too."""
    folder = tmp_path_factory.mktemp("dist")
    for package in ("trailbeam-instrument", "trailbeam-lambda", "trailbeam-server"):
        run(UV, "build", "--python", sys.executable, "--out-dir", folder, source / "packages" / package)
    return sorted(folder.glob("*.whl"))


def install(folder, *requirements):
    locked = (ROOT / "requirements/dev.txt").read_text().splitlines()
    (folder / "pins.txt").write_text("\n".join(line for line in locked if not line.startswith("-e")))
    run(UV, "venv", "--python", sys.executable, "env", cwd=folder)
    run(UV, "pip", "install", "--python", "env", "--constraint", "pins.txt", *requirements, cwd=folder)
    return folder / "env/bin"


def record_and_show(programs, folder, moto_url):
    port = free_port()
    options = {"cwd": folder, "env": os.environ | {"TRAILBEAM_ENDPOINT": f"http://127.0.0.1:{port}"}}
    with running([programs / "trailbeam", "serve", "--port", port], port, **options):
        message_id = run(programs / "python", "-c", PROGRAM, moto_url, f"installed-{port}", **options).strip()
        options["env"] |= {"AWS_ENDPOINT_URL": moto_url}
        assert "account" in run(programs / "trailbeam", "sync", "--queues", f"installed-{port}", **options)
        return run(programs / "trailbeam", "show", message_id, **options)


def test_wheels_hold_every_source_file_and_share_none(source, wheels):
    held = [name for wheel in wheels for name in zipfile.Path(wheel).root.namelist()]
    written = [
        path.relative_to(src).as_posix()
        for src in source.glob("packages/*/src")
        if (src.parent / "pyproject.toml").exists()
        for path in src.rglob("*")
        if path.is_file()
    ]
    assert "trailbeam/py.typed" in written
    assert sorted(name for name in held if ".dist-info" not in name and name[-1] != "/") == sorted(written)


def test_installed_from_wheels_it_records_and_shows_a_message(wheels, tmp_path, moto_url):
    shown = record_and_show(install(tmp_path, *wheels), tmp_path, moto_url)
    assert STEP.findall(shown) == ["Sent", "Received", "Deleted"]


def test_the_documented_requirements_freeze_to_the_commit(source, tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=source).strip()
    page = (
        (ROOT / "docs/operations.md").read_text().replace("REPOSITORY@COMMIT", f"{source.as_uri()}@{commit}")
    )
    documented = re.findall(r"^trailbeam-\w+ @ git.*", page, re.MULTILINE)
    programs = install(tmp_path, "--no-deps", *documented)
    assert len(documented) == 3
    assert run(UV, "pip", "freeze", "--python", programs / "python").splitlines() == documented


def test_installed_from_a_git_url_it_records_and_shows_a_message(source, tmp_path, moto_url):
    shown = record_and_show(install(tmp_path, f"git+{source.as_uri()}"), tmp_path, moto_url)
    assert STEP.findall(shown) == ["Sent", "Received", "Deleted"]
