"""What the PyTorch processes share: their settings, and the loop that answers a `programs.Server`."""

import argparse
import json
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import torch


def configure(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """On a GPU, PyTorch picks convolutions by timing. As in Ramet, fp32 is never TF32."""
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    if args.device.type == "cuda":
        torch.cuda.set_device(args.device.index or 0)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
    return args


def seconds_per_call(work: Callable[[], object], calls: int, device: torch.device) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return (time.perf_counter() - start) / calls


def peak_resident_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory_report(device: torch.device, library_mb: float) -> dict[str, float]:
    """It ends a turn."""
    report = {"peak_memory_mb": peak_resident_mb(), "library_memory_mb": library_mb}
    if device.type == "cuda":
        report["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated(device) / 2**20
        torch.cuda.empty_cache()  # The others need the memory for their turns.
    return report


def serve(*handlers: Callable[..., dict[str, Any]]) -> None:
    """Each line of the input is a handler's name and its arguments, such as `["turn", {"seconds": 2}]`."""
    by_name = {handler.__name__: handler for handler in handlers}
    # An orderly exit ends the compiler's worker processes too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as answers:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints is no answer.
        for line in sys.stdin:
            name, arguments = json.loads(line)
            print(json.dumps(by_name[name](**arguments)), file=answers, flush=True)
