"""With `train.virtual_replicas`, no byte of a run depends on devices, threads or sharding.

RAMET_LONG=1 gives the two workloads their full length and every placement.
"""

import json
import os

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from conftest import BUILD, ROOT, Program, needs_simulator, simulated
from replicas import assert_runs_agree, assert_same_bytes, needs_mpi, on_ranks, write_run
from runs import assert_mentions, last, layer, linear, normal, saved_steps, write_config

IS_LONG = "RAMET_LONG" in os.environ
EIGHT = "--set=train.virtual_replicas=8"
SHARDINGS = ["none", "optimizer", "gradients"]


def on(devices: int, sharding: str = "none", threads: int = 2) -> list[str]:
    return [f"--devices=cpu:0-{devices - 1}", f"--set=train.sharding={sharding}", f"--threads={threads}"]


def assert_one_result(program, arguments, placements) -> None:
    program("train", *arguments, "--output=first", *on(1, threads=1), timeout=None)
    for number, placement in enumerate(placements):
        program("train", *arguments, f"--output={number}", *placement, timeout=None)
        assert_same_bytes(program.folder / str(number), program.folder / "first")


def write_workload(folder, name: str) -> int:
    """With dropout, clipping, an average, validation and a ragged last batch. Returns the steps."""
    config = json.loads((ROOT / f"bench/workloads/{name}.json").read_text())
    steps = 200 if IS_LONG else 6
    config["train"] |= {"steps": steps, "clip_grad_norm": 0.5, "virtual_replicas": 8, "log_every": 2}
    config |= {"ema": {"warmup": True}, "optimizer": {"type": "adamw", "lr": 1e-3}}
    config["train"]["eval_every"] = steps // 2
    if name == "cnn":
        config["model"]["layers"].insert(-1, layer("dropout", p=0.2))
        np.save(folder / "x.npy", normal(350, 1, 28, 28))
        np.save(folder / "y.npy", np.arange(350) % 10)
        config["data"] = {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}, "validation": 0.25}
    else:
        config["model"]["dropout"] = 0.1
        config["train"]["precision"] = "bf16"
        (folder / "text.txt").write_bytes(
            np.random.default_rng(0).integers(97, 123, 2600, np.uint8).tobytes()
        )
        config["data"] = {"type": "text", "train": "text.txt", "validation": 0.25, "context": 64}
    (folder / "net.json").write_text(json.dumps(config))
    return steps


@pytest.mark.parametrize("name", ["cnn", "gpt-mini"])
def test_a_workload_has_one_result(ramet, tmp_path, name):
    steps = write_workload(tmp_path, name)
    placements = [on(1), on(2, "optimizer"), on(3, "gradients"), on(8)]
    if IS_LONG:
        placements = [on(count, sharding) for count in (1, 2, 3, 4, 8) for sharding in SHARDINGS]
    assert_one_result(ramet, ["net.json"], placements)

    ramet("train", "net.json", "--output=run", "--stop-after", steps // 3, *on(4, "gradients"), timeout=None)
    ramet("train", "net.json", "--output=run", "--resume", *on(3, "optimizer"), timeout=None)
    assert_same_bytes(tmp_path / "run", tmp_path / "first")
    assert ramet.json("eval", "run", "--devices=cpu:0-8") == ramet.json("eval", "run", "--devices=cpu")


@needs_mpi
@pytest.mark.parametrize("name", ["cnn", "gpt-mini"])
def test_processes_give_that_result(ramet, tmp_path, name):
    write_workload(tmp_path, name)
    ramet("train", "net.json", "--output=one", *on(1), timeout=None)
    cases = [(ranks, each) for ranks in (2, 3) for each in SHARDINGS] if IS_LONG else [(3, "gradients")]
    for ranks, sharding in cases:
        output = f"{ranks}-{sharding}"
        on_ranks(ramet, ranks)("train", "net.json", "--output", output, *on(1, sharding, 1), timeout=None)
        assert_same_bytes(tmp_path / output, tmp_path / "one")


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adagrad", "rmsprop", "muon"])
def test_every_optimizer_has_one_result_with_sparse_gradients_and_metrics(ramet, tmp_path, optimizer):
    layers = [layer("embedding", embedding_dim=4, sparse=True), layer("flatten"), linear(6), linear(3)]
    write_config(
        tmp_path,
        layers,
        abs(normal(45, 5) * 6).astype(int),
        data={"validation": 0.25},
        optimizer={"type": optimizer, "lr": 0.01},
        metrics=["accuracy", "macro_f1", "auc"],
        train={"batch_size": 15, "steps": 7, "accumulation_steps": 2, "clip_grad_norm": 0.1, "log_every": 2},
    )
    assert_one_result(ramet, ["net.json", "--set=train.virtual_replicas=5"], [on(2, "gradients"), on(5)])


@pytest.mark.parametrize("example", ["gan", "listings"])
def test_a_task_of_ones_own_has_one_result(tmp_path, example):
    arguments = [ROOT / f"examples/{example}.json", EIGHT, "--set=train.steps=12", "--set=ema.warmup=true"]
    assert_one_result(Program(BUILD / "bin" / example, tmp_path), arguments, [on(3, "gradients"), on(4)])


@needs_simulator
def test_simulated_gpus_have_one_result_with_and_without_a_graph(ramet, tmp_path):
    write_run(tmp_path, virtual_replicas=3, clip_grad_norm=0.5, steps=9, batch_size=24)
    cases = [
        ("0", "none", False),
        ("0", "none", True),
        ("0-1", "optimizer", True),
        ("0-1", "gradients", True),
    ]
    for number, (gpus, sharding, graph) in enumerate(cases):
        settings = [f"train.sharding={sharding}", f"train.cuda_graph={json.dumps(graph)}", "ema.warmup=true"]
        arguments = [f"--devices=cuda:{gpus}", f"--output={number}", *(f"--set={each}" for each in settings)]
        assert "warning" not in ramet("train", "net.json", *arguments, env=simulated()).stderr
        assert_runs_agree(tmp_path / str(number), tmp_path / "0", 0)


def test_without_batch_norm_it_changes_only_the_rounding(ramet, tmp_path):
    layers = [layer("flatten"), linear(8), layer("gelu"), layer("dropout", p=0.2), linear(3)]
    write_run(tmp_path, layers, precision="fp64", clip_grad_norm=0.5)
    ramet("train", "net.json", EIGHT, *on(3))
    ramet("train", "net.json", "--output=plain")
    assert_runs_agree(tmp_path / "run", tmp_path / "plain", 1e-12)


def test_running_statistics_are_the_mean_over_the_parts(ramet, tmp_path):
    x = normal(11, 4)
    train = {"batch_size": 11, "steps": 1, "virtual_replicas": 3, "precision": "fp64"}
    write_config(tmp_path, [layer("batch_norm"), linear(3)], x, data={"shuffle": False}, train=train)
    ramet("train", "net.json", *on(2))
    parts = torch.from_numpy(x).double().split([4, 4, 3])
    norms = [torch.nn.BatchNorm1d(4).double() for _ in parts]
    for norm, part in zip(norms, parts, strict=True):
        norm(part)
    saved = load_file(last(tmp_path / "run"))
    for name in ("running_mean", "running_var", "num_batches_tracked"):
        values = [getattr(norm, name).numpy() for norm in norms]
        np.testing.assert_allclose(saved[f"0.{name}"], np.average(values, 0, [4, 4, 3]), rtol=1e-12)


def test_what_cannot_give_the_same_bits_is_refused(ramet, tmp_path):
    write_run(tmp_path, virtual_replicas=2)
    for command in ("check", "train"):
        refusal = ramet(command, "net.json", *on(3)[:1], status=2).stderr
        assert_mentions(refusal, "train.virtual_replicas", "3 devices", "at most 2")
    refusal = ramet("train", "net.json", "--set=train.deterministic=false", status=2).stderr
    assert_mentions(refusal, "train.deterministic", "train.virtual_replicas")
    assert not (tmp_path / "run").exists()


def test_a_resume_warns_of_other_virtual_replicas_but_not_of_other_sharding(ramet, tmp_path):
    write_run(tmp_path, virtual_replicas=2, batch_size=16)
    ramet("train", "net.json", "--stop-after=3")
    assert (
        "warning" not in ramet("train", "net.json", "--resume", "--stop-after=6", *on(2, "gradients")).stderr
    )
    assert_mentions(
        ramet("train", "net.json", "--resume", EIGHT).stderr, "resuming with a change: train.virtual_replicas"
    )
    assert saved_steps(tmp_path / "run")[-1] == 20


def test_parts_that_are_too_small_for_batch_norm_get_a_warning(ramet, tmp_path):
    write_run(tmp_path, virtual_replicas=4)
    done = ramet("check", "net.json")
    assert_mentions(done.stderr, "warning", "batch norm", "as few as 3")
    assert_mentions(done.stdout, "4 of each batch, with up to 4 samples")
    assert not ramet.json("check", "net.json", "--set=train.batch_size=32")["warnings"]
    write_run(tmp_path, [layer("flatten"), linear(3)], virtual_replicas=4)
    assert not ramet.json("check", "net.json")["warnings"]


@needs_simulator
def test_devices_of_two_kinds_get_a_warning(ramet, tmp_path):
    write_run(tmp_path, virtual_replicas=2, batch_size=16)
    printed = ramet("check", "net.json", "--devices=cuda:0,cpu:0", env=simulated()).stderr
    assert_mentions(printed, "cuda:0 and cpu", "different kinds")
