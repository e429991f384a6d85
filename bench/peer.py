"""Times PyTorch's training step on a workload file, and prints one JSON object as `ramet bench` does.

The model is built from the same file that Ramet reads. PyTorch gets what makes it fastest on a CPU:
channels-last images, in-place ReLU, fused AdamW, and batches that already lie in memory.
"""

import argparse
import itertools
import json
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from peer_models import build_model

BATCHES = 8
WARM_UP_STEPS = 3
FEWEST_TIMED_STEPS = 5


def random_batch(data: dict[str, Any], size: int) -> tuple[Tensor, Tensor]:
    if "context" in data:
        ids, labels = torch.randint(data["vocab_size"], (2, size, data["context"]))
        return ids, labels.flatten()
    images = torch.randn(size, *data["shape"]).to(memory_format=torch.channels_last)
    return images, torch.randint(data["classes"], (size,))


def make_step(workload: dict[str, Any], *, bf16: bool, compiled: bool) -> Callable[[], None]:
    drawn = [random_batch(workload["data"], workload["train"]["batch_size"]) for _ in range(BATCHES)]
    batches = itertools.cycle(drawn)
    model = build_model(workload["model"], drawn[0][0])
    optimizer = torch.optim.AdamW(model.parameters(), lr=workload["optimizer"]["lr"], fused=True)

    def eager_loss(inputs: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            return nn.functional.cross_entropy(model(inputs), labels)

    loss = torch.compile(eager_loss) if compiled else eager_loss

    def step() -> None:
        torch.autograd.backward(loss(*next(batches)))
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_steps(step: Callable[[], None], seconds: float) -> list[float]:
    for _ in range(WARM_UP_STEPS):
        step()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < FEWEST_TIMED_STEPS:
        step()
        times.append(time.perf_counter() - start)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path, help="a file of bench/workloads")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=4)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    step = make_step(
        json.loads(args.workload.read_text()), bf16=args.precision == "bf16", compiled=args.compile
    )
    result = {
        "step_ms": 1e3 * statistics.median(time_steps(step, args.seconds)),
        "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "version": torch.__version__,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
