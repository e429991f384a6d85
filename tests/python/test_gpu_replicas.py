"""Several simulated GPUs: through the NCCL code, and through host memory where NCCL cannot take the list."""

import json

import pytest

from conftest import needs_simulator, simulated
from replicas import assert_runs_agree, assert_same_bytes, write_run
from runs import assert_mentions, layer, linear, normal, saved_steps, write_config

pytestmark = needs_simulator


def train(ramet, on, *arguments, output="run", status=0, **simulator):
    command = ("train", "net.json", "--devices", on, "--output", output, *arguments)
    return ramet(*command, env=simulated(**simulator), status=status).stderr


def assert_agrees_with_the_cpu(ramet):
    ramet("train", "net.json", "--devices", "cpu", "--output", "cpu")
    assert_runs_agree(ramet.folder / "run", ramet.folder / "cpu", 1e-4)


@pytest.mark.parametrize(
    ("devices", "transport", "accumulation_steps"),
    [
        ("auto", "NCCL", 1),
        ("cuda:1,cuda:0", "NCCL", 2),
        ("cuda:0,cpu:0", "host memory", 1),
        ("cuda:0,cuda:0", "host memory", 1),
    ],
)
def test_it_agrees_with_one_cpu(ramet, devices, transport, accumulation_steps):
    write_run(ramet.folder, accumulation_steps=accumulation_steps)
    assert_mentions(train(ramet, devices), "2 replicas", f"through {transport}")
    assert_agrees_with_the_cpu(ramet)


def test_sparse_gradients_and_a_gpu_without_samples(ramet):
    ids = abs(normal(9, 5) * 6).astype(int)
    layers = [layer("embedding", embedding_dim=4, sparse=True), layer("flatten"), linear(3)]
    write_config(ramet.folder, layers, ids, optimizer={"type": "sgd", "lr": 0.1}, train={"steps": 4})
    train(ramet, "cuda:0-1")
    assert_agrees_with_the_cpu(ramet)


def test_a_run_moves_from_cpus_to_gpus_and_back(ramet):
    # The last batch of an epoch leaves the fourth GPU without samples.
    write_run(ramet.folder, steps=8)
    train(ramet, "cpu:0-2", "--stop-after", 2)
    train(ramet, "cuda:0-3", "--resume", "--stop-after", 5, devices=4)
    train(ramet, "cpu", "--resume")
    assert_agrees_with_the_cpu(ramet)


def test_steps_do_not_wait_for_the_gpus(ramet, tmp_path):
    write_run(tmp_path, log_every=100, eval_every=100)
    calls = []
    for steps in (3, 6):
        train(ramet, "cuda:0-1", "--set", f"train.steps={steps}", output=steps, calls=tmp_path / "calls.json")
        calls.append(json.loads((tmp_path / "calls.json").read_text()))
    assert calls[1]["ncclAllReduce"] > calls[0]["ncclAllReduce"]
    assert calls[1]["cudaStreamSynchronize"] == calls[0]["cudaStreamSynchronize"]


def test_a_failed_collective_ends_the_run_and_spoils_no_checkpoint(ramet, tmp_path):
    write_run(tmp_path, steps=8)
    every_step = ("--set", "checkpoint.every_steps=1")
    errors = train(ramet, "cuda:0-1", *every_step, status=1, fail="ncclAllReduce:62")
    assert errors.count("error:") == 1
    assert_mentions(errors, "ncclAllReduce")
    assert 0 < saved_steps(tmp_path / "run")[-1] < 8
    train(ramet, "cuda:0-1", *every_step, "--resume")
    train(ramet, "cuda:0-1", *every_step, output="unbroken")
    assert_same_bytes(tmp_path / "run", tmp_path / "unbroken")
