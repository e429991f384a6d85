"""Every release must read and resume tests/fixtures/format-1/run. Never write that folder anew.

Ramet 0.1 trained it on the made-up tables beside it and stopped at step 6 of 14, inside an epoch and
between two lines of metrics. unbroken.jsonl has the metrics of the same run without the stop.
"""

import csv
import json
import shutil

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

from pages import Page
from runs import ROOT, last, metrics, saved_steps
from user_data import predicted_rows

CLASSES = ["fern", "moss", "reed"]
MOVED_DATA = ["--set", "data.train=train.csv", "--set", "data.validation=validation.csv", "--devices", "cpu"]


@pytest.fixture
def run(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path, symlinks=True, dirs_exist_ok=True)
    return tmp_path / "run"


def classify_by_numpy(run, table: str) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and the true labels. Uses only what docs/run-folder.md says of the files."""
    stored = json.loads(last(run, "state.json").read_text())["preprocessing"]
    height, soil = stored["features"]
    w = load_file(last(run, "ema.safetensors"))
    rows = list(csv.DictReader((run.parent / table).read_text().splitlines()))
    heights = np.array([float(row["height"] or height["mean"]) for row in rows])
    soils = np.array([[row["soil"] == name for name in soil["categories"]] for row in rows])
    x = np.column_stack([(heights - height["mean"]) / height["std"], soils]) @ w["0.weight"].T
    x = (x - w["1.running_mean"]) / np.sqrt(w["1.running_var"] + 1e-5) * w["1.weight"] + w["1.bias"]
    logits = np.tanh(x) @ w["3.weight"].T + w["3.bias"]
    labels = [stored["classes"].index(row["kind"]) for row in rows]
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True), np.array(labels)


def scores_by_numpy(run) -> dict:
    probabilities, labels = classify_by_numpy(run, "validation.csv")
    losses = -np.log(probabilities[range(len(labels)), labels])
    return {"loss": losses.mean(), "accuracy": (probabilities.argmax(1) == labels).mean()}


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


def test_inspect_lists_its_tensors_and_scores(ramet, run):
    found = ramet.json("inspect", run)
    assert {each["name"]: (each["dtype"], tuple(each["shape"])) for each in found["tensors"]} == {
        name: (str(values.dtype), values.shape) for name, values in load_file(last(run)).items()
    }
    assert found["step"] == 6
    expected = scores_by_numpy(run) | {"step": 6, "samples": 12}
    for kind in ["validation", "best"]:
        assert {key: found["metrics"][kind][key] for key in expected} == pytest.approx(expected, rel=1e-5)
    assert found["metrics"]["train"]["loss"] == metrics(run, "train")[-1]["loss"]


def test_the_report_shows_its_figures(ramet, run, tmp_path):
    ramet("report", run, "-o", "run.html")
    page, scores = Page(tmp_path / "run.html"), scores_by_numpy(run)
    summary = dict(zip(*page.tables("summary")[0], strict=True))
    assert summary["Steps"] == "6"
    assert summary["Validation loss"] == f"{scores['loss']:.4f}"
    assert summary["Best, at step"] == f"{scores['accuracy']:.4f} at 6"

    probabilities, labels = classify_by_numpy(run, "validation.csv")
    counts = np.zeros((3, 3), dtype=int)
    np.add.at(counts, (labels, probabilities.argmax(1)), 1)
    rows = page.tables("matrix")[0][1:4]
    assert [row[0] for row in rows] == CLASSES
    assert [list(map(int, row[1:4])) for row in rows] == counts.tolist()


def test_the_export_has_its_averaged_weights(ramet, run, tmp_path):
    ramet("export", run, "-o", "out")
    np.testing.assert_equal(load_file(tmp_path / "out"), load_file(last(run, "ema.safetensors")))
    with safe_open(tmp_path / "out", "numpy") as file:
        assert json.loads(file.metadata()["classes"]) == CLASSES


def test_it_predicts(ramet, run):
    rows = predicted_rows(ramet, "train.csv")
    expected, _ = classify_by_numpy(run, "train.csv")
    found = [[float(row[f"probability_{name}"]) for name in CLASSES] for row in rows]
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert [row["label"] for row in rows] == [CLASSES[index] for index in expected.argmax(1)]
