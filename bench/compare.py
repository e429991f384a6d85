"""Compares the training step of Ramet with those of PyTorch and JAX, and prints a Markdown table.

Both run at the same precision and thread count, taking turns, and each time is the median over the rounds.
The ratio is PyTorch's time over Ramet's, for the faster of eager and compiled PyTorch. Keep the machine
otherwise idle. Each round is saved at once, and `report.py` makes the table and a chart from that file.
"""

import argparse
import json
import os
import re
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import report
import results
import speeches
from programs import BENCH, FINE_TUNING, RAMET, WORKLOADS, ProgramError, Server, run
from results import CPU_WORKLOADS, GPU_WORKLOADS, JAX, PEERS, Case

PRECISIONS = ["fp32", "bf16"]
# Ramet heeds the first. The others are for PyTorch's own kernels and its BLAS.
AVX2_ONLY = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
# PyTorch's bf16 takes this long on a processor without the instructions. Such a peer gets only one round.
SLOW_STEP_MS = 15_000
# The first epochs on a GPU compile kernels, so a turn takes the median of several.
EPOCHS_ON_GPU = 9
JAX_WORKLOADS = ("mlp", "gpt-mini", "gpt2")


@dataclass(frozen=True)
class Trial:
    """How both sides run a case."""

    config: Path
    peer_script: str
    peers: tuple[str, ...]
    turn: dict[str, float]  # Its length, as an option of `ramet bench` and as an argument of the peer's turn.
    settings: tuple[str, ...] = ()


def trial_of(case: Case, args: argparse.Namespace) -> Trial:
    if case.workload in WORKLOADS:
        peers = PEERS[:1] if args.eager_only else PEERS
        return Trial(WORKLOADS[case.workload], "peer.py", peers, {"seconds": args.seconds})
    config = FINE_TUNING[case.workload]
    narrow_base = case.precision == "bf16" and "lora" in json.loads(config.read_text(encoding="utf-8"))
    epochs = 1 if case.device == "cpu" else EPOCHS_ON_GPU
    settings = ("train.frozen_dtype=bfloat16",) if narrow_base else ()
    return Trial(config, "peer_transformers.py", PEERS[:1], {"epochs": epochs}, settings)


def say(case: Case, news: object) -> None:
    print(f"{case.workload} {case.precision}: {news}", file=sys.stderr, flush=True)


class Comparison:
    """A peer's process lives through all the rounds of its case, so it imports and compiles only once."""

    def __init__(self, args: argparse.Namespace, servers: ExitStack) -> None:
        self.args = args
        self.servers = servers
        self.failed = False
        self.floor = self.start_server("floor.py")

    def start_server(self, script: str, *options: object) -> Server:
        placement = ["--device", self.args.device, "--threads", self.args.threads]
        server = Server([self.args.python, BENCH / script, *placement, *options])
        return self.servers.enter_context(closing(server))

    def fail(self, case: Case, error: ProgramError) -> None:
        say(case, f"error: {error}")
        self.failed = True

    def cases(self) -> list[Case]:
        args = self.args
        devices = run([args.ramet, "devices", "--json"])["devices"]
        processor = next((each["description"] for each in devices if each["name"] == args.device), None)
        if processor is None:
            raise ProgramError(f"{args.ramet} finds no {args.device}")
        version = self.floor.ask("version")["version"]
        return [
            Case(workload, precision, args.device, args.threads, args.avx2, processor, version)
            for precision in args.precisions
            for workload in args.workloads
        ]

    def prepare_data(self, case: Case) -> bool:
        """A download that fails must not stop the workloads that need none."""
        try:
            if case.workload in FINE_TUNING:
                speeches.write_data()
        except ProgramError as error:
            self.fail(case, error)
            return False
        return True

    def start_peers(self, case: Case) -> dict[str, Server]:
        peers = {}
        trial = trial_of(case, self.args)
        for name in trial.peers:
            options = ["--precision", case.precision, *(["--compile"] if name == "compiled" else [])]
            peers[name] = self.start_server(trial.peer_script, trial.config, *options)
            peers[name].send("prepare")
        # XLA heeds none of the limits to AVX2.
        with_jax = not (self.args.eager_only or case.avx2_only) and (case.device, case.precision) == (
            "cpu",
            "fp32",
        )
        if with_jax and case.workload in JAX_WORKLOADS:
            peers[JAX] = self.start_server("peer_jax.py", trial.config)
            peers[JAX].send("prepare")
        say(case, "starting the peers")
        return peers

    def await_peers(self, case: Case, peers: dict[str, Server]) -> None:
        if case.workload in WORKLOADS:
            case.gflop = self.floor.ask("count", workload=str(WORKLOADS[case.workload]))["gflop"]
        for name, peer in list(peers.items()):
            try:
                peer.receive()
            except ProgramError as error:
                self.fail(case, error)
                del peers[name]

    def take_round(self, case: Case, peers: dict[str, Server]) -> None:
        args = self.args
        peak = self.floor.ask("peak", precision=case.precision)["gflop_per_s"]
        case.peak_gflop_per_s = max(case.peak_gflop_per_s, peak)
        trial = trial_of(case, args)
        ours = [
            args.ramet,
            "bench",
            trial.config,
            "--json",
            "--devices",
            args.device,
            "--threads",
            args.threads,
        ]
        ours += [f"--{unit}={length}" for unit, length in trial.turn.items()]
        ours += [f"--set={each}" for each in (f"train.precision={case.precision}", *trial.settings)]
        times = []
        for name in ["ramet", *peers]:
            try:
                turn = run(ours) if name == "ramet" else peers[name].ask("turn", **trial.turn)
            except ProgramError as error:
                self.fail(case, error)
                peers.pop(name, None)
                continue
            case.rounds.setdefault(name, []).append(turn)
            results.save(args.results, case)
            times.append(f"{name} {results.rounded(turn['step_ms'])} ms")
            if name in peers and turn["step_ms"] > SLOW_STEP_MS:
                peers.pop(name).close()
        say(case, ", ".join(times))

    def measure(self, cases: list[Case]) -> None:
        """The peers of all these cases get ready side by side. Nothing is timed until the last one is."""
        started = [(case, self.start_peers(case)) for case in cases]
        for case, peers in started:
            self.await_peers(case, peers)
        for case, peers in started:
            for _ in range(self.args.rounds):
                self.take_round(case, peers)
            for peer in peers.values():
                peer.close()


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS | FINE_TUNING, help="by default, those for the device"
    )
    choice.add_argument("--odd", action="store_true", help="the workloads with odd sizes")
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, help="by default both; on a GPU, bf16")
    parser.add_argument("--avx2", action="store_true", help="limit both sides to AVX2, by default in fp32")
    parser.add_argument("--device", default="cpu", help="cpu, or one GPU such as cuda:0")
    parser.add_argument(
        "--python", default=sys.executable, help="a Python that has the newest PyTorch and JAX"
    )
    parser.add_argument("--ramet", default=RAMET)
    parser.add_argument("--threads", type=int, default=cores)
    parser.add_argument("--rounds", type=int, default=3, help="0 only fills the cache of torch.compile")
    parser.add_argument("--seconds", type=float, default=2, help="for each turn")
    parser.add_argument(
        "--eager-only", action="store_true", help="skip torch.compile and JAX, for a quick look"
    )
    parser.add_argument("--jobs", type=int, default=max(1, cores // 4), help="cases that get ready at once")
    parser.add_argument("--results", type=Path, default=BENCH.parent / "build" / "bench.json")
    args = parser.parse_args()
    if min(args.threads, args.jobs) < 1 or min(args.rounds, args.seconds) < 0:
        parser.error("--threads and --jobs must be at least 1, and --rounds and --seconds at least 0")
    if not re.fullmatch(r"cpu|cuda:\d+", args.device):
        parser.error("--device must be cpu or cuda:N")
    on_cpu = args.device == "cpu"
    if args.odd:
        args.workloads = [name for name in WORKLOADS if name.endswith("-odd")]
    args.workloads = args.workloads or list(CPU_WORKLOADS if on_cpu else GPU_WORKLOADS)
    args.precisions = args.precisions or (["fp32"] if args.avx2 else PRECISIONS if on_cpu else ["bf16"])
    return args


def main() -> int:
    args = parse_arguments()
    if args.avx2:
        os.environ.update(AVX2_ONLY)
    cases: list[Case] = []
    try:
        with ExitStack() as servers:
            comparison = Comparison(args, servers)
            cases = [case for case in comparison.cases() if comparison.prepare_data(case)]
            for first in range(0, len(cases), args.jobs):
                comparison.measure(cases[first : first + args.jobs])
        return int(comparison.failed)
    except (OSError, ProgramError, results.ResultsError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        if table := report.tables(cases):
            print(f"{table}\n\nSaved in {args.results}")


if __name__ == "__main__":
    sys.exit(main())
