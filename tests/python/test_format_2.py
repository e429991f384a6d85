"""Every release must read and resume tests/fixtures/format-2/run. Never write that folder anew.

It is a LoRA run on the tables of format-1, whose frozen weights are stored once: a matrix each in
bfloat16, int4 and int8. It stopped at step 6 of 14, and unbroken.jsonl has the metrics of the same run
without the stop.
"""

import csv
import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from runs import ROOT, last, saved_steps
from test_format_1 import MOVED_DATA
from test_frozen_dtype import descriptions, weights


@pytest.fixture
def run(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format-2", tmp_path, symlinks=True, dirs_exist_ok=True)
    for table in (ROOT / "tests/fixtures/format-1").glob("*.csv"):
        shutil.copy(table, tmp_path)
    return tmp_path / "run"


def merged_weights(run) -> dict:
    """Uses only what docs/run-folder.md says of the files. The run's alpha equals its rank."""
    tensors = weights(run)
    for layer in "024":
        update = tensors.pop(f"{layer}.adapter.lora_B") @ tensors.pop(f"{layer}.adapter.lora_A")
        tensors[f"{layer}.weight"] = tensors[f"{layer}.weight"] + update
    return tensors


def test_it_evaluates(ramet, run):
    state = json.loads(last(run, "state.json").read_text())
    assert state["format_version"] == 2
    assert [each["format"] for each in descriptions(run).values()] == ["bfloat16", "int4", "int8"]
    height, soil = state["preprocessing"]["features"]
    rows = list(csv.DictReader((run.parent / "validation.csv").read_text().splitlines()))
    heights = torch.tensor([float(row["height"] or height["mean"]) for row in rows])
    soils = torch.tensor([[row["soil"] == name for name in soil["categories"]] for row in rows])
    x, w = torch.column_stack([(heights - height["mean"]) / height["std"], soils]), merged_weights(run)
    for layer in "024":
        x = (x if layer == "0" else x.tanh()) @ w[f"{layer}.weight"].T + w[f"{layer}.bias"]
    labels = torch.tensor([state["preprocessing"]["classes"].index(row["kind"]) for row in rows])
    expected = torch.nn.functional.cross_entropy(x, labels).item()
    assert ramet.json("eval", "run", *MOVED_DATA)["loss"] == pytest.approx(expected, rel=1e-5)


def test_it_exports(ramet, run, tmp_path):
    ramet("export", run, "-o", "out")
    torch.testing.assert_close(load_file(tmp_path / "out"), merged_weights(run))


def test_it_resumes_to_the_end_of_the_unbroken_run(ramet, run):
    earlier_times = (run / "timing.jsonl").read_text()
    assert "with a change" not in ramet("train", "run/config.json", "--resume", *MOVED_DATA).stderr
    assert saved_steps(run) == [14]
    lines = (run / "metrics.jsonl").read_text().splitlines()
    unbroken = (run.parent / "unbroken.jsonl").read_text().splitlines()
    for line, expected in zip(map(json.loads, lines), map(json.loads, unbroken), strict=True):
        assert {key: line[key] for key in expected} == pytest.approx(expected, rel=1e-4)
    # Starting afresh would give the same metrics, but would not keep these times.
    assert (run / "timing.jsonl").read_text().startswith(earlier_times)
