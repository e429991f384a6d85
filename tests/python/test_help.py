"""What the CLI says about itself: help, examples and completion."""

import re
import shlex
import subprocess

import pytest


def commands(ramet):
    return re.findall(r"^  (\w+) {2,}", ramet("--help").stdout.partition("SUBCOMMANDS")[2], re.MULTILINE)


def test_each_command_has_an_example_that_it_parses(ramet):
    names = commands(ramet)
    assert {"train", "completion"} <= set(names)
    for name in names:
        example = re.search(r"EXAMPLE:\s+ramet ([^>\n]*)", ramet(name, "--help").stdout)[1]
        words = shlex.split(example)
        assert words[0] == name
        # Its files are not there, but a wrong option would point to the help.
        done = subprocess.run(
            ramet.command(*words), cwd=ramet.folder, capture_output=True, text=True, check=False
        )
        assert "--help" not in done.stderr


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("ramet e", ["eval", "export"]),
        ("ramet train net.json --s", ["--stop-after", "--set"]),
        ("ramet export run --dtype f", ["float32", "float16", "f16", "f32"]),
        ("ramet completion z", ["zsh"]),
        ("ramet train n", []),
    ],
)
def test_bash_completes(ramet, line, offers):
    script = ramet("completion", "bash").stdout
    script += f'COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}; _complete_ramet; echo "${{COMPREPLY[@]}}"'
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offers
