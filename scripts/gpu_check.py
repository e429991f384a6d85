"""Checks Ramet on this machine's GPUs, from a checkout or from the offline bundle.

Each stage builds what is missing, goes on past failures and stops within nine minutes. Its commands and their
output go to STAGE.log, and a table of all checks ends the run.
"""

import argparse
import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpu_bundle import LIBRARIES, ROOT
from stage import CheckError, Outcome, SkippedError, Stage

STAGE_SECONDS = 530
PREFIX = ROOT / ".env" / "build"
BUILD = ROOT / "build-gpu"
RAMET = BUILD / "bin" / "ramet"
FASHION_CNN = ROOT / "configs" / "fashion-cnn.json"
# Smooth networks under SGD, in which rounding does not grow.
SMALL_RUNS = sorted((ROOT / "tests" / "cuda" / "configs").glob("*.json"))
LOSS_TOLERANCE = 1e-4
REQUIRED_ACCURACY = 0.91
WORKLOADS = ["cnn", "gpt-mini", "resnet50-gpu", "gpt2-gpu"]
# The suites that compute-sanitizer runs, with what narrows each.
SANITIZED = {"gpu.op_table": ["--gtest_filter=OpTable.BFloat16*"], "gpu.kernels": [], "gpu.products": []}


class GpuCheck:
    def __init__(self, stage: Stage, options: argparse.Namespace, scratch: Path) -> None:
        self.stage = stage
        self.options = options
        self.scratch = scratch
        self.gpus: list[str] = []

    def compile(self) -> str:
        if not PREFIX.exists():
            partial = PREFIX.with_suffix(".partial")
            partial.mkdir(parents=True, exist_ok=True)
            self.stage.run("tar", "--extract", "--file", ROOT / LIBRARIES, "--directory", partial)
            partial.rename(PREFIX)
        settings = [
            f"CMAKE_PREFIX_PATH={PREFIX}",
            "CMAKE_DISABLE_FIND_PACKAGE_MPI=ON",
            "RAMET_BUILD_SIMULATOR=OFF",
            *(f"RAMET_{name}=ON" for name in ("CUDA", "CUDA_LOCAL", "TEST_ON_GPU")),
            *self.options.define,
        ]
        self.stage.run("cmake", "-S", ROOT, "-B", BUILD, "-GNinja", *(f"-D{each}" for each in settings))
        jobs = self.options.jobs or self.stage.run(ROOT / "scripts" / "jobs.sh").strip()
        targets = ["ramet_product", "ramet_gpu_tests"]
        self.stage.run("ninja", "-C", BUILD, f"-j{jobs}", "-k0", *targets, seconds=math.inf)
        return ""

    def find_gpus(self) -> str:
        report = json.loads(self.stage.run(RAMET, "devices", "--json"))
        gpus = [device for device in report["devices"] if device["name"].startswith("cuda")]
        if not gpus:
            raise CheckError(report["cuda_unavailable"])
        self.gpus = [gpu["name"] for gpu in gpus]
        return f"{len(gpus)} x {gpus[0]['description']}"

    def suites(self) -> dict[str, list[str]]:
        listing = self.stage.run("ctest", "--test-dir", BUILD, "-L", "^gpu$", "--show-only=json-v1")
        # A suite that failed to build has no command, and then fails as a missing program.
        return {test["name"]: test.get("command", [test["name"]]) for test in json.loads(listing)["tests"]}

    def run_suite(self, command: list[str]) -> str:
        output = self.stage.run(*command, seconds=300, GTEST_BRIEF="1")
        counts = re.findall(r"^\[  (PASSED|SKIPPED) +\] (\d+) test", output, re.MULTILINE)
        return ", ".join(f"{count} {verdict.lower()}" for verdict, count in counts)

    def sanitize(self, tool: str, command: list[object]) -> str:
        if self.options.rehearse:
            raise SkippedError("it takes a real GPU")
        # Tests make calls fail on purpose. NVIDIA's kernels are checked only for stray accesses.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        options += [] if tool == "memcheck" else ["--kernel-name", "kns=ramet"]
        output = self.stage.run("compute-sanitizer", *options, *command, seconds=90, GTEST_BRIEF="1")
        # It can exit with 0 although the program died, or never reached a GPU.
        summary = output.splitlines()[-1].strip("= ")
        if not re.search(r"SUMMARY: .*\b0 errors", summary) or "========= Error" in output:
            raise CheckError(summary)
        return summary

    def new_run(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def train(self, config: Path, devices: str, *options: object, run: Path | None = None) -> Path:
        run = run or self.new_run()
        self.stage.run(RAMET, "train", config, "--devices", devices, "--output", run, *options)
        return run

    def learns(self, precision: str) -> str:
        settings = [f"--set=train.precision={precision}"]
        if self.options.rehearse:
            settings += ["--stop-after=1", "--set=train.batch_size=4", "--set=data.validation=0.0001"]
        run = self.train(FASHION_CNN, "cuda:0", *settings)
        accuracy = json.loads(self.stage.run(RAMET, "eval", run, "--devices", "cpu", "--json"))["accuracy"]
        if self.options.rehearse:
            raise SkippedError("a rehearsal takes only one step")
        if not accuracy >= REQUIRED_ACCURACY:
            raise CheckError(f"accuracy {accuracy:.4f} is under {REQUIRED_ACCURACY}")
        return f"accuracy {accuracy:.4f}"

    def matches_cpu(self, config: Path, run: Path) -> str:
        pairs = zip(metrics(run), metrics(self.train(config, "cpu")), strict=True)
        worst = max(abs(ours["loss"] / cpus["loss"] - 1) for ours, cpus in pairs)
        if not worst <= LOSS_TOLERANCE:
            raise CheckError(f"losses differ from the CPU's by {worst:.1e}")
        return f"losses within {worst:.1e} of the CPU's"

    def agrees(self, config: Path, devices: str) -> str:
        return self.matches_cpu(config, self.train(config, devices))

    def spans_gpus(self, config: Path) -> str:
        if len(self.gpus) < 2:
            raise SkippedError("it takes two GPUs")
        return self.agrees(config, ",".join(self.gpus))

    def repeats(self, config: Path) -> str:
        runs = [self.train(config, "cuda:0", "--set=train.precision=bf16") for _ in range(2)]
        if len({(run / "checkpoints/last/model.safetensors").read_bytes() for run in runs}) > 1:
            raise CheckError("two runs end with different weights")
        return "bit for bit"

    def resumes(self, config: Path) -> str:
        run = self.train(config, "cuda:0", "--stop-after=2")
        self.train(config, "cpu", "--resume", "--stop-after=4", run=run)
        return self.matches_cpu(config, self.train(config, "cuda:0", "--resume", run=run))

    def compare(self) -> str:
        """All workloads in one run, so that PyTorch compiles them side by side."""
        if self.options.rehearse:
            raise SkippedError("a rehearsal times nothing")
        command = [sys.executable, ROOT / "bench" / "compare.py", "--ramet", RAMET, "--device", "cuda:0"]
        command += ["--workloads", *self.options.workloads, "--rounds", self.options.rounds]
        output = self.stage.run(*command, "--results", self.options.logs / "bench.json", seconds=math.inf)
        print(output, flush=True)
        rows = [line.split(" | ") for line in output.splitlines() if line.startswith("| `")]
        return "ratios: " + ", ".join(f"{row[0].strip('| `')} {row[5]}" for row in rows)

    def tests_stage(self) -> None:
        for name, command in self.suites().items():
            self.stage.check(name, self.run_suite, command)

    def sanitizer_stage(self) -> None:
        suites = self.suites()
        for tool in ("memcheck", "racecheck", "synccheck"):
            for name, narrowing in SANITIZED.items():
                self.stage.check(f"{tool} {name}", self.sanitize, tool, [*suites[name], *narrowing])
            for config in SMALL_RUNS:
                training = [RAMET, "train", config, "--devices=cuda:0", "--output", self.new_run()]
                training += ["--stop-after=2", "--set=train.precision=bf16"]
                self.stage.check(f"{tool} {config.stem}", self.sanitize, tool, training)

    def train_stage(self) -> None:
        for config in SMALL_RUNS:
            self.stage.check(f"{config.stem} on cuda:0", self.agrees, config, "cuda:0")
            self.stage.check(f"{config.stem} repeats", self.repeats, config)
            self.stage.check(f"{config.stem} moves to the CPU and back", self.resumes, config)
        for precision in ("fp32", "bf16"):
            self.stage.check(f"Fashion-MNIST in {precision}", self.learns, precision)

    def replicas_stage(self) -> None:
        for config in SMALL_RUNS:
            for devices in ("cuda:0,cpu:0", "cuda:0,cuda:0"):
                self.stage.check(f"{config.stem} on {devices}", self.agrees, config, devices)
            self.stage.check(f"{config.stem} on all GPUs (NCCL)", self.spans_gpus, config)

    def bench_stage(self) -> None:
        self.stage.check("beside PyTorch", self.compare)


STAGES: dict[str, Callable[[GpuCheck], None]] = {
    "build": lambda _: None,
    "tests": GpuCheck.tests_stage,
    "sanitizer": GpuCheck.sanitizer_stage,
    "train": GpuCheck.train_stage,
    "replicas": GpuCheck.replicas_stage,
    "bench": GpuCheck.bench_stage,
}


def metrics(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text(encoding="utf-8").splitlines()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="+", choices=[*STAGES, "all"])
    parser.add_argument("--logs", type=Path, default=BUILD / "logs", help="the folder for STAGE.log")
    parser.add_argument("--jobs", type=int, help="how many compilers to run at once")
    parser.add_argument("-D", dest="define", action="append", default=[], help="a CMake setting")
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS, help="for the bench stage")
    parser.add_argument("--rounds", type=int, default=3, help="for the bench stage")
    parser.add_argument("--rehearse", action="store_true", help="skip what is too slow for the simulator")
    options = parser.parse_args()

    os.environ["PATH"] = os.pathsep.join([str(PREFIX / "bin"), os.environ["PATH"], "/usr/local/cuda/bin"])
    options.logs.mkdir(parents=True, exist_ok=True)
    outcomes: list[Outcome] = []
    for name in STAGES if "all" in options.stages else options.stages:
        stage = Stage(name, options.logs / f"{name}.log", STAGE_SECONDS)
        with tempfile.TemporaryDirectory() as scratch:
            check = GpuCheck(stage, options, Path(scratch))
            stage.check("compile", check.compile)
            if stage.check("devices", check.find_gpus):
                try:
                    STAGES[name](check)
                except CheckError as error:
                    stage.outcomes.append(Outcome(name, "the remaining checks", "FAILED", 0, str(error)))
        outcomes += stage.outcomes

    failures = sum(outcome.verdict == "FAILED" for outcome in outcomes)
    routine = {("compile", "ok"), ("devices", "ok")}
    shown = outcomes[:2] + [each for each in outcomes[2:] if (each.check, each.verdict) not in routine]
    print("", *shown, f"{failures} failed; logs are in {options.logs}", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
