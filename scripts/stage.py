"""A series of checks that shares a log and a deadline, and goes on past failures."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class CheckError(Exception):
    pass


class SkippedError(Exception):
    """The machine lacks something that the check needs, through no fault of the project."""


@dataclass(frozen=True)
class Outcome:
    stage: str
    check: str
    verdict: str
    seconds: float
    detail: str

    def __str__(self) -> str:
        return f"{self.stage:10} {self.check:36} {self.verdict:7} {self.seconds:4.0f} s  {self.detail[:150]}"


class Stage:
    def __init__(self, name: str, log: Path, seconds: float) -> None:
        self.name = name
        self.log = log
        self.deadline = time.monotonic() + seconds
        self.outcomes: list[Outcome] = []
        log.write_text("")

    def check(self, name: str, body: Callable[..., str], *arguments: Any) -> bool:
        """`body` returns a few words on what it found, or raises."""
        start = time.monotonic()
        try:
            verdict, detail = "ok", body(*arguments)
        except SkippedError as reason:
            verdict, detail = "skipped", str(reason)
        except (CheckError, OSError, ValueError, LookupError) as error:
            verdict, detail = "FAILED", str(error)
        self.outcomes.append(Outcome(self.name, name, verdict, time.monotonic() - start, detail))
        print(self.outcomes[-1], flush=True)
        return verdict == "ok"

    def run(self, *command: object, seconds: float = 180, **variables: str) -> str:
        """Returns the standard output. A command that hangs is ended, with all that it started."""
        words = [str(word) for word in command]
        seconds = min(seconds, self.deadline - time.monotonic())
        if seconds <= 0:
            raise CheckError("not run: the stage's time is up")
        with subprocess.Popen(
            words,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            problem = None
            try:
                process.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                problem = f"stopped after {seconds:.0f} s"
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            output, errors = process.communicate()
        with self.log.open("a", encoding="utf-8") as log:
            log.write(f"$ {shlex.join(words)}\n{output}{errors}\n")
        if problem or process.returncode != 0:
            raise CheckError(problem or f"status {process.returncode}: {telling_line(output + errors)}")
        return output


def telling_line(text: str) -> str:
    lines = text.strip().splitlines() or [""]
    marks = ("error:", "[  FAILED  ]", "ERROR SUMMARY", "CMake Error")
    return next((line for line in lines if any(mark in line for mark in marks)), lines[-1]).strip()
