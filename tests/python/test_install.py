"""The installed tree stands alone: after a move, with the system's compiler and CMake."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import duckdb
import numpy as np
import pytest
from safetensors.numpy import load_file, save

import released
from conftest import BUILD, ROOT, Program
from runs import assert_mentions, last, metrics

OUR_CMAKE = ROOT / ".env" / "build" / "bin" / "cmake"
RELEASE = ROOT / "tests" / "fixtures" / "release-0.1"
BARE_ENVIRONMENT = {"PATH": os.environ["PATH"]}


def run(*command):
    done = subprocess.run(command, env=BARE_ENVIRONMENT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_loads_only_from(prefix, program, among="libdnnl"):
    listing = run("ldd", program)
    assert "not found" not in listing
    libraries = dict(re.findall(r"(\S+) => (.+) \(0x", listing))
    assert any(name.startswith(among) for name in libraries)
    for name, path in libraries.items():
        of_the_system = re.match(r"lib(c|m|dl|rt|resolv|pthread|gcc_s|stdc\+\+)\.so", name) and re.match(
            "(/usr)?/lib", path
        )
        assert of_the_system or Path(path).resolve().is_relative_to(prefix), listing


def build_program(prefix, folder, source: str) -> Path:
    (folder / "main.cpp").write_text(source)
    (folder / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(user CXX)
        find_package(ramet REQUIRED)
        add_executable(main main.cpp)
        target_link_libraries(main PRIVATE ramet::ramet)""")
    run(OUR_CMAKE, "-S", folder, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(OUR_CMAKE, "--build", folder)
    return folder / "main"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(OUR_CMAKE, "--install", BUILD, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved here")
    shutil.rmtree(folder)


def test_the_program_trains(prefix, tmp_path):
    program = prefix / "bin" / "ramet"
    assert_loads_only_from(prefix, program)
    (tmp_path / "net.json").write_text("""{
      "model": {"type": "sequential", "layers": [{"type": "linear", "out_features": 2}]},
      "data": {"type": "synthetic", "shape": [4], "classes": 2},
      "optimizer": {"type": "sgd", "lr": 0.1},
      "train": {"batch_size": 8, "steps": 2}}""")
    Program(program, tmp_path)("train", "net.json", env=BARE_ENVIRONMENT)
    assert (tmp_path / "runs/net/checkpoints/last/model.safetensors").exists()


def test_a_shipped_config_trains_and_the_schema_is_the_programs(prefix, tmp_path):
    program = Program(prefix / "bin" / "ramet", tmp_path)
    shared = prefix / "share" / "ramet"
    program("train", shared / "configs" / "synthetic-cnn.json", "--stop-after=1", env=BARE_ENVIRONMENT)
    assert (shared / "config.schema.json").read_text() == program("schema").stdout


def test_the_program_has_its_converters(prefix, tmp_path):
    (tmp_path / "table.csv").write_bytes("高さ,種類\n1,苔\n2,葦\n3,苔\n4,葦\n".encode("shift_jis"))
    program = Program(prefix / "bin" / "ramet", tmp_path)
    done = program("init", "table", "--data=table.csv", "--encoding=Shift_JIS", env=BARE_ENVIRONMENT)
    assert json.loads(done.stdout)["data"]["target"] == "種類"


def test_the_program_downloads_over_https(prefix, tmp_path, hub):
    assert_loads_only_from(prefix, prefix / "lib" / "libramet_net.so", among="libcurl")
    assert "BEGIN CERTIFICATE" in (prefix / "lib" / "ramet" / "cacert.pem").read_text()
    hub.publish("org/tiny", tmp_path, more={"model.safetensors": save({"ones": np.ones(3)})})
    certificate = hub.use_https("hub", "storage")
    variables = {"HF_ENDPOINT": hub.url, "HF_HOME": hub.home, "SSL_CERT_FILE": certificate}
    program = Program(prefix / "bin" / "ramet", tmp_path)
    assert "ones" in program("inspect", "hf://org/tiny", env=BARE_ENVIRONMENT | variables).stdout


def test_the_program_reads_parquet(prefix, tmp_path):
    assert_loads_only_from(prefix, prefix / "lib" / "libramet_parquet.so", among="libarrow")
    assert "libarrow" not in run("ldd", prefix / "bin" / "ramet")
    duckdb.sql(f"COPY (SELECT i AS x, i % 2 AS kind FROM range(6) t(i)) TO '{tmp_path}/t.parquet'")
    program = Program(prefix / "bin" / "ramet", tmp_path)
    done = program("init", "table", "--data=t.parquet", env=BARE_ENVIRONMENT)
    assert json.loads(done.stdout)["data"]["target"] == "kind"


def test_the_example_builds_and_runs(prefix, tmp_path):
    cmake = shutil.which("cmake") or OUR_CMAKE
    run(cmake, "-S", ROOT / "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(cmake, "--build", tmp_path)
    assert_loads_only_from(prefix, tmp_path / "tiny_lm")
    run(tmp_path / "tiny_lm")


@pytest.mark.parametrize("page", ["README.md", "docs/libtorch.md", "docs/indexing.md"])
def test_the_manuals_programs_run(prefix, tmp_path, page):
    (program,) = re.findall(r"```cpp\n(.+?)```", (ROOT / page).read_text(), re.DOTALL)
    build_program(prefix, tmp_path, program)
    run(OUR_CMAKE, "-E", "chdir", tmp_path, "./main")


def test_every_released_header_is_still_installed(prefix):
    headers = (RELEASE / "headers.txt").read_text().split()
    assert len(headers) == 103
    assert [header for header in headers if not (prefix / "include" / header).is_file()] == []


def test_a_program_for_the_release_builds_and_gives_the_right_results(prefix, tmp_path):
    program = Program(build_program(prefix, tmp_path, (RELEASE / "program.cpp").read_text()), tmp_path)
    (tmp_path / "net.json").write_text(json.dumps(released.CONFIG))
    program("train", "net.json", "--output=start", "--set=train.steps=0")
    twin = released.Twin(load_file(last(tmp_path / "start")))
    steps = twin.train()

    log = program("train", "net.json", "--stop-after=3").stderr
    assert_mentions(log, "these letters are made up", "called check: 256 classes, 256 ids, ignoring 32")
    refusal = program("train", "net.json", "--resume", f"--set=data.text={released.TEXT[::-1]}", status=2)
    assert_mentions(refusal.stderr, "data.train.fingerprint")
    assert "from step 3" in program("train", "net.json", "--resume").stderr
    for line, expected in zip(metrics(tmp_path / "run", "train"), steps, strict=True):
        assert {key: line[key] for key in expected} == pytest.approx(expected, rel=1e-9)
    weights = load_file(last(tmp_path / "run"))
    assert weights.keys() == twin.weights.keys()
    for name, values in twin.weights.items():
        np.testing.assert_allclose(weights[name], values.detach(), rtol=0, atol=1e-10, err_msg=name)

    scores, expected = program.json("eval", "run"), twin.evaluate()
    assert {key: scores[key] for key in expected} == pytest.approx(expected, rel=1e-9)
    done = program("generate", "run", "--prompt=m", "--max-tokens=10", "--temperature=0", "--json")
    tokens = json.loads(done.stdout)["tokens"]
    assert tokens == twin.generate(b"m", 10) and len(set(tokens)) > 2
    # The results would be the same if these overrides were passed over.
    assert_mentions(log, "called forward_to_head", "called score_head")
    assert_mentions(done.stderr, "called next_logits with a cache", "called max_positions")


def test_the_package_does_not_name_the_checkout(prefix):
    text = "".join(file.read_text() for file in prefix.glob("lib*/cmake/ramet/*"))
    assert "ramet::ramet" in text
    assert f"{ROOT}/" not in text
    for binary in [prefix / "bin" / "ramet", *prefix.glob("lib*/libramet_*.so")]:
        assert f"{ROOT}/" not in run("readelf", "--dynamic", binary), binary


def test_headers_include_only_each_other_and_the_standard_library(prefix, tmp_path):
    include = prefix / "include"
    headers = {str(path.relative_to(include)) for path in include.rglob("*.h")}
    assert {"ramet/ramet.h", "ramet/io/safetensors.h", "ramet/data/loader.h"} <= headers
    for header in headers:
        for name in re.findall(r'^#\s*include\s*[<"](.+?)[>"]', (include / header).read_text(), re.MULTILINE):
            assert name in headers or re.fullmatch("[a-z_]+", name), f"{header} includes {name}"

    source = tmp_path / "all.cpp"
    source.write_text("".join(f"#include <{header}>\n" for header in sorted(headers)))
    run("g++", "-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-I", include, source)
