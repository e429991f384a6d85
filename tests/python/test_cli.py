"""The commands, on good input."""

import gzip
import json
import os
import pty
import re
import shutil
import struct
import subprocess

import jsonschema
import numpy as np
import pytest
from safetensors.numpy import load_file

from conftest import BUILD
from runs import ROOT, assert_mentions, conv2d, labels, last, layer, linear, metrics, normal, write_config

SHIPPED = sorted([*ROOT.glob("configs/*.json"), *ROOT.glob("bench/workloads/*.json")])


def weights_after(ramet, name, *settings):
    ramet("train", "net.json", "--output", name, *(f"--set={setting}" for setting in settings))
    return load_file(last(ramet.folder / name))


def test_version_and_devices(ramet):
    assert re.fullmatch(r"ramet \d+\.\d+\.\d+\n", ramet("--version").stdout)
    result = ramet.json("devices")
    assert result["devices"][0]["name"] == "cpu"
    assert result["cuda_built"] == (BUILD / "lib" / "libramet_cuda.so").exists()


@pytest.mark.parametrize("precision", ["fp32", "bf16", "auto"])
def test_it_learns_and_eval_repeats_the_logged_score(ramet, tmp_path, precision):
    inputs = normal(600, 6)
    train = {"batch_size": 32, "steps": 200, "precision": precision}
    write_config(
        tmp_path,
        inputs=inputs,
        targets=inputs[:, :3].argmax(1),
        data={"validation": 0.2},
        train=train,
        optimizer={"lr": 0.02},
    )
    done = ramet("train", "net.json")
    logged = metrics(tmp_path / "run", "validation")[-1]
    assert logged["accuracy"] > 0.9
    assert done.stdout.endswith(f"accuracy {logged['accuracy']:.4f}\n")
    scored = ramet.json("eval", "run")
    assert all(scored[key] == logged[key] for key in ("loss", "accuracy", "samples", "step"))
    assert logged["samples"] == 120


def test_the_run_folder(ramet, tmp_path):
    config = write_config(tmp_path, train={"precision": "auto", "steps": None, "epochs": 2, "log_every": 7})
    del config["output"]
    (tmp_path / "net.json").write_text(json.dumps(config))
    ramet("train", "net.json", "--devices", "cpu", "--threads", 1)
    run = tmp_path / "runs" / "net"
    assert [(line["step"], line["samples"]) for line in metrics(run, "train")] == [(7, 50), (14, 50)]

    resolved = json.loads((run / "config.json").read_text())
    assert resolved["loss"] == {"type": "cross_entropy", "ignore_index": -100, "label_smoothing": 0}
    assert resolved["optimizer"]["weight_decay"] == 0.01
    jsonschema.validate(resolved, ramet.json("schema"))
    assert ramet.json("check", run / "config.json")["config"] == resolved

    state = json.loads(last(run, "state.json").read_text())
    assert (state["format_version"], state["step"]) == (1, 14)
    assert "devices" not in state["config"]["train"]
    assert state["config"]["train"]["precision"] in ("fp32", "bf16")
    assert state["config"]["data"]["train"]["inputs"] == str(tmp_path / "x.npy")
    assert_mentions(ramet("eval", run, status=2).stderr, "nothing was held out")


def test_a_checkpoint_stands_alone(ramet, tmp_path):
    layers = [layer("embedding", embedding_dim=3), layer("flatten"), linear(3)]
    write_config(tmp_path, layers, labels(30, 50, 4))
    ramet("train", "net.json")
    shutil.copytree(last(tmp_path / "run").parent, tmp_path / "copy")
    shutil.rmtree(tmp_path / "run")
    np.save(tmp_path / "new.npy", labels(7, 50, 4))  # It has fewer ids than the table has rows.
    for name in ("x.npy", "net.json"):
        (tmp_path / name).unlink()
    new_data = 'data.validation={"inputs": "new.npy", "targets": "y.npy"}'
    assert ramet.json("eval", "copy", "--set", new_data)["samples"] == 50
    listed = ramet.json("inspect", "copy")
    assert listed["step"] == 20
    assert {"name": "0.weight", "dtype": "float32", "shape": [30, 3]} in listed["tensors"]
    assert ramet.json("inspect", "copy/model.safetensors")["tensors"] == listed["tensors"]


def test_zero_steps_saves_and_evaluates_the_initial_model(ramet, tmp_path):
    write_config(tmp_path, data={"validation": 0.2}, schedule={"type": "cosine", "warmup_steps": 5})
    result = ramet.json("train", "net.json", "--set", "train.steps=0")
    assert result["metrics"]["validation"].items() <= ramet.json("eval", "run").items()
    assert result["step"] == 0


def test_init_skip_keeps_fresh_weights_for_a_new_head(ramet, tmp_path):
    write_config(tmp_path)
    trained = weights_after(ramet, "base")
    head = ("train.steps=0", "model.layers.2.out_features=5")
    fresh = weights_after(ramet, "fresh", *head)
    mixed = weights_after(ramet, "mixed", *head, "init.weights=base", 'init.skip=["2.*"]')
    np.testing.assert_array_equal(mixed["0.weight"], trained["0.weight"])
    np.testing.assert_array_equal(mixed["2.weight"], fresh["2.weight"])


def test_the_seed_decides_the_run_and_slices_do_not(ramet, tmp_path):
    write_config(tmp_path, [linear(9), layer("dropout"), linear(3)], train={"precision": "fp64"})
    whole = weights_after(ramet, "whole")["0.weight"]
    np.testing.assert_allclose(
        weights_after(ramet, "sliced", "train.accumulation_steps=3")["0.weight"], whole
    )
    for i, setting in enumerate(["seed=1", "data.shuffle=false", "model.layers.1.p=0"]):
        assert not np.allclose(weights_after(ramet, f"other{i}", setting)["0.weight"], whole), setting


@pytest.mark.parametrize("slices", [1, 32])
def test_a_lone_last_sample_joins_the_batch_before(ramet, tmp_path, slices):
    train = {"batch_size": 32, "steps": None, "accumulation_steps": slices}
    write_config(tmp_path, [layer("batch_norm1d"), linear(3)], normal(33, 6), train=train)
    ramet("train", "net.json")
    assert [(line["step"], line["samples"]) for line in metrics(tmp_path / "run", "train")] == [(1, 33)]


def test_a_batch_of_ignored_targets_changes_nothing(ramet, tmp_path):
    targets = np.concatenate([np.full(8, -100), labels(3, 42)])
    write_config(tmp_path, targets=targets, data={"shuffle": False}, optimizer={"type": "sgd", "lr": 1})
    np.testing.assert_equal(
        weights_after(ramet, "one", "train.steps=1"), weights_after(ramet, "none", "train.steps=0")
    )
    assert metrics(tmp_path / "one", "train")[0]["loss"] == 0


def test_check_prints_layers_and_a_memory_estimate(ramet, tmp_path):
    write_config(tmp_path, [conv2d(16), layer("relu"), layer("flatten"), linear(3)], normal(64, 1, 30, 30))
    assert re.search(r"0 +conv2d +\[8, 16, 28, 28\] +160\n", ramet("check", "net.json").stdout)

    def estimate(*settings):
        return ramet.json("check", "net.json", "--set=train.batch_size=64", *settings)["memory_mb"]

    activation = 64 * 16 * 28 * 28 * 4 / 2**20
    assert activation < estimate() < 6 * activation
    assert estimate("--set=train.accumulation_steps=8") < estimate() / 3


def test_check_sizes_a_model_that_would_not_fit_in_memory(ramet, tmp_path):
    write_config(tmp_path, [linear(10**6), linear(10**6), linear(3)])
    result = ramet.json("check", "net.json")
    assert result["parameters"] == 7 * 10**6 + (10**12 + 10**6) + 3 * 10**6 + 3
    assert result["memory_mb"] >= 4 * 4 * result["parameters"] / 2**20  # Weight, gradient and two moments.


def test_bench_writes_nothing(ramet, tmp_path):
    result = ramet.json("bench", ROOT / "bench" / "workloads" / "mlp.json", "--seconds", 0)
    assert result["samples_per_s"] == pytest.approx(64 / (result["step_ms"] / 1e3))
    assert result["peak_memory_mb"] > 4 * 4 * 235146 / 2**20
    assert not any(tmp_path.iterdir())


def test_bench_times_whole_epochs(ramet):
    options = [ROOT / "bench" / "workloads" / "mlp.json", "--set", "data.samples=150"]
    assert ramet.json("bench", *options, "--epochs", 2)["steps"] == 2 * 3
    assert "--epochs: expected 1 or more" in ramet("bench", *options, "--epochs", 0, status=2).stderr


@pytest.mark.parametrize(
    ("name", "parameters"), [("fashion-cnn", 421738), ("fashion-mlp", 235146), ("fashion-resnet", 11172810)]
)
def test_shipped_configs_train_on_files_shaped_like_fashion_mnist(ramet, tmp_path, name, parameters):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    folder = tmp_path / "datasets" / "fashion-mnist"
    folder.mkdir(parents=True)
    for part in ("train", "t10k"):
        for stem, array in [("images-idx3", labels(256, 20, 28, 28)), ("labels-idx1", labels(10, 20))]:
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (folder / f"{part}-{stem}-ubyte.gz").write_bytes(
                gzip.compress(header + array.astype("u1").tobytes())
            )
    assert ramet.json("check", f"configs/{name}.json")["parameters"] == parameters
    assert ramet.json("train", f"configs/{name}.json", "--set", "train.steps=2")["step"] == 2


def test_a_bar_on_a_terminal_and_plain_lines_elsewhere(ramet, tmp_path):
    write_config(tmp_path)
    plain = ramet("train", "net.json").stderr
    assert re.search(r"^step 20/20, epoch 3/3: loss [\d.]+, .* samples/s, 0:00 left$", plain, re.MULTILINE)
    assert "\x1b" not in plain

    screen, terminal = pty.openpty()
    command = ramet.command("train", "net.json", "--output", "other")
    subprocess.run(command, cwd=tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert re.search(r"\r\x1b\[K\[=* +\] 1/20, loss [\d.]+, [\d,.]+ samples/s, \d+:\d\d left", shown)


def test_the_schema_accepts_our_configs(ramet):
    schema = ramet.json("schema")
    jsonschema.Draft202012Validator.check_schema(schema)
    assert len(SHIPPED) >= 4
    for path in SHIPPED:
        jsonschema.Draft202012Validator(schema).validate(json.loads(path.read_text()))


@pytest.mark.parametrize(
    "sections",
    [
        {"optimizer": {"weight_decy": 0}},
        {"optimizer": {"type": "sgd", "betas": [0.9, 0.99]}},
        {"train": {"batch_size": 2.5}},
        {"model": {"layers": [layer("linear")]}},
        {"model": {"layers": [layer("residual", layers=[layer("dropout", p=2)])]}},
        {"model": None},
    ],
)
def test_the_schema_refuses_what_ramet_refuses(ramet, tmp_path, sections):
    config = write_config(tmp_path, **sections)
    ramet("check", "net.json", status=2)
    assert not jsonschema.Draft202012Validator(ramet.json("schema")).is_valid(config)


def test_the_config_reference_is_current(ramet):
    stale = "run: build/bin/ramet schema --markdown > docs/config.md"
    assert (ROOT / "docs" / "config.md").read_text() == ramet("schema", "--markdown").stdout, stale
