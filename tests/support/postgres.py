"""Starts a private PostgreSQL on a free loopback port, and makes empty stores in it."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.processes import eventually, free_port

# Tests kill PostgreSQL's processes but never the machine, so committed data survives without fsync.
QUICK = {"fsync": "off", "shared_buffers": "64MB", "deadlock_timeout": "100ms"}


def _programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    assert found[-1], "the tests need PostgreSQL; `make test` installs it"
    return Path(found[-1]).resolve().parent


class Cluster:
    """A PostgreSQL server. Its superuser needs no password, but every other role does."""

    def __init__(self, **settings):
        self.port, self.process, self._settings = free_port(), None, settings
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        # PostgreSQL refuses to run as root, and its own user cannot enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="trailbeam-postgres-"))
        self.as_owner = {"cwd": self.folder}
        if os.geteuid() == 0:
            user = pwd.getpwnam("postgres")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self.as_owner |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        command = [
            _programs() / "initdb",
            "-D",
            "data",
            "-U",
            "postgres",
            "-E",
            "UTF8",
            "--locale=C",
            "--no-sync",
        ]
        subprocess.run([*command, "-A", "trust"], check=True, stdout=subprocess.DEVNULL, **self.as_owner)
        rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self.folder / "data" / "pg_hba.conf").write_text(rules)
        self.start()
        return self

    def start(self):
        place = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        flags = [f"--{name}={value}" for name, value in (place | self._settings).items()]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [_programs() / "postgres", "-D", "data", *flags], stderr=log, **self.as_owner
            )
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return execute(self.url, "SELECT 1")
        except psycopg.OperationalError:
            return False

    def crash(self):
        """Stops the server without a checkpoint, so that the next start recovers from the WAL."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)


def execute(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def empty_schema(url):
    """Yields a URL that sees only a new schema, which is far quicker to create than a database."""
    name = f"test_{secrets.token_hex(6)}"
    execute(url, f"CREATE SCHEMA {name}")
    try:
        yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{name}"
    finally:
        execute(url, f"DROP SCHEMA {name} CASCADE")
