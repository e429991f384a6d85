"""A signal costs a trainer no progress, and leaves no other command's files behind."""

import os
import pty
import signal

import numpy as np
import pytest

from conftest import TIMEOUT_SECONDS
from live_runs import (
    ENDLESS,
    assert_equals_unbroken,
    assert_goes_on_as_unbroken,
    running,
    training,
    wait_until,
)
from replicas import write_run
from runs import labels, last, linear, metrics, normal, saved_steps, write_config


@pytest.fixture
def run(tmp_path):
    write_run(tmp_path)
    return tmp_path / "run"


def disposition(number, action):
    """Whatever pytest itself was started with."""
    return {"preexec_fn": lambda: signal.signal(number, action)}


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "XCPU", "ALRM", "RTMIN"])
def test_a_signal_saves_first(ramet, run, name):
    number = signal.Signals["SIG" + name]
    with training(ramet, **disposition(number, signal.SIG_DFL)) as process:
        process.send_signal(number)
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 128 + number
    assert f"Stopped at step {saved_steps(run)[-1]} " in output
    assert_goes_on_as_unbroken(ramet, run)


def test_a_signal_that_nohup_ignores_stays_ignored(ramet, run):
    with training(ramet, **disposition(signal.SIGHUP, signal.SIG_IGN)) as process:
        process.send_signal(signal.SIGHUP)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 128 + signal.SIGTERM


def test_a_closed_terminal_saves_first(ramet, run):
    window, terminal = pty.openpty()

    def log_in():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        os.login_tty(terminal)

    with running(
        ramet, "train", "net.json", *ENDLESS, stdout=None, stderr=None, preexec_fn=log_in
    ) as process:
        os.close(terminal)
        shown = b""
        while b"validation" not in shown:
            shown += os.read(window, 1000)
        os.close(window)
        assert process.wait(TIMEOUT_SECONDS) == 128 + signal.SIGHUP
    assert saved_steps(run)[-1] >= metrics(run, "train")[-1]["step"]
    assert_goes_on_as_unbroken(ramet, run)


@pytest.mark.parametrize(("devices", "steps"), [("cpu", 2), ("cpu", 3), ("cpu:0-1", 3)])
def test_a_signal_does_not_wait_for_validation(ramet, tmp_path, devices, steps):
    np.save(tmp_path / "many_x.npy", normal(100_000, 6))
    np.save(tmp_path / "many_y.npy", labels(3, 100_000))
    write_config(
        tmp_path,
        data={"validation": {"inputs": "many_x.npy", "targets": "many_y.npy"}},
        train={"steps": steps, "log_every": 2, "eval_every": 2, "devices": devices},
    )
    with running(ramet, "train", "net.json") as process:
        assert any(line.startswith("step 2/") for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    run = tmp_path / "run"
    if metrics(run, "validation"):
        pytest.skip("the validation was quicker than the signal")
    assert "Stopped at step 2 " in output
    # A kill after the validation that is made up, and before its checkpoint, must not log it twice.
    with (run / "metrics.jsonl").open("a") as log:
        log.write('{"step": 2, "split": "validation"}\n')
    ramet("train", "net.json", "--resume")
    assert_equals_unbroken(ramet, run)


def hidden(folder):
    return [path.name for path in folder.glob(".*")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=str)
def test_an_interrupted_predict_leaves_no_file(ramet, tmp_path, number):
    write_config(tmp_path, [linear(3)], train={"steps": 1, "batch_size": 1})
    ramet("train", "net.json")
    np.save(tmp_path / "many.npy", np.zeros((2_000_000, 6), dtype=np.float16))
    options = {} if number == signal.SIGKILL else disposition(number, signal.SIG_DFL)
    with running(ramet, "predict", "run", "many.npy", "-o", "out.csv", **options) as process:
        wait_until(lambda: hidden(tmp_path), process)
        process.send_signal(number)
        assert process.wait(TIMEOUT_SECONDS) == -number
    assert not (tmp_path / "out.csv").exists()
    if number == signal.SIGKILL:
        ramet("predict", "run", "x.npy", "-o", "out.csv")
    assert hidden(tmp_path) == []


def test_an_export_removes_what_a_killed_one_left(ramet, run, tmp_path):
    ramet("train", "net.json")
    (tmp_path / ".out.0123abcd.unfinished").mkdir()
    (tmp_path / ".out.0123abcd.unfinished/model.safetensors").write_bytes(last(run).read_bytes())
    ramet("export", "run", "-o", "out")
    assert hidden(tmp_path) == []
