"""Finds a private name that two sources of one folder both declare.

The build joins such sources, where the two would clash or, worse, become overloads of each other.
"""

import re
from collections import defaultdict
from pathlib import Path

ANONYMOUS_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
# Each declaration starts in the first column. Names in capitals are macros, and equal aliases may repeat.
DECLARED_NAME = re.compile(
    r"^(?!namespace|using )(?=\w).*?\b(?![A-Z_]+\()(\w+)(?:\(|\[|;|\{| =| \{| : | final)", re.MULTILINE
)
ALIAS = re.compile(r"^using (\w+) = (.*)", re.MULTILINE)
COMPILED_ALONE = re.compile(r"^int main\(", re.MULTILINE)
# These sources are joined only with each other.
HIGHWAY = "#include <hwy/foreach_target.h>"


def check(files: list[Path]) -> bool:
    """Checks the folders of the sources among `files`, but not those of tests, with their many programs."""
    owners: dict[tuple[Path, bool, str], list[str]] = defaultdict(list)
    meanings: dict[tuple[Path, bool, str], set[str]] = defaultdict(set)
    for folder in sorted(
        {file.parent for file in files if file.suffix == ".cpp" and file.parts[0] != "tests"}
    ):
        for source in sorted(folder.glob("*.cpp")):
            text = source.read_text(encoding="utf-8")
            if COMPILED_ALONE.search(text):
                continue
            private = "".join(ANONYMOUS_NAMESPACE.findall(text))
            names = dict.fromkeys(DECLARED_NAME.findall(private), source.name) | dict(ALIAS.findall(private))
            for name, meaning in names.items():
                owners[folder, HIGHWAY in text, name].append(source.name)
                meanings[folder, HIGHWAY in text, name].add(meaning)
    clashes = sorted((key, sources) for key, sources in owners.items() if len(meanings[key]) > 1)
    for (folder, _, name), sources in clashes:
        print(f"{folder}: {' and '.join(sources)} each have a private `{name}`; share it or rename it")
    return not clashes
