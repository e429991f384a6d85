"""bench/plain_ops.cpp has GPT-2 and a ResNet in plain ops, which the trainer fuses."""

import json

import pytest

from conftest import BUILD, Program, needs_simulator, simulated
from replicas import assert_runs_agree, assert_same_bytes

GPT2_SIZES = {"n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": 8, "vocab_size": 11}
CONFIGS = {
    "gpt2": {
        "model": {"type": "plain_gpt2", "dropout": 0.1, **GPT2_SIZES},
        "data": {"type": "synthetic", "vocab_size": 11, "context": 6},
    },
    "resnet": {
        "model": {"type": "plain_resnet", "width": 2, "num_classes": 3},
        "data": {"type": "synthetic", "shape": [3, 12, 12], "classes": 3},
    },
}
SPELLED_OUT = "split + matmul + mul + masked_fill + softmax + dropout + matmul + transpose + contiguous"


@pytest.fixture
def plain(tmp_path):
    for name, config in CONFIGS.items():
        sections = {"optimizer": {"type": "sgd", "lr": 0.01}, "train": {"batch_size": 6, "steps": 6}}
        (tmp_path / f"{name}.json").write_text(json.dumps(config | sections))
    return Program(BUILD / "bin" / "plain_ops", tmp_path)


def profile_of(plain, name, *settings):
    return plain.json("bench", f"{name}.json", "--seconds=0", "--profile", *as_options(settings))["profile"]


def as_options(settings):
    return [f"--set={each}" for each in settings]


def fused_in(plain, name, *settings):
    return {row["name"]: row["calls"] for row in profile_of(plain, name, *settings)["fusions"]}


def train(plain, name, output, *settings, devices="cpu", **options):
    plain("train", f"{name}.json", "--output", output, "--devices", devices, *as_options(settings), **options)
    return plain.folder / output


def test_the_profile_shows_what_was_fused(plain):
    assert fused_in(plain, "resnet") == {"batch_norm + relu": 9, "batch_norm + add + relu": 8}
    rest = {"add + layer_norm": 4, "linear + gelu + linear": 2}
    assert fused_in(plain, "gpt2") == pytest.approx({SPELLED_OUT: 2, **rest})
    assert fused_in(plain, "gpt2", "model.spelled_out=false", "train.precision=bf16") == pytest.approx(
        {"split + scaled_dot_product_attention": 2, "bfloat16 output + layer_norm": 1, **rest}
    )
    assert fused_in(plain, "gpt2", "train.fusion=false") == {}
    assert SPELLED_OUT in plain("bench", "gpt2.json", "--seconds=0", "--profile").stdout


def test_a_deferred_op_counts_for_its_own_layer(plain):
    def flops(*settings):
        return {row["name"]: row["flops"] for row in profile_of(plain, "resnet", *settings)["layers"]}

    assert flops() == flops("train.fusion=false")


@pytest.mark.parametrize("name", CONFIGS)
def test_fusion_changes_only_the_rounding(plain, name):
    reference = train(plain, name, "apart", "train.precision=fp64", "train.fusion=false")
    assert_runs_agree(train(plain, name, "fused", "train.precision=fp64"), reference, 1e-9)
    assert_runs_agree(train(plain, name, "two", "train.precision=fp64", devices="cpu:0-1"), reference, 1e-9)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_fused_run_has_the_same_bytes_on_any_devices(plain, name):
    settings = ("train.precision=bf16", "train.virtual_replicas=3")
    assert_same_bytes(
        train(plain, name, "two", *settings, devices="cpu:0-1"), train(plain, name, "one", *settings)
    )


@pytest.mark.parametrize("name", CONFIGS)
def test_a_fused_run_resumes_to_the_same_bytes(plain, name):
    command = ("train", f"{name}.json", "--output=stopped", "--set=train.precision=bf16")
    plain(*command, "--stop-after=3")
    plain(*command, "--resume")
    assert_same_bytes(plain.folder / "stopped", train(plain, name, "whole", "train.precision=bf16"))


@needs_simulator
def test_a_cuda_graph_replays_the_fused_step(plain):
    reference = train(plain, "gpt2", "apart", "train.fusion=false")
    on_gpu = train(plain, "gpt2", "gpu", "train.cuda_graph=true", devices="cuda:0", env=simulated(devices=1))
    assert_runs_agree(on_gpu, reference, 1e-4)
