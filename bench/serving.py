"""What the peers' processes share: a turn, and the loop that answers a `programs.Server`."""

import json
import os
import resource
import signal
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

WARM_UP_STEPS = 3
FEWEST_LAPS = 5
# A turn of slow steps ends with fewer laps, once it has lasted this many times as long as it was meant to.
LONGEST_TURN = 3


def timed_turn(lap: Callable[[], float], seconds: float, steps_per_lap: int = 1) -> dict[str, Any]:
    """`lap` takes some steps, and returns the seconds of one."""
    start = time.perf_counter()
    laps: list[float] = []
    while not laps or time.perf_counter() - start < seconds * (
        LONGEST_TURN if len(laps) < FEWEST_LAPS else 1
    ):
        laps.append(lap())
    # The first laps are the warm-up, as far as they can be spared.
    laps = laps[min(WARM_UP_STEPS, len(laps) // 3) :]
    return {"step_ms": 1e3 * statistics.median(laps), "steps": len(laps) * steps_per_lap}


def peak_resident_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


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
