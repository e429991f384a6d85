"""What the PyTorch processes share: their settings, and how they measure."""

import argparse
import time
from collections.abc import Callable

import torch

from serving import peak_resident_mb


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


def memory_report(device: torch.device, library_mb: float) -> dict[str, float]:
    """It ends a turn."""
    report = {"peak_memory_mb": peak_resident_mb(), "library_memory_mb": library_mb}
    if device.type == "cuda":
        report["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated(device) / 2**20
        torch.cuda.empty_cache()  # The others need the memory for their turns.
    return report
