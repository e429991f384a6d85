"""SIGKILL at random moments loses nothing. RAMET_KILLS=50 makes the test long."""

import os
import random
import subprocess
import time

import pytest

from replicas import assert_same_bytes, write_run
from runs import saved_steps

KILLS = int(os.environ.get("RAMET_KILLS", "5"))


SHARDED = [
    (f"--devices=cpu:0-{last}", "--set=train.virtual_replicas=8", f"--set=train.sharding={sharding}")
    for sharding in ("optimizer", "gradients")
    for last in range(8)
]
# Each start takes one of a list, and the unbroken run takes the first.
PLACEMENTS = {"cpu": [("--devices=cpu",)], "cpu:0-1": [("--devices=cpu:0-1",)], "sharded": SHARDED}


@pytest.mark.parametrize("name", PLACEMENTS)
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_bytes(ramet, tmp_path, name):
    write_run(tmp_path, steps=10**9, log_every=3, eval_every=5)
    # With a save every other step, most moments fall within one.
    train = ("train", "net.json", "--set=checkpoint.every_steps=2", "--set=ema={}")
    placements = PLACEMENTS[name]
    moments = random.Random(name)
    for _ in range(KILLS):
        command = ramet.command(*train, *moments.choice(placements), "--resume")
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as process:
            # One kill in five comes during start-up, the others once training is under way.
            if moments.random() > 0.2:
                assert any(line.startswith(b"step ") for line in process.stderr)
            time.sleep(moments.uniform(0, 0.04))
            process.kill()
    end = ("--stop-after", max(saved_steps(tmp_path / "run"), default=0) + 7)
    assert "damaged" not in ramet(*train, *moments.choice(placements), "--resume", *end).stderr
    ramet(*train, *placements[0], "--output", "unbroken", *end)
    assert_same_bytes(tmp_path / "run", tmp_path / "unbroken")
    assert saved_steps(tmp_path / "run") == saved_steps(tmp_path / "unbroken")
