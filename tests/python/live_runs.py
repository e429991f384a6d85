"""What the tests that disturb a running trainer share."""

import subprocess
import time
from contextlib import contextmanager

from conftest import TIMEOUT_SECONDS
from runs import last, saved_steps

ENDLESS = ("--set", "train.steps=1e9")


@contextmanager
def running(ramet, *arguments, **options):
    """The program in the background. It is killed at the end."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen(ramet.command(*arguments), cwd=ramet.folder, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def training(ramet, *arguments, **options):
    """A trainer that has logged 12 steps."""
    with running(ramet, "train", "net.json", *ENDLESS, *arguments, **options) as process:
        assert any(line.startswith("step 12/") for line in process.stderr)
        yield process


def wait_until(condition, process) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.002)


def assert_equals_unbroken(ramet, run, *arguments):
    ramet("train", "net.json", "--output", "unbroken", *arguments)
    unbroken = run.parent / "unbroken"
    assert (run / "metrics.jsonl").read_text() == (unbroken / "metrics.jsonl").read_text()
    for name in ("model.safetensors", "optimizer.safetensors", "state.json"):
        assert last(run, name).read_bytes() == last(unbroken, name).read_bytes(), name


def assert_goes_on_as_unbroken(ramet, run, *arguments):
    """For a run that `training` began."""
    end = (*ENDLESS, *arguments, "--stop-after", saved_steps(run)[-1] + 7)
    assert "warning" not in ramet("train", "net.json", "--resume", *end).stderr
    assert_equals_unbroken(ramet, run, *end)
