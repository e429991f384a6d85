"""Prints the results that `compare.py` has saved as Markdown tables, and draws their chart."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import chart
import results
from results import JAX, PEERS, Case, rounded

FEWEST_ROUNDS = 3
FEWEST_STEPS_IN_A_ROUND = 3
HEADER = [
    "Workload",
    "Precision",
    "Ramet, ms",
    "Eager, ms",
    "Compiled, ms",
    "Ratio",
    "Share of peak",
    "Ramet, MB",
    "PyTorch, MB",
]


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def cells(case: Case) -> list[str]:
    return [
        f"`{case.workload}`",
        case.precision,
        *(rounded(case.step_ms(name)) if name in case.rounds else "not run" for name in ("ramet", *PEERS)),
        rounded(case.ratio),
        f"{case.share_of_peak:.0%}" if case.gflop else "not counted",
        f"{case.memory_mb('ramet'):,.0f}",
        f"{min(map(case.memory_mb, case.peers)):,.0f}",
    ]


def notes(cases: list[Case]) -> Iterator[str]:
    for precision in sorted({case.precision for case in cases}, reverse=True):
        alike = [case for case in cases if case.precision == precision]
        peaks = ", ".join(f"`{case.workload}` {case.peak_gflop_per_s:,.0f}" for case in alike)
        yield f"The peak in {precision}, in GFLOP/s, as measured between the rounds: {peaks}."
    if counts := {f"`{case.workload}` {rounded(case.gflop)}": 0 for case in cases if case.gflop}:
        yield f"GFLOP in a step: {', '.join(counts)}."
    if cases[0].device == "cpu":
        library = min(case.median(name, "library_memory_mb") for case in cases for name in case.peers)
        yield f"PyTorch takes {library:,.0f} MB once it is imported."
    for case in (each for each in cases if JAX in each.rounds):
        version, ms = case.rounds[JAX][0]["version"], case.step_ms(JAX)
        ratio = rounded(ms / case.step_ms("ramet"))
        yield f"`{case.workload}` takes JAX {version} {rounded(ms)} ms, a ratio of {ratio}."
    for case in cases:
        few = [
            f"{name} {' + '.join(str(report['steps']) for report in reports)}"
            for name, reports in case.rounds.items()
            if len(reports) < FEWEST_ROUNDS or case.median(name, "steps") < FEWEST_STEPS_IN_A_ROUND
        ]
        if few:
            yield f"`{case.workload}` in {case.precision} rests on few rounds or steps: {', '.join(few)}."


def tables(cases: list[Case]) -> str:
    parts = []
    for setting, group in results.by_setting(cases).items():
        parts += [setting, markdown(HEADER, [cells(case) for case in group])]
        parts.append("\n".join(f"- {note}" for note in notes(group)))
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="files that compare.py has written")
    parser.add_argument("--chart", type=Path, help="the SVG file to write")
    args = parser.parse_args()
    try:
        cases = [case for path in args.results for case in results.load(path)]
        if not results.by_setting(cases):
            sys.exit("error: the results hold no finished round")
        print(tables(cases))
        if args.chart:
            args.chart.write_text(chart.draw(cases), encoding="utf-8")
    except (OSError, results.ResultsError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
