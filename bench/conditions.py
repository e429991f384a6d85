"""Measures Ramet's speed outside the benchmark's ideal conditions, and prints Markdown tables.

`busy` takes one of two cores with another process. `memory` watches the resident size over a long run.
`data` trains on Fashion-MNIST, and compares the rate with that of `ramet bench` on synthetic data. Keep the
machine otherwise idle.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from programs import BENCH, RAMET, WORKLOADS, ProgramError, Report, failure, run, start
from report import markdown
from results import rounded

# What leaks, leaks at any batch size, and small steps make a long run short.
SMALL_BATCH = 2
LOG_EVERY = 50

Row = list[str]


def bench(workload: str, args: argparse.Namespace, *options: str) -> Report:
    command = [args.ramet, "bench", WORKLOADS[workload], "--json", "--devices=cpu", "--seconds", args.seconds]
    return run([*command, f"--set=train.precision={args.precision}", *options])


@contextmanager
def training(
    config: Path, args: argparse.Namespace, *settings: str
) -> Iterator[tuple[int, Iterator[str], Path]]:
    """Gives the process's id, its lines of progress and its run folder."""
    with tempfile.TemporaryDirectory() as folder:
        command = [args.ramet, "train", config, "--devices=cpu", "--output", folder]
        command += [f"--set=train.{each}" for each in (f"precision={args.precision}", *settings)]
        with start(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:

            def lines() -> Iterator[str]:
                for line in process.stderr or ():
                    if line.startswith("error"):
                        print(line, end="", file=sys.stderr)
                    yield line
                if process.wait() != 0:
                    raise failure(command, process.returncode)

            yield process.pid, lines(), Path(folder)


def busy(workload: str, args: argparse.Namespace) -> Row:
    """By the mean, since a median would hide the steps in which a thread lost its core."""
    allowed = os.sched_getaffinity(0)
    if len(allowed) < 2:
        raise ProgramError("the check `busy` takes two cores")
    cores = sorted(allowed)[:2]
    os.sched_setaffinity(0, cores)
    idle, taken = [], []
    for _ in range(args.rounds):
        idle.append(bench(workload, args, "--threads=2")["mean_step_ms"])
        with start([sys.executable, "-c", "while True: pass"]) as rival:
            try:
                os.sched_setaffinity(rival.pid, cores[:1])
                taken.append(bench(workload, args, "--threads=2")["mean_step_ms"])
            finally:
                rival.kill()
    os.sched_setaffinity(0, allowed)
    times = [statistics.median(idle), statistics.median(taken)]
    return [*map(rounded, times), rounded(times[1] / times[0])]


def memory(workload: str, args: argparse.Namespace) -> Row:
    """The second and the last fifth of a run, each by its largest size. Both include checkpoints."""
    sizes: dict[int, float] = {}
    settings = [f"steps={args.steps}", f"batch_size={SMALL_BATCH}", f"log_every={max(1, args.steps // 200)}"]
    with training(WORKLOADS[workload], args, *settings) as (process, lines, _):
        for line in lines:
            step = re.match(r"step (\d+)/", line)
            resident = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
            if step and resident:
                fifth = 5 * (int(step[1]) - 1) // args.steps
                sizes[fifth] = max(sizes.get(fifth, 0), int(resident[1]) / 1024)
    if not {1, 4} <= sizes.keys():
        raise ProgramError("the run was too short to watch; raise --steps")
    growth = sizes[4] / sizes[1] - 1
    return [rounded(sizes[1]), rounded(sizes[4]), f"{growth:+.1%}"]


def data(workload: str, args: argparse.Namespace) -> Row:
    """Training's rate includes logging and checkpoints, and leaves out validation and the first lap.

    `bench` leaves out its warm-up too. A shared host's speed swings by more than the difference in question,
    so each round compares two neighbouring runs.
    """
    config = BENCH.parent / "configs" / f"fashion-{workload}.json"
    batch_size = json.loads(WORKLOADS[workload].read_text())["train"]["batch_size"]
    rates, starts = [], []
    for _ in range(args.rounds):
        synthetic = bench(workload, args)
        steps = max(2 * LOG_EVERY, round(1e3 * args.seconds / synthetic["step_ms"]))
        launch = time.monotonic()
        settings = [f"steps={steps}", f"batch_size={batch_size}", f"log_every={LOG_EVERY}"]
        with training(config, args, *settings) as (_, lines, folder):
            starts += [time.monotonic() - launch for line in lines if line.startswith("Training ")]
            timing = [json.loads(line) for line in (folder / "timing.jsonl").read_text().splitlines()]
        laps = [lap for lap in timing if lap["split"] == "train"][1:]
        rate = sum(lap["samples_per_s"] * lap["seconds"] for lap in laps) / sum(
            lap["seconds"] for lap in laps
        )
        mean_rate = 1e3 * batch_size / synthetic["mean_step_ms"]
        rates.append((rate, rate / synthetic["samples_per_s"], rate / mean_rate))
    rate, share, share_of_mean = map(statistics.median, zip(*rates, strict=True))
    return [rounded(rate), f"{share:.0%}", f"{share_of_mean:.0%}", f"{statistics.median(starts):.2f}"]


# Each has its function, its workloads and its columns.
CHECKS: dict[str, tuple[Callable[[str, argparse.Namespace], Row], list[str], Row]] = {
    "busy": (busy, ["mlp", "cnn", "gpt-mini"], ["Idle, ms", "One core taken, ms", "Slowdown"]),
    "memory": (memory, ["mlp", "cnn", "gpt-mini"], ["Early, MB", "At the end, MB", "Growth"]),
    "data": (data, ["mlp", "cnn"], ["Samples/s", "Of `bench`'s rate", "Of its mean rate", "First step, s"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, help="`data` has only mlp and cnn")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--ramet", default=RAMET)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="for each run")
    parser.add_argument("--steps", type=int, default=10_000, help="for `memory`")
    args = parser.parse_args()
    if min(args.rounds, args.steps) < 1:
        parser.error("--rounds and --steps must be at least 1")
    for name in args.checks:
        check, usual, columns = CHECKS[name]
        chosen = [each for each in args.workloads or usual if check is not data or each in usual]
        rows = [[f"`{workload}`", *check(workload, args)] for workload in chosen]
        print(markdown(["Workload", *columns], rows), end="\n\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except ProgramError as error:
        sys.exit(f"error: {error}")
