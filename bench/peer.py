"""Times PyTorch's training step on a workload file, and prints one JSON object as `ramet bench` does.

The model is built from the same file that Ramet reads. PyTorch gets what makes it fastest: channels-last
images, in-place ReLU, fused AdamW, and batches that already lie in the device's memory. On a GPU it also
picks convolutions by timing, and compiles to CUDA graphs. As in Ramet, fp32 is never TF32.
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
FEWEST_LAPS = 5
# The host runs ahead of a GPU, so waiting for it after every step would overstate the time.
STEPS_PER_LAP_ON_GPU = 8


def random_batch(data: dict[str, Any], size: int) -> tuple[Tensor, Tensor]:
    if "context" in data:
        ids, labels = torch.randint(data["vocab_size"], (2, size, data["context"]))
        return ids, labels.flatten()
    images = torch.randn(size, *data["shape"]).to(memory_format=torch.channels_last)
    return images, torch.randint(data["classes"], (size,))


def make_step(
    workload: dict[str, Any], device: torch.device, *, bf16: bool, compiled: bool
) -> Callable[[], None]:
    drawn = [random_batch(workload["data"], workload["train"]["batch_size"]) for _ in range(BATCHES)]
    batches = itertools.cycle([(inputs.to(device), labels.to(device)) for inputs, labels in drawn])
    model = build_model(workload["model"], drawn[0][0]).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=workload["optimizer"]["lr"], fused=True)

    def eager_loss(inputs: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            return nn.functional.cross_entropy(model(inputs), labels)

    mode = "reduce-overhead" if device.type == "cuda" else None
    loss = torch.compile(eager_loss, mode=mode) if compiled else eager_loss

    def step() -> None:
        torch.autograd.backward(loss(*next(batches)))
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_steps(step: Callable[[], None], device: torch.device, seconds: float) -> list[float]:
    on_gpu = device.type == "cuda"

    def lap(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            step()
        if on_gpu:
            torch.cuda.synchronize(device)
        return (time.perf_counter() - start) / steps

    lap(WARM_UP_STEPS)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or len(times) < FEWEST_LAPS:
        times.append(lap(STEPS_PER_LAP_ON_GPU if on_gpu else 1))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path, help="a file of bench/workloads")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=4)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    if args.device.type == "cuda":
        torch.cuda.set_device(args.device.index or 0)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
    workload = json.loads(args.workload.read_text())
    step = make_step(workload, args.device, bf16=args.precision == "bf16", compiled=args.compile)
    result = {
        "step_ms": 1e3 * statistics.median(time_steps(step, args.device, args.seconds)),
        "peak_memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "version": torch.__version__,
    }
    if args.device.type == "cuda":
        result["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated(args.device) / 2**20
    print(json.dumps(result))


if __name__ == "__main__":
    main()
