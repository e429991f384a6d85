"""`ramet bench --profile` and its trace. The expected FLOPs are counted from the models' shapes."""

import json
import os

import pytest

from conftest import SIMULATED, needs_simulator
from runs import assert_mentions, conv2d, layer, linear, normal, write_config

BATCH = 8
CNN = [conv2d(5), layer("batch_norm"), layer("relu"), conv2d(7), layer("flatten"), linear(3)]
# Forward, by layer, for images of 2 x 9 x 9.
CNN_FLOPS = {"0": 2 * BATCH * 49 * 5 * 18, "3": 2 * BATCH * 25 * 7 * 45, "5": 2 * BATCH * 175 * 3}
# Backward has two products for each, but the images need no gradient.
CNN_STEP_FLOPS = {name: (2 if name == "0" else 3) * flops for name, flops in CNN_FLOPS.items()}


def profile_of(ramet, *options, **run_options):
    done = ramet("bench", "net.json", "--seconds=0", "--profile", "--json", *options, **run_options)
    return json.loads(done.stdout)["profile"]


def total(rows, key, **wanted):
    return sum(row[key] for row in rows if wanted.items() <= row.items())


def flops_by_layer(profile):
    return {row["name"]: row["flops"] for row in profile["layers"] if row["flops"]}


@pytest.mark.parametrize(
    "options", [[], ["--set=train.accumulation_steps=2"], ["--set=train.precision=bf16"]]
)
def test_work_counts_once_for_its_layer_and_its_phase(ramet, tmp_path, options):
    write_config(tmp_path, CNN, normal(48, 2, 9, 9), optimizer={"type": "adamw"})
    profile = profile_of(ramet, *options)
    assert flops_by_layer(profile) == CNN_STEP_FLOPS
    assert total(profile["ops"], "flops", phase="forward") == sum(CNN_FLOPS.values())
    assert total(profile["kernels"], "flops") == profile["flops"] == sum(CNN_STEP_FLOPS.values())
    # Weights, gradients and two moments.
    parameters = ramet.json("check", "net.json")["parameters"]
    assert total(profile["ops"], "bytes", phase="update") >= 4 * 4 * parameters

    phases = [profile[f"{phase}_ms"] for phase in ("forward", "backward", "update", "other")]
    assert min(phases) > 0
    assert sum(phases) == pytest.approx(profile["ms"])
    assert total(profile["kernels"], "ms") < total(profile["ops"], "ms") < profile["ms"]


def test_a_transformer_counts_its_attention_and_its_tied_head(ramet, tmp_path):
    width, context, vocabulary = 16, 6, 11
    config = {
        "model": {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": width, "n_positions": context},
        "data": {"type": "synthetic", "vocab_size": vocabulary, "context": context},
        "train": {"batch_size": BATCH, "steps": 1},
    }
    (tmp_path / "net.json").write_text(json.dumps(config))
    products = 3 * 2 * BATCH * context * width * (12 * width + vocabulary)
    attention = 7 * 2 * BATCH * context * context * width  # Two products forward, and five backward.
    profile = profile_of(ramet)
    assert profile["flops"] == products + attention
    assert flops_by_layer(profile)["transformer.h.0.attn"] >= attention


def test_a_fused_op_stays_fused(ramet, tmp_path):
    write_config(tmp_path, [linear(12), layer("relu"), linear(3)])
    assert "relu" not in [row["name"] for row in profile_of(ramet)["ops"]]


def test_the_trace_nests_and_the_text_has_its_tables(ramet, tmp_path):
    write_config(tmp_path, CNN, normal(48, 2, 9, 9))
    text = ramet("bench", "net.json", "--seconds=0.02", "--trace", "trace.json").stdout
    assert_mentions(text, "Profiled:", "Op ", "Layer ", "Kernel ", "GFLOP/s", "Conv2d")

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert {event["cat"] for event in slices} == {"step", "layer", "op", "backward", "kernel"}
    assert "3 Conv2d" in [event["name"] for event in slices]
    # Perfetto drops a slice that only partly overlaps another.
    open_until = []
    for event in slices:
        start, duration = round(1e3 * event["ts"]), round(1e3 * event["dur"])
        open_until = [end for end in open_until if end > start]
        assert all(start + duration <= end for end in open_until)
        assert bool(open_until) == (event["cat"] != "step")
        open_until.append(start + duration)


def test_a_trace_that_cannot_be_written_is_refused(ramet, tmp_path):
    write_config(tmp_path)
    assert "Not a directory" in ramet("bench", "net.json", "--trace=net.json/trace.json", status=2).stderr


def test_the_profile_of_replicas_is_the_first_one_s(ramet, tmp_path):
    write_config(tmp_path, CNN, normal(48, 2, 9, 9))
    assert 2 * profile_of(ramet, "--devices=cpu:0-1")["flops"] == sum(CNN_STEP_FLOPS.values())


@needs_simulator
def test_a_gpu_shows_every_kernel(ramet, tmp_path):
    write_config(tmp_path, [linear(12), layer("relu"), linear(3)], normal(48, 6))
    profile = profile_of(ramet, "--devices=cuda:0", env={**os.environ, "RAMET_CUDA_LIBRARY": SIMULATED})
    # The three layers are one op, which counts for the first.
    assert flops_by_layer(profile) == {"0": 2 * 2 * BATCH * 6 * 12 + 3 * 2 * BATCH * 12 * 3}
