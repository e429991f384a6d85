"""The event files, as TensorBoard's own readers see them, and the timings."""

import json
import shutil
import subprocess
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from runs import flip_last_byte, last, metrics, write_config


@pytest.fixture
def run(tmp_path):
    write_config(
        tmp_path,
        data={"validation": 0.2},
        schedule={"type": "cosine", "warmup_steps": 4},
        train={"steps": 300, "log_every": 4, "eval_every": 50},
        checkpoint={"every_steps": 130},
    )
    return tmp_path / "run"


def logged(run) -> dict[str, list]:
    """What TensorBoard should show: for each tag, the steps with their values in float32."""
    sources = {"lr": ("train", "lr"), "epoch": ("train", "epoch")}
    sources |= {f"{k}/{split}": (split, k) for k in ("loss", "accuracy") for split in ("train", "validation")}
    scalars = {
        tag: [(line["step"], float(np.float32(line[key]))) for line in metrics(run, split)]
        for tag, (split, key) in sources.items()
    }
    for line in timings(run):
        if "samples_per_s" in line:
            rate = float(np.float32(line["samples_per_s"]))
            scalars.setdefault(f"samples_per_s/{line['split']}", []).append((line["step"], rate))
    return {tag: values for tag, values in scalars.items() if values}


def timings(run) -> list[dict]:
    return [json.loads(line) for line in (run / "timing.jsonl").read_text().splitlines()]


def event_files(run):
    return sorted(run.glob("events.out.tfevents.*"))


def assert_tensorboard_shows_the_log(run):
    reader = event_accumulator.EventAccumulator(str(run)).Reload()
    shown = {tag: [(e.step, e.value) for e in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]}
    assert shown == logged(run)
    # Other tools read the records as they are, and know nothing of restarts.
    stored = {}
    for file in event_files(run):
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                stored.setdefault(value.tag, []).append((event.step, value.simple_value))
    assert stored == shown


def test_tensorboard_reads_every_scalar(ramet, run):
    started = time.time()
    ramet("train", "net.json")
    assert_tensorboard_shows_the_log(run)
    events = event_accumulator.EventAccumulator(str(run)).Reload().Scalars("samples_per_s/train")
    assert [event.step for event in events] == list(range(4, 301, 4))
    assert all(started <= event.wall_time <= time.time() for event in events)
    assert 0 < sum(line["seconds"] for line in timings(run)) < time.time() - started


def test_stops_leave_each_step_once(ramet, run):
    for step in (0, 6, 200):
        ramet("train", "net.json", "--resume", "--stop-after", step)
    ramet("train", "net.json", "--resume")
    assert_tensorboard_shows_the_log(run)
    # Steps 5 and 6 were trained by the process before the one that logged step 8.
    samples = [line["seconds"] * line["samples_per_s"] for line in timings(run)[:3]]
    assert samples == pytest.approx([32, 16, 32])


def test_a_kill_leaves_each_step_once_also_in_a_running_tensorboard(ramet, run):
    endless = ("--set", "train.steps=1e9", "--set", "train.eval_every=1e9")
    endless += ("--set", "checkpoint.every_steps=1e9")
    ramet("train", "net.json", *endless, "--stop-after", 12)
    command = ramet.command("train", "net.json", *endless, "--resume")
    with subprocess.Popen(command, cwd=ramet.folder, stderr=subprocess.PIPE) as process:
        seen = any(line.startswith(b"step 60/") for line in process.stderr)
        process.kill()
    assert seen
    torn = event_files(run)[-1]
    torn.write_bytes(torn.read_bytes()[:-7])
    running = plugin_event_accumulator.EventAccumulator(str(run), size_guidance={"tensors": 0}).Reload()
    assert running.Tensors("loss/train")[-1].step >= 56

    ramet("train", "net.json", *endless, "--resume", "--stop-after", 24)
    assert_tensorboard_shows_the_log(run)
    assert [event.step for event in running.Reload().Tensors("loss/train")] == [4, 8, 12, 16, 20, 24]


def test_going_back_past_a_damaged_checkpoint_drops_its_steps(ramet, run):
    ramet("train", "net.json", "--stop-after", 140)
    ramet("train", "net.json", "--resume", "--stop-after", 148)
    for step in (140, 148):
        flip_last_byte(run / f"checkpoints/step-{step:08}" / last(run).name)
    assert "from step 130" in ramet("train", "net.json", "--resume").stderr
    assert_tensorboard_shows_the_log(run)


def test_a_new_start_drops_the_old_steps_whatever_the_clock_said(ramet, run):
    ramet("train", "net.json")
    event_files(run)[0].rename(run / "events.out.tfevents.9000000000.ramet")
    foreign = run / "events.out.tfevents.1.another-program"
    shutil.copy(event_files(run)[0], foreign)
    content = foreign.read_bytes()
    for folder in run.glob("checkpoints/step-*"):
        shutil.rmtree(folder)

    ramet("train", "net.json", "--stop-after", 8)
    assert foreign.read_bytes() == content
    foreign.unlink()
    assert event_files(run)[-1].name == "events.out.tfevents.9000000001.ramet"
    assert_tensorboard_shows_the_log(run)
    assert not (run / "confusion.json").exists()
