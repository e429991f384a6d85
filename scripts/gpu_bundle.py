"""Packs the sources, the libraries that they need and Fashion-MNIST, for a GPU machine that is offline.

That machine needs a C++ compiler, the CUDA Toolkit, cuDNN, CMake, Ninja and Python. Unpack the bundle there
and run scripts/gpu_check.py. `make gpu-bundle` calls this.
"""

import argparse
import hashlib
import io
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LIMIT_MIB = 64
LIBRARIES = "libraries.tar.xz"
# Tools that the machine has, and what only MPI, the simulator and the op benchmarks need.
LEFT_OUT = {"cmake", "ninja", "ccache", "openmpi", "libboost-devel", "benchmark"}
UNNEEDED_FILE = re.compile(r"share/(doc|man|info|locale)/|lib/pkgconfig/")

Package = dict[str, Any]


def needed_packages(environment_file: Path, prefix: Path) -> list[Package]:
    """Conda's records of the packages that the file lists, and of all that those depend on."""
    records = (json.loads(path.read_text(encoding="utf-8")) for path in prefix.glob("conda-meta/*.json"))
    installed = {record["name"]: record for record in records}
    listed = environment_file.read_text(encoding="utf-8").partition("dependencies:")[2]
    pending = sorted(set(re.findall(r"^\s*- ([\w.-]+)", listed, re.MULTILINE)) - LEFT_OUT)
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


def add_movable(archive: tarfile.TarFile, prefix: Path, name: str) -> None:
    """Some CMake packages name the folder that they were installed in; the copy finds it from its own."""
    path = prefix / name
    if path.suffix != ".cmake" or path.is_symlink():
        archive.add(path, name, recursive=False)
        return
    relative = "${CMAKE_CURRENT_LIST_DIR}/" + os.path.relpath(prefix, path.parent)
    content = path.read_bytes().replace(bytes(prefix), relative.encode())
    entry = archive.gettarinfo(path, name)
    entry.size = len(content)
    archive.addfile(entry, io.BytesIO(content))


def pack_libraries(packages: list[Package], prefix: Path, cache: Path) -> Path:
    """Compressing takes a minute, so the archive is kept for as long as the packages are the same."""
    builds = [f"{package['name']} {package['version']} {package['build']}" for package in packages]
    key = hashlib.sha256("\n".join([*builds, UNNEEDED_FILE.pattern]).encode()).hexdigest()[:12]
    path = cache / f"{key}-{LIBRARIES}"
    if not path.exists():
        print(f"Compressing {len(packages)} packages", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        with tarfile.open(partial, "w:xz") as archive:
            for name in (name for package in packages for name in package["files"]):
                if not UNNEEDED_FILE.match(name):
                    add_movable(archive, prefix, name)
        partial.rename(path)
    return path


def source_files() -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [name for name in names.split("\0") if (ROOT / name).is_file() and not name.endswith(".tar")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .tar file to write")
    parser.add_argument("--data", type=Path, default=ROOT / "datasets" / "fashion-mnist")
    arguments = parser.parse_args()

    data = sorted(arguments.data.glob("*-ubyte.gz"))
    if not data:
        sys.exit(f"error: {arguments.data} does not hold Fashion-MNIST; scripts/fashion-mnist.sh gets it")
    prefix = (ROOT / ".env" / "build").resolve()
    libraries = pack_libraries(needed_packages(ROOT / "environment.yml", prefix), prefix, ROOT / "build")

    contents = {name: ROOT / name for name in source_files()}
    contents |= {f"datasets/fashion-mnist/{path.name}": path for path in data}
    contents[LIBRARIES] = libraries
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(arguments.output, "w", format=tarfile.GNU_FORMAT, dereference=True) as bundle:
        for name, path in contents.items():
            bundle.add(path, f"ramet/{name}")

    size = arguments.output.stat().st_size / 2**20
    print(f"{arguments.output}: {size:.1f} MiB")
    if size > LIMIT_MIB:
        sys.exit(f"error: the bundle is meant to stay under {LIMIT_MIB} MiB")


if __name__ == "__main__":
    main()
