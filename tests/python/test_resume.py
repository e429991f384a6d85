"""Stopping, by request or fault, and going on."""

import json
import resource
import shutil

import numpy as np
import pytest

from live_runs import assert_equals_unbroken, assert_goes_on_as_unbroken, training
from runs import (
    assert_mentions,
    conv2d,
    flip_last_byte,
    labels,
    last,
    layer,
    linear,
    metrics,
    normal,
    saved_steps,
    write_config,
)

LAYERS = [
    conv2d(4, bias=False),
    layer("batch_norm"),
    layer("relu"),
    layer("max_pool2d", kernel_size=2),
    layer("flatten"),
    layer("dropout", p=0.3),
    linear(3),
]


@pytest.fixture
def run(tmp_path):
    """45 training samples, so 6 steps an epoch, the last of them ragged."""
    write_config(
        tmp_path,
        LAYERS,
        normal(60, 1, 8, 8),
        data={"validation": 0.25},
        optimizer={"lr": 0.01},
        schedule={"type": "cosine", "warmup_steps": 4},
        train={"log_every": 4},
        checkpoint={"every_steps": 5},
    )
    return tmp_path / "run"


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    "stops", [(3, 9, 14), (6, 12, 18), (0, 1, 19)], ids=["mid-epoch", "epoch-ends", "edges"]
)
def test_three_stops_give_the_bits_of_an_unbroken_run(ramet, run, precision, stops):
    settings = ("--set", f"train.precision={precision}")
    for step in stops:
        result = ramet.json("train", "net.json", *settings, "--resume", "--stop-after", step)
        assert (result["step"], result["finished"]) == (step, False)
    ramet("train", "net.json", *settings, "--resume")
    assert_equals_unbroken(ramet, run, *settings)


def test_a_kill_loses_only_the_steps_since_the_last_checkpoint(ramet, run):
    with training(ramet) as process:
        process.kill()
    assert_goes_on_as_unbroken(ramet, run)


def test_a_second_trainer_is_refused(ramet, run):
    with training(ramet) as first:
        assert_mentions(ramet("train", "net.json", "--resume", status=2).stderr, "run", str(first.pid))


def test_checkpoints_are_never_overwritten_without_resume(ramet, run):
    ramet("train", "net.json")
    assert_mentions(ramet("train", "net.json", "--set", "seed=5", status=2).stderr, "--resume")
    assert json.loads((run / "config.json").read_text())["seed"] == 0
    ramet("train", "net.json", "--resume")
    assert_equals_unbroken(ramet, run)


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ("model.layers.5.p=0.1", "model.layers[5].p was 0.3, is now 0.1"),
        ("seed=2", "seed was 0, is now 2"),
        ("train.batch_size=4", "train.batch_size was 8, is now 4"),
        ("optimizer.type=sgd", 'optimizer.type was "adamw", is now "sgd"'),
        ("data.validation=0.5", "data.validation was 0.25, is now 0.5"),
        ("data.train.inputs=other.npy", "data.train.fingerprint was"),
        ("train.steps=2", "ends the run at step 2"),
    ],
)
def test_another_run_is_refused_with_the_difference(ramet, run, change, difference):
    np.save(run.parent / "other.npy", normal(60, 1, 8, 8, seed=9))
    ramet("train", "net.json", "--stop-after", 3)
    config = (run / "config.json").read_text()
    assert_mentions(ramet("train", "net.json", "--resume", "--set", change, status=2).stderr, difference)
    assert (run / "config.json").read_text() == config


def test_a_longer_run_other_logging_and_a_new_rate_are_allowed(ramet, run):
    ramet("train", "net.json")
    changes = ["--set", "train.steps=30", "--set", "train.log_every=5", "--set", "optimizer.lr=0.001"]
    assert_mentions(
        ramet("train", "net.json", "--resume", *changes).stderr, "optimizer.lr was 0.01, is now 0.001"
    )
    assert [line["step"] for line in metrics(run, "train")] == [4, 8, 12, 16, 20, 25, 30]


def test_a_copied_run_resumes_on_moved_data_and_another_device(ramet, run, tmp_path):
    ramet("train", "net.json", "--output", "first", "--stop-after", 7)
    shutil.copytree(tmp_path / "first", run)  # This turns the links into folders.
    (tmp_path / "x.npy").rename(tmp_path / "moved.npy")
    moved = ("--set", "data.train.inputs=moved.npy")
    ramet("train", "net.json", "--resume", "--devices", "cpu:1", *moved)
    assert_equals_unbroken(ramet, run, *moved)


def test_resuming_does_not_need_the_initial_weights(ramet, run, tmp_path):
    ramet("train", "net.json", "--output", "base")
    ramet("train", "net.json", "--set", "init.weights=base", "--stop-after", 2)
    shutil.rmtree(tmp_path / "base")
    assert ramet.json("train", "net.json", "--set", "init.weights=base", "--resume")["finished"]


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.safetensors", "state.json"])
def test_a_damaged_checkpoint_is_reported_and_the_one_before_is_used(ramet, run, name):
    ramet("train", "net.json", "--stop-after", 17)
    flip_last_byte(last(run, name))
    assert_mentions(ramet("inspect", "run", status=2).stderr, "damaged", name)
    assert_mentions(ramet("train", "net.json", "--resume").stderr, "step-00000017", name, "from step 15")
    assert_equals_unbroken(ramet, run)


def test_a_run_whose_checkpoints_are_all_damaged_is_left_alone(ramet, run):
    ramet("train", "net.json", "--stop-after", 3)
    flip_last_byte(last(run))
    assert_mentions(ramet("train", "net.json", "--resume", status=2).stderr, "every checkpoint is damaged")
    assert saved_steps(run) == [3]


def test_a_failed_write_keeps_the_earlier_checkpoints(ramet, run):
    ramet("train", "net.json", "--stop-after", 3, "--set", "model.layers.6.out_features=500")
    resume = ("train", "net.json", "--resume", "--set", "model.layers.6.out_features=500")
    failure = ramet(
        *resume, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
    )
    assert_mentions(failure.stderr, "model.safetensors", "File too large")
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["last", "step-00000003"]
    assert_mentions(ramet(*resume).stderr, "from step 3")


def test_keep_spares_the_best_across_a_resume(ramet, tmp_path):
    # The validation labels contradict the training labels, so the first score is the best.
    np.save(tmp_path / "opposite.npy", np.ones(50, dtype=int))
    write_config(
        tmp_path,
        targets=labels(1, 50),
        data={"validation": {"inputs": "x.npy", "targets": "opposite.npy"}},
        optimizer={"lr": 0.05},
        train={"eval_every": 4},
        checkpoint={"every_steps": 2, "keep": 1},
    )
    ramet("train", "net.json", "--stop-after", 6)
    ramet("train", "net.json", "--resume")
    run = tmp_path / "run"
    assert saved_steps(run) == [4, 20]
    assert ramet.json("eval", run / "checkpoints" / "best")["loss"] == metrics(run, "validation")[0]["loss"]


def test_a_copied_run_resumes_in_its_own_folder(ramet, tmp_path):
    write_config(tmp_path)
    ramet("train", "net.json", "--stop-after", 7)
    shutil.copytree(tmp_path / "run", tmp_path / "copy", symlinks=True)
    ramet("train", "copy/config.json", "--resume", "--stop-after", 9)
    ramet("train", "config.json", "--resume", cwd=tmp_path / "copy")
    assert saved_steps(tmp_path / "run") == [7]
    assert saved_steps(tmp_path / "copy") == [7, 9, 20]
