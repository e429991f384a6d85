"""Which checkpoint a run folder stands for."""

import json
import shutil

import numpy as np
import pytest

from runs import assert_mentions, flip_last_byte, layer, linear, metrics, write_config
from user_data import write_net


@pytest.fixture
def run(tmp_path):
    """The validation targets contradict the training targets, so each score is worse than the one before."""
    np.save(tmp_path / "opposite.npy", np.full((50, 3), -5, dtype=np.float32))
    write_config(
        tmp_path,
        targets=np.full((50, 3), 5, dtype=np.float32),
        data={"validation": {"inputs": "x.npy", "targets": "opposite.npy"}},
        optimizer={"type": "sgd", "lr": 0.01},
        train={"eval_every": 4, "steps": 16},
        checkpoint={"every_steps": 4, "keep": 9},
    )
    return tmp_path / "run"


@pytest.mark.parametrize(
    "command",
    [["eval"], ["export", "-o", "out.npy"], ["predict", "x.npy", "-o", "out.npy"]],
    ids=lambda c: c[0],
)
def test_a_command_names_its_step_and_a_better_one(ramet, run, tmp_path, command):
    ramet("train", "net.json")

    def use(source, *options):
        done = ramet(command[0], source, *command[1:], *options)
        return done, done.stdout if command == ["eval"] else (tmp_path / "out.npy").read_bytes()

    done, of_last = use("run")
    assert "step 16" in done.stdout.lower()
    assert_mentions(done.stderr, "step 4 has the best", "--best")
    result = json.loads(use("run", "--json")[0].stdout)
    assert (result["step"], result["best_step"]) == (16, 4)

    done, of_best = use("run", "--best")
    assert "step 4" in done.stdout.lower()
    assert done.stderr == ""
    assert of_best == use(run / "checkpoints/step-00000004")[1] != of_last
    assert use(run / "checkpoints/last")[0].stderr == ""


def test_generate_takes_the_best_too(ramet, tmp_path):
    (tmp_path / "a.txt").write_text("ab" * 100)
    (tmp_path / "b.txt").write_text("xy" * 100)
    data = {"type": "text", "train": "a.txt", "validation": "b.txt", "context": 4}
    layers = [layer("embedding", embedding_dim=4), linear(256)]
    write_net(tmp_path, data, layers, optimizer={"lr": 0.1}, train={"steps": 8, "eval_every": 4})
    ramet("train", "net.json")
    generate = ("generate", "run", "--prompt", "a", "--max-tokens", 1)
    assert_mentions(ramet(*generate).stderr, "Using step 8", "step 4 has the best")
    assert ramet.json(*generate, "--best")["step"] == 4


def test_checkpoint_use_decides_what_a_run_stands_for(ramet, run):
    ramet("train", "net.json", "--set", "checkpoint.use=best", "--stop-after", 2)
    assert ramet.json("eval", "run")["step"] == 2
    assert_mentions(ramet("eval", "run", "--best", status=2).stderr, "no validation score")
    assert "from step 2" in ramet("train", "net.json", "--set", "checkpoint.use=best", "--resume").stderr
    assert ramet.json("eval", "run")["step"] == ramet.json("inspect", "run")["step"] == 4
    assert ramet.json("eval", "run", "--set", "checkpoint.use=last")["step"] == 16
    assert_mentions(ramet("eval", "run/checkpoints/last", "--best", status=2).stderr, "one checkpoint")

    warm = ("--set", "init.weights=run", "--set", "train.steps=0", "--output", "warm")
    started = ramet.json("train", "net.json", *warm)["metrics"]["validation"]
    assert started["loss"] == metrics(run, "validation")[0]["loss"]


@pytest.mark.parametrize(
    "harm",
    [shutil.rmtree, lambda best: flip_last_byte(best / "model.safetensors")],
    ids=["deleted", "damaged"],
)
def test_a_lost_best_is_reported_and_the_best_one_left_takes_its_place(ramet, run, harm):
    ramet("train", "net.json", "--stop-after", 12)
    harm(run / "checkpoints/step-00000004")
    for command in (["eval", "run", "--best"], ["train", "net.json", "--resume"]):
        done = ramet(*command, "--json")
        assert_mentions(done.stderr, "warning", "of step 4, is damaged or missing", "left is of step 8")
        result = json.loads(done.stdout)
        assert result.get("metrics", {"best": result})["best"]["step"] == 8
    assert (run / "checkpoints/best").resolve().name == "step-00000008"
