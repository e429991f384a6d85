"""The moving average, early stopping, and saving by the clock."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from replicas import assert_same_bytes, write_run
from runs import assert_mentions, last, linear, metrics, saved_steps, write_config


def test_the_average_follows_its_formula_and_is_what_commands_use(ramet, tmp_path):
    write_run(tmp_path, steps=4)
    run = tmp_path / "run"
    every_step = ("--set", 'checkpoint={"every_steps": 1, "keep": 9}')
    ramet("train", "net.json", "--set", "ema.decay=0.75", *every_step)
    weights = [load_file(file) for file in sorted(run.glob("checkpoints/step-*/model.safetensors"))]
    average = load_file(last(run, "ema.safetensors"))
    for name in ("0.weight", "1.running_var"):
        expected = weights[0][name]
        for later in weights[1:]:
            expected = 0.75 * expected + 0.25 * later[name]
        np.testing.assert_allclose(average[name], expected, atol=1e-6)

    ramet("export", "run", "-o", "out.safetensors")
    np.testing.assert_array_equal(load_file(tmp_path / "out.safetensors")["0.weight"], average["0.weight"])
    logged = metrics(run, "validation")[-1]["loss"]
    assert ramet.json("eval", "run")["loss"] == logged
    ramet("train", "net.json", "--output", "plain")
    plain = metrics(tmp_path / "plain", "validation")[-1]["loss"]
    assert ramet.json("eval", "run", "--set", "ema.evaluate=false")["loss"] == plain != logged


def test_warmup_ramps_the_decay(ramet, tmp_path):
    write_run(tmp_path, steps=6)
    every_step = ("--set", 'checkpoint={"every_steps": 1, "keep": 9}')
    ramet("train", "net.json", "--set", 'ema={"decay": 0.32, "warmup": true}', *every_step)
    run = tmp_path / "run"
    weights = [
        load_file(file)["0.weight"] for file in sorted(run.glob("checkpoints/step-*/model.safetensors"))
    ]
    expected = weights[0]
    for decay, later in zip([2 / 11, 3 / 12, 4 / 13, 0.32, 0.32], weights[1:], strict=True):
        expected = decay * expected + (1 - decay) * later
    np.testing.assert_allclose(load_file(last(run, "ema.safetensors"))["0.weight"], expected, atol=1e-6)


def test_a_run_too_short_for_its_average_gets_a_warning(ramet, tmp_path):
    write_config(tmp_path, train={"steps": 101}, ema={"decay": 0.99})
    for command in ("check", "train"):
        assert_mentions(ramet(command, "net.json").stderr, "warning", "37% of the average", "ema.warmup")
    for cure in ("ema.warmup=true", "ema.decay=0.9", "train.steps=400"):
        assert ramet.json("check", "net.json", "--set", cure)["warnings"] == []


@pytest.fixture
def worsening(tmp_path):
    """The validation targets contradict the training targets, so the first score is the best."""
    np.save(tmp_path / "opposite.npy", np.full((50, 3), -5, dtype=np.float32))
    write_config(
        tmp_path,
        targets=np.full((50, 3), 5, dtype=np.float32),
        data={"validation": {"inputs": "x.npy", "targets": "opposite.npy"}},
        optimizer={"type": "sgd", "lr": 0.01},
        train={"eval_every": 4, "steps": 40},
        early_stopping={"patience": 3},
    )
    return tmp_path / "run"


def test_early_stopping_counts_across_a_resume(ramet, worsening, tmp_path):
    assert not ramet.json("train", "net.json", "--stop-after", 9)["stopped_early"]
    for _ in range(2):
        result = ramet.json("train", "net.json", "--resume")
        assert (result["step"], result["finished"], result["stopped_early"]) == (16, True, True)
    assert_mentions(ramet("train", "net.json", "--output", "unbroken").stdout, "step 16, early")
    assert_same_bytes(worsening, tmp_path / "unbroken")
    assert ramet.json("train", "net.json", "--resume", "--set", "early_stopping.patience=5")["step"] == 24


@pytest.mark.parametrize(("min_delta", "steps"), [(0, 20), (100, 2)])
def test_an_improvement_must_exceed_min_delta(ramet, tmp_path, min_delta, steps):
    write_config(
        tmp_path,
        targets=np.ones((50, 3), dtype=np.float32),
        data={"validation": {"inputs": "x.npy", "targets": "y.npy"}},
        optimizer={"type": "sgd", "lr": 0.01},
        train={"eval_every": 1},
        early_stopping={"patience": 1, "min_delta": min_delta},
    )
    assert ramet.json("train", "net.json")["step"] == steps


@pytest.mark.parametrize(("rare", "warns"), [(5, True), (0, False)])
def test_stopping_on_accuracy_while_the_loss_falls_gets_a_warning(ramet, tmp_path, rare, warns):
    """All samples look alike, so only the share of each class can be learned."""
    write_config(
        tmp_path,
        [linear(2)],
        np.zeros((50, 1), dtype=np.float32),
        (np.arange(50) < rare).astype(np.int64),
        data={"validation": {"inputs": "x.npy", "targets": "y.npy"}},
        optimizer={"type": "sgd", "lr": 0.3},
        train={"batch_size": 50, "steps": 99},
        early_stopping={"patience": 10},
    )
    done = ramet("train", "net.json")
    assert "early" in done.stdout
    losses = [line["loss"] for line in metrics(tmp_path / "run", "validation")]
    assert losses[-1] < min(losses[:-1])
    assert ("loss is still falling" in done.stderr) == warns


def test_early_stopping_needs_validation_data(ramet, tmp_path):
    write_config(tmp_path, early_stopping={"patience": 1})
    assert_mentions(ramet("check", "net.json", status=2).stderr, "early_stopping", "data.validation")


@pytest.mark.parametrize(("minutes", "saved"), [(1e-12, [1, 2, 3]), (60, [3])])
def test_saving_by_the_clock(ramet, tmp_path, minutes, saved):
    write_config(tmp_path, train={"steps": 3}, checkpoint={"every_minutes": minutes})
    ramet("train", "net.json")
    assert saved_steps(tmp_path / "run") == saved
