"""Every release must read and resume tests/fixtures/format-1/run. Never write that folder anew.

Ramet 0.1 trained it on the made-up tables beside it and stopped at step 6 of 14, inside an epoch and
between two lines of metrics. unbroken.jsonl has the metrics of the same run without the stop.
"""

import csv
import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from runs import ROOT, last, saved_steps

MOVED_DATA = ["--set", "data.train=train.csv", "--set", "data.validation=validation.csv", "--devices", "cpu"]


@pytest.fixture
def run(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path, symlinks=True, dirs_exist_ok=True)
    return tmp_path / "run"


def scores_by_numpy(run) -> dict:
    """Uses only what docs/run-folder.md says of the files."""
    stored = json.loads(last(run, "state.json").read_text())["preprocessing"]
    height, soil = stored["features"]
    w = load_file(last(run, "ema.safetensors"))
    rows = list(csv.DictReader((run.parent / "validation.csv").read_text().splitlines()))
    heights = np.array([float(row["height"] or height["mean"]) for row in rows])
    soils = np.array([[row["soil"] == name for name in soil["categories"]] for row in rows])
    x = np.column_stack([(heights - height["mean"]) / height["std"], soils]) @ w["0.weight"].T
    x = (x - w["1.running_mean"]) / np.sqrt(w["1.running_var"] + 1e-5) * w["1.weight"] + w["1.bias"]
    logits = np.tanh(x) @ w["3.weight"].T + w["3.bias"]
    labels = [stored["classes"].index(row["kind"]) for row in rows]
    losses = np.log(np.exp(logits).sum(1)) - logits[range(len(rows)), labels]
    return {"loss": losses.mean(), "accuracy": (logits.argmax(1) == labels).mean()}


def test_it_evaluates(ramet, run):
    scores = ramet.json("eval", "run", *MOVED_DATA)
    assert scores["step"] == 6
    assert {key: scores[key] for key in ["loss", "accuracy"]} == pytest.approx(scores_by_numpy(run), rel=1e-5)


def test_it_resumes_to_the_end_of_the_unbroken_run(ramet, run):
    assert "with a change" not in ramet("train", "run/config.json", "--resume", *MOVED_DATA).stderr
    assert saved_steps(run) == [14]
    lines = (run / "metrics.jsonl").read_text().splitlines()
    unbroken = (run.parent / "unbroken.jsonl").read_text().splitlines()
    for line, expected in zip(map(json.loads, lines), map(json.loads, unbroken), strict=True):
        assert {key: line[key] for key in expected} == pytest.approx(expected, rel=1e-4)
    # Starting afresh would give the same metrics, but would not keep these times.
    earlier_times = (ROOT / "tests/fixtures/format-1/run/timing.jsonl").read_text()
    assert (run / "timing.jsonl").read_text().startswith(earlier_times)


@pytest.mark.parametrize(
    "command",
    [
        ["inspect"],
        ["report", "-o", "run.html"],
        ["export", "-o", "out"],
        ["predict", "train.csv", "-o", "out.csv"],
    ],
)
def test_other_commands_take_it(ramet, run, command):
    ramet(command[0], run, *command[1:])
