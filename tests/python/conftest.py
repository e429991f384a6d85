"""Fixtures that run what the build made. RAMET_BUILD names another build folder than build/."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from mock_hub import MockHub

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RAMET_BUILD", ROOT / "build")).resolve()
SIMULATED = BUILD / "tests" / "lib" / "libramet_cuda_simulated.so"
TIMEOUT_SECONDS = 120

needs_simulator = pytest.mark.skipif(not SIMULATED.exists(), reason="the simulator is not built")


def environment(**variables):
    """This process's environment, with no settings for Ramet but these."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAMET_")}
    return inherited | {name: str(value) for name, value in variables.items()}


def simulated(**settings):
    """An environment with simulated GPUs. `devices=1` stands for RAMET_SIMULATOR_DEVICES=1."""
    variables = {f"RAMET_SIMULATOR_{name.upper()}": value for name, value in settings.items()}
    return environment(RAMET_CUDA_LIBRARY=SIMULATED, **variables)


class Program:
    """Calling it runs the program in `folder`, and asserts its exit status."""

    def __init__(self, path: Path, folder: Path):
        assert path.exists(), f"{path} is not built; run `make test`"
        self.path = path
        self.folder = folder

    def command(self, *arguments) -> list[str]:
        return [str(self.path), *map(str, arguments)]

    def __call__(self, *arguments, status: int = 0, **options) -> subprocess.CompletedProcess[str]:
        options = {"cwd": self.folder, "timeout": TIMEOUT_SECONDS, **options}
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True, **options)
        assert done.returncode == status, f"exit status {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Gives each test a cache of its own, in place of the user's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("RAMET_CACHE", str(folder))
    return folder


@pytest.fixture
def ramet(tmp_path: Path) -> Program:
    """The CLI, working in the test's `tmp_path`: `ramet("check", "net.json", status=2).stderr`."""
    return Program(BUILD / "bin" / "ramet", tmp_path)


@pytest.fixture
def test_program(tmp_path: Path) -> Callable[[str], Program]:
    """Finds a program made by `ramet_add_test_program`: `test_program("name")(argument).stdout`."""
    return lambda name: Program(BUILD / "tests" / "bin" / name, tmp_path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Programs that the test starts see only this hub, with an empty cache and no token."""
    mock = MockHub(tmp_path / "hf-home")
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", mock.url)
    monkeypatch.setenv("HF_HOME", str(mock.home))
    yield mock
    for server in mock.servers:
        server.shutdown()
        server.server_close()
