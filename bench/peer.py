"""Times PyTorch's training step on a workload file, whenever `compare.py` gives it a turn.

The model is built from the same file that Ramet reads. PyTorch gets what makes it fastest: channels-last
images, in-place ReLU, fused AdamW, and batches that already lie in the device's memory. On a GPU it compiles
to CUDA graphs.
"""

import argparse
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from peer_models import build_model, random_batch
from serving import WARM_UP_STEPS, peak_resident_mb, serve, timed_turn
from torch_timing import configure, memory_report, seconds_per_call

BATCHES = 8
# The host runs ahead of a GPU, so waiting for it after every step would overstate the time.
STEPS_PER_LAP_ON_GPU = 8


def make_step(
    workload: dict[str, Any], device: torch.device, *, bf16: bool, compiled: bool
) -> Callable[[], None]:
    with device:
        drawn = [random_batch(workload) for _ in range(BATCHES)]
        model = build_model(workload["model"], drawn[0][0])
    batches = itertools.cycle(drawn)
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


class Peer:
    def __init__(self, args: argparse.Namespace) -> None:
        self.library_mb = peak_resident_mb()
        self.device = args.device
        self.on_gpu = args.device.type == "cuda"
        self.compiled = args.compile
        workload = json.loads(args.workload.read_text())
        self.step = make_step(workload, args.device, bf16=args.precision == "bf16", compiled=args.compile)

    def prepare(self) -> dict[str, Any]:
        """The first step, which compiles. Peers take it side by side, and eager ones could fill a GPU."""
        if self.compiled or not self.on_gpu:
            seconds_per_call(self.step, 1, self.device)
        return {}

    def turn(self, seconds: float) -> dict[str, Any]:
        steps_per_lap = STEPS_PER_LAP_ON_GPU if self.on_gpu else 1
        if self.on_gpu:
            seconds_per_call(self.step, WARM_UP_STEPS, self.device)
        times = timed_turn(
            lambda: seconds_per_call(self.step, steps_per_lap, self.device), seconds, steps_per_lap
        )
        return {**times, **memory_report(self.device, self.library_mb)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path, help="a file of bench/workloads")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    peer = Peer(configure(parser))
    serve(peer.prepare, peer.turn)


if __name__ == "__main__":
    main()
