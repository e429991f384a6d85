"""The offline bundle's libraries, and the stages of the GPU check."""

import json
import sys
import tarfile

from conftest import ROOT

sys.path.append(str(ROOT / "scripts"))
import gpu_bundle
from stage import SkippedError, Stage


def install(prefix, name, files, depends=()):
    for file, text in files.items():
        (prefix / file).parent.mkdir(parents=True, exist_ok=True)
        (prefix / file).write_text(text)
    record = {"name": name, "version": "1", "build": "0", "files": list(files), "depends": depends}
    (prefix / "conda-meta").mkdir(exist_ok=True)
    (prefix / "conda-meta" / f"{name}.json").write_text(json.dumps(record))


def test_the_bundle_takes_what_the_libraries_need_and_can_be_moved(tmp_path):
    prefix = tmp_path / "env"
    png = {"lib/cmake/png/png.cmake": f"set(where {prefix}/lib)", "share/man/png.3": ""}
    install(prefix, "libpng", png, ["libzlib >=1", "__glibc >=2.17"])
    install(prefix, "libzlib", {"lib/libz.so": ""})
    install(prefix, "cmake", {"bin/cmake": ""})
    listing = tmp_path / "environment.yml"
    listing.write_text("channels:\n  - conda-forge\ndependencies:\n  - cmake >=3\n  - libpng >=1 # Why.\n")

    packed = gpu_bundle.pack_libraries(gpu_bundle.needed_packages(listing, prefix), prefix, tmp_path)
    with tarfile.open(packed) as archive:
        assert archive.getnames() == ["lib/cmake/png/png.cmake", "lib/libz.so"]
        text = archive.extractfile("lib/cmake/png/png.cmake").read()
    assert text == b"set(where ${CMAKE_CURRENT_LIST_DIR}/../../../lib)"


def test_a_stage_goes_on_past_failures_and_hangs(tmp_path):
    def skip():
        raise SkippedError("no such tool")

    stage = Stage("demo", tmp_path / "log", 600)
    stage.check("fails", stage.run, "sh", "-c", "echo error: why >&2; echo more >&2; exit 3")
    stage.check("missing", stage.run, tmp_path / "nothing")
    stage.check("hangs", lambda: stage.run("sh", "-c", "sleep 900 & sleep 900", seconds=0.1))
    stage.check("skips", skip)
    stage.check("passes", stage.run, "printf", "fine")
    assert [each.verdict for each in stage.outcomes] == ["FAILED", "FAILED", "FAILED", "skipped", "ok"]
    assert stage.outcomes[0].detail == "status 3: error: why"
    assert "more" in stage.log.read_text()


def test_a_stage_starts_nothing_after_its_deadline(tmp_path):
    stage = Stage("demo", tmp_path / "log", 0)
    assert not stage.check("late", stage.run, "touch", tmp_path / "ran")
    assert not (tmp_path / "ran").exists()
