"""Finding GPUs, and doing without them."""

import ctypes
import re
import shutil

import pytest

from conftest import BUILD, ROOT, SIMULATED, environment, needs_simulator, simulated

REAL = BUILD / "lib" / "libramet_cuda.so"
TRAIN = ["train", ROOT / "tests/cuda/configs/cnn.json", "--stop-after=1"]


def has_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


needs_no_driver = pytest.mark.skipif(has_driver() or not REAL.exists(), reason="needs CUDA without a driver")


def refusal(ramet, device="cuda:0", **variables):
    message = ramet(*TRAIN, "--devices", device, status=2, env=environment(**variables)).stderr
    assert f"{device} is not available" in message
    assert not (ramet.folder / "runs").exists()
    return message


def libraries_loaded(ramet, *arguments):
    log = ramet(*arguments, env=environment(LD_DEBUG="files")).stderr
    libraries = re.findall(r"calling init: \S*/(\S+)", log)
    assert any(name.startswith("libramet_core") for name in libraries)
    return libraries


@pytest.mark.parametrize("devices", ["cpu", pytest.param("auto", marks=needs_no_driver)])
def test_a_cpu_run_loads_no_cuda_library(ramet, devices):
    libraries = libraries_loaded(ramet, *TRAIN, "--devices", devices)
    assert [name for name in libraries if re.search("cuda|cublas|cudnn|nccl", name)] == []


def test_not_built(ramet, tmp_path):
    for library in (BUILD / "lib").glob("libramet_core.so.*"):
        shutil.copy(library, tmp_path, follow_symlinks=False)
    assert "no CUDA back end" in refusal(ramet, LD_LIBRARY_PATH=tmp_path)


@needs_no_driver
def test_no_driver(ramet):
    assert "no NVIDIA driver is installed" in refusal(ramet)


@needs_no_driver
def test_the_library_that_nvcc_built_loads_and_finds_no_driver(ramet):
    assert "no NVIDIA driver for CUDA" in refusal(ramet, RAMET_CUDA_LIBRARY=REAL)


def test_a_library_that_does_not_load_is_named(ramet, tmp_path):
    assert "missing.so" in refusal(ramet, RAMET_CUDA_LIBRARY=tmp_path / "missing.so")


@needs_simulator
@pytest.mark.parametrize(
    ("device", "variables", "reason"),
    [
        ("cuda:0", {"RAMET_SIMULATOR_DEVICES": 0}, "found no GPU"),
        ("cuda:2", {}, "only cuda:0 to cuda:1 were found"),
        ("cuda:0", {"RAMET_SIMULATOR_FAIL": "cudaGetDeviceCount"}, "driver failed to start"),
    ],
)
def test_no_such_device(ramet, device, variables, reason):
    assert reason in refusal(ramet, device, RAMET_CUDA_LIBRARY=SIMULATED, **variables)


@needs_simulator
def test_running_out_of_memory_gives_the_sizes_and_a_way_out(ramet):
    variables = simulated(memory_mb=1)
    done = ramet(*TRAIN, "--devices=cuda:0", "--set=train.batch_size=1024", status=1, env=variables)
    assert re.search(
        r"out of memory on cuda:0: [\d.]+ MiB more .* has 1 MiB.*accumulation_steps", done.stderr, re.S
    )
