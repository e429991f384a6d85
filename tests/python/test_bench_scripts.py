"""The scripts of bench/. Nothing here depends on how long a step takes."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from conftest import BUILD, ROOT, TIMEOUT_SECONDS

RAMET = BUILD / "bin" / "ramet"


def script(name, *arguments, status=0):
    command = [sys.executable, ROOT / "bench" / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def rows(markdown):
    return [line.strip("| ").split(" | ") for line in markdown.splitlines() if line.startswith("| `")]


def saved_case(workload, **times):
    megabytes = {"ramet": 30, "eager": 700, "compiled": 900, "jax": 200}
    rounds = {
        name: [
            {
                "step_ms": ms,
                "steps": 9,
                "peak_memory_mb": megabytes[name],
                "library_memory_mb": 1,
                "version": "3",
            }
            for ms in laps
        ]
        for name, laps in times.items()
    }
    setting = {"precision": "fp32", "device": "cpu", "threads": 2, "avx2_only": False, "pytorch": "2"}
    floor = {"gflop": 0.1, "peak_gflop_per_s": 100}
    return {"workload": workload, "processor": "A & B", "rounds": rounds, **setting, **floor}


def test_the_report_takes_medians_and_pytorch_s_better_mode(tmp_path):
    cases = [
        saved_case("mlp", ramet=[2, 9, 1], eager=[8, 8, 1], compiled=[6, 7, 5], jax=[3, 9, 1]),
        saved_case("cnn", ramet=[4, 4, 4], eager=[3]),
        saved_case("gpt2", ramet=[1]),  # Interrupted.
    ]
    (tmp_path / "results.json").write_text(json.dumps(cases))
    output = script("report.py", tmp_path / "results.json", "--chart", tmp_path / "chart.svg").stdout
    assert rows(output) == [
        ["`mlp`", "fp32", "2.00", "8.00", "6.00", "3.00", "50%", "30", "700"],
        ["`cnn`", "fp32", "4.00", "3.00", "not run", "0.750", "25%", "30", "700"],
    ]
    assert "`cnn` in fp32 rests on few rounds or steps: eager 9." in output
    assert "`mlp` takes JAX 3 3.00 ms, a ratio of 1.50." in output
    faster, slower = ElementTree.parse(tmp_path / "chart.svg").findall("{*}rect")
    assert float(slower.get("x")) + float(slower.get("width")) == pytest.approx(
        float(faster.get("x")), abs=0.2
    )


def test_other_files_are_no_results():
    assert "is not a file of results" in script("report.py", ROOT / "CMakePresets.json", status=1).stderr


def test_a_comparison_saves_its_rounds_and_keeps_other_cases(tmp_path):
    file = tmp_path / "results.json"
    file.write_text(json.dumps([saved_case("cnn", ramet=[1], eager=[2])]))
    options = [
        "--workloads=mlp",
        "--precisions=fp32",
        "--eager-only",
        "--rounds=2",
        "--seconds=0",
        "--threads=1",
    ]
    assert len(rows(script("compare.py", *options, "--ramet", RAMET, "--results", file).stdout)) == 1
    kept, measured = json.loads(file.read_text())
    assert kept["workload"] == "cnn"
    assert {name: len(rounds) for name, rounds in measured["rounds"].items()} == {"ramet": 2, "eager": 2}
    assert 1e9 * measured["gflop"] == pytest.approx(2 * 64 * (2 * 784 * 256 + 3 * 256 * 128 + 3 * 128 * 10))


def test_a_missing_program_is_named():
    for name in ("compare.py", "conditions.py"):
        assert "cannot run nowhere" in script(name, "--ramet=nowhere", status=1).stderr
