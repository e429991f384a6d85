"""The folders of train/ form layers, as docs/architecture.md lists them."""

import re

from conftest import ROOT

LOWEST_FIRST = ["config", "hugging_face", "hub", "run", "metrics", "types", "architectures", "experiment"]
LOWEST_FIRST += ["tasks", "loop", "serving", "measure", "sweep"]


def test_no_include_runs_back_up():
    assert {file.relative_to(ROOT / "train").parts[0] for file in ROOT.glob("train/*/*.cpp")} == set(
        LOWEST_FIRST
    )
    for file in [*(ROOT / "train").rglob("*.h"), *(ROOT / "train").rglob("*.cpp")]:
        folder = file.relative_to(ROOT / "train").parts[0]
        # The installed headers in train/ itself are the front, which all may include.
        allowed = LOWEST_FIRST[: LOWEST_FIRST.index(folder) + 1] if folder in LOWEST_FIRST else ["config"]
        for included in re.findall(r"#include <ramet/train/(\w+)/", file.read_text()):
            assert included in allowed, f"{file} includes {included}/"
