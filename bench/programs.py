"""Runs the programs that the benchmarks time."""

import contextlib
import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
RAMET = BENCH.parent / "build" / "bin" / "ramet"
WORKLOADS = {path.stem: path for path in sorted((BENCH / "workloads").glob("*.json"))}
FINE_TUNING = {path.stem: path for path in sorted((BENCH / "fine-tuning").glob("*.json"))}
# These hold OpenBLAS to kernels for another processor, which would handicap PyTorch.
HANDICAPS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}

Report = dict[str, Any]


class ProgramError(Exception):
    pass


def start(command: Sequence[object], **streams: Any) -> subprocess.Popen[str]:
    environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    try:
        return subprocess.Popen([str(word) for word in command], env=environment, text=True, **streams)
    except OSError as error:
        raise ProgramError(f"cannot run {command[0]}: {error.strerror}") from error


def failure(command: Sequence[object], status: int) -> ProgramError:
    return ProgramError(f"status {status} from {shlex.join(str(word) for word in command)}")


def run(command: Sequence[object]) -> Report:
    """Returns the JSON object that the command prints."""
    with start(command, stdout=subprocess.PIPE) as process:
        output, _ = process.communicate()
    if process.returncode != 0:
        raise failure(command, process.returncode)
    report: Report = json.loads(output)
    return report


class Server:
    """A process that answers each line of JSON with one, and sleeps in between. See `serving.py`."""

    def __init__(self, command: Sequence[object]) -> None:
        self.command = command
        self.process = start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(self, request: str, **arguments: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):  # `receive` reports a process that has ended.
            os.write(self.process.stdin.fileno(), (json.dumps([request, arguments]) + "\n").encode())

    def receive(self) -> Report:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise failure(self.command, self.process.wait())
        report: Report = json.loads(line)
        return report

    def ask(self, request: str, **arguments: object) -> Report:
        self.send(request, **arguments)
        return self.receive()

    def close(self) -> None:
        # Leaving the block closes the pipes and waits, so the process's memory is free afterwards.
        with self.process:
            self.process.terminate()
