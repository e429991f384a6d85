"""A run that stores its frozen weights once gives what one with whole checkpoints gives."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from runs import assert_mentions, flip_last_byte, last, layer, linear, saved_steps, write_config

LAYERS = [linear(40), layer("batch_norm"), layer("tanh"), linear(3)]
FROZEN = {"0.weight", "0.bias", "1.weight", "1.bias", "3.weight"}


def write_run(folder, **sections) -> None:
    settings = {
        "lora": {"rank": 2, "unfreeze": "3.bias"},
        "data": {"validation": 0.2},
        "checkpoint": {"every_steps": 5, "keep": 2, "frozen_once": True},
    }
    write_config(folder, LAYERS, **(settings | sections))


def frozen_file(run):
    (file,) = run.glob("checkpoints/frozen-*.safetensors")
    return file


@pytest.mark.parametrize("sharding", ["none", "optimizer"])
def test_the_two_files_hold_what_a_whole_checkpoint_does(ramet, tmp_path, sharding):
    write_run(tmp_path, ema={"decay": 0.5}, train={"sharding": sharding, "devices": ["cpu:0", "cpu:1"]})
    ramet("train", "net.json", "--output", "whole", "--set", "checkpoint.frozen_once=false")
    ramet("train", "net.json", "--stop-after", 7)
    run, whole = tmp_path / "run", tmp_path / "whole"
    written = frozen_file(run).stat()
    ramet("train", "net.json", "--resume")
    assert (frozen_file(run).stat().st_ino, frozen_file(run).stat().st_mtime_ns) == (
        written.st_ino,
        written.st_mtime_ns,
    )

    frozen = load_file(frozen_file(run))
    assert frozen.keys() == FROZEN
    for name in ["model.safetensors", "ema.safetensors"]:
        own = load_file(last(run, name))
        assert not own.keys() & FROZEN
        np.testing.assert_equal(own | frozen, load_file(last(whole, name)))
    assert (run / "metrics.jsonl").read_bytes() == (whole / "metrics.jsonl").read_bytes()
    assert [json.loads(last(each, "state.json").read_text())["format_version"] for each in (run, whole)] == [
        2,
        1,
    ]
    assert ramet.json("inspect", run)["tensors"] == ramet.json("inspect", whole)["tensors"]
    for each in ["run", "whole"]:
        ramet("export", each, "-o", f"{each}.safetensors")
    np.testing.assert_equal(
        load_file(tmp_path / "run.safetensors"), load_file(tmp_path / "whole.safetensors")
    )


def test_a_checkpoint_moves_with_its_frozen_weights(ramet, tmp_path):
    write_run(tmp_path)
    ramet("train", "net.json")
    run = tmp_path / "run"
    expected = ramet.json("eval", run)["loss"]
    shutil.copytree(run / "checkpoints/last", tmp_path / "one")
    assert_mentions(ramet("eval", "one", status=2).stderr, frozen_file(run).name, "missing", "Copy it")
    shutil.copy(frozen_file(run), tmp_path / "one")
    shutil.rmtree(run)
    assert ramet.json("eval", "one")["loss"] == expected

    for number, source in enumerate(["one", "one/model.safetensors"]):
        start = ["--set", f"init.weights={source}", "--set", "train.steps=0"]
        ramet("train", "net.json", *start, "--output", f"warm{number}")
        assert ramet.json("eval", f"warm{number}")["loss"] == pytest.approx(expected, rel=1e-5)


def test_damaged_frozen_weights_cost_no_checkpoint_and_can_be_written_again(ramet, tmp_path):
    write_run(tmp_path)
    ramet("train", "net.json", "--stop-after", 12)
    run = tmp_path / "run"
    steps = saved_steps(run)
    assert_mentions(ramet("export", run, "-o", frozen_file(run), status=2).stderr, "overwrite")
    flip_last_byte(frozen_file(run))
    assert_mentions(ramet("train", "net.json", "--resume", status=2).stderr, "damaged", "train.steps=0")
    assert saved_steps(run) == steps

    ramet("train", "net.json", "--set", "train.steps=0", "--output", "other")
    shutil.copy(frozen_file(tmp_path / "other"), run / "checkpoints")
    ramet("train", "net.json", "--resume")
    assert saved_steps(run)[-1] == 20


def test_the_file_goes_with_the_last_checkpoint_that_needs_it(ramet, tmp_path):
    write_run(tmp_path, data={})
    ramet("train", "net.json", "--stop-after", 5)
    whole = ["--resume", "--set", "checkpoint.frozen_once=false"]
    ramet("train", "net.json", *whole, "--stop-after", 10)
    assert ramet.json("inspect", "run/checkpoints/step-00000005")["step"] == 5
    ramet("train", "net.json", *whole)
    assert not list((tmp_path / "run").glob("checkpoints/frozen-*"))
