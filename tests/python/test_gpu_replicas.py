"""Several simulated GPUs: through the NCCL code, and through host memory where NCCL cannot take the list."""

import json
import re

import pytest

from conftest import needs_simulator, simulated
from replicas import assert_runs_agree, assert_same_bytes, write_run
from runs import assert_mentions, last, layer, linear, normal, saved_steps, write_config

pytestmark = needs_simulator


def train(ramet, on, *arguments, output="run", status=0, variables=None, **simulator):
    command = ("train", "net.json", "--devices", on, "--output", output, *arguments)
    return ramet(*command, env=simulated(**simulator) | (variables or {}), status=status).stderr


def slow_paths(printed: str) -> list[str]:
    return [line for line in printed.splitlines() if re.match("warning: .*(graph|NCCL)", line)]


def assert_agrees_with_the_cpu(ramet):
    ramet("train", "net.json", "--devices", "cpu", "--output", "cpu")
    assert_runs_agree(ramet.folder / "run", ramet.folder / "cpu", 1e-4)


@pytest.mark.parametrize(
    ("devices", "transport", "accumulation_steps", "warning"),
    [
        ("auto", "NCCL", 1, None),
        ("cuda:1,cuda:0", "NCCL", 2, None),
        ("cuda:0,cpu:0", "host memory", 1, "without a CUDA graph"),
        ("cuda:0,cuda:0", "host memory", 1, "share a GPU"),
    ],
)
def test_it_agrees_with_one_cpu(ramet, devices, transport, accumulation_steps, warning):
    write_run(ramet.folder, accumulation_steps=accumulation_steps)
    printed = train(ramet, devices)
    assert_mentions(printed, "2 replicas", f"through {transport}")
    assert [warning in line for line in slow_paths(printed)] == ([True] if warning else [])
    assert_agrees_with_the_cpu(ramet)


def test_sparse_gradients_and_a_gpu_without_samples(ramet):
    ids = abs(normal(9, 5) * 6).astype(int)
    layers = [layer("embedding", embedding_dim=4, sparse=True), layer("flatten"), linear(3)]
    write_config(ramet.folder, layers, ids, optimizer={"type": "sgd", "lr": 0.1}, train={"steps": 4})
    train(ramet, "cuda:0-1")
    assert_agrees_with_the_cpu(ramet)


def test_a_graph_sums_a_large_gradient_in_its_own_memory(ramet):
    # The middle weight takes 1 MiB.
    layers = [linear(512), linear(512), linear(3)]
    options = {"batch_size": 4, "steps": 5, "eval_every": 100}
    write_config(ramet.folder, layers, normal(24, 6), optimizer={"type": "sgd", "lr": 0.01}, train=options)
    assert not slow_paths(train(ramet, "cuda:0-1", "--set", "train.cuda_graph=true"))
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


@pytest.mark.parametrize("devices", ["cuda:0", "cuda:0-1"])
def test_bench_counts_the_steps_that_ran_as_a_graph(ramet, devices):
    write_config(ramet.folder, inputs=normal(48, 6))
    for choice, share in (("true", 1), ("false", 0)):
        options = ("--devices", devices, "--seconds", 0, "--set", f"train.cuda_graph={choice}", "--json")
        done = ramet("bench", "net.json", *options, env=simulated())
        report = json.loads(done.stdout)
        assert report["graph_replays"] == share * report["steps"]
        assert not slow_paths(done.stderr)


@pytest.mark.parametrize(("samples", "warnings"), [(6, 1), (8, 0)], ids=["ragged", "even"])
def test_batches_that_keep_changing_shape_lose_the_graph_with_a_warning(ramet, samples, warnings):
    write_config(ramet.folder, [linear(3)], normal(samples, 2), train={"batch_size": 4, "steps": 100})
    assert ["another shape" in line for line in slow_paths(train(ramet, "cuda:0"))] == [True] * warnings


def test_sums_between_three_gpus_repeat_unless_the_user_chooses_speed(ramet, tmp_path):
    write_config(tmp_path)

    def run(output, *arguments, **variables):
        printed = train(ramet, "cuda:0-2", *arguments, output=output, variables=variables, devices=3)
        # The moments keep a gradient's last bit, which a small update of a weight loses.
        return last(tmp_path / output, "optimizer.safetensors").read_bytes(), slow_paths(printed)

    plain, warnings = run("first")
    assert not warnings
    assert run("second") == (plain, [])
    fast, warnings = run("fast", "--set", "train.deterministic=false")
    assert not warnings
    switched, warnings = run("switched", NCCL_NVLS_ENABLE="1")
    assert_mentions(warnings[0], "NCCL_NVLS_ENABLE=0")
    assert plain not in (fast, switched)


def test_batch_norm_has_a_communicator_of_its_own_where_nccl_keeps_the_order(ramet, tmp_path):
    write_run(tmp_path, steps=4)
    for output, variables, communicators in [("two", {}, 2), ("one", {"NCCL_LAUNCH_ORDER_IMPLICIT": "0"}, 1)]:
        train(ramet, "cuda:0-1", output=output, variables=variables, calls=tmp_path / "calls.json")
        assert (
            json.loads((tmp_path / "calls.json").read_text())["ncclCommInitRankConfig"] == 2 * communicators
        )
    assert_same_bytes(tmp_path / "two", tmp_path / "one")


@pytest.mark.parametrize(
    ("faults", "problem"),
    [
        ({"hang": "ncclAllReduce:5"}, "timeout of 2 s|timed out after 2 s"),
        ({"hang": "cudaStreamSynchronize:4"}, "timeout of 2 s"),
        ({"hang": "ncclCommAbort", "fail": "ncclAllReduce:5"}, "ncclAllReduce failed"),
        ({"hang": "ncclCommInitRankConfig"}, "timeout of 2 s"),
    ],
    ids=["collective", "wait", "abort", "start"],
)
def test_a_call_that_never_returns_does_not_hang_the_run(ramet, faults, problem):
    write_config(ramet.folder, train={"timeout_seconds": 2})
    assert re.search(f"error: .*({problem})", train(ramet, "cuda:0-1", status=1, **faults))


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
