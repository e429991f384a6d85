"""Data that changes under a run ends it with a message and a checkpoint, and is never trained on."""

import os
import struct

import numpy as np
import pytest
from PIL import Image

from conftest import TIMEOUT_SECONDS
from live_runs import assert_goes_on_as_unbroken, training
from runs import assert_mentions, labels, layer, linear, normal, saved_steps, write_config
from user_data import write_net

TRAIN = {"batch_size": 8, "log_every": 4, "eval_every": 10}


def arrays(folder):
    np.save(folder / "held_x.npy", normal(3000, 6, seed=4))
    np.save(folder / "held_y.npy", labels(3, 3000))
    validation = {"inputs": "held_x.npy", "targets": "held_y.npy"}
    write_config(
        folder, inputs=normal(5000, 6), data={"validation": validation}, train=TRAIN | {"eval_every": 100}
    )


def idx(folder):
    (folder / "x.idx").write_bytes(struct.pack(">4B3I", 0, 0, 8, 3, 900, 4, 4) + bytes(range(200)) * 72)
    (folder / "y.idx").write_bytes(struct.pack(">4BI", 0, 0, 8, 1, 900) + bytes(range(3)) * 300)
    data = {"type": "idx", "train": {"inputs": "x.idx", "targets": "y.idx"}}
    write_net(folder, data, [layer("flatten"), linear(3)], train=TRAIN)


def text(folder):
    (folder / "a.txt").write_text("the quick brown fox " * 2000)
    layers = [layer("embedding", embedding_dim=4), linear(256)]
    write_net(folder, {"type": "text", "train": "a.txt", "context": 4}, layers, train=TRAIN)


def cut(file):
    os.truncate(file, 0)


def overwrite(file):
    with file.open("r+b") as stream:
        stream.seek(-64, os.SEEK_END)
        stream.write(bytes(64))


def overwrite_and_keep_the_time(file):
    before = file.stat()
    overwrite(file)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("write", "name", "change", "devices"),
    [
        (arrays, "x.npy", cut, "cpu"),
        (arrays, "x.npy", overwrite_and_keep_the_time, "cpu"),
        (arrays, "y.npy", overwrite, "cpu:0-1"),
        (arrays, "held_x.npy", overwrite, "cpu"),
        (arrays, "held_x.npy", cut, "cpu:0-1"),
        (idx, "x.idx", cut, "cpu"),
        (text, "tokens-*", cut, "cpu"),
        (text, "tokens-*", overwrite, "cpu"),
    ],
)
def test_a_file_that_changes_is_named_and_the_progress_is_kept(
    ramet, tmp_path, cache, write, name, change, devices
):
    write(tmp_path)
    with training(ramet, "--devices", devices) as process:
        (file,) = [*tmp_path.glob(name), *cache.glob(name)]
        original = file.read_bytes()
        change(file)
        _, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 1
    step = saved_steps(tmp_path / "run")[-1]
    assert_mentions(errors, f"{file}: the file was cut or overwritten", f"Step {step} is saved")
    file.write_bytes(original)
    assert_goes_on_as_unbroken(ramet, tmp_path / "run", "--devices", devices)


@pytest.mark.parametrize("devices", ["cpu", "cpu:0-1"])
def test_a_deleted_image_is_named_and_the_progress_is_kept(ramet, tmp_path, devices):
    for i in range(16):
        file = tmp_path / f"photos/{i % 2}/{i}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (i, 9 * i, 0)).save(file)
    data = {"type": "image_folder", "train": "photos", "size": 4}
    write_net(tmp_path, data, [layer("flatten"), linear(2)], train=TRAIN)
    with training(ramet, "--devices", devices) as process:
        file.rename(tmp_path / "aside")
        _, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 1
    assert_mentions(errors, str(file), f"Step {saved_steps(tmp_path / 'run')[-1]} is saved")
    (tmp_path / "aside").rename(file)
    assert_goes_on_as_unbroken(ramet, tmp_path / "run", "--devices", devices)


def test_a_file_that_is_touched_or_replaced_by_renaming_does_no_harm(ramet, tmp_path):
    arrays(tmp_path)
    original = (tmp_path / "x.npy").read_bytes()
    with training(ramet) as process:
        (tmp_path / "y.npy").touch()
        np.save(tmp_path / "new.npy", normal(5000, 6, seed=8))
        (tmp_path / "new.npy").replace(tmp_path / "x.npy")
        # The pipe has held the trainer back, at well under this many lines.
        for _ in range(1500):
            assert process.stderr.readline().startswith("step ")
        process.terminate()
        process.communicate(timeout=TIMEOUT_SECONDS)
    (tmp_path / "x.npy").write_bytes(original)
    assert_goes_on_as_unbroken(ramet, tmp_path / "run")
