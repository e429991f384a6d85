"""Checks Ramet on this machine's GPUs, from a checkout or from the offline bundle.

The stages that tell the most come first. Each builds what it needs and goes on past failures, and all share
one deadline. Commands and their output go to the terminal and to STAGE.log as they come, and a table of all
checks ends the run.
"""

import argparse
import filecmp
import json
import math
import os
import re
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpu_bundle import DATA, LIBRARIES, LIST_SUITES, PROGRAMS, ROOT, SUITES, unpack, unpack_data
from stage import (
    FAILED,
    NO_TIME,
    NOT_STARTED,
    OK,
    CheckError,
    DeadlineError,
    Outcome,
    SkippedError,
    Stage,
    end_at_signals,
)
from suite import SUITE_SECONDS, Suite

# A command of ten minutes has time left to unpack the bundle, and to end what hangs.
DEADLINE_SECONDS = 570
PREFIX = ROOT / ".env" / "build"
TOOLKIT = Path("/usr/local/cuda")
HAS_PROGRAMS = (ROOT / PROGRAMS).exists()
BUILD = ROOT / ("programs" if HAS_PROGRAMS else "build-gpu")
LOGS = ROOT / "build-gpu" / "logs"
RAMET = BUILD / "bin" / "ramet"
FASHION_CNN = ROOT / "configs" / "fashion-cnn.json"
# Smooth networks under SGD, in which rounding does not grow.
SMALL_RUNS = sorted((ROOT / "tests" / "cuda" / "configs").glob("*.json"))
LOSS_TOLERANCE = 1e-4
REQUIRED_ACCURACY = 0.91
WORKLOADS = ["cnn", "gpt-mini", "smollm-lora", "minilm", "resnet50-gpu", "gpt2-gpu"]
# The suites that compute-sanitizer runs, with what narrows each.
SANITIZED = {"gpu.op_table": ["--gtest_filter=OpTable.BFloat16*"], "gpu.kernels": [], "gpu.products": []}
GPT2 = ROOT / "bench" / "workloads" / "gpt2-gpu.json"
GRAPH_STEPS = 12
# A GPT-2 that the simulator can train.
SHRUNK = ["model.n_layer=1", "model.n_head=1", "model.n_embd=32", "model.vocab_size=64", "data.vocab_size=64"]
SHRUNK += ["model.n_positions=64", "data.context=64", "train.batch_size=2"]
# What `ramet devices --check` says on a GPU as slow as a simulated one.
SMALL_SIZES = "The sizes are small"
TWO_PROCESSES = "gpu.nccl_processes"
PRODUCT, TESTS = "ramet_product", "ramet_gpu_tests"


class GpuCheck:
    stage: Stage

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.gpus: list[str] = []
        self.is_configured = False
        self.built: dict[str, bool] = {}

    def unpack_programs(self) -> str:
        """They were linked to the folders of another machine."""
        for archive, folder in ((LIBRARIES, PREFIX), (PROGRAMS, BUILD)):
            if not folder.exists():
                unpack(ROOT / archive, folder)
        wheels = Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib")
        folders = [
            BUILD / "lib",
            PREFIX / "lib",
            *wheels,
            os.environ.get("LD_LIBRARY_PATH", TOOLKIT / "lib64"),
        ]
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, folders))
        return ""

    def configure(self) -> None:
        if not PREFIX.exists():
            unpack(ROOT / LIBRARIES, PREFIX)
        settings = [
            f"CMAKE_PREFIX_PATH={PREFIX}",
            "CMAKE_DISABLE_FIND_PACKAGE_MPI=ON",
            "RAMET_BUILD_SIMULATOR=OFF",
            *(f"RAMET_{name}=ON" for name in ("CUDA", "CUDA_LOCAL", "TEST_ON_GPU")),
            *self.options.define,
        ]
        self.stage.run("cmake", "-S", ROOT, "-B", BUILD, "-GNinja", *(f"-D{each}" for each in settings))
        self.is_configured = True

    def compile(self, target: str) -> str:
        if not self.is_configured:
            self.configure()
        # A virtual machine that has just started may show little of its memory as available.
        jobs = self.options.jobs or self.stage.run(ROOT / "scripts" / "jobs.sh", "MemTotal").strip()
        self.stage.run("ninja", "-C", BUILD, f"-j{jobs}", "-k0", target, seconds=math.inf)
        return ""

    def build(self, target: str) -> bool:
        """Once in a run. The test suites wait until a stage needs them, since they take the longest."""
        if HAS_PROGRAMS and not self.built:
            self.built = dict.fromkeys((PRODUCT, TESTS), self.stage.check("unpack", self.unpack_programs))
        if target not in self.built:
            self.built[target] = self.stage.check(f"compile {target}", self.compile, target)
        return self.built[target]

    def is_ready(self) -> bool:
        if PRODUCT not in self.built and self.build(PRODUCT):
            self.stage.check("GPUs", self.find_gpus)
        return bool(self.gpus)

    def find_gpus(self) -> str:
        report = json.loads(self.stage.run(RAMET, "devices", "--json"))
        gpus = [device for device in report["devices"] if device["name"].startswith("cuda")]
        if not gpus:
            raise CheckError(report["cuda_unavailable"])
        self.gpus = [gpu["name"] for gpu in gpus]
        return f"{len(gpus)} x {gpus[0]['description']}"

    def suites(self) -> dict[str, Suite]:
        self.build(TESTS)
        if HAS_PROGRAMS:
            listing = (BUILD / SUITES).read_text(encoding="utf-8")
        else:
            listing = self.stage.run("ctest", "--test-dir", BUILD, *LIST_SUITES)
        return {test["name"]: Suite.from_ctest(test, BUILD) for test in json.loads(listing)["tests"]}

    def patience(self, seconds: float) -> float:
        """When to take a command for hung. The simulator is slow, and there only the deadline ends one."""
        return math.inf if self.options.rehearse else seconds

    def check_devices(self) -> str:
        table = self.stage.run(RAMET, "devices", "--check", seconds=self.patience(180))
        if SMALL_SIZES in table and not self.options.rehearse:
            raise CheckError("the GPU is too slow to be compared at real sizes")
        return table.splitlines()[-1]

    def gpt2_settings(self, *settings: str) -> list[str]:
        shrunk = SHRUNK if self.options.rehearse else []
        return [f"--set={each}" for each in ("train.precision=bf16", *shrunk, *settings)]

    def graph_changes_nothing(self) -> str:
        steps = [f"train.steps={GRAPH_STEPS}", "train.log_every=1"]
        plain, graph = (
            self.train(GPT2, "cuda:0", *self.gpt2_settings(*steps, f"train.cuda_graph={choice}"))
            for choice in ("false", "true")
        )
        losses = [[line["loss"] for line in metrics(run)] for run in (plain, graph)]
        for step, (without, replayed) in enumerate(zip(*losses, strict=True), 1):
            if without != replayed:
                raise CheckError(
                    f"the loss of step {step} is {without} without a graph, and {replayed} with one"
                )
        require_same_bytes(plain, graph)
        for run in (plain, graph):
            shutil.rmtree(run)
        return (
            f"{GRAPH_STEPS} steps, bit for bit; the loss goes from {losses[0][0]:.3f} to {losses[0][-1]:.3f}"
        )

    def graph_is_replayed(self) -> str:
        """Without this, two runs that both went without a graph would agree."""
        command = [RAMET, "bench", GPT2, "--devices=cuda:0", "--seconds=1", "--json"]
        report = json.loads(self.stage.run(*command, *self.gpt2_settings(), seconds=self.patience(120)))
        if report["graph_replays"] == 0:
            raise CheckError("no step was replayed")
        return f"{report['graph_replays']} of {report['steps']} steps, {report['step_ms']:.1f} ms each"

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
        command = [RAMET, "train", config, "--devices", devices, "--output", run, *options]
        self.stage.run(*command, seconds=self.patience(120))
        return run

    def learns(self, precision: str) -> str:
        unpack_data(DATA)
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

    def has_one_result(self, config: Path, *settings: str) -> str:
        """A GPU that is named twice stands for two, so that one GPU tests the exchange too."""
        settings += (f"--set=train.virtual_replicas={max(4, len(self.gpus))}", "--stop-after=5")
        alone = self.train(config, "cuda:0", *settings)
        groups = ["cuda:0,cuda:0", *([",".join(self.gpus)] if len(self.gpus) > 1 else [])]
        for devices in groups:
            for sharding in ("optimizer", "gradients"):
                run = self.train(config, devices, *settings, f"--set=train.sharding={sharding}")
                require_same_bytes(alone, run)
                shutil.rmtree(run)
        shutil.rmtree(alone)
        return f"bit for bit on cuda:0 and, sharded, on {' and '.join(groups)}"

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
        rows = [line.split(" | ") for line in output.splitlines() if line.startswith("| `")]
        return "ratios: " + ", ".join(f"{row[0].strip('| `')} {row[5]}" for row in rows)

    def build_stage(self) -> None:
        self.build(TESTS)

    def devices_stage(self) -> None:
        self.stage.check("ramet devices --check", self.check_devices)

    def graph_stage(self) -> None:
        self.stage.check("GPT-2 with and without a graph", self.graph_changes_nothing)
        self.stage.check("the graph is replayed", self.graph_is_replayed)

    def tests_stage(self) -> None:
        for name, suite in self.suites().items():
            if name != TWO_PROCESSES:
                suite.check(self.stage, self.patience(SUITE_SECONDS))

    def sanitizer_stage(self) -> None:
        suites = self.suites()
        for tool in ("memcheck", "racecheck", "synccheck"):
            for name, narrowing in SANITIZED.items():
                self.stage.check(f"{tool} {name}", self.sanitize, tool, [*suites[name].command, *narrowing])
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

    def lacks_nccl(self) -> str:
        raise SkippedError("the build found no NCCL")

    def replicas_stage(self) -> None:
        if suite := self.suites().get(TWO_PROCESSES):
            suite.check(self.stage, self.patience(90))
        else:
            self.stage.check(TWO_PROCESSES, self.lacks_nccl)
        for config in SMALL_RUNS:
            for devices in ("cuda:0,cpu:0", "cuda:0,cuda:0"):
                self.stage.check(f"{config.stem} on {devices}", self.agrees, config, devices)
            self.stage.check(f"{config.stem} on all GPUs (NCCL)", self.spans_gpus, config)
            self.stage.check(f"{config.stem} with virtual replicas", self.has_one_result, config)
        if not self.options.rehearse:
            self.stage.check("GPT-2 with virtual replicas", self.has_one_result, GPT2, *self.gpt2_settings())

    def bench_stage(self) -> None:
        self.stage.check("beside PyTorch", self.compare)


STAGES: dict[str, Callable[[GpuCheck], None]] = {
    "devices": GpuCheck.devices_stage,
    "graph": GpuCheck.graph_stage,
    "tests": GpuCheck.tests_stage,
    "replicas": GpuCheck.replicas_stage,
    "train": GpuCheck.train_stage,
    "sanitizer": GpuCheck.sanitizer_stage,
    "bench": GpuCheck.bench_stage,
    "build": GpuCheck.build_stage,
}
ALL = [name for name in STAGES if name != "build"]
USUAL = [name for name in ALL if name != "bench"]


def metrics(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text(encoding="utf-8").splitlines()]


def require_same_bytes(run: Path, other: Path) -> None:
    for name in (
        "checkpoints/last/model.safetensors",
        "checkpoints/last/optimizer.safetensors",
        "metrics.jsonl",
    ):
        if not filecmp.cmp(run / name, other / name, shallow=False):
            raise CheckError(f"{Path(name).name} differs")


def run_stage(check: GpuCheck, stage: Stage) -> list[Outcome]:
    check.stage = stage
    try:
        if check.is_ready():
            STAGES[stage.name](check)
        elif stage.is_over():
            raise DeadlineError(NOT_STARTED)
    except (CheckError, DeadlineError, OSError, ValueError, LookupError) as error:
        verdict = NO_TIME if isinstance(error, DeadlineError) else FAILED
        stage.outcomes.append(Outcome(stage.name, "the remaining checks", verdict, 0, str(error)))
    return stage.outcomes


def report(outcomes: list[Outcome], logs: Path) -> int:
    failures = sum(each.verdict == FAILED for each in outcomes)
    unfinished = list(dict.fromkeys(each.stage for each in outcomes if each.verdict == NO_TIME))
    shown = [each for each in outcomes if each.detail != NOT_STARTED]
    passes = sum(each.verdict == OK for each in outcomes)
    print("", *shown, f"{passes} passed, {failures} failed; logs are in {logs}", sep="\n")
    if unfinished:
        print(f"The run ended early. To go on, name the stages that are left: {' '.join(unfinished)}")
    return 1 if failures or unfinished else 0


def stage_name(name: str) -> str:
    if name not in [*STAGES, "all"]:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(STAGES)}, all")
    return name


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "stages",
        nargs="*",
        type=stage_name,
        help=f"{', '.join(STAGES)} or all; by default those before bench",
    )
    parser.add_argument("--deadline", type=float, default=DEADLINE_SECONDS, help="seconds for the whole run")
    parser.add_argument("--logs", type=Path, default=LOGS, help="the folder for STAGE.log")
    parser.add_argument("--jobs", type=int, help="how many compilers to run at once")
    parser.add_argument("-D", dest="define", action="append", default=[], help="a CMake setting")
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS, help="for the bench stage")
    parser.add_argument("--rounds", type=int, default=3, help="for the bench stage")
    parser.add_argument("--rehearse", action="store_true", help="skip what is too slow for the simulator")
    options = parser.parse_args()

    deadline = time.monotonic() + options.deadline
    end_at_signals()
    os.environ["PATH"] = os.pathsep.join([str(PREFIX / "bin"), os.environ["PATH"], str(TOOLKIT / "bin")])
    options.logs.mkdir(parents=True, exist_ok=True)
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as scratch:
        check = GpuCheck(options, Path(scratch))
        for name in ALL if "all" in options.stages else options.stages or USUAL:
            outcomes += run_stage(
                check, Stage(name, options.logs / f"{name}.log", deadline - time.monotonic())
            )
        return report(outcomes, options.logs)


if __name__ == "__main__":
    sys.exit(main())
