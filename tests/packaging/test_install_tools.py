"""What `make` installs first, on machines that are made of stand-in commands."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = "chromium", "git", "node", "openssl", "postgres", "promtool", "venv"

# Each package that it installs becomes a stand-in, as the real one would bring a command.
APT_GET = """
[[ $1 == install ]] || exit 0
[[ -e $SYSROOT/etc/postgresql-common/createcluster.d/trailbeam.conf ]] && echo "no cluster" >>"$SYSROOT/calls"
for package; do
    [[ -e $SYSROOT/packages/$package ]] && cp "$SYSROOT/packages/$package"/* "$SYSROOT/bin/"
done
exit 0
"""
PYTHON = """
case $2 in
*ensurepip*) command -v has-ensurepip >/dev/null ;;
*-venv*) echo python3.11-venv ;;
esac
"""
PLAYWRIGHTS_PYTHON = """
case $* in
*install-deps*) : >"$SYSROOT/has-libraries" ;;
*executable_path*) echo "$SYSROOT/playwright/chrome" ;;
*__path__*) echo "$SYSROOT/playwright" ;;
esac
"""


class Machine:
    """Starts as Debian 13 with only Python and make, used by root."""

    def __init__(self, root):
        self.root, self.checkout = root, root / "my checkout"
        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        (root / "etc").mkdir()
        (root / "etc/os-release").write_text("ID=debian\n")
        (root / "calls").touch()
        for path, body in {
            "bin/apt-get": APT_GET,
            "bin/apt-cache": "echo Version: 2.53",
            "bin/id": "echo 0",
            "bin/make": "",
            "bin/python3": PYTHON,
            "packages/chromium/chromium": "",
            "packages/default-jdk-headless/javac": "",
            "packages/git/git": "",
            "packages/maven/mvn": "",
            "packages/libatomic1/has-libatomic": "",
            "packages/nodejs/node": "echo v20.19.2",
            "packages/npm/npm": "",
            "packages/openssl/openssl": "",
            "packages/postgresql/initdb": "",
            "packages/prometheus/promtool": "",
            "packages/promtool/promtool": "",
            "packages/python3.11-venv/has-ensurepip": "",
            "my checkout/.venv/bin/python": PLAYWRIGHTS_PYTHON,
            "playwright/chrome": "[[ -e $SYSROOT/has-libraries ]]",
            "playwright/driver/node": "has-libatomic && echo v26.1.0",
        }.items():
            self.stand_in(path, body)
        for name in ("bash", "cp", "ln", "mkdir", "rm"):
            (root / "bin" / name).symlink_to(shutil.which(name))

    def stand_in(self, path, body=""):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f'#!{shutil.which("bash")}\necho "${{0##*/}} $*" >>"$SYSROOT/calls"\n{body}\n')
        file.chmod(0o755)

    def run(self, *command):
        env = {"PATH": f"{self.root}/snap/bin:{self.root}/bin", "SYSROOT": str(self.root)}
        return subprocess.run(command, env=env, cwd=self.checkout, capture_output=True, text=True)

    def install(self, *tools):
        return self.run("scripts/install-tools", *(tools or TOOLS))

    def calls(self, start):
        return [line for line in (self.root / "calls").read_text().splitlines() if line.startswith(start)]

    def installed(self):
        return [word for line in self.calls("apt-get install") for word in line.split("=300")[1].split()]

    def link(self, name):
        return (self.checkout / ".tools/path" / name).resolve()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve())


def test_a_bare_debian_is_told_what_it_lacks_and_gets_it_once(machine):
    first, second = machine.install(), machine.install()
    assert first.returncode == 0, first.stderr
    assert "lacks: chromium git node openssl postgres promtool venv" in first.stdout
    assert (second.returncode, second.stdout, second.stderr) == (0, "", "")
    assert (
        " ".join(machine.installed())
        == "chromium fonts-liberation git nodejs npm libatomic1 openssl postgresql promtool python3.11-venv"
    )


def test_the_java_test_gets_a_jdk_and_maven(machine):
    assert machine.install("java", "maven").returncode == 0
    assert machine.installed() == ["default-jdk-headless", "maven"]


def test_postgresql_is_installed_without_a_cluster_and_the_setting_is_removed(machine):
    assert machine.install("postgres").returncode == 0
    assert machine.calls("no cluster")
    assert not list((machine.root / "etc/postgresql-common/createcluster.d").iterdir())


def test_promtool_is_unpacked_where_installing_it_would_start_prometheus(machine):
    machine.stand_in("bin/apt-cache", "exit 100")
    machine.stand_in("bin/dpkg-deb", 'mkdir -p usr/bin && cp "$SYSROOT"/packages/prometheus/* usr/bin/')
    for name in ("mktemp", "install"):
        (machine.root / "bin" / name).symlink_to(shutil.which(name))
    assert machine.run("scripts/apt-install", "git", "promtool").returncode == 0
    assert machine.installed() == ["git"]
    assert (machine.root / "usr/local/bin/promtool").exists()


def test_pgbouncer_is_unpacked_and_gets_its_libraries(machine):
    machine.stand_in("bin/apt-cache", "printf '  Depends: %s\\n' libevent-2.1-7 postgresql-common")
    machine.stand_in("bin/dpkg-deb", "mkdir -p usr/sbin && : >usr/sbin/pgbouncer")
    for name in ("mktemp", "install", "sed"):
        (machine.root / "bin" / name).symlink_to(shutil.which(name))
    assert machine.run("scripts/apt-install", "pgbouncer").returncode == 0
    assert machine.installed() == ["libevent-2.1-7"]
    assert (machine.root / "usr/local/bin/pgbouncer").exists()


def test_a_user_installs_through_sudo(machine):
    machine.stand_in("bin/id", "echo 1000")
    machine.stand_in("bin/sudo", '"$@"')
    assert machine.install("git").returncode == 0
    assert machine.calls("sudo") == [f"sudo {machine.checkout}/scripts/apt-install git"]


@pytest.mark.parametrize("sudo_refuses", [False, True])
def test_a_user_who_cannot_use_sudo_gets_one_command_that_works(machine, sudo_refuses):
    machine.stand_in("bin/id", "echo 1000")
    if sudo_refuses:
        machine.stand_in("bin/sudo", "exit 1")
    refused = machine.install()
    assert (refused.returncode, machine.installed()) == (1, [])
    assert machine.run("bash", "-c", refused.stderr.splitlines()[-1]).returncode == 0
    assert machine.install().returncode == 0


@pytest.mark.parametrize("installed_before", [False, True])
def test_an_old_node_gives_way_to_a_newer_one_in_the_checkout(machine, installed_before):
    machine.stand_in("bin/node" if installed_before else "packages/nodejs/node", "echo v18.20.4")
    machine.stand_in("bin/npm")
    machine.stand_in("my checkout/.tools/npm/node_modules/.bin/npm")
    assert "v18.20.4 is older than 20" in machine.install("node").stdout
    assert machine.link("node") == machine.root / "playwright/driver/node"
    assert machine.install("node").stdout == ""


@pytest.mark.parametrize("has_snap", [False, True])
def test_ubuntu_gets_playwrights_chromium_and_never_the_snap(machine, has_snap):
    (machine.root / "etc/os-release").write_text("ID=ubuntu\nID_LIKE=debian\n")
    if has_snap:
        machine.stand_in("snap/bin/chromium")
    assert machine.install("chromium").returncode == 0
    assert (machine.link("chromium"), machine.installed()) == (machine.root / "playwright/chrome", [])
    assert machine.install("chromium").stdout == ""


@pytest.mark.parametrize(
    ("manager", "advice"),
    [
        ("dnf", "  sudo dnf install git nodejs npm postgresql-server"),
        ("pacman", "  sudo pacman -S --needed git nodejs npm postgresql"),
        ("brew", "  brew install git node postgresql@17 && brew link git node postgresql@17"),
        ("other", "Install these with your package manager, then make again: git nodejs npm postgresql"),
    ],
)
def test_other_systems_get_one_command_and_no_change(machine, manager, advice):
    (machine.root / "bin/apt-get").rename(machine.root / "bin" / manager)
    done = machine.install("git", "node", "postgres")
    assert (done.returncode, done.stderr.splitlines()[-1], machine.calls(manager)) == (1, advice, [])


def test_an_install_that_did_not_help_is_an_error(machine):
    shutil.rmtree(machine.root / "packages/git")
    done = machine.install("git")
    assert (done.returncode, "git still does not work" in done.stderr) == (1, True)


def test_an_old_python_is_refused_before_anything_is_installed(machine):
    machine.stand_in("bin/python3", "exit 1")
    done = machine.install()
    assert (done.returncode, "Python 3.11 or later" in done.stderr, machine.installed()) == (1, True, [])


@pytest.mark.parametrize(
    ("goals", "tools"),
    [(["demo"], ["venv"]), (["lint"], ["node", "venv"]), (["lint", "test"], sorted([*TOOLS, "pgbouncer"]))],
)
def test_make_first_asks_for_what_its_targets_need(goals, tools):
    command = ["make", "--dry-run", "--always-make", "--no-print-directory", *goals]
    first = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[0]
    assert first.partition("scripts/install-tools")[2].split() == tools
