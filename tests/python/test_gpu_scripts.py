"""The offline bundle's libraries, and the stages of the GPU check."""

import gzip
import json
import os
import signal
import subprocess
import sys
import tarfile

import pytest

from conftest import ROOT
from runs import assert_mentions

sys.path.append(str(ROOT / "scripts"))
import gpu_bundle
from stage import SkippedError, Stage
from suite import Suite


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


def test_the_bundle_unpacks_without_programs_or_debugging_information(tmp_path, monkeypatch):
    install(tmp_path / "env", "tool", {"bin/tool": ""})
    source = "int main() { return 7; }"
    subprocess.run(
        ["cc", "-g", "-xc", "-", "-o", tmp_path / "env/bin/tool"], input=source, text=True, check=True
    )
    (tmp_path / "env/bin/tool").chmod(0o755)
    packages = [json.loads((tmp_path / "env/conda-meta/tool.json").read_text())]
    libraries = gpu_bundle.pack_libraries(packages, tmp_path / "env", tmp_path)
    (tmp_path / "a-ubyte.gz").write_bytes(gzip.compress(b"pixels"))
    (tmp_path / "there").mkdir()
    gpu_bundle.pack_data(tmp_path / "a-ubyte.gz", tmp_path).rename(tmp_path / "there/a-ubyte.xz")

    monkeypatch.setenv("PATH", "")
    gpu_bundle.unpack(libraries, tmp_path / "there/build")
    gpu_bundle.unpack_data(tmp_path / "there")
    assert gzip.decompress((tmp_path / "there/a-ubyte.gz").read_bytes()) == b"pixels"
    assert subprocess.run([tmp_path / "there/build/bin/tool"]).returncode == 7
    assert b".debug_info" not in (tmp_path / "there/build/bin/tool").read_bytes()


def test_a_bundle_above_the_limit_is_an_error_and_is_not_kept(tmp_path):
    (tmp_path / "large").write_bytes(bytes(2**20))
    with pytest.raises(SystemExit, match=r"the limit is 1; the largest are large \(1.0\)"):
        gpu_bundle.write_bundle(tmp_path / "bundle.tar", {"large": tmp_path / "large"}, limit_mib=1)
    assert not (tmp_path / "bundle.tar").exists()


STICKY_SUITE = """
import os, sys
names = ["Passes", "Faults", "Suffers", "Crashes", "ComesLast"]
if "--gtest_list_tests" in sys.argv:
    sys.exit(print("Gpu.", *(f"  {name}" for name in names), sep="\\n"))
chosen = [word.split(".")[1] for word in sys.argv if word.startswith("--gtest_filter=")]
faulted = False
for name in chosen or names:
    print(f"[ RUN      ] Gpu.{name}")
    if name == os.environ["CRASHING"]:
        os._exit(134)
    faulted |= name == "Faults"
    print("[  FAILED  ]" if faulted else "[       OK ]", f"Gpu.{name} (0 ms)")
sys.exit(faulted)
"""


def test_what_fails_in_a_suite_is_rerun_alone(tmp_path):
    stage = Stage("demo", tmp_path / "log", 600)
    variables = [{"name": "ENVIRONMENT", "value": ["CRASHING=Crashes"]}]
    command = [sys.executable, "-S", "-c", STICKY_SUITE]
    Suite.from_ctest({"name": "gpu.demo", "command": command, "properties": variables}, tmp_path).check(stage)
    assert [each.verdict for each in stage.outcomes] == ["FAILED", "FAILED"]
    assert stage.outcomes[1].detail == "2 pass alone, 2 fail: Gpu.Faults Gpu.Crashes"


@pytest.fixture
def hanging_check(tmp_path):
    """Starts the GPU check where CMake says something and hangs, with a child that ignores SIGTERM."""
    scripts = tmp_path / "scripts"
    scripts.mkdir()
    for file in (ROOT / "scripts").glob("*.py"):
        (scripts / file.name).write_bytes(file.read_bytes())
    cmake = tmp_path / ".env/build/bin/cmake"
    cmake.parent.mkdir(parents=True)
    cmake.write_text(
        f"#!/bin/sh\nexec 3> {tmp_path}/alive\n(trap '' TERM; echo last words; sleep 900) &\nwait\n"
    )
    cmake.chmod(0o755)
    os.mkfifo(tmp_path / "alive")

    def run(*arguments, ending=None):
        command = [sys.executable, scripts / "gpu_check.py", *arguments]
        variables = os.environ | {"TMPDIR": str(tmp_path)}
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as check,
            (tmp_path / "alive").open() as alive,
        ):
            assert "last words\n" in check.stdout
            if ending:
                check.send_signal(ending)
            rest = check.stdout.read()
            assert alive.read() == ""  # It ends when the last process that holds it does.
        assert "last words" in (tmp_path / "build-gpu/logs/devices.log").read_text()
        return check.returncode, rest

    return run


def test_a_killed_check_keeps_its_output_and_leaves_no_process(hanging_check):
    assert hanging_check(ending=signal.SIGKILL)[0] == -signal.SIGKILL


@pytest.mark.parametrize(("arguments", "ending"), [(["--deadline=3"], None), ([], signal.SIGTERM)])
def test_all_stages_share_one_end_and_the_table_says_what_is_left(hanging_check, arguments, ending):
    status, table = hanging_check(*arguments, ending=ending)
    assert status == 1
    assert_mentions(table, "no time", "0 failed", "left: devices graph tests replicas train sanitizer\n")
