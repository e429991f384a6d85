"""Compares how fast Ramet and llama.cpp generate text, and prints a Markdown table.

llama.cpp runs Ramet's own GGUF export of the model. Both have the same threads and take turns, and each rate
is the median over the rounds. The ratio is Ramet's rate over llama.cpp's. Keep the machine otherwise idle.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from programs import BENCH, RAMET, ProgramError, failure, run, start
from report import markdown
from results import rounded

MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA_BENCH = BENCH.parent / ".env" / "judges" / "bin" / "llama-bench"
PROMPT = "Once upon a time"
# For each number of bits, Ramet's `--dtype` and the GGUF's. llama.cpp is faster in f16 than in bf16.
FORMATS = {16: ("bfloat16", "f16"), 8: ("int8", "q8_0"), 4: ("int4", "q4_0")}


def arrivals(command: Sequence[object]) -> list[tuple[int, float]]:
    """How many bytes the command had printed by when. Its messages show only if it fails."""
    seen = [(0, time.perf_counter())]
    with tempfile.TemporaryFile("w+") as messages:
        with start(command, stdout=subprocess.PIPE, stderr=messages) as process:
            assert process.stdout
            while piece := os.read(process.stdout.fileno(), 4096):
                seen.append((seen[-1][0] + len(piece), time.perf_counter()))
        if process.returncode != 0:
            messages.seek(0)
            sys.stderr.write(messages.read())
            raise failure(command, process.returncode)
    return seen


class Ours:
    """The clock runs from the first token to the last as they are printed, so loading does not count."""

    def __init__(self, args: argparse.Namespace, dtype: str) -> None:
        self.command = [args.ramet, "generate", args.model, "--prompt", PROMPT, "--temperature=0"]
        self.command += ["--dtype", dtype, "--max-tokens", args.tokens, "--devices=cpu"]
        self.command += ["--threads", args.threads]
        report = run([*self.command, "--json"])
        self.tokens = len(report["tokens"])
        self.text_bytes = len(report["text"].encode())
        self.prompt_bytes = self.text_bytes - len(report["completion"].encode())

    def rate(self) -> float:
        seen = arrivals(self.command)
        first = next((when for size, when in seen if size > self.prompt_bytes), 0)
        last = next(when for size, when in seen if size >= self.text_bytes)
        if self.tokens < 2 or last <= first:
            raise ProgramError("the model's text ended too soon to be timed")
        return (self.tokens - 1) / (last - first)


def their_rate(args: argparse.Namespace, gguf: Path, tokens: int) -> float:
    """`llama-bench` neither chooses tokens nor prints them, which is to its advantage."""
    command = [args.llama_bench, "--model", gguf, "--threads", args.threads, "--device", "none"]
    command += ["--n-prompt", 0, "--n-gen", tokens, "--repetitions", 1, "--output", "jsonl"]
    return float(run(command)["avg_ts"])


def measure(args: argparse.Namespace, bits: int) -> list[str]:
    dtype, gguf_dtype = FORMATS[bits]
    ours = Ours(args, dtype)
    with tempfile.TemporaryDirectory() as folder:
        gguf = Path(folder, "model.gguf")
        run([args.ramet, "export", args.model, "--format=gguf", "--dtype", gguf_dtype, "-o", gguf, "--json"])
        rounds = [(ours.rate(), their_rate(args, gguf, ours.tokens)) for _ in range(args.rounds)]
    our_rate, rate = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    return [f"`{dtype}`", f"`{gguf_dtype}`", *map(rounded, (our_rate, rate, our_rate / rate))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a run or a model folder")
    parser.add_argument("--bits", nargs="+", type=int, choices=FORMATS, default=[16, 8])
    parser.add_argument("--tokens", type=int, default=96, help="in each turn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--ramet", type=Path, default=RAMET)
    parser.add_argument("--llama-bench", type=Path, default=LLAMA_BENCH)
    args = parser.parse_args()
    if min(args.threads, args.rounds) < 1 or args.tokens < 2:
        parser.error("--threads and --rounds must be at least 1, and --tokens at least 2")
    try:
        rows = [measure(args, bits) for bits in args.bits]
    except ProgramError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print(markdown(["`--dtype`", "GGUF", "Ramet, tokens/s", "llama.cpp, tokens/s", "Ratio"], rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
