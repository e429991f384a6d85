"""Tasks of a program's own, and `open_run`: examples/gan.cpp, listings.cpp and predict.cpp."""

import csv
import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from sklearn import metrics as sk

from conftest import BUILD, ROOT, Program, needs_simulator, simulated
from onnx_judge import assert_agrees, checked_session, ports
from runs import assert_mentions, last, linear, metrics, normal

GAN = ROOT / "examples" / "gan.json"
LISTINGS = ROOT / "examples" / "listings.json"
FILES = ["model.safetensors", "task.safetensors", "optimizer.safetensors"]


@pytest.fixture
def gan(tmp_path):
    return Program(BUILD / "bin" / "gan", tmp_path)


@pytest.fixture
def listings(tmp_path):
    return Program(BUILD / "bin" / "listings", tmp_path)


def assert_same_state(run, other, tolerance):
    for name in FILES:
        ours, theirs = load_file(last(run, name)), load_file(last(other, name))
        assert ours.keys() == theirs.keys()
        for key, values in ours.items():
            np.testing.assert_allclose(values, theirs[key], rtol=0, atol=tolerance, err_msg=key)


def test_the_generator_learns_the_circle_and_is_what_the_run_serves(gan, tmp_path):
    gan("train", GAN, "--output=run")
    np.save(tmp_path / "noise.npy", noise := normal(2000, 2))
    gan("predict", "run", "noise.npy", "-o", "points.npy")
    points = np.load(tmp_path / "points.npy")
    error = np.abs(np.linalg.norm(points, axis=1) - 1).mean()
    assert error < 0.1
    assert np.histogram(np.arctan2(*points.T), bins=6, range=(-np.pi, np.pi))[0].min() > 100
    assert gan.json("eval", "run")["circle_error"] == pytest.approx(error, rel=0.4)
    assert "discriminator_loss" in metrics(tmp_path / "run", "train")[-1]

    gan("export", "run", "--format=onnx", "-o", "gan.onnx")
    assert_agrees(checked_session(tmp_path / "gan.onnx").run(None, {"noise": noise})[0], points)


@pytest.mark.parametrize("devices", ["cpu", "cpu:0,cpu:1"])
def test_a_gan_resumes_to_the_same_bits(gan, tmp_path, devices):
    common = [
        GAN,
        "--devices",
        devices,
        "--set=train.steps=60",
        "--set=train.log_every=25",
        "--set=ema.decay=0.5",
    ]
    gan("train", *common, "--output=whole")
    gan("train", *common, "--output=parts", "--stop-after=33")
    gan("train", *common, "--output=parts", "--resume")
    for name in [*FILES, "ema.safetensors", "state.json"]:
        assert last(tmp_path / "parts", name).read_bytes() == last(tmp_path / "whole", name).read_bytes(), (
            name
        )
    assert (tmp_path / "parts/metrics.jsonl").read_text() == (tmp_path / "whole/metrics.jsonl").read_text()


def test_a_gan_is_the_same_on_any_number_of_devices(gan, tmp_path):
    common = [GAN, "--set=train.steps=40", "--set=train.precision=fp64"]
    gan("train", *common, "--output=one")
    gan("train", *common, "--output=two", "--devices=cpu:0,cpu:1")
    gan("train", *common, "--output=three", "--devices=cpu:0-2", "--set=train.accumulation_steps=2")
    for name in ["two", "three"]:
        assert_same_state(tmp_path / name, tmp_path / "one", 1e-9)
        for split in ["train", "validation"]:
            assert metrics(tmp_path / name, split)[-1] == pytest.approx(
                metrics(tmp_path / "one", split)[-1], rel=1e-9
            )


@needs_simulator
def test_a_gan_trains_on_two_simulated_gpus(gan, tmp_path):
    common = [
        GAN,
        "--set=train.steps=4",
        "--set=train.batch_size=8",
        "--set=data.points=64",
        "--set=train.precision=fp64",
    ]
    gan("train", *common, "--output=cpu", "--devices=cpu")
    done = gan("train", *common, "--output=gpus", "--devices=cuda:0,cuda:1", env=simulated(devices=2))
    assert "error" not in done.stderr.replace("circle_error", "")
    assert_same_state(tmp_path / "gpus", tmp_path / "cpu", 1e-9)


def test_each_update_of_a_gan_follows_pytorch(gan, tmp_path):
    """The generator's weight is 0 and frozen, so its points do not depend on the noise."""
    real = normal(16, 2).astype(np.float64)
    np.save(tmp_path / "x.npy", real)
    np.save(tmp_path / "y.npy", np.zeros(16, np.int64))
    save_file({"0.weight": np.zeros((2, 3)), "0.bias": np.array([0.5, -1.0])}, tmp_path / "start.safetensors")
    sgd = {"type": "sgd", "lr": 0.1, "momentum": 0.5}
    discriminator = {"type": "sequential", "layers": [linear(1)]}
    config = {
        "model": {"type": "sequential", "layers": [linear(2)]},
        "init": {"weights": "start.safetensors"},
        "freeze": "0.weight",
        "task": {"type": "gan", "noise": 3, "discriminator": discriminator, "optimizer": sgd | {"lr": 0.3}},
        "data": {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}},
        "optimizer": sgd,
        "train": {"batch_size": 16, "steps": 0, "precision": "fp64", "accumulation_steps": 3},
    }
    (tmp_path / "net.json").write_text(json.dumps(config))
    gan("train", "net.json", "--output=start")
    gan("train", "net.json", "--output=run", "--set=train.steps=5")

    start = load_file(last(tmp_path / "start", "task.safetensors"))
    w, b = (
        torch.tensor(start[f"task.discriminator.0.{name}"], requires_grad=True) for name in ["weight", "bias"]
    )
    point = torch.tensor([0.5, -1.0], dtype=torch.float64, requires_grad=True)
    of_d, of_g = torch.optim.SGD([w, b], lr=0.3, momentum=0.5), torch.optim.SGD([point], lr=0.1, momentum=0.5)
    softplus = torch.nn.functional.softplus
    for _ in range(5):
        of_d.zero_grad()
        (
            softplus(-(torch.tensor(real) @ w.T + b)).mean() + softplus(w @ point.detach() + b).mean()
        ).backward()
        of_d.step()
        of_g.zero_grad()
        softplus(-(w @ point + b)).mean().backward()
        of_g.step()
    np.testing.assert_allclose(load_file(last(tmp_path / "run"))["0.bias"], point.detach(), atol=1e-12)
    trained = load_file(last(tmp_path / "run", "task.safetensors"))
    np.testing.assert_allclose(trained["task.discriminator.0.weight"], w.detach(), atol=1e-12)

    gan("train", "net.json", "--output=warm", "--set=init.weights=run")
    assert (
        last(tmp_path / "warm", "task.safetensors").read_bytes()
        == last(tmp_path / "run", "task.safetensors").read_bytes()
    )


def test_a_tasks_options_say_what_a_resume_makes_of_them(gan):
    common = ["train", GAN, "--output=run", "--resume", "--stop-after=2"]
    gan(*common)
    assert "with a change: task.optimizer.lr" in gan(*common, "--set=task.optimizer.lr=0.5").stderr
    assert "task.noise was 2" in gan(*common, "--set=task.noise=3", status=2).stderr
    assert "task.optimizer.type" in gan(*common, "--set=task.optimizer.type=adam", status=2).stderr
    assert "a loss of its own" in gan("check", GAN, "--set=loss.type=mse", status=2).stderr
    assert 'no "inputs"' in gan("check", GAN, "--set=task=null", status=2).stderr


def test_two_inputs_and_two_outputs_train_predict_and_export(listings, tmp_path):
    listings("train", LISTINGS, "--output=run", "--devices=cpu:0,cpu:1")
    scores = listings.json("eval", "run")
    assert scores["accuracy"] > 0.99
    assert scores["r2"] > 0.98
    assert 1 < scores["mae"] < 25
    assert [entry["name"] for entry in scores["classes"]] == ["centre", "harbour", "hills"]

    listings("export", "run", "--format=onnx", "-o", "net.onnx")
    session = checked_session(tmp_path / "net.onnx")
    assert ports(session.get_inputs()) == {"measures": ["batch", 3], "words": ["batch", "length"]}
    assert ports(session.get_outputs()) == {"district": ["batch", 3], "rent": ["batch", 1]}
    districts = np.arange(70) % 3
    inputs = {"measures": normal(70, 3).clip(-1, 1), "words": 1 + districts[:, None] + 3 * np.arange(5)}
    save_file(inputs, tmp_path / "new.safetensors")
    district, rent = session.run(None, inputs)
    listings("predict", "run", "new.safetensors", "-o", "out.npy")
    assert_agrees(district, np.load(tmp_path / "out.district.npy"))
    assert_agrees(rent, np.load(tmp_path / "out.rent.npy"))

    listings("predict", "run", "new.safetensors", "-o", "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["district_label"] for row in rows] == [["centre", "harbour", "hills"][i] for i in districts]
    true_rents = 900 + 300 * (inputs["measures"][:, 2] + 0.5 * (districts - 1))
    assert sk.mean_absolute_error(true_rents, [float(row["rent_value"]) for row in rows]) < 40


@pytest.mark.parametrize(
    ("tensors", "fragments"),
    [
        ({"measures": normal(4, 3)}, ['"words"']),
        ({"measures": normal(4, 2), "words": np.ones((4, 2), np.int32)}, ['"measures"', "[3]", "[2]"]),
        ({"measures": normal(4, 3), "words": normal(4, 2)}, ['"words"', "int64 [length]", "float32"]),
        ({"measures": normal(4, 3), "words": np.ones((5, 2), np.int64)}, ["5", "4"]),
    ],
)
def test_inputs_that_do_not_fit_are_named(listings, tmp_path, tensors, fragments):
    listings("train", LISTINGS, "--output=run", "--set=train.steps=1")
    save_file(tensors, tmp_path / "new.safetensors")
    error = listings("predict", "run", "new.safetensors", "-o", "out.csv", status=2).stderr
    assert_mentions(error, "new.safetensors", *fragments)


@pytest.mark.parametrize("target", ["kind", "height"])
def test_a_program_opens_a_run_and_predicts_from_raw_rows(ramet, tmp_path, target):
    table = ROOT / "tests/fixtures/format-1/train.csv"
    config = {
        "model": {"type": "sequential", "layers": [linear(3 if target == "kind" else 1)]},
        "data": {"type": "csv", "train": str(table), "target": target, "skip_unlabeled": True},
        "output": "run",
    }
    (tmp_path / "net.json").write_text(json.dumps(config))
    ramet("train", "net.json")
    ramet("predict", "run", table, "-o", "out.csv")
    expected = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[1:]
    program = Program(BUILD / "bin" / "predict", tmp_path)
    found = [line.split("\t") for line in program("run", table).stdout.splitlines()]
    texts = 2 if target == "kind" else 1
    assert [row[:texts] for row in found] == [row[:texts] for row in expected]
    np.testing.assert_allclose(
        *(np.array([row[texts:] for row in rows], float) for rows in (found, expected)), rtol=1e-7
    )
    assert "no such run" in program("elsewhere", table, status=2).stderr
