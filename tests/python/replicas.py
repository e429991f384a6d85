"""What the tests of several devices and of several processes share."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from conftest import BUILD, ROOT, Program
from runs import conv2d, last, layer, linear, normal, write_config

needs_mpi = pytest.mark.skipif(not (BUILD / "lib/libramet_mpi.so").exists(), reason="built without MPI")

ANYWHERE = ("--oversubscribe", "--allow-run-as-root", "--bind-to", "none")
SHARED_MEMORY_ONLY = ("--mca", "pml", "ob1", "--mca", "btl", "self,sm")
MPIRUN = (str(ROOT / ".env/build/bin/mpirun"), *ANYWHERE, *SHARED_MEMORY_ONLY)

# Rounding errors stay small in it: no ReLU, no maximum, and no bias that batch norm cancels.
SMOOTH = [
    conv2d(4, bias=False),
    layer("batch_norm"),
    layer("gelu"),
    layer("avg_pool2d", kernel_size=2),
    layer("flatten"),
    layer("dropout", p=0.2),
    linear(8, bias=False),
    layer("batch_norm"),
    layer("gelu"),
    linear(3),
]


def on_ranks(program: Program, count: int) -> Program:
    """The same program under mpirun."""

    class Ranks(Program):
        def command(self, *arguments) -> list[str]:
            return [*MPIRUN, "-n", str(count), *super().command(*arguments)]

    return Ranks(program.path, program.folder)


def write_run(folder: Path, layers=SMOOTH, side: int = 6, **train) -> None:
    """20 steps of SGD on 48 shuffled samples, in batches of 14, 14, 14 and 6."""
    write_config(
        folder,
        layers,
        normal(64, 1, side, side),
        data={"validation": 0.25, "shuffle": True},
        optimizer={"type": "sgd", "lr": 0.02, "momentum": 0.9},
        train={"batch_size": 14, "log_every": 4, "eval_every": 10, **train},
    )


def assert_runs_agree(run: Path, reference: Path, tolerance: float) -> None:
    """In every tensor of the last checkpoint and every line of metrics."""
    for file in (path.name for path in last(reference).parent.glob("*.safetensors")):
        actual, expected = load_file(last(run, file)), load_file(last(reference, file))
        assert actual.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(actual[name], values, rtol=0, atol=tolerance, err_msg=name)
    lines = [(folder / "metrics.jsonl").read_text().splitlines() for folder in (run, reference)]
    for actual_line, expected_line in zip(*lines, strict=True):
        assert json.loads(actual_line) == pytest.approx(json.loads(expected_line), abs=tolerance)


def assert_same_bytes(run: Path, reference: Path) -> None:
    assert (run / "metrics.jsonl").read_text() == (reference / "metrics.jsonl").read_text()
    for file in last(reference).parent.iterdir():
        assert last(run, file.name).read_bytes() == file.read_bytes(), file.name
