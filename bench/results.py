"""The measurements of `compare.py`, the figures that follow from them, and their file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from programs import Report

CPU_WORKLOADS = ("mlp", "cnn", "resnet18", "lstm", "gpt-mini", "gpt2", "smollm-lora", "minilm")
# The one that needs the most memory is last, and so has the GPU to itself.
GPU_WORKLOADS = ("cnn", "gpt-mini", "smollm-lora", "minilm", "resnet50-gpu", "gpt2-gpu")
PEERS = ("eager", "compiled")  # The modes of PyTorch.
JAX = "jax"


class ResultsError(Exception):
    pass


@dataclass
class Case:
    """A workload in one setting."""

    workload: str
    precision: str
    device: str
    threads: int
    avx2_only: bool
    processor: str
    pytorch: str
    gflop: float = 0  # Not counted where the steps differ in size.
    peak_gflop_per_s: float = 0
    # For "ramet", each of PEERS and JAX, a report for each round.
    rounds: dict[str, list[Report]] = field(default_factory=dict)

    @property
    def setting(self) -> str:
        threads = f", {self.threads} threads" if self.device == "cpu" else ""
        limit = ", limited to AVX2" if self.avx2_only else ""
        return f"{self.processor}{threads}{limit}; PyTorch {self.pytorch}"

    @property
    def peers(self) -> list[str]:
        return [name for name in PEERS if name in self.rounds]

    @property
    def is_measured(self) -> bool:
        return "ramet" in self.rounds and bool(self.peers)

    def median(self, program: str, key: str) -> float:
        return float(statistics.median(report[key] for report in self.rounds[program]))

    def step_ms(self, program: str) -> float:
        return self.median(program, "step_ms")

    def memory_mb(self, program: str) -> float:
        key = "peak_memory_mb" if self.device == "cpu" else "peak_gpu_memory_mb"
        return float(max(report[key] for report in self.rounds[program]))

    @property
    def pytorch_ms(self) -> float:
        return min(map(self.step_ms, self.peers))

    @property
    def ratio(self) -> float:
        return self.pytorch_ms / self.step_ms("ramet")

    @property
    def share_of_peak(self) -> float:
        return 1e3 * self.gflop / self.step_ms("ramet") / self.peak_gflop_per_s


def load(path: Path) -> list[Case]:
    try:
        return [Case(**each) for each in json.loads(path.read_text(encoding="utf-8"))]
    except (TypeError, ValueError) as error:
        raise ResultsError(f"{path} is not a file of results: {error}") from error


def save(path: Path, case: Case) -> None:
    """Puts `case` in the place of an earlier measurement of the same, and keeps all others."""
    earlier = load(path) if path.exists() else []
    cases = {(each.workload, each.precision, each.setting): each for each in [*earlier, case]}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps([asdict(each) for each in cases.values()], indent=1), encoding="utf-8")
    partial.replace(path)


def by_setting(cases: list[Case]) -> dict[str, list[Case]]:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        if case.is_measured:
            groups.setdefault(case.setting, []).append(case)
    return groups


def rounded(value: float) -> str:
    """Three digits, and no exponent."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
