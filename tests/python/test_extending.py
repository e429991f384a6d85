"""examples/spirals.cpp gets the whole CLI for its own layer, loss and data."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from conftest import BUILD, ROOT, Program
from onnx_judge import assert_agrees, checked_session
from runs import normal

CONFIG = ROOT / "examples" / "spirals.json"
WEIGHTS = "checkpoints/last/model.safetensors"


@pytest.fixture
def spirals(tmp_path):
    return Program(BUILD / "bin" / "spirals", tmp_path)


def test_it_learns_resumes_and_exports(spirals, tmp_path):
    spirals("train", CONFIG, "--output=whole")
    assert spirals.json("eval", "whole")["accuracy"] > 0.95
    spirals("train", CONFIG, "--output=parts", "--stop-after=33")
    spirals("train", CONFIG, "--output=parts", "--resume")
    assert (tmp_path / "parts" / WEIGHTS).read_bytes() == (tmp_path / "whole" / WEIGHTS).read_bytes()

    points = normal(7, 2)
    np.save(tmp_path / "points.npy", points)
    spirals("predict", "whole", "points.npy", "-o", "scores.npy")
    spirals("export", "whole", "--format=onnx", "-o", "net.onnx")
    session = checked_session(tmp_path / "net.onnx")
    assert_agrees(
        session.run(None, {session.get_inputs()[0].name: points})[0], np.load(tmp_path / "scores.npy")
    )


def test_replicas_agree_with_one_device(spirals, tmp_path):
    for name, devices in (("one", "cpu"), ("three", "cpu:0,cpu:1,cpu:2")):
        spirals(
            "train",
            CONFIG,
            "--output",
            name,
            "--devices",
            devices,
            "--set=train.precision=fp64",
            "--stop-after=20",
        )
    one, three = (load_file(tmp_path / name / WEIGHTS) for name in ("one", "three"))
    assert "1.frequency" in one
    for name, values in one.items():
        np.testing.assert_allclose(three[name], values, rtol=0, atol=1e-9)


def test_its_options_are_checked_and_documented(spirals):
    error = spirals("check", CONFIG, "--set=loss.gama=1", status=2).stderr
    assert 'did you mean "gamma"' in error
    assert "A periodic activation." in spirals("schema").stdout
    assert "spirals train" in spirals("train", "--help").stdout
