"""A series of checks that shares a log and a deadline, and goes on past failures."""

import contextlib
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import child

OK, SKIPPED, FAILED, NO_TIME = "ok", "skipped", "FAILED", "no time"
NOT_STARTED = "not started"
signals_received: list[int] = []


class CheckError(Exception):
    """`output` is what the failing command wrote to its standard output."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


class SkippedError(Exception):
    """The machine lacks something that the check needs, through no fault of the project."""


class DeadlineError(Exception):
    """The run has to end, so the check says nothing."""


def end_at_signals() -> None:
    """Makes a request to end count as the deadline, so that the results so far are still reported."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: signals_received.append(received))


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

    def is_over(self) -> bool:
        return bool(signals_received) or time.monotonic() >= self.deadline

    def show(self, text: bytes) -> None:
        """Writes to the log and the terminal at once, so that a killed run loses nothing."""
        with self.log.open("ab") as log:
            log.write(text)
        with contextlib.suppress(OSError):  # The log goes on if the terminal has gone.
            while text:
                text = text[os.write(sys.stdout.fileno(), text) :]

    def check(self, name: str, body: Callable[..., str], *arguments: Any) -> bool:
        """`body` returns a few words on what it found, or raises."""
        start = time.monotonic()
        try:
            verdict, detail = OK, body(*arguments)
        except SkippedError as reason:
            verdict, detail = SKIPPED, str(reason)
        except DeadlineError as reason:
            verdict, detail = NO_TIME, str(reason)
        except (CheckError, OSError, ValueError, LookupError) as error:
            verdict, detail = FAILED, str(error)
        self.outcomes.append(Outcome(self.name, name, verdict, time.monotonic() - start, detail))
        self.show(f"{self.outcomes[-1]}\n".encode())
        return verdict == OK

    def run(self, *command: object, seconds: float = 120, **variables: str) -> str:
        """Returns the standard output. A command that hangs is ended, with all that it started."""
        if self.is_over():
            raise DeadlineError(NOT_STARTED)
        words = [str(word) for word in command]
        self.show(f"$ {shlex.join(words)}\n".encode())
        limit = time.monotonic() + seconds
        done = child.run(words, variables, self.show, lambda: self.is_over() or time.monotonic() >= limit)
        if done.status is None and self.is_over():
            raise DeadlineError("stopped when the run had to end")
        if done.status is None:
            raise CheckError(f"stopped after {seconds:.0f} s", done.output)
        if done.status != 0:
            raise CheckError(f"status {done.status}: {telling_line(done.output + done.errors)}", done.output)
        return done.output


def telling_line(text: str) -> str:
    lines = text.strip().splitlines() or [""]
    marks = ("error:", "FAILED", "ERROR SUMMARY", "CMake Error")
    return next((line for line in lines if any(mark in line for mark in marks)), lines[-1]).strip()
