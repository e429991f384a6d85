"""What CMake chooses for the CUDA back end, on made-up machines."""

import os
import subprocess
from pathlib import Path

import pytest

from conftest import ROOT
from runs import assert_mentions

PROJECT = """
cmake_minimum_required(VERSION 3.28)
project(machine LANGUAGES CXX)
set(CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}" "${RAMET}/cmake")
set(CMAKE_SYSTEM_PREFIX_PATH "${PROJECT_SOURCE_DIR}/system")
set(CMAKE_SYSTEM_INCLUDE_PATH "")
set(CMAKE_SYSTEM_LIBRARY_PATH "")
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
set(CMAKE_CUDA_COMPILER nvcc)
macro(enable_language)
endmacro()
macro(ramet_leave_out)
endmacro()
include(RametCuda)
if(RAMET_WITH_CUDA)
  get_target_property(headers ramet_cuda_headers INTERFACE_INCLUDE_DIRECTORIES)
  get_target_property(library NVIDIA::cuDNN IMPORTED_LOCATION)
  file(WRITE "${PROJECT_BINARY_DIR}/chosen" "${headers}\\n${library}\\n${CMAKE_CUDA_ARCHITECTURES}")
endif()
"""
TOOLKIT = """
set(CUDAToolkit_FOUND TRUE)
set(CUDAToolkit_VERSION 13.0.1)
set(CUDAToolkit_VERSION_MAJOR 13)
set(CUDAToolkit_NVCC_EXECUTABLE "${PROJECT_SOURCE_DIR}/bin/nvcc")
set(CUDAToolkit_INCLUDE_DIRS "${PROJECT_SOURCE_DIR}/toolkit/include")
set(CUDAToolkit_LIBRARY_DIR "${PROJECT_SOURCE_DIR}/toolkit/lib")
"""
WHEEL = "site/nvidia/cudnn"


class Machine:
    """It has a toolkit with cuBLASLt, and whatever a test installs."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.write("CMakeLists.txt", PROJECT)
        self.write("FindCUDAToolkit.cmake", TOOLKIT)
        self.write("toolkit/include/cublasLt.h", "")
        self.write(
            "toolkit/include/cublas_api.h", "#define CUBLAS_VER_MAJOR 13\n#define CUBLAS_VER_MINOR 1\n"
        )
        self.write("toolkit/lib/libcublasLt.so", "")
        self.write("site/nvidia/__init__.py", "")
        self.program("nvcc", [f"compute_{each}" for each in (75, 80, 86, 90, 100, 110, 103, 120)])
        self.program("nvidia-smi", [])

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return self.folder / name

    def program(self, name: str, lines: list[str]) -> None:
        self.write(f"bin/{name}", "\n".join(["#!/bin/sh", *(f"echo {line}" for line in lines)])).chmod(0o755)

    def install_cudnn(self, root: str, major: int, minor: int, cuda=13) -> None:
        numbers = {"MAJOR": major, "MINOR": minor, "PATCHLEVEL": 1}
        self.write(
            f"{root}/include/cudnn_version.h", "".join(f"#define CUDNN_{k} {v}\n" for k, v in numbers.items())
        )
        if major >= 9:
            self.write(f"{root}/include/cudnn_graph.h", "")
        library = self.write(f"{root}/lib/libcudnn.so" + (f".{major}" if root == WHEEL else ""), "")
        version = major * (10000 if major >= 9 else 1000) + minor * 100 + 1
        source = f"""long cudnnGetVersion() {{ return {version}; }}
                     long cudnnGetCudartVersion() {{ return {cuda}010; }}"""
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True
        )

    def configure(self, *settings: str) -> subprocess.CompletedProcess[str]:
        """Forgets the earlier choices, and keeps what CMake learnt about the compiler."""
        tools = ROOT / ".env" / "build" / "bin"
        variables = {
            "PATH": os.pathsep.join([str(self.folder / "bin"), str(tools), os.environ["PATH"]]),
            "PYTHONPATH": str(self.folder / "site"),
            "CONDA_PREFIX": str(self.folder / "conda"),
        }
        command = [tools / "cmake", "-GNinja", "-Bbuild", "-UcuDNN_*", "-U*CUDA*", f"-DRAMET={ROOT}"]
        command += ["-DCMAKE_CXX_COMPILER_WORKS=ON", *(f"-D{each}" for each in settings)]
        (self.folder / "build" / "chosen").unlink(missing_ok=True)
        return subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)

    def chosen(self, *settings: str) -> list[str]:
        done = self.configure("RAMET_CUDA=ON", *settings)
        assert done.returncode == 0, done.stderr
        return (self.folder / "build" / "chosen").read_text().split("\n")

    def cudnn_root(self, *settings: str) -> str:
        """The root of cuDNN's library, which must be that of the header that a compiler finds first."""
        headers, library, _ = self.chosen(*settings)
        root = Path(library).parent.parent
        copies = (Path(folder, "cudnn_version.h") for folder in headers.split(";"))
        assert next(filter(Path.exists, copies)).resolve().parent.parent == root
        return str(root.relative_to(self.folder))

    def refusal(self, *settings: str) -> str:
        """Why the back end is left out, which stops only a build that requires it."""
        assert self.configure("RAMET_CUDA=ON", *settings).returncode != 0
        done = self.configure(*settings)
        assert done.returncode == 0 and not (self.folder / "build" / "chosen").exists()
        return done.stderr


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve())


def test_cudnn_is_the_newest_copy_with_its_own_headers(machine):
    machine.install_cudnn("system", 8, 9)
    machine.install_cudnn(WHEEL, 9, 12)
    assert machine.cudnn_root() == WHEEL
    machine.install_cudnn("toolkit", 9, 9)
    assert machine.cudnn_root() == WHEEL
    machine.install_cudnn("conda", 9, 20)
    assert machine.cudnn_root() == "conda"

    machine.install_cudnn("mine", 9, 8)
    mine = machine.folder / "mine"
    assert machine.cudnn_root(f"cuDNN_ROOT={mine}") == "mine"
    assert (
        machine.cudnn_root(f"cuDNN_INCLUDE_DIR={mine}/include", f"cuDNN_LIBRARY={mine}/lib/libcudnn.so")
        == "mine"
    )
    # A build folder may remember the headers of one copy with the library of another.
    mixed = [f"cuDNN_INCLUDE_DIR={mine}/include", f"cuDNN_LIBRARY={machine.folder}/system/lib/libcudnn.so"]
    assert machine.cudnn_root(*mixed) == "conda"


def test_a_cudnn_for_another_cuda_is_refused(machine):
    machine.install_cudnn(WHEEL, 9, 20, cuda=12)
    assert_mentions(machine.refusal(), f"{WHEEL}/lib/libcudnn.so.9", "built for CUDA 12", "cuDNN_ROOT")
    machine.install_cudnn("system", 9, 10)
    assert machine.cudnn_root() == "system"


def test_only_architectures_that_nvcc_knows_are_compiled(machine):
    machine.install_cudnn("toolkit", 9, 19)
    assert machine.chosen()[2] == "75-real;80-real;90-real;100-real;120"
    for gpus, expected in [
        ([], "90"),
        (["8.6", "8.6", "9.0"], "86;90"),
        (["7.0", "10.7", "13.0"], "103;120"),
    ]:
        machine.program("nvidia-smi", gpus)
        assert machine.chosen("RAMET_CUDA_LOCAL=ON")[2] == expected
    machine.program("nvidia-smi", ["6.1"])
    assert_mentions(machine.refusal("RAMET_CUDA_LOCAL=ON"), "architecture 61", "too old", "CUDAARCHS")
    machine.program("nvcc", [f"compute_{each}" for each in (50, 75, 80, 86, 90)])
    assert machine.chosen()[2] == "75-real;80-real;90"
