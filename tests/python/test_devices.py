"""The number of devices changes the rounding and nothing else."""

import json

import pytest

from conftest import ROOT
from replicas import assert_runs_agree, assert_same_bytes, write_run
from runs import SMALL_MLP, assert_mentions, layer, linear, metrics, normal, write_config


def train(ramet, devices, *arguments, output=None):
    ramet("train", "net.json", "--devices", devices, "--output", output or devices, *arguments)
    return ramet.folder / (output or devices)


@pytest.mark.parametrize("accumulation_steps", [1, 2])
def test_a_smooth_network_in_float32(ramet, accumulation_steps):
    write_run(ramet.folder, accumulation_steps=accumulation_steps)
    one = train(ramet, "cpu")
    for devices in ("cpu:0-1", "cpu:0-2", "cpu:0-3", "cpu,cpu"):
        assert_runs_agree(train(ramet, devices), one, 1e-4)


def test_the_cnn_workload_in_float64(ramet):
    layers = json.loads((ROOT / "bench/workloads/cnn.json").read_text())["model"]["layers"]
    write_run(ramet.folder, [*layers[:-1], layer("dropout", p=0.2), layers[-1]], side=8, precision="fp64")
    one = train(ramet, "cpu")
    for devices in ("cpu:0-1", "cpu:0-2", "cpu:0-3"):
        assert_runs_agree(train(ramet, devices), one, 1e-6)


def test_sparse_embeddings_clipping_and_class_weights(ramet):
    ids = abs(normal(50, 5) * 6).astype(int)
    write_config(
        ramet.folder,
        [layer("embedding", embedding_dim=4, sparse=True), layer("flatten"), linear(3)],
        ids,
        loss={"type": "cross_entropy", "weight": [1, 2, 5]},
        train={"precision": "fp64", "clip_grad_norm": 0.5},
    )
    assert_runs_agree(train(ramet, "cpu:0-2"), train(ramet, "cpu"), 1e-9)


def test_augmentation_follows_the_samples(ramet):
    write_run(ramet.folder, precision="fp64")
    augment = ("--set", 'data.augment={"random_crop": {"padding": 1}, "horizontal_flip": true}')
    assert_runs_agree(train(ramet, "cpu:0-3", *augment), train(ramet, "cpu", *augment), 1e-9)


def test_replicas_without_samples_weigh_nothing(ramet):
    write_config(ramet.folder, SMALL_MLP, normal(9, 6), train={"precision": "fp64"})
    assert_runs_agree(train(ramet, "cpu:0-3"), train(ramet, "cpu"), 1e-9)


def test_a_run_stopped_on_three_devices_goes_on_with_two(ramet):
    write_run(ramet.folder)
    train(ramet, "cpu:0-2", "--stop-after", 7, output="moved")
    assert_runs_agree(train(ramet, "cpu:0-1", "--resume", output="moved"), train(ramet, "cpu"), 1e-4)


@pytest.mark.parametrize("sync", [True, False])
def test_on_the_same_devices_a_resumed_run_has_the_same_bytes_and_its_score_repeats(ramet, sync):
    write_run(ramet.folder, sync_batch_norm=sync, precision="fp64")
    for step in (3, 13, 20):
        run = train(ramet, "cpu:0-2", "--resume", "--stop-after", step, output="resumed")
    assert_same_bytes(run, train(ramet, "cpu:0-2"))
    logged = metrics(run, "validation")[-1]
    for devices in ("cpu", "cpu:0-3"):
        score = ramet.json("eval", run, "--devices", devices)
        assert (score["samples"], score["loss"]) == (16, pytest.approx(logged["loss"], abs=1e-12))


def test_batch_norm_that_is_not_synchronised_sees_one_share_as_it_would_one_slice(ramet):
    write_run(ramet.folder, sync_batch_norm=False, precision="fp64")
    shares = metrics(train(ramet, "cpu:0-1"), "train")
    slices = metrics(train(ramet, "cpu", "--set", "train.accumulation_steps=2"), "train")
    assert [line["loss"] for line in shares] == pytest.approx([line["loss"] for line in slices], abs=1e-9)


def test_a_loss_that_diverges_stops_every_replica(ramet):
    write_config(ramet.folder, [linear(1)], targets=normal(50, 1), optimizer={"type": "sgd", "lr": 1e9})
    failure = ramet("train", "net.json", "--devices", "cpu:0-2", status=1)
    assert failure.stderr.count("error:") == 1
    assert_mentions(failure.stderr, "not finite", "optimizer.lr")


def test_threads_are_split_and_memory_is_that_of_one_device(ramet):
    write_run(ramet.folder)
    timed = ramet.json("bench", "net.json", "--devices", "cpu:0-1", "--threads", 5, "--seconds", 0)
    assert (timed["replicas"], timed["threads"]) == (2, 4)
    one, two = (ramet.json("check", "net.json", "--devices", d)["memory_mb"] for d in ("cpu", "cpu:0-1"))
    assert two < one
