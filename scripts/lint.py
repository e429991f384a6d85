"""Runs the formatters and linters on the project's files, or on those given. `make lint` calls it."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import private_names
import tidy

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent


def project_files(paths: list[str]) -> list[Path]:
    """The files at or under `paths` that git does not ignore, relative to the root."""
    for path in paths:
        if not Path(path).exists():
            sys.exit(f"{path}: no such file or folder")
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths]
    names = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split("\0")
    return sorted({Path(name) for name in names if Path(name).is_file()})


def is_shell(file: Path) -> bool:
    with file.open("rb") as stream:
        first_line = stream.readline(100).rstrip()
    return file.suffix == ".sh" or (first_line.startswith(b"#!") and first_line.endswith(b"sh"))


def run(tool: str, files: list[Path]) -> bool:
    if not files:
        return True
    print(f"{tool}: {len(files)} files", flush=True)
    name, *options = tool.split()
    return subprocess.run([str(TOOLS / name), *options, *map(str, files)], check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", help="files or folders, relative to the repository's root")
    parser.add_argument("--format", action="store_true", help="rewrite the files instead of checking them")
    parser.add_argument("--jobs", type=int, default=1, help="how many clang-tidy processes to run at once")
    arguments = parser.parse_args()

    os.chdir(ROOT)
    files = project_files(arguments.paths)
    cpp = [file for file in files if file.suffix in {".h", ".cpp", ".cuh", ".cu"}]
    python = [file for file in files if file.suffix == ".py"]

    if arguments.format:
        passed = [
            run("clang-format -i", cpp),
            run("ruff check --quiet --select I --fix", python),
            run("ruff format --quiet", python),
        ]
    else:
        passed = [
            run("clang-format --dry-run --Werror", cpp),
            run("ruff format --quiet --diff", python),
            run("ruff check --quiet", python),
            run("mypy --no-error-summary", [file for file in python if file.parts[0] != "tests"]),
            run("shellcheck", [file for file in files if is_shell(file)]),
            private_names.check(cpp),
            not cpp or tidy.Tidy(ROOT, TOOLS / "clang-tidy").check(cpp, arguments.jobs),
        ]
    if not all(passed):
        print("Some checks failed. `make format` mends the formatting.", file=sys.stderr)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
