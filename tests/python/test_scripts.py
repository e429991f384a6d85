"""The set-up scripts, with stand-ins for every program that would use the network."""

import gzip
import hashlib
import re
import shutil
import subprocess

import pytest

from conftest import ROOT

BASIC_TOOLS = "bash basename cat chmod cp dirname gzip head mkdir mktemp mv rm sed sha256sum"
PACKAGES = "channels:\n  - conda-forge\ndependencies:\n  - zlib >=1,<2\n"

MANAGER = """echo "${0##*/} $*" >> "$HOME/calls"
while [[ $1 != --prefix ]]; do shift; done
mkdir -p "$2/conda-meta"
"""
# Behaves as micromamba's installer does, down to changing the user's files unless told not to.
INSTALLER = """[[ ${INIT_YES:-yes} == no ]] || echo init >> "$HOME/.bashrc"
[[ ${CONDA_FORGE_YES:-yes} == no ]] || echo channels >> "$HOME/.condarc"
cp "$HOME/site/micromamba" "${BIN_FOLDER:-$HOME/.local/bin}"
"""
CURL = """echo "curl ${*: -1}" >> "$HOME/calls"
while [[ $1 != --output ]]; do shift; done
cp "$HOME/site/${3##*/}" "$2"
"""
APT_WITHOUT_LISTS = """echo "apt-get $*" >> "$HOME/calls"
[[ $* == *Dir::State::Lists=* ]] || exit 100
[[ $* == *update ]] || : > dataset-fashion-mnist_1_all.deb
"""
DPKG_DEB = """mkdir -p usr/share/datasets/fashion-mnist
cp "$HOME"/site/*.gz usr/share/datasets/fashion-mnist
"""


class Machine:
    """A home folder with a copy of scripts/, and a PATH of basic tools and whatever a test adds."""

    def __init__(self, home):
        self.home = home
        shutil.copytree(ROOT / "scripts", home / "scripts")
        (home / "bin").mkdir()
        (home / "site").mkdir()
        (home / "packages.yml").write_text(PACKAGES)
        for tool in BASIC_TOOLS.split():
            (home / "bin" / tool).symlink_to(shutil.which(tool))

    def add(self, name, script, folder="bin"):
        path = self.home / folder / name
        path.write_text(f"#!/usr/bin/env bash\n{script}")
        path.chmod(0o755)

    def run(self, script, *arguments, error=None):
        """Returns the calls that the stand-ins got."""
        calls = self.home / "calls"
        calls.write_text("")
        environment = {"HOME": self.home, "PATH": self.home / "bin"}
        command = [f"scripts/{script}", *arguments]
        done = subprocess.run(command, cwd=self.home, env=environment, capture_output=True, text=True)
        assert (done.returncode == 0) == (error is None), done.stderr
        assert (error or "") in done.stderr
        return calls.read_text()

    def set_up(self, **options):
        return self.run("environment.sh", "packages.yml", ".env/build", **options)

    def get_data(self, **options):
        return self.run("fashion-mnist.sh", "data", **options)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize("manager", ["micromamba", "mamba", "conda"])
def test_an_environment_follows_its_files_content(machine, manager):
    machine.add(manager, MANAGER)
    assert re.fullmatch(rf"{manager} create .*/.env/build zlib >=1,<2\n", machine.set_up())
    (machine.home / "packages.yml").write_text(PACKAGES)
    assert machine.set_up() == ""
    (machine.home / "packages.yml").write_text(PACKAGES + "  - fmt # A comment.\n")
    assert re.fullmatch(rf"{manager} install .*/.env/build zlib >=1,<2 fmt\n", machine.set_up())


def test_the_packages_under_pip_go_to_the_environments_own_pip(machine):
    machine.add("micromamba", MANAGER + 'mkdir "$2/bin"; cp "$HOME/site/python" "$2/bin"')
    machine.add("python", 'echo "python $*" >> "$HOME/calls"', "site")
    (machine.home / "packages.yml").write_text(
        PACKAGES + "  - pip\n  - pip:\n      - six==1.16.0 # A comment.\n"
    )
    conda, pip = machine.set_up().splitlines()
    assert conda.endswith("/.env/build zlib >=1,<2 pip")
    assert re.fullmatch(r"python -m pip install .*--no-deps .* six==1.16.0", pip)


def test_a_failed_set_up_is_tried_again(machine):
    machine.add("micromamba", MANAGER + "echo offline >&2; exit 1")
    machine.set_up(error="offline")
    machine.add("micromamba", MANAGER)
    assert machine.set_up() != ""


def test_a_moved_environment_is_made_anew_and_a_linked_one_left_alone(machine):
    machine.add("micromamba", MANAGER)
    machine.set_up()
    (machine.home / ".env").rename(machine.home / "moved")
    assert machine.run("environment.sh", "packages.yml", "moved/build").startswith("micromamba create")
    (machine.home / "link").symlink_to("moved/build")
    assert machine.run("environment.sh", "packages.yml", "link") == ""


def test_micromamba_is_installed_once_and_only_in_the_checkout(machine):
    machine.set_up(error="curl or wget")
    machine.add("curl", CURL)
    machine.add("install.sh", INSTALLER, "site")
    machine.add("micromamba", MANAGER, "site")
    assert re.match(r"curl \S+/install.sh\nmicromamba create", machine.set_up())
    assert [path.name for path in machine.home.glob(".*")] == [".env"]
    assert machine.run("environment.sh", "packages.yml", ".env/judges").startswith("micromamba create")


@pytest.fixture
def data_files(machine):
    """Publishes small files in place of the real ones, and gives the script's copy their checksums."""
    script = machine.home / "scripts" / "fashion-mnist.sh"
    text = script.read_text()
    files = dict(re.findall(r'\["(.+)"\]=(\w+)', text))
    for name, checksum in files.items():
        (machine.home / "site" / name).write_bytes(gzip.compress(name.encode()))
        text = text.replace(checksum, hashlib.sha256(name.encode()).hexdigest())
    script.write_text(text)
    machine.add("curl", CURL)
    assert len(files) == 4
    return sorted(files)


def test_data_comes_from_debian_even_without_package_lists(machine, data_files):
    machine.add("apt-get", APT_WITHOUT_LISTS)
    machine.add("dpkg-deb", DPKG_DEB)
    assert "curl" not in machine.get_data()
    assert sorted(path.name for path in (machine.home / "data").iterdir()) == data_files
    assert machine.get_data() == ""


def test_without_apt_data_comes_from_the_authors_and_is_verified(machine, data_files):
    assert machine.get_data().count("curl") == 4
    (machine.home / "data" / data_files[0]).write_text("damaged")
    (machine.home / "site" / data_files[0]).write_bytes(gzip.compress(b"something else"))
    machine.get_data(error="do not match their checksums")
    (machine.home / "site" / data_files[0]).unlink()
    machine.get_data(error="Put these files in data")
