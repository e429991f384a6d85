"""Measures the two parts of a step's floor for `compare.py`: its FLOPs, and the device's best rate.

It is a process of its own, so that neither adds to the memory of the PyTorch that is timed.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from peer_models import build_model, random_batch
from serving import serve
from torch_timing import configure, seconds_per_call

# Attention's batched products are left out, since a causal mask lets a kernel skip part of them.
COUNTED = {"aten.mm", "aten.addmm", "aten.convolution", "aten.convolution_backward"}
DTYPES = {"fp32": [torch.float32], "bf16": [torch.float32, torch.bfloat16]}
SECONDS_PER_PRODUCT = 0.15


def count(workload: str) -> dict[str, Any]:
    config = json.loads(Path(workload).read_text())
    with torch.device("meta"):
        inputs, _ = random_batch(config)
        model = build_model(config["model"], inputs)
    with FlopCounterMode(display=False) as counter:
        model(inputs).sum().backward()
    by_op = counter.get_flop_counts()["Global"]
    return {"gflop": sum(flops for op, flops in by_op.items() if str(op) in COUNTED) / 1e9}


def products(device: torch.device, dtype: torch.dtype) -> Iterator[tuple[Callable[[], object], int]]:
    """Work that suits the libraries best, each with its FLOPs."""
    side = 8192 if device.type == "cuda" else 768
    a, b, out = torch.randn(3, side, side, device=device, dtype=dtype)
    yield lambda: torch.mm(a, b, out=out), 2 * side**3
    if device.type == "cpu":
        # PyTorch gives this to oneDNN, which on many processors is faster than the BLAS that has the product.
        images, filters = (
            torch.randn(shape, dtype=dtype).to(memory_format=torch.channels_last)
            for shape in [(16, 128, 26, 26), (128, 128, 3, 3)]
        )
        yield lambda: torch.conv2d(images, filters), 2 * 16 * 24 * 24 * filters.numel()


def best_rate(work: Callable[[], object], flops: int, device: torch.device) -> float:
    calls = 4 if device.type == "cuda" else 1
    laps: list[float] = []
    while len(laps) < 2 or calls * sum(laps) < SECONDS_PER_PRODUCT:
        laps.append(seconds_per_call(work, calls, device))
    return flops / min(laps)


def main() -> None:
    device = configure(argparse.ArgumentParser(description=__doc__)).device

    def version() -> dict[str, Any]:
        return {"version": torch.__version__}

    def peak(precision: str) -> dict[str, Any]:
        """A device without fast bfloat16 does best to widen it, so float32's rate counts there too."""
        rates = [best_rate(*each, device) for dtype in DTYPES[precision] for each in products(device, dtype)]
        torch.cuda.empty_cache()
        return {"gflop_per_s": max(rates) / 1e9}

    serve(version, count, peak)


if __name__ == "__main__":
    main()
