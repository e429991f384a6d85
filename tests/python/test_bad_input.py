"""Each refusal names its cause and its place, and comes before anything is written."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from runs import (
    assert_mentions,
    conv2d,
    labels,
    last,
    layer,
    linear,
    metrics,
    normal,
    saved_steps,
    write_config,
)


@pytest.fixture(params=["train", "check"])
def refused(request, ramet, tmp_path):
    def run(*fragments, arguments=()):
        done = ramet(request.param, "net.json", *arguments, status=2)
        assert_mentions(done.stderr, *fragments)
        assert done.stdout == ""
        assert not (tmp_path / "run").exists()

    return run


@pytest.mark.parametrize(
    ("sections", "fragments"),
    [
        ({"optimizer": {"weight_decy": 0}}, ["optimizer.weight_decy", 'did you mean "weight_decay"']),
        ({"train": {"batch_size": 2.5}}, ["train.batch_size", "an integer", "2.5"]),
        ({"train": {"epochs": 1}}, ['"epochs" or "steps"']),
        ({"optimizer": {"type": "sgd", "nesterov": True}}, ["optimizer", "momentum"]),
        ({"optimizer": {"groups": [{"match": "*.bais"}]}}, ["optimizer.groups[0].match", "*.bais"]),
        (
            {"optimizer": {"type": "sgd", "groups": [{"match": "*.bias", "nesterov": True}]}},
            ["optimizer.groups[0]", "momentum"],
        ),
        ({"freeze": ["7.*"]}, ["freeze[0]", "7.*"]),
        ({"freeze": "*"}, ["freeze", "no parameter to train"]),
        ({"loss": {"type": "cross_entropy", "weight": [1, 2]}}, ["loss.weight", "3 classes"]),
        ({"init": {"weights": "gone.safetensors"}}, ["init.weights", "gone.safetensors"]),
        ({"train": {"devices": "cuda:255"}}, ["train.devices", "cuda:255 is not available"]),
    ],
)
def test_wrong_config(refused, tmp_path, sections, fragments):
    write_config(tmp_path, **sections)
    refused("net.json:", *fragments)


def test_repeated_key(refused, tmp_path):
    (tmp_path / "net.json").write_text('{"train": {\n"steps": 1,\n"steps": 2}}')
    refused("net.json:3: train.steps", "repeated")


def test_missing_config(refused):
    refused("net.json")


def test_missing_data_file(refused, tmp_path):
    write_config(tmp_path)
    (tmp_path / "y.npy").unlink()
    refused("data.train", "y.npy")


def test_cut_off_data_file(refused, tmp_path):
    write_config(tmp_path)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-5])
    refused("data.train", "x.npy", "cut off")


@pytest.mark.parametrize("label", [3, -1])
@pytest.mark.parametrize("name", ["y.npy", "held.npy"])
def test_label_out_of_range(refused, tmp_path, name, label):
    write_config(tmp_path, data={"validation": {"inputs": "x.npy", "targets": "held.npy"}})
    targets = labels(3, 50)
    np.save(tmp_path / "held.npy", targets)
    targets[37] = label
    np.save(tmp_path / name, targets)
    refused(name, "sample 37", f"label {label}")


def test_id_out_of_range(refused, tmp_path):
    layers = [layer("embedding", num_embeddings=5, embedding_dim=2), layer("flatten"), linear(3)]
    write_config(tmp_path, layers, np.arange(50).reshape(50, 1))
    refused("x.npy", "sample 5")


def test_validation_data_of_another_shape(refused, tmp_path):
    write_config(tmp_path, data={"validation": {"inputs": "wide.npy", "targets": "y.npy"}})
    np.save(tmp_path / "wide.npy", normal(50, 7))
    refused("data.validation", "wide.npy", "[7]", "[6]")


@pytest.mark.parametrize(
    ("layers", "fragments"),
    [
        ([conv2d(4), conv2d(4, 7)], ["model.layers[1]", "conv2d", "[8, 4, 4, 4]"]),
        ([layer("flatten"), conv2d(4)], ["model.layers[1]", "[N, C, H, W]", "[8, 72]"]),
        ([layer("flatten"), linear(3, in_features=70)], ["model.layers[1].in_features", "70", "[8, 72]"]),
        ([conv2d(4), linear(3)], ["model.layers[1]", "[8, 4, 4, 3]", "targets [8]", "flatten"]),
        ([layer("residual", layers=[conv2d(2)])], ["model.layers[0]", "[8, 2, 6, 6]", "[8, 2, 4, 4]"]),
        ([layer("residual", layers=[conv2d(3, groups=2)])], ["model.layers[0].layers[0]", "groups"]),
        ([layer("flatten", start_dim=0)], ["model.layers[0]", "[576]"]),
        ([layer("flatten"), linear(1)], ["model.layers[1]", "[8, 1]", "mse"]),
    ],
)
def test_layers_that_do_not_fit(refused, tmp_path, layers, fragments):
    write_config(tmp_path, layers, normal(50, 2, 6, 6))
    refused("net.json:", *fragments)


def test_batch_norm_on_single_samples(refused, tmp_path):
    write_config(tmp_path, [layer("batch_norm"), linear(3)], train={"batch_size": 1})
    refused("model.layers[0]", "two or more samples")


def test_initial_weights_that_do_not_fit(refused, tmp_path):
    write_config(tmp_path, [linear(3)], init={"weights": "start.safetensors"})
    save_file({"0.weight": normal(3, 5), "extra": normal(1)}, tmp_path / "start.safetensors")
    refused("start.safetensors", "0.weight", "[3, 5]", "[3, 6]", "0.bias", "extra")


@pytest.mark.parametrize(
    ("arguments", "fragments"),
    [
        (["--set", "optimizer.lr=fast"], ["--set optimizer.lr", "a number", '"fast"']),
        (["--set", "optimizer.lr"], ["KEY=VALUE"]),
        (["--devices", "cpu,cuda:200-207"], ["--devices", "cuda:200 is not available"]),
        (["--devices", "cpu:3-1"], ["--devices", "backwards"]),
        (["--devices", "gpu"], ["--devices", '"gpu"']),
        (["--threads", "0"], ["--threads"]),
        (["--threads", "two"], ["--threads", '"two"']),
        (["--frobnicate"], ["--frobnicate", "--help"]),
    ],
)
def test_wrong_command_line(refused, tmp_path, arguments, fragments):
    write_config(tmp_path)
    refused(*fragments, arguments=arguments)


def test_wrong_command(ramet):
    assert_mentions(ramet("trian", status=2).stderr, 'did you mean "train"')
    assert_mentions(ramet(status=2).stderr, "train", "export")


@pytest.mark.parametrize("command", [["eval"], ["inspect"], ["export", "-o", "out"]])
def test_not_a_run(ramet, tmp_path, command):
    assert_mentions(ramet(*command, "nowhere", status=2).stderr, "nowhere")
    (tmp_path / "empty").mkdir()
    assert_mentions(ramet(*command, "empty", status=2).stderr, "empty", "no checkpoint")


def test_a_folder_with_someone_elses_config_is_not_taken_over(ramet, tmp_path):
    write_config(tmp_path)
    (tmp_path / "config.json").write_text("mine")
    assert_mentions(ramet("train", "net.json", "--output", ".", status=2).stderr, "config.json")
    assert (tmp_path / "config.json").read_text() == "mine"


def test_a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_good_checkpoint(ramet, tmp_path):
    inputs = normal(200, 6)
    inputs[8 * 12] = 3e38  # Finite, until step 13 multiplies it.
    write_config(
        tmp_path,
        [linear(40), linear(1)],
        inputs,
        normal(200),
        data={"shuffle": False},
        train={"log_every": 4},
        checkpoint={"every_steps": 5, "keep": 1},
    )
    assert_mentions(ramet("train", "net.json", status=1).stderr, "not finite", "at step 13;", "step-00000010")
    run = tmp_path / "run"
    assert saved_steps(run) == [10]
    assert all(np.isfinite(tensor).all() for tensor in load_file(last(run)).values())
    assert [line["step"] for line in metrics(run, "train")] == [4, 8, 12]


def test_weights_ruined_by_the_last_step_are_not_saved(ramet, tmp_path):
    write_config(tmp_path, optimizer={"type": "sgd"})
    ramet("train", "net.json", "--stop-after", 5)
    failure = ramet(
        "train", "net.json", "--resume", "--stop-after", 6, "--set", "optimizer.lr=1e300", status=1
    )
    assert_mentions(failure.stderr, "0.weight is not finite", "at step 6;")
    assert json.loads(last(tmp_path / "run", "state.json").read_text())["step"] == 5
