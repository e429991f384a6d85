"""Packs the sources, the libraries that they need and Fashion-MNIST, for a GPU machine that is offline.

That machine needs a C++ compiler, the CUDA Toolkit, cuDNN, CMake, Ninja and Python. Unpack the bundle there
and run scripts/gpu_check.py, which expands the rest with Python's `lzma`. `make gpu-bundle` calls this.
With --built, it also has the compiled programs, and the machine needs only Python and NVIDIA's libraries.
"""

import argparse
import gzip
import hashlib
import io
import json
import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "datasets" / "fashion-mnist"
# An upload of 64 MiB must have room for the working tree too.
LIMIT_MIB = 60
LIBRARIES = "libraries.tar.xz"
PROGRAMS = "programs.tar.xz"
SUITES = "suites.json"
LIST_SUITES = ["-L", "^gpu$", "--show-only=json-v1"]
# Tools that the machine has, and what only MPI, downloads, the simulator and the op benchmarks need.
LEFT_OUT = {"cmake", "ninja", "ccache", "openmpi", "libcurl", "openssl", "libboost-devel", "benchmark"}
LEFT_OUT |= {"libparquet"}  # With all that Arrow needs, it would fill half of the bundle.
UNNEEDED_FILE = re.compile(r"share/(doc|man|info|locale)/|lib/pkgconfig/")
# The first filter makes the calls in x86 code repeat.
CODE_FILTERS = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 6}]

Package = dict[str, Any]


def needed_packages(environment_file: Path, prefix: Path) -> list[Package]:
    """Conda's records of the packages that the file lists, and of all that those depend on."""
    records = (json.loads(path.read_text(encoding="utf-8")) for path in prefix.glob("conda-meta/*.json"))
    installed = {record["name"]: record for record in records}
    listed = environment_file.read_text(encoding="utf-8").partition("dependencies:")[2]
    pending = sorted(set(re.findall(r"^\s*- ([\w.-]+)", listed, re.MULTILINE)) - LEFT_OUT)
    # Where another package has brought it along, CMake links it in place of the C library's iconv.
    pending += installed.keys() & {"libiconv"}
    needed: dict[str, Package] = {}
    while pending:
        name = pending.pop()
        if name in needed or name.startswith("__"):  # Such a name stands for a part of the system.
            continue
        if name not in installed:
            sys.exit(f"error: {name} is not installed in {prefix}; run `make env-build`")
        needed[name] = installed[name]
        pending += [requirement.split()[0] for requirement in installed[name]["depends"]]
    return [needed[name] for name in sorted(needed)]


def stripped(path: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        subprocess.run(["strip", "--strip-unneeded", "-o", copy, path], check=True)
        return copy.read_bytes()


def add_file(archive: tarfile.TarFile, prefix: Path, name: str) -> None:
    path = prefix / name
    entry = archive.gettarinfo(path, name)
    if not entry.isfile():
        archive.addfile(entry)
        return
    content = path.read_bytes()
    if content.startswith(b"\x7fELF"):
        content = stripped(path)  # Most of the C++ runtime is debugging information.
    elif path.suffix == ".cmake":
        # Some CMake packages name the folder that they were installed in; the copy finds it from its own.
        relative = "${CMAKE_CURRENT_LIST_DIR}/" + os.path.relpath(prefix, path.parent)
        content = content.replace(bytes(prefix), relative.encode())
    entry.size = len(content)
    archive.addfile(entry, io.BytesIO(content))


def pack_libraries(packages: list[Package], prefix: Path, cache: Path) -> Path:
    """Compressing takes a minute, so the archive is kept for as long as the packages are the same."""
    builds = [f"{package['name']} {package['version']} {package['build']}" for package in packages]
    key = hashlib.sha256("\n".join([*builds, UNNEEDED_FILE.pattern, "stripped"]).encode()).hexdigest()[:12]
    path = cache / f"{key}-{LIBRARIES}"
    if not path.exists():
        print(f"Compressing {len(packages)} packages", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        with (
            lzma.open(partial, "w", filters=CODE_FILTERS) as file,
            tarfile.open(fileobj=file, mode="w") as archive,
        ):
            for name in (name for package in packages for name in package["files"]):
                if not UNNEEDED_FILE.match(name):
                    add_file(archive, prefix, name)
        partial.rename(path)
    return path


def pack_programs(build: Path, ctest: Path) -> Path:
    """The product and the GPU's suites, with ctest's list of those, in which paths start at `build`."""
    command = [str(ctest), "--test-dir", str(build), *LIST_SUITES]
    listing = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    suites = json.loads(listing.replace(f"{build}/", ""))["tests"]
    if not suites or not all("command" in suite for suite in suites):
        sys.exit(f"error: {build} lacks the GPU's suites; build ramet_gpu_tests with RAMET_TEST_ON_GPU=ON")
    (build / SUITES).write_text(json.dumps({"tests": suites}), encoding="utf-8")
    names = {SUITES, "bin/ramet", *(suite["command"][0] for suite in suites)}
    names |= {f"lib/{path.name}" for path in build.glob("lib/*.so*")}
    with tarfile.open(build / PROGRAMS, "w:xz", preset=1) as archive:
        for name in sorted(names):
            add_file(archive, build, name)
    return build / PROGRAMS


def unpack(path: Path, prefix: Path) -> None:
    partial = prefix.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    with tarfile.open(path) as archive:
        archive.extraction_filter = lambda member, _: member  # The archive is the project's own.
        archive.extractall(partial)
    partial.rename(prefix)


def pack_data(path: Path, cache: Path) -> Path:
    """A gzip file, compressed again as a seventh smaller."""
    content = path.read_bytes()
    packed = cache / f"{hashlib.sha256(content).hexdigest()[:12]}-{path.stem}.xz"
    if not packed.exists():
        write_whole(packed, lzma.compress(gzip.decompress(content)))
    return packed


def unpack_data(folder: Path) -> None:
    for packed in folder.glob("*-ubyte.xz"):
        if not packed.with_suffix(".gz").exists():
            write_whole(packed.with_suffix(".gz"), gzip.compress(lzma.decompress(packed.read_bytes()), 1))


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.rename(path)


def write_bundle(output: Path, contents: dict[str, Path], limit_mib: float = LIMIT_MIB) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(output, "w", format=tarfile.GNU_FORMAT, dereference=True) as bundle:
        for name, path in contents.items():
            bundle.add(path, f"ramet/{name}")
    size = output.stat().st_size / 2**20
    if size > limit_mib:
        output.unlink()
        sizes = sorted(((path.stat().st_size / 2**20, name) for name, path in contents.items()), reverse=True)
        largest = ", ".join(f"{name} ({mib:.1f})" for mib, name in sizes[:5])
        sys.exit(
            f"error: the bundle has {size:.1f} MiB, and the limit is {limit_mib}; the largest are {largest}"
        )
    print(f"{output}: {size:.1f} MiB of at most {limit_mib}")


def source_files() -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [name for name in names.split("\0") if (ROOT / name).is_file() and not name.endswith(".tar")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .tar file to write")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--built", type=Path, help="a build folder whose programs the machine is to run")
    arguments = parser.parse_args()

    data = sorted(arguments.data.glob("*-ubyte.gz"))
    if not data:
        sys.exit(f"error: {arguments.data} does not hold Fashion-MNIST; scripts/fashion-mnist.sh gets it")
    prefix = (ROOT / ".env" / "build").resolve()
    libraries = pack_libraries(needed_packages(ROOT / "environment.yml", prefix), prefix, ROOT / "build")

    contents = {name: ROOT / name for name in source_files()}
    contents |= {f"datasets/fashion-mnist/{path.stem}.xz": pack_data(path, ROOT / "build") for path in data}
    if arguments.built:
        contents[PROGRAMS] = pack_programs(arguments.built.resolve(), prefix / "bin" / "ctest")
    write_bundle(arguments.output, contents | {LIBRARIES: libraries})


if __name__ == "__main__":
    main()
