"""Compares the training step of Ramet and PyTorch, and prints a Markdown table.

Both run at the same precision and thread count, taking turns, and each time is the median over the rounds.
The ratio is PyTorch's time over Ramet's, for the faster of eager and compiled PyTorch. Keep the machine
otherwise idle.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
WORKLOADS = {path.stem: path for path in sorted((BENCH / "workloads").glob("*.json"))}
CPU_WORKLOADS = [name for name in WORKLOADS if not name.endswith("-gpu")]
GPU_WORKLOADS = ["cnn", "gpt-mini", "resnet50-gpu", "gpt2-gpu"]
PRECISIONS = ["fp32", "bf16"]
# These hold OpenBLAS to kernels for another processor, which would handicap PyTorch.
HANDICAPS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}

Report = dict[str, Any]


def run(command: list[str]) -> Report:
    environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    try:
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
    report: Report = json.loads(done.stdout.splitlines()[-1])
    return report


def measure(workload: str, precision: str, args: argparse.Namespace) -> dict[str, list[Report]]:
    common = [str(WORKLOADS[workload]), "--threads", str(args.threads), "--seconds", str(args.seconds)]
    peer = [args.python, str(BENCH / "peer.py"), *common, "--device", args.device, "--precision", precision]
    ours = [args.ramet, "bench", *common, "--devices", args.device, "--json"]
    commands = {
        "ramet": [*ours, "--set", f"train.precision={precision}"],
        "eager": peer,
    }
    if not args.eager_only:
        commands["compiled"] = [*peer, "--compile"]
    reports: dict[str, list[Report]] = {name: [] for name in commands}
    for _ in range(args.rounds):
        for name, command in commands.items():
            reports[name].append(run(command))
        latest = ", ".join(f"{name} {runs[-1]['step_ms']:.3f} ms" for name, runs in reports.items())
        print(f"{workload} {precision}: {latest}", file=sys.stderr)
    return reports


def cells(reports: dict[str, list[Report]]) -> list[str]:
    def median(name: str, key: str) -> float:
        return float(statistics.median(report[key] for report in reports[name]))

    memory = "peak_gpu_memory_mb" if "peak_gpu_memory_mb" in reports["ramet"][0] else "peak_memory_mb"
    times = {name: median(name, "step_ms") for name in reports}
    return [
        *(f"{times[name]:.3f}" if name in times else "not run" for name in ("ramet", "eager", "compiled")),
        f"{min(time for name, time in times.items() if name != 'ramet') / times['ramet']:.2f}",
        *(f"{median(name, memory):.0f}" for name in ("ramet", "eager")),
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, help="by default, those for the device")
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--device", default="cpu", help="cpu, or one GPU such as cuda:0")
    parser.add_argument("--python", default=sys.executable, help="a Python that has the newest PyTorch")
    parser.add_argument("--ramet", default=str(BENCH.parent / "build" / "bin" / "ramet"))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4, help="for each run")
    parser.add_argument("--eager-only", action="store_true", help="skip torch.compile, for a quick look")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not re.fullmatch(r"cpu|cuda:\d+", args.device):
        parser.error("--device must be cpu or cuda:N")
    args.workloads = args.workloads or (CPU_WORKLOADS if args.device == "cpu" else GPU_WORKLOADS)
    return args


def main() -> None:
    args = parse_arguments()
    header = [
        "Workload",
        "Precision",
        "Ramet, ms",
        "Eager, ms",
        "Compiled, ms",
        "Ratio",
        "Ramet, MB",
        "Eager, MB",
    ]
    rows = [header, ["---"] * len(header)]
    for workload in args.workloads:
        for precision in args.precisions:
            reports = measure(workload, precision, args)
            rows.append([f"`{workload}`", precision, *cells(reports)])
    for row in rows:
        print(f"| {' | '.join(row)} |")
    devices = run([args.ramet, "devices", "--json"])["devices"]
    processor = next(device["description"] for device in devices if device["name"] == args.device)
    version = reports["eager"][0]["version"]
    print(f"\n{processor}; threads: {args.threads}; PyTorch {version}; rounds: {args.rounds}")


if __name__ == "__main__":
    main()
