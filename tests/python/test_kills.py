"""SIGKILL at random moments loses nothing. RAMET_KILLS=50 makes the test long."""

import os
import random
import subprocess
import time

import pytest

from replicas import assert_same_bytes, write_run
from runs import saved_steps

KILLS = int(os.environ.get("RAMET_KILLS", "5"))


@pytest.mark.parametrize("devices", ["cpu", "cpu:0-1"])
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_bytes(ramet, tmp_path, devices):
    write_run(tmp_path, steps=10**9, log_every=3, eval_every=5)
    # With a save every other step, most moments fall within one.
    train = (
        "train",
        "net.json",
        "--devices",
        devices,
        "--set",
        "checkpoint.every_steps=2",
        "--set",
        "ema={}",
    )
    moments = random.Random(devices)
    for _ in range(KILLS):
        command = ramet.command(*train, "--resume")
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as process:
            # One kill in five comes during start-up, the others once training is under way.
            if moments.random() > 0.2:
                assert any(line.startswith(b"step ") for line in process.stderr)
            time.sleep(moments.uniform(0, 0.04))
            process.kill()
    end = ("--stop-after", max(saved_steps(tmp_path / "run"), default=0) + 7)
    assert "damaged" not in ramet(*train, "--resume", *end).stderr
    ramet(*train, "--output", "unbroken", *end)
    assert_same_bytes(tmp_path / "run", tmp_path / "unbroken")
    assert saved_steps(tmp_path / "run") == saved_steps(tmp_path / "unbroken")
