"""Runs a command whose output is passed on as it comes, and which cannot outlive this process."""

import contextlib
import os
import selectors
import signal
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

POLL_SECONDS = 0.1
GRACE_SECONDS = 2
# The guard leads the command's process group. Its input ends when this process does, even by SIGKILL. SIGTERM
# goes first, because Ninja and others pass it on to children that are in groups of their own.
GUARD = f"trap '' TERM; echo; read _; kill -TERM 0; sleep {GRACE_SECONDS}; kill -KILL 0"


@dataclass(frozen=True)
class Result:
    status: int | None  # None if the command was stopped.
    output: str
    errors: str


def run(
    command: list[str],
    variables: dict[str, str],
    show: Callable[[bytes], None],
    must_stop: Callable[[], bool],
) -> Result:
    pipe = subprocess.PIPE
    with subprocess.Popen(["/bin/sh", "-c", GUARD], stdin=pipe, stdout=pipe, process_group=0) as guard:
        try:
            assert guard.stdout
            guard.stdout.readline()
            process = subprocess.Popen(
                command,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **variables},
                stdin=subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                process_group=guard.pid,
            )
            return follow(process, guard.pid, show, must_stop)
        finally:
            os.killpg(guard.pid, signal.SIGKILL)


def follow(
    process: subprocess.Popen[bytes], group: int, show: Callable[[bytes], None], must_stop: Callable[[], bool]
) -> Result:
    """Never waits without a limit: a process that is stuck in a GPU's driver may survive SIGKILL."""
    assert process.stdout and process.stderr
    output, errors = bytearray(), bytearray()
    with process.stdout, process.stderr, selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, output)
        selector.register(process.stderr, selectors.EVENT_READ, errors)

        def pass_on(seconds: float) -> bool:
            ready = selector.select(seconds)
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 16):
                    key.data.extend(chunk)
                    show(chunk)
                else:
                    selector.unregister(key.fileobj)
            return bool(ready)

        while process.poll() is None and not must_stop():
            pass_on(POLL_SECONDS if selector.get_map() else POLL_SECONDS / 20)
        status = process.poll()
        os.killpg(group, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        os.killpg(group, signal.SIGKILL)
        while pass_on(0):
            pass
    return Result(status, output.decode(errors="replace"), errors.decode(errors="replace"))
