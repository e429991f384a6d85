"""Runs more `cpu:N` replicas than there are cores, and prints their CPU time as a Markdown table.

The model is tiny and every replica has the same few samples, so nearly all that varies is the cost of
waiting for each other. Keep the machine otherwise idle: two replicas spin while another process has one of
their cores.
"""

import argparse
import json
import os
import resource
import statistics
import sys
import tempfile
from pathlib import Path

from programs import RAMET, ProgramError, run
from report import markdown

CORES = 2
SAMPLES_FOR_EACH = 4
TINY = {
    "model": {
        "type": "sequential",
        "layers": [
            {"type": "linear", "out_features": 16},
            {"type": "relu"},
            {"type": "linear", "out_features": 3},
        ],
    },
    "data": {"type": "synthetic", "shape": [8], "classes": 3},
    "optimizer": {"type": "sgd", "lr": 0.01},
    "train": {"steps": 1000},
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def microseconds_for_each(config: Path, replicas: int, args: argparse.Namespace) -> float:
    """CPU time for one replica's step. A run of a few steps shows how much of it went into the start."""
    command = [args.ramet, "bench", config, "--json", f"--devices=cpu:0-{replicas - 1}"]
    command.append(f"--set=train.batch_size={SAMPLES_FOR_EACH * replicas}")
    before = children_seconds()
    few_steps = run([*command, "--seconds=0"])["steps"]
    between = children_seconds()
    steps = run([*command, f"--seconds={args.seconds}"])["steps"]
    if steps <= few_steps:
        raise ProgramError("the run was too short to measure; raise --seconds")
    seconds = (children_seconds() - between) - (between - before)
    return float(1e6 * seconds / (steps - few_steps) / replicas)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", nargs="+", type=int, default=[3, 8, 64], help="beside 2")
    parser.add_argument("--ramet", default=RAMET)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="for each run")
    args = parser.parse_args()
    if min(args.rounds, *args.replicas) < 1:
        parser.error("--rounds and --replicas must be at least 1")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    counts = [CORES, *args.replicas]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "tiny.json"
        config.write_text(json.dumps(TINY))
        rounds = [
            [microseconds_for_each(config, count, args) for count in counts] for _ in range(args.rounds)
        ]
    costs = [statistics.median(column) for column in zip(*rounds, strict=True)]
    rows = [
        [str(count), f"{cost:.0f}", f"{cost / costs[0]:.2f}"]
        for count, cost in zip(counts, costs, strict=True)
    ]
    print(markdown(["Replicas", "CPU time for each replica and step, µs", f"Beside {CORES}"], rows))


if __name__ == "__main__":
    try:
        main()
    except ProgramError as error:
        sys.exit(f"error: {error}")
