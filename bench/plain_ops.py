"""Times the models of `plain_ops.cpp` beside the built-in ones, and prints a Markdown table.

The programs take turns. Each figure is the median over the rounds of a step's time over the built-in model's.
"""

import argparse
import statistics
import sys

from programs import RAMET, WORKLOADS, ProgramError, run
from report import markdown
from results import rounded

PLAIN_TYPES = {"gpt-mini": "plain_gpt2", "gpt2": "plain_gpt2", "resnet18": "plain_resnet"}
HEADER = ["Workload", "Precision", "Built in, ms", "Plain ops", "Plain ops, unfused"]


def row(workload: str, precision: str, args: argparse.Namespace) -> list[str]:
    def step_ms(*settings: str) -> float:
        options = [f"--set={each}" for each in (f"train.precision={precision}", *settings)]
        command = [args.program, "bench", WORKLOADS[workload], "--json", f"--seconds={args.seconds}"]
        return float(run([*command, "--devices", args.device, *options])["step_ms"])

    plain = f"model.type={PLAIN_TYPES[workload]}"
    rounds = [(step_ms(), step_ms(plain), step_ms(plain, "train.fusion=false")) for _ in range(args.rounds)]
    ratios = (statistics.median(times[column] / times[0] for times in rounds) for column in (1, 2))
    built_in = statistics.median(times[0] for times in rounds)
    return [f"`{workload}`", precision, rounded(built_in), *(f"{ratio:.2f}" for ratio in ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=PLAIN_TYPES, default=list(PLAIN_TYPES))
    parser.add_argument("--precisions", nargs="+", choices=["fp32", "bf16"], default=["fp32", "bf16"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--program", default=RAMET.with_name("plain_ops"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="for each turn")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        rows = [row(name, precision, args) for precision in args.precisions for name in args.workloads]
    except ProgramError as error:
        sys.exit(f"error: {error}")
    print(markdown(HEADER, rows))


if __name__ == "__main__":
    main()
