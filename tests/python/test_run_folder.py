"""Run folders that others delete, copy or read while a trainer is at work."""

import json
import shutil
import signal
import subprocess

import pytest

from conftest import BUILD, TIMEOUT_SECONDS, environment
from live_runs import ENDLESS, assert_equals_unbroken, running, training, wait_until
from replicas import write_run
from runs import assert_mentions, flip_last_byte, last, layer, linear, saved_steps, write_config
from user_data import write_net


@pytest.fixture
def run(tmp_path):
    write_run(tmp_path)
    return tmp_path / "run"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("devices", ["cpu", "cpu:0-1"])
def test_a_trainer_whose_folder_is_deleted_and_reused_saves_elsewhere(ramet, run, tmp_path, devices):
    settings = ("--devices", devices, "--set", 'checkpoint={"every_steps": 2, "keep": 1}')
    with training(ramet, *settings) as first:
        first.send_signal(signal.SIGSTOP)
        wait_until(lambda: shutil.rmtree(run, ignore_errors=True) or not run.exists(), first)
        ramet("train", "net.json", "--set", "seed=7")
        second = contents(run)
        first.send_signal(signal.SIGCONT)
        _, errors = first.communicate(timeout=TIMEOUT_SECONDS)
    assert first.returncode == 1
    assert_mentions(errors, "deleted or moved", "--resume --output run-rescued")
    assert contents(run) == second

    rescued = tmp_path / "run-rescued"
    (step,) = saved_steps(rescued)
    assert step >= 12
    end = (*ENDLESS, *settings, "--stop-after", step + 3)
    ramet("train", "net.json", "--resume", "--output", rescued, *end)
    ramet("train", "net.json", "--output", "unbroken", *end)
    assert last(rescued).read_bytes() == last(tmp_path / "unbroken").read_bytes()


@pytest.fixture
def copied(ramet, run, tmp_path):
    """Step 13 as `last` and step 10 as `best`, as a copy that follows links and skips step-* has them."""
    ramet("train", "net.json", "--output", "first", "--stop-after", 13)
    shutil.copytree(tmp_path / "first", run, ignore=shutil.ignore_patterns("step-*"))
    return run


def test_last_and_best_as_folders_are_checkpoints(ramet, copied):
    assert ramet.json("eval", "run")["step"] == 13
    assert ramet.json("eval", "run", "--best")["step"] == 10
    assert_mentions(ramet("train", "net.json", status=2).stderr, "--resume")
    assert "warning" not in ramet("train", "net.json", "--resume").stderr
    assert saved_steps(copied) == [10, 13, 20]
    assert_equals_unbroken(ramet, copied)


@pytest.mark.parametrize("name", ["model.safetensors", "state.json"])
def test_a_damaged_copy_is_set_aside(ramet, copied, name):
    flip_last_byte(last(copied, name))
    assert_mentions(ramet("train", "net.json", "--resume").stderr, "last is damaged", "from step 10")
    assert (copied / "checkpoints/damaged-last" / name).exists()
    assert_equals_unbroken(ramet, copied)


def test_a_file_system_without_symbolic_links(ramet, run, tmp_path):
    no_links = {
        "env": environment(
            LD_PRELOAD=BUILD / "tests/lib/libno_symlinks.so", ASAN_OPTIONS="verify_asan_link_order=0"
        )
    }
    ramet("train", "net.json", "--stop-after", 10, **no_links)
    ramet("train", "net.json", "--resume", "--stop-after", 13, **no_links)
    assert (run / "checkpoints/last").read_text() == "step-00000013\n"
    for command in ("eval", "inspect"):
        assert ramet.json(command, "run/checkpoints/best")["step"] == 10
    ramet("report", "run/checkpoints/best", "-o", "best.html")
    ramet("check", "net.json", "--set", "init.weights=run/checkpoints/best")
    ramet("train", "net.json", "--resume")
    assert_equals_unbroken(ramet, run)


def test_readers_take_the_newer_checkpoint_while_a_trainer_prunes(ramet, run):
    every_step = ("--set", 'checkpoint={"every_steps": 1, "keep": 1}', "--threads", 1)
    with running(ramet, "train", "net.json", *ENDLESS, *every_step, stderr=subprocess.DEVNULL) as trainer:
        wait_until((run / "checkpoints/best").exists, trainer)
        for _ in range(10):
            for source in (["run"], ["run/checkpoints/last"], ["run", "--best"]):
                done = ramet("export", *source, "-o", "out.safetensors", "--json")
                assert json.loads(done.stdout)["step"] > 0
                assert "warning" not in done.stderr


def test_a_checkpoint_is_no_run_folder_and_an_export_spares_the_data(ramet, tmp_path):
    write_config(tmp_path)
    ramet("train", "net.json")
    shutil.copytree(last(tmp_path / "run").parent, tmp_path / "copy")
    assert_mentions(ramet("train", "net.json", "-o", "copy", "--resume", status=2).stderr, "one checkpoint")
    assert_mentions(ramet("export", "run", "-o", "y.npy", status=2).stderr, "the run's data")


@pytest.mark.parametrize(("output", "warns"), [("corpus/run", True), ("corpus/.run", False), ("run", False)])
def test_a_run_folder_within_its_data_gets_a_warning(ramet, tmp_path, output, warns):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/a.txt").write_text("some text " * 9)
    data = {"type": "text", "train": "corpus/.", "context": 4}
    write_net(tmp_path, data, [layer("embedding", embedding_dim=4), linear(256)])
    assert ("within data.train" in ramet("train", "net.json", "-o", output).stderr) == warns
