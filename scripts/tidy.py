"""Runs clang-tidy, and skips a source that has passed before with the same content and settings.

A pass is an empty file in the user's cache, named by a hash that does not depend on where the checkout is.
Most of a check goes into headers, so sources are read in the build's units, and alone only if theirs fails.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

# The compiler's warnings are the build's business. One Highway target is enough to read a kernel.
OPTIONS = ["--quiet", "--extra-arg=-w", "--extra-arg=-DHWY_COMPILE_ONLY_STATIC"]
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)

# A source with this header includes itself again, so it is read alone.
HIGHWAY = "hwy/foreach_target.h"
ONLY_FOR_GCC = " -mstringop-strategy=libcall"
PRECOMPILED = re.compile(r' -Winvalid-pch -include ("[^"]*cmake_pch\.hxx"|\S*cmake_pch\.hxx)')


@functools.cache
def included_names(file: Path) -> list[str]:
    """Conditions are not evaluated: a name too many only costs a repeated check."""
    return INCLUDE.findall(file.read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Source:
    path: Path
    command: str
    unit: str

    @functools.cached_property
    def files(self) -> set[Path]:
        """The source and the project's headers that it reaches. Libraries come through -isystem, not -I."""
        words = shlex.split(self.command)
        folders = [Path(word[2:]) for word in words if word.startswith("-I")]
        found = {self.path, *(Path(name).resolve() for flag, name in pairwise(words) if flag == "-include")}
        pending = list(found)
        while pending:
            file = pending.pop()
            for name in included_names(file):
                candidates = (folder / name for folder in [file.parent, *folders])
                header = next((path.resolve() for path in candidates if path.is_file()), None)
                if header and header not in found:
                    found.add(header)
                    pending.append(header)
        return found


def sources_of(entry: dict[str, str]) -> list[dict[str, str]]:
    """An entry of the compilation database for each source of a unit, as cmake/RametUnity.cmake writes it."""
    unit = Path(entry["file"])
    is_unit = "units" in unit.relative_to(entry["directory"], walk_up=True).parts
    names = included_names(unit) if is_unit else [unit.name]
    files = [str((unit.parent / name).resolve()) for name in names if name != HIGHWAY]
    return [
        entry
        | {"file": file, "command": entry["command"].replace(str(unit), file)}
        | {"output": file if HIGHWAY in names else str(unit)}
        for file in files
    ]


def version_of(program: str | Path) -> str:
    """Only the first two lines: clang-tidy goes on to name the machine's processor."""
    output = subprocess.run([program, "--version"], check=True, capture_output=True, text=True).stdout
    return " ".join(output.splitlines()[:2])


class Tidy:
    def __init__(self, root: Path, program: Path) -> None:
        self.root = root
        self.program = program
        self.cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ramet" / "clang-tidy"
        database = json.loads((root / "build" / "compile_commands.json").read_text(encoding="utf-8"))
        # Kernels are read as the simulator compiles them. clang-tidy would try nvcc's command as well.
        database = [
            source for entry in database if " -x cu " not in entry["command"] for source in sources_of(entry)
        ]
        # clang cannot read GCC's precompiled headers, so it gets the headers that they are made from.
        self.preludes = {
            Path(entry["file"]).resolve(): included_names(Path(found[1].strip('"')))
            for entry in database
            if (found := PRECOMPILED.search(entry["command"]))
        }
        database = [
            entry | {"command": PRECOMPILED.sub("", entry["command"]).replace(ONLY_FOR_GCC, "")}
            for entry in database
            if "cmake_pch" not in entry["file"]
        ]
        self.database_folder = root / "build" / "tidy"
        self.database_folder.mkdir(exist_ok=True)
        (self.database_folder / "compile_commands.json").write_text(json.dumps(database), encoding="utf-8")
        left_out = (root / "build" / "left_out.txt").read_text(encoding="utf-8")
        self.left_out = [root / name for name in left_out.split()]
        self.sources = [
            Source(Path(entry["file"]).resolve(), entry["command"], entry["output"]) for entry in database
        ]
        compiler = shlex.split(self.sources[0].command)[0]
        self.settings = [version_of(program), version_of(compiler), *OPTIONS]

    def key(self, source: Source) -> str:
        configs = {
            folder / ".clang-tidy" for folder in source.path.parents if folder.is_relative_to(self.root)
        }
        files = sorted(source.files | {config for config in configs if config.is_file()})
        contents = [f"{file}\0{file.read_text(encoding='utf-8')}" for file in files]
        text = "\0".join([*self.settings, source.command.partition(" -o ")[0], *contents])
        return hashlib.sha256(text.replace(str(self.root), "").encode()).hexdigest()

    def check(self, files: list[Path], jobs: int) -> bool:
        """Checks the sources among `files`, and the headers through every source that includes them."""
        wanted = {(self.root / file).resolve() for file in files}
        sources = [source for source in self.sources if source.files & wanted]
        unreached = wanted.difference(*(source.files for source in sources))
        optional = {file for file in unreached if any(map(file.is_relative_to, self.left_out))}
        if optional:
            print(f"clang-tidy: skipping {len(optional)} files of parts that this build leaves out")
        unreached -= optional
        for file in sorted(unreached):
            print(f"{file.relative_to(self.root)}: no target compiles this file, so it cannot be checked")

        passes = {source: self.cache / self.key(source) for source in sources}
        pending = [source for source in sources if not passes[source].exists()]
        print(
            f"clang-tidy: {len(sources)} files, {len(sources) - len(pending)} of them unchanged", flush=True
        )
        batches = [list(batch) for _, batch in groupby(pending, lambda source: source.unit)]
        with ThreadPoolExecutor(jobs) as pool:
            results = list(pool.map(lambda batch: self.run(batch, passes), batches))
        return all(results) and not unreached

    def run(self, batch: list[Source], passes: dict[Source, Path]) -> bool:
        *others, main = batch
        command = [str(self.program), "-p", str(self.database_folder), *OPTIONS, str(main.path)]
        included = [*self.preludes.get(main.path, []), *(source.path for source in others)]
        command += [f"--extra-arg=--include={name}" for name in included]
        result = subprocess.run(command, check=False, capture_output=True, text=True, errors="replace")
        if result.returncode != 0 and others:
            named = [source for source in batch if f"{source.path}:" in result.stdout] or batch
            rest = [source for source in batch if source not in named]
            parts = [*([source] for source in named), *([rest] if rest else [])]
            return sum(not self.run(part, passes) for part in parts) == 0
        if result.returncode != 0:
            # Headers are reached through the links under build/include; show the files themselves.
            report = re.sub(r"/build/include/\w+/ramet/", "/", result.stdout or result.stderr)
            print(report.replace(f"{self.root}/", ""), end="", flush=True)
            return False
        with contextlib.suppress(OSError):  # Without a cache, linting is only slower.
            self.cache.mkdir(parents=True, exist_ok=True)
            for source in batch:
                passes[source].touch()
        return True
