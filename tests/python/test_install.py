"""The installed tree stands alone: after a move, with the system's compiler and CMake."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from conftest import BUILD, ROOT, Program

OUR_CMAKE = ROOT / ".env" / "build" / "bin" / "cmake"
BARE_ENVIRONMENT = {"PATH": os.environ["PATH"]}


def run(*command):
    done = subprocess.run(command, env=BARE_ENVIRONMENT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_loads_only_from(prefix, program):
    listing = run("ldd", program)
    assert "not found" not in listing
    libraries = dict(re.findall(r"(\S+) => (.+) \(0x", listing))
    assert any(name.startswith("libdnnl") for name in libraries)
    for name, path in libraries.items():
        of_the_system = re.match(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so", name) and re.match(
            "(/usr)?/lib", path
        )
        assert of_the_system or Path(path).resolve().is_relative_to(prefix), listing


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


def test_the_example_builds_and_runs(prefix, tmp_path):
    cmake = shutil.which("cmake") or OUR_CMAKE
    run(cmake, "-S", ROOT / "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(cmake, "--build", tmp_path)
    assert_loads_only_from(prefix, tmp_path / "tiny_lm")
    run(tmp_path / "tiny_lm")


@pytest.mark.parametrize("page", ["README.md", "docs/libtorch.md"])
def test_the_manuals_programs_run(prefix, tmp_path, page):
    (program,) = re.findall(r"```cpp\n(.+?)```", (ROOT / page).read_text(), re.DOTALL)
    (tmp_path / "main.cpp").write_text(program)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(manual CXX)
        find_package(ramet REQUIRED)
        add_executable(main main.cpp)
        target_link_libraries(main PRIVATE ramet::ramet)""")
    run(OUR_CMAKE, "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(OUR_CMAKE, "--build", tmp_path)
    run(OUR_CMAKE, "-E", "chdir", tmp_path, "./main")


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
