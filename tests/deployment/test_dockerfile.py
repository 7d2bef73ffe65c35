"""The Dockerfile's install step, run outside a container."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.postgres import empty_schema

ROOT = Path(__file__).parents[2]


def test_the_image_can_open_a_postgresql_store_and_send_notifications(tmp_path, postgres_url):
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    for source, target in re.findall(r"^COPY (\S+) /src/(\S+)$", dockerfile, re.MULTILINE):
        (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, tmp_path / target)
    script = re.search(r"^RUN (grep.*?)\n\n", dockerfile, re.MULTILINE | re.DOTALL)[1]
    # uv takes the same arguments as pip, and a tenth of the time.
    script = script.replace("python -m venv", f"uv venv -q --python {sys.executable}")
    script = script.replace("/opt/trailbeam/bin/pip install --no-cache-dir", "uv pip install -q -p env")
    script = script.replace("/opt/trailbeam", "env").replace("/src/", "./")
    env = os.environ | {"PATH": f"{ROOT / '.tools/bin'}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", script], cwd=tmp_path, env=env, check=True)

    with empty_schema(postgres_url) as url:
        command = [tmp_path / "env/bin/trailbeam", "token", "create", "--role", "read", "--db", url]
        assert subprocess.check_output(command, text=True).startswith("tb_")
    subprocess.run([tmp_path / "env/bin/python", "-c", "import apprise"], check=True)
