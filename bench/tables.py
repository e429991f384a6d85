"""Measures what it costs to load a table in each format, at two sizes, and prints a Markdown table.

It needs DuckDB to write the files: .env/judges/bin/python bench/tables.py
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import duckdb

from programs import RAMET, failure, start
from report import markdown
from results import rounded

FORMATS = [".csv", ".csv.gz", ".csv.zst", ".jsonl", ".parquet"]
# Eight columns of numbers, two of categories and a class.
COLUMNS = ", ".join(
    [f"hash(i, {n}) % 1000000 / 1000 AS x{n}" for n in range(8)]
    + [f"'kind ' || hash(i, {n}) % {n} AS c{n}" for n in (10, 50)]
    + ["hash(i) % 3 AS label"]
)


def peak_mb(process: int) -> float:
    """The peak that `wait4` reports would include this script's own."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text(encoding="utf-8"))
    return int(found[1]) / 1024 if found else 0


def cost(ramet: Path, file: Path) -> tuple[float, float]:
    """The CPU seconds and the megabytes of one step on the file."""
    config = {
        "model": {"type": "sequential", "layers": [{"type": "linear", "out_features": 3}]},
        "data": {"type": "csv", "train": file.name, "target": "label"},
        "train": {"batch_size": 8, "steps": 1},
    }
    file.with_name("net.json").write_text(json.dumps(config), encoding="utf-8")
    with tempfile.TemporaryDirectory() as output:
        command = [
            ramet,
            "train",
            file.with_name("net.json"),
            "--threads=1",
            "--devices=cpu",
            "--output",
            output,
        ]
        process = start(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak = 0.0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, peak_mb(process.pid))
            time.sleep(0.005)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise failure(command, process.returncode)
    return usage.ru_utime + usage.ru_stime, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="of the smaller table")
    parser.add_argument("--rounds", type=int, default=3, help="the least time among them counts")
    parser.add_argument("--ramet", type=Path, default=RAMET)
    args = parser.parse_args()
    lines = []
    for ending in FORMATS:
        costs = []
        for rows in (args.rows, 10 * args.rows):
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "table" + ending)
                duckdb.sql(f"COPY (SELECT {COLUMNS} FROM range({rows}) t(i)) TO '{file}'")
                costs.append(min(cost(args.ramet, file) for _ in range(args.rounds)))
        (seconds, mb), (more_seconds, more_mb) = costs
        figures = [seconds, more_seconds, more_seconds / seconds, mb, more_mb, more_mb / mb]
        lines.append([f"`{ending}`", *map(rounded, figures)])
    print(
        markdown(
            ["Format", "Seconds", "At ten times the rows", "Ratio", "MB", "At ten times the rows", "Ratio"],
            lines,
        )
    )


if __name__ == "__main__":
    main()
