"""Saving, resuming, validating and exporting take little memory beside a step, and `check` knows the sum."""

import json
import re
import resource
import subprocess
import sys

import numpy as np
import pytest

from conftest import BUILD, TIMEOUT_SECONDS
from runs import layer, linear, normal, write_config

MIB = 2**20
# A child's peak starts at its parent's size, so a small parent measures it.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""

pytestmark = pytest.mark.skipif(
    re.search(rb"__[at]san_init", (BUILD / "bin/ramet").read_bytes()) is not None,
    reason="sanitizers take memory of their own",
)


def peak_mb(ramet, *arguments, cap_mb=None) -> float:
    def limit():
        if cap_mb:
            resource.setrlimit(resource.RLIMIT_DATA, (int(cap_mb * MIB),) * 2)

    command = [sys.executable, "-S", "-c", MEASURE, *ramet.command(*arguments)]
    options = {"cwd": ramet.folder, "capture_output": True, "text": True, "timeout": TIMEOUT_SECONDS}
    done = subprocess.run(command, preexec_fn=limit, check=False, **options)
    assert done.returncode == 0, done.stderr
    return int(done.stdout) / 1024


def bench_mb(ramet) -> float:
    return ramet.json("bench", "net.json", "--seconds", 0, "--threads", 1)["peak_memory_mb"]


@pytest.mark.parametrize("widths", [[4900] * 2, [800] * 38], ids=["one-large-layer", "many-layers"])
def test_a_run_fits_where_its_step_does(ramet, tmp_path, widths):
    """24 million parameters."""
    write_config(
        tmp_path,
        [*map(linear, widths), linear(3)],
        normal(40, 6),
        data={"validation": 0.2},
        train={"steps": 4, "eval_every": 2, "devices": "cpu"},
        checkpoint={"every_steps": 2, "keep": 1},
    )
    checked = ramet.json("check", "net.json")
    step = bench_mb(ramet)
    train = ("train", "net.json", "--resume", "--threads", 1)
    for stop in (2, 4):
        peak = peak_mb(ramet, *train, "--stop-after", stop, cap_mb=1.25 * step)
        assert peak < 1.1 * step
        assert checked["memory_mb"] == pytest.approx(peak, rel=0.15)

    once = 1.25 * 4 * checked["parameters"] / MIB + peak_mb(ramet, "check", "net.json")
    for command in (
        ["eval", "run", "--threads", 1],
        ["predict", "run", "x.npy", "-o", "out.npy", "--threads", 1],
        ["export", "run", "-o", "out.safetensors"],
        ["export", "run", "-o", "out.safetensors", "--dtype", "bfloat16"],
    ):
        assert peak_mb(ramet, *command, cap_mb=once + 50) < once, command


def test_batches_of_changing_lengths_take_what_check_says(ramet, tmp_path):
    random = np.random.default_rng(0)
    ids = random.integers(2000, size=(160, 513))
    lengths = random.lognormal(4, 1, size=(160, 1))
    config = write_config(
        tmp_path,
        inputs=ids[:, :-1],
        targets=np.where(np.arange(512) < lengths, ids[:, 1:], -100),
        data={"validation": 0.2, "shuffle": True},
        train={"batch_size": 8, "steps": 7, "devices": "cpu"},
    )
    sizes = {"hidden_size": 4, "intermediate_size": 600, "num_hidden_layers": 32, "num_attention_heads": 1}
    (tmp_path / "net.json").write_text(json.dumps(config | {"model": layer("llama", **sizes)}))
    peak = peak_mb(ramet, "train", "net.json", "--threads", 1) - peak_mb(ramet, "check", "net.json")
    assert ramet.json("check", "net.json")["memory_mb"] == pytest.approx(peak, rel=0.15)


def test_a_large_vocabulary_is_validated_in_the_memory_of_a_step(ramet, tmp_path):
    """All of a batch's logits would take 780 MB. The largest id is no target, as may happen by chance."""
    ids = np.random.default_rng(0).integers(49_999, size=(64, 129))
    ids[0, 0] = 49_999
    config = write_config(
        tmp_path,
        inputs=ids[:, :-1],
        targets=ids[:, 1:],
        data={"validation": 0.5},
        train={"batch_size": 32, "steps": 2, "eval_every": 1, "devices": "cpu"},
    )
    config["model"] = layer("gpt2", n_layer=1, n_head=1, n_embd=8)
    (tmp_path / "net.json").write_text(json.dumps(config))
    alone = peak_mb(ramet, "train", "net.json", "--set", "data.validation=null", "--output", "alone")
    peak = peak_mb(ramet, "train", "net.json")
    assert peak < 1.05 * alone
    assert peak_mb(ramet, "eval", "run") < alone
    assert ramet.json("check", "net.json")["memory_mb"] == pytest.approx(peak, rel=0.15)


def test_a_frozen_base_never_takes_its_size_in_float32(ramet, tmp_path):
    """24 million parameters, drawn, loaded from float32, resumed, served and exported."""
    layers = [*map(linear, [800] * 38), linear(3)]
    train = {"steps": 2, "devices": "cpu", "frozen_dtype": "int4"}
    write_config(tmp_path, layers, normal(40, 6), lora={"rank": 1}, train=train, data={"validation": 0.2})
    checked = ramet.json("check", "net.json")
    assert checked["memory_mb"] == pytest.approx(5 / 8 * checked["parameters"] / MIB, rel=0.25)
    most = peak_mb(ramet, "check", "net.json") + 2 * checked["parameters"] / MIB
    for command in (
        ["train", "net.json", "--stop-after", 1, "--threads", 1],
        ["train", "net.json", "--resume", "--threads", 1],
        ["eval", "run", "--threads", 1],
        ["predict", "run", "x.npy", "-o", "out.npy", "--threads", 1],
        ["export", "run", "-o", "out.safetensors"],
        ["train", "net.json", "--set", "init.weights=out.safetensors", "--output", "next", "--threads", 1],
    ):
        assert peak_mb(ramet, *command) < most, command


@pytest.mark.parametrize("targets", ["*_proj", "*"])
def test_lora_on_llama_8b_in_int4_takes_under_10_gb(ramet, tmp_path, targets):
    model = {
        "type": "llama",
        "intermediate_size": 14336,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
        "activation_checkpointing": True,
    }
    ids = np.zeros((1, 2048), np.int64)
    train = {"batch_size": 1, "frozen_dtype": "int4"}
    config = write_config(tmp_path, [], ids, ids, train=train, lora={"rank": 16, "targets": targets})
    (tmp_path / "net.json").write_text(json.dumps(config | {"model": model}))
    checked = ramet.json("check", "net.json", "--device-memory", 16)
    assert checked["parameters"] - checked["trainable_parameters"] == 8_030_261_248
    assert 5 / 8 * 8.03e9 < checked["memory_mb"] * MIB < 10e9
    assert peak_mb(ramet, "check", "net.json", "--device-memory", 16) < 200
