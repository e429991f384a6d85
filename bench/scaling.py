"""Compares replicas of one thread each with a single one, and prints a Markdown table.

The ceiling is what as many separate processes reach, each on its share of the batch: they share the same
cores and memory, and exchange nothing. The three take turns, and each figure is the median over the rounds.
Keep the machine otherwise idle.
"""

import argparse
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

from programs import RAMET, WORKLOADS, ProgramError, run


def step_ms(workload: str, batch_size: int, replicas: int, args: argparse.Namespace) -> float:
    command = [args.ramet, "bench", str(WORKLOADS[workload]), "--json", f"--seconds={args.seconds}"]
    command += [
        f"--devices=cpu:0-{replicas - 1}",
        f"--threads={replicas}",
        f"--set=train.batch_size={batch_size}",
    ]
    return float(run(command)["step_ms"])


def one_round(workload: str, args: argparse.Namespace) -> tuple[float, float, float, float]:
    one = step_ms(workload, args.batch_size, 1, args)
    several = step_ms(workload, args.batch_size, args.replicas, args)
    share = args.batch_size // args.replicas
    with ThreadPoolExecutor(args.replicas) as pool:
        apart = max(pool.map(lambda _: step_ms(workload, share, 1, args), range(args.replicas)))
    return one, several, one / several, one / apart


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=["mlp", "cnn"])
    parser.add_argument("--ramet", default=RAMET)
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="for each run")
    args = parser.parse_args()
    if min(args.rounds, args.replicas) < 1:
        parser.error("--rounds and --replicas must be at least 1")
    print(f"| Workload | One replica, ms | {args.replicas} replicas, ms | Ratio | Ceiling |")
    print("|---|---|---|---|---|")
    for workload in args.workloads:
        columns = zip(*(one_round(workload, args) for _ in range(args.rounds)), strict=True)
        print(f"| `{workload}` | {' | '.join(f'{statistics.median(column):.2f}' for column in columns)} |")


if __name__ == "__main__":
    try:
        main()
    except ProgramError as error:
        sys.exit(f"error: {error}")
