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

BATCHES = 8
WARM_UP_STEPS = 3
FEWEST_TIMED_STEPS = 5

# Each takes the shape of its input batch, then the options of the workload file.
LAYERS: dict[str, Callable[..., nn.Module]] = {
    "linear": lambda shape, **options: nn.Linear(shape[-1], **options),
    "conv2d": lambda shape, **options: nn.Conv2d(shape[1], **options),
    "batch_norm": lambda shape: nn.BatchNorm2d(shape[1]),
    "max_pool2d": lambda _, **options: nn.MaxPool2d(**options),
    "relu": lambda _: nn.ReLU(inplace=True),
    "flatten": lambda _: nn.Flatten(),
}


@torch.no_grad()
def build_model(layers: list[dict[str, Any]], example: Tensor) -> nn.Module:
    model = nn.Sequential()
    for layer in layers:
        options = {key: value for key, value in layer.items() if key != "type"}
        model.append(LAYERS[layer["type"]](example.shape, **options))
        example = model[-1](example)
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return model


def make_step(workload: dict[str, Any], *, bf16: bool, compiled: bool) -> Callable[[], None]:
    data, batch_size = workload["data"], workload["train"]["batch_size"]
    images = [
        torch.randn(batch_size, *data["shape"]).to(memory_format=torch.channels_last) for _ in range(BATCHES)
    ]
    batches = itertools.cycle([(x, torch.randint(data["classes"], (batch_size,))) for x in images])
    model = build_model(workload["model"]["layers"], images[0])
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
