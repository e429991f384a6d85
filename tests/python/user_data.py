"""Helpers for the tests of tables, images and text."""

import csv
import json
from pathlib import Path

import numpy as np

from runs import layer, linear


def write_net(folder: Path, data: dict, layers: list, **sections) -> None:
    """Writes net.json, whose run folder is run/."""
    config = {
        "model": {"type": "sequential", "layers": layers},
        "data": data,
        "train": {"batch_size": 8, "steps": 12},
        "output": "run",
    }
    (folder / "net.json").write_text(json.dumps(config | sections))


def train_mirror(ramet, data: dict) -> None:
    """Saves a model whose outputs are its inputs, so that `raw_outputs` shows what a model is given."""
    untrained = [layer("flatten"), layer("batch_norm", eps=1e-20)]
    write_net(ramet.folder, data, untrained, train={"steps": 0}, loss={"type": "cross_entropy"})
    ramet("train", "net.json")


def raw_outputs(ramet, source, *arguments) -> np.ndarray:
    ramet("predict", "run", source, "-o", "out.npy", *arguments)
    return np.load(ramet.folder / "out.npy")


def predicted_rows(ramet, source, run="run") -> list[dict]:
    ramet("predict", run, source, "-o", "out.csv")
    with (ramet.folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def classifier(classes: int) -> list:
    return [layer("flatten"), linear(classes)]


def weights(run: Path) -> bytes:
    return (run / "checkpoints" / "last" / "model.safetensors").read_bytes()
