"""`train.sharding` saves memory and changes only the rounding; `check` and `auto` fit a run to the memory."""

import json
import resource

import pytest

from conftest import needs_simulator, simulated
from replicas import assert_runs_agree, needs_mpi, on_ranks, write_run
from runs import assert_mentions, last, layer, linear, normal, write_config

LLAMA_7B = {
    "model": {
        "type": "llama",
        "vocab_size": 32000,
        "hidden_size": 4096,
        "intermediate_size": 11008,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "max_position_embeddings": 2048,
    },
    "data": {"type": "synthetic", "vocab_size": 32000, "context": 2048},
    "train": {"batch_size": 16, "precision": "bf16", "devices": "cpu:0-7"},
}


def within(megabytes: int) -> dict:
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 2**20,) * 2)}


@pytest.mark.parametrize("sharding", ["optimizer", "gradients"])
def test_it_agrees_with_one_device_and_resumes_with_any_sharding(ramet, tmp_path, sharding):
    write_run(tmp_path, precision="fp64", accumulation_steps=2, clip_grad_norm=0.5)
    train = ("train", "net.json", "--set=ema.warmup=true", '--set=optimizer={"type": "adamw"}', "--resume")
    ramet(*train, "--output=one")
    ramet(*train, "--devices=cpu:0-3", f"--set=train.sharding={sharding}", "--stop-after=7")
    ramet(*train, "--devices=cpu:0-1", "--stop-after=9")
    ramet(*train, "--devices=cpu:0-2", f"--set=train.sharding={sharding}")
    assert_runs_agree(tmp_path / "run", tmp_path / "one", 1e-9)


@needs_mpi
def test_ranks_share_out_large_and_tied_tensors(ramet, tmp_path):
    model = {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 64, "n_positions": 8, "vocab_size": 42001}
    config = {
        "model": model,
        "data": {"type": "synthetic", "vocab_size": 42001, "context": 8},
        "train": {"batch_size": 4, "steps": 3, "precision": "fp64", "sharding": "gradients"},
        "ema": {"warmup": True},
    }
    (tmp_path / "net.json").write_text(json.dumps(config))
    ramet("train", "net.json", "--output=one")
    on_ranks(ramet, 2)("train", "net.json", "--output=run", "--stop-after=1")
    on_ranks(ramet, 3)("train", "net.json", "--output=run", "--resume")
    assert_runs_agree(tmp_path / "run", tmp_path / "one", 1e-9)


@needs_simulator
def test_simulated_gpus_agree_with_the_cpu(ramet, tmp_path):
    write_run(tmp_path, sharding="optimizer", clip_grad_norm=0.5)
    assert "warning" not in ramet("train", "net.json", "--devices=cuda:0-1", env=simulated()).stderr
    ramet("train", "net.json", "--devices=cpu", "--output=cpu")
    assert_runs_agree(tmp_path / "run", tmp_path / "cpu", 1e-4)


@pytest.mark.parametrize(("sharding", "bytes_each"), [("none", 18), ("optimizer", 11), ("gradients", 5.5)])
def test_check_sizes_a_7b_llama_without_allocating_it(ramet, tmp_path, sharding, bytes_each):
    """Weights take 4 bytes, gradients 4 and AdamW 8, and all but `gradients` keep 2 of rounded weights."""
    (tmp_path / "net.json").write_text(json.dumps(LLAMA_7B))
    settings = (f"--set=train.sharding={sharding}", "--set=train.accumulation_steps=2")
    done = ramet("check", "net.json", *settings, "--json", **within(1000))
    checked = json.loads(done.stdout)
    assert (checked["parameters"], checked["replicas"], checked["fits"]) == (6_738_415_616, 8, False)
    assert checked["state_memory_mb"] * 2**20 == pytest.approx(bytes_each * checked["parameters"], rel=0.03)


def write_wide_batch(folder, **train) -> None:
    """Its activations take about 800 MB, and all else next to nothing."""
    layers = [linear(12500), *[layer("gelu")] * 6, linear(3)]
    train = {"batch_size": 2048, "steps": 2, "devices": "cpu", **train}
    write_config(folder, layers, normal(2048, 2), train=train)


def test_auto_takes_the_fewest_slices_that_fit_and_a_resume_keeps_them(ramet, tmp_path):
    write_wide_batch(tmp_path, accumulation_steps="auto")
    checked = json.loads(ramet("check", "net.json", "--json", **within(500)).stdout)
    slices = checked["config"]["train"]["accumulation_steps"]
    fewer = ramet.json("check", "net.json", f"--set=train.accumulation_steps={slices - 1}")
    assert checked["memory_mb"] <= checked["usable_memory_mb"] < fewer["memory_mb"]

    started = ramet("train", "net.json", "--stop-after=1", **within(500))
    assert_mentions(started.stderr, f"train.accumulation_steps is {slices}")
    assert "warning" not in ramet("train", "net.json", "--resume").stderr
    ramet("train", "net.json", f"--set=train.accumulation_steps={slices}", "--output=given")
    assert (
        last(tmp_path / "run", "state.json").read_text() == last(tmp_path / "given", "state.json").read_text()
    )


def test_what_check_advises_makes_the_run_fit(ramet, tmp_path):
    model = {"type": "gpt2", "n_layer": 12, "n_head": 4, "n_embd": 512, "n_positions": 256, "vocab_size": 64}
    config = {"model": model, "data": {"type": "synthetic", "vocab_size": 64, "context": 256}}
    config["train"] = {"batch_size": 32, "devices": "cpu:0-3"}
    (tmp_path / "net.json").write_text(json.dumps(config))

    def check(megabytes, *settings):
        arguments = [f"--set={each}" for each in settings]
        return json.loads(ramet("check", "net.json", "--json", *arguments, **within(megabytes)).stdout)

    changed_keys = []
    for megabytes in (4200, 2400, 500):
        ways = check(megabytes)["ways_to_fit"]
        assert all(check(megabytes, *way)["fits"] for way in ways)
        changed_keys.append([{each.split("=")[0].split(".")[1] for each in way} for way in ways])
    assert changed_keys[0] == [{"accumulation_steps"}, {"activation_checkpointing"}]
    assert changed_keys[1] and all("sharding" in keys for keys in changed_keys[1])
    assert not changed_keys[2]
    assert_mentions(ramet("check", "net.json", **within(4200)).stdout, "each of 4 devices", "--set train.acc")
    refusal = ramet("train", "net.json", "--set=train.accumulation_steps=auto", status=2, **within(2400))
    assert_mentions(refusal.stderr, "train.accumulation_steps", "--set train.sharding=")


@needs_simulator
def test_check_goes_by_a_gpus_free_memory(ramet, tmp_path):
    write_wide_batch(tmp_path, accumulation_steps="auto")
    done = ramet("check", "net.json", "--devices=cuda:0", "--json", env=simulated(memory_mb=200))
    checked = json.loads(done.stdout)
    assert 100 < checked["memory_mb"] <= checked["usable_memory_mb"] < 200


def test_check_plans_for_devices_that_are_not_there(ramet, tmp_path):
    (tmp_path / "net.json").write_text(json.dumps(LLAMA_7B))
    # The unsharded state alone takes over 100 GB.
    ways = ramet.json("check", "net.json", "--device-memory=80")["ways_to_fit"]
    assert ways and all(way[0].startswith("train.sharding=") for way in ways)
    assert ramet.json("check", "net.json", "--device-memory=180")["fits"]
    assert_mentions(ramet("check", "net.json", "--device-memory=0", status=2).stderr, "--device-memory")


@pytest.mark.parametrize("megabytes", [250, 400])
def test_auto_leaves_room_for_the_threads_of_several_replicas(ramet, tmp_path, megabytes):
    write_wide_batch(tmp_path, accumulation_steps="auto", steps=1)
    ramet("train", "net.json", "--devices=cpu:0-3", "--threads=2", **within(megabytes))
