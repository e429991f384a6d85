"""`train.frozen_dtype`. Transformers and PEFT judge each run on weights decoded here, by the docs."""

import json

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file

import hugging_face as hf
from conftest import needs_simulator, simulated
from replicas import assert_same_bytes
from runs import assert_mentions, last, layer, linear, metrics, normal, write_config

LEVELS = torch.tensor([-127, -100, -76, -57, -40, -26, -13, 0, 12, 24, 36, 49, 62, 77, 94, 115])
FORMATS = ["bfloat16", "int8", "int4"]
# The root mean square error, over that of the weights.
ERRORS = {"bfloat16": 0.002, "int8": 0.007, "int4": 0.075}
SIZES = {"gpt2": {"n_embd": 40}, "llama": {"hidden_size": 48, "intermediate_size": 70}}
LORA = {"rank": 2, "alpha": 4}


def widen(stored: torch.Tensor, description: dict) -> torch.Tensor:
    if description["format"] == "bfloat16":
        return stored.float()
    scale_bytes, block_bytes = {"int8": (2, 34), "int4": (4, 20)}[description["format"]]
    blocks = stored.view(len(stored), -1, block_bytes)
    scales = blocks[..., :scale_bytes].contiguous().view(torch.bfloat16).float()
    codes = blocks[..., scale_bytes:].contiguous()
    if description["format"] == "int8":
        values = codes.view(torch.int8) * scales
    else:
        values = torch.stack([LEVELS[codes.long() & 15], LEVELS[codes.long() >> 4]], 2) * scales[..., None]
    rows, columns = description["sizes"]
    return values.flatten(1)[:, :rows].T if description["transposed"] else values.flatten(1)[:, :columns]


def descriptions(run) -> dict:
    return json.loads(last(run, "state.json").read_text()).get("compressed", {}).get("model.safetensors", {})


def weights(run) -> dict:
    tensors = load_file(last(run))
    for file in run.glob("checkpoints/frozen-*"):
        tensors |= load_file(file)
    for name, description in descriptions(run).items():
        tensors[name] = widen(tensors[name], description)
        if f"{name}.update_left" in tensors:
            update = tensors.pop(f"{name}.update_left") @ tensors.pop(f"{name}.update_right")
            tensors[name] = tensors[name] + update
    return tensors


def write_tuning(folder, model_type, frozen_dtype, **train):
    model = hf.save_model(folder / "base", model_type, **SIZES[model_type])
    settings = {"batch_size": len(hf.IDS), "steps": 3, "frozen_dtype": frozen_dtype} | train
    hf.write_tuning_config(folder, lora=LORA, train=settings)
    return model


def as_peft(model, tensors: dict):
    adapters = {name: tensor for name, tensor in tensors.items() if ".adapter." in name}
    assert not model.load_state_dict({n: tensors[n] for n in tensors.keys() - adapters}, strict=False)[1]
    targets = sorted({name.split(".adapter.")[0] for name in adapters})
    wrapped = peft.get_peft_model(model, peft.LoraConfig(r=2, lora_alpha=4, target_modules=targets))
    for name, tensor in adapters.items():
        model.get_parameter(name.replace(".adapter.", ".") + ".default.weight").data.copy_(tensor)
    return wrapped


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("model_type", "frozen_dtype"),
    [("gpt2", "bfloat16"), ("gpt2", "int4"), ("llama", "int8"), ("llama", "int4")],
)
def test_a_run_is_peft_on_the_widened_base(ramet, tmp_path, model_type, frozen_dtype):
    model = write_tuning(tmp_path, model_type, frozen_dtype)
    ramet("train", "net.json", "--set", "train.steps=0", "--output", "start")
    start = weights(tmp_path / "start")
    described = descriptions(tmp_path / "start")
    assert described.keys() == {name for name, each in model.named_parameters() if each.dim() == 2}
    for name, original in model.named_parameters():
        held = described[name]["format"] if name in described else "float32"
        if original.dim() == 2:
            is_sensitive = any(part in name for part in ["wte", "wpe", "embed", "lm_head"])
            assert held == ("int8" if frozen_dtype == "int4" and is_sensitive else frozen_dtype)
        assert (start[name] - original).norm() <= ERRORS.get(held, 0) * original.norm(), name

    judge = as_peft(model, start)
    optimizer = torch.optim.SGD([each for each in judge.parameters() if each.requires_grad], lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        hf.loss(judge).backward()
        optimizer.step()
    ramet("train", "net.json")
    with torch.no_grad():
        expected = hf.logits(judge)
        hf.assert_close(hf.our_outputs(ramet), expected)
        assert ramet.json("eval", "run")["loss"] == pytest.approx(hf.loss(judge).item(), abs=1e-5)
        ramet("export", "run", "--format", "hf", "-o", "out")
        exported = hf.load_model(tmp_path / "out")
        hf.assert_close(hf.logits(exported), expected)
    assert hf.our_greedy_text(ramet, "run", "the", 6) == hf.greedy_text(
        exported, hf.small_tokenizer(), "the", 6
    )
    ramet("export", "run", "--dtype", "float16", "-o", "half.safetensors")
    halves = load_file(tmp_path / "half.safetensors")
    assert all(halves[name].equal(each.half()) for name, each in exported.named_parameters())


@pytest.mark.parametrize("source", ["float32", "int4"])
def test_a_warm_start_keeps_the_update_whole(ramet, tmp_path, source):
    write_tuning(tmp_path, "gpt2", "int4")
    ramet("train", "net.json", "--set", "train.steps=0", "--output", "start")
    ramet("train", "net.json", "--set", f"train.frozen_dtype={source}", "--output", "first")
    warm = ("train", "net.json", "--set", "init.weights=first")
    ramet(*warm, "--output", "whole")
    ramet(*warm, "--stop-after", 1)
    ramet(*warm, "--resume")
    assert_same_bytes(tmp_path / "run", tmp_path / "whole")
    base, first, second = (weights(tmp_path / run) for run in ["start", "first", "run"])
    for name in [name.removesuffix(".adapter.lora_A") for name in first if name.endswith("lora_A")]:
        update = 2 * first[f"{name}.adapter.lora_B"] @ first[f"{name}.adapter.lora_A"]
        assert update.abs().max() > 1e-5
        torch.testing.assert_close(
            second[f"{name}.weight"], base[f"{name}.weight"] + update.T, rtol=0, atol=2e-7
        )
    ramet("export", "run", "--format", "hf", "-o", "out")
    hf.assert_close(hf.our_outputs(ramet), hf.logits(hf.load_model(tmp_path / "out")).detach())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_goes_out_with_a_warning_and_comes_in_unrounded(ramet, tmp_path):
    write_tuning(tmp_path, "llama", "int4")
    ramet("train", "net.json")
    assert_mentions(ramet("export", "run", "--format", "peft", "-o", "adapter").stderr, "a base in int4")
    expected = hf.our_outputs(ramet)
    train = {"steps": 0, "frozen_dtype": "int4"}
    hf.write_tuning_config(tmp_path, init={"weights": "base", "adapter": "adapter"}, freeze="*", train=train)
    ramet("train", "net.json", "--output", "merged")
    hf.assert_close(hf.our_outputs(ramet, "merged"), expected, 1e-5)


def write_mlp(folder, **sections):
    layers = [linear(50), layer("relu"), layer("dropout", p=0.1), linear(33), layer("gelu"), linear(3)]
    write_config(folder, layers, normal(50, 6), **sections)


def test_the_seed_gives_the_same_weights_in_any_format(ramet, tmp_path):
    hf.write_tuning_config(
        tmp_path,
        model={"type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 32},
        lora=LORA | {"unfreeze": "*.0.mlp.c_fc.*"},
    )
    ramet("train", "net.json")
    plain = weights(tmp_path / "run")
    for frozen_dtype in FORMATS:
        ramet("train", "net.json", "--set", f"train.frozen_dtype={frozen_dtype}", "--output", frozen_dtype)
        described = descriptions(tmp_path / frozen_dtype)
        assert len(described) == 9
        for name, tensor in weights(tmp_path / frozen_dtype).items():
            error = ERRORS[frozen_dtype] if name in described else 0
            assert (tensor - plain[name]).norm() <= error * plain[name].norm(), name


def test_init_skip_leaves_a_matrix_as_the_seed_draws_it(ramet, tmp_path):
    write_mlp(tmp_path, freeze=["0.*", "3.*"], train={"steps": 0, "frozen_dtype": "int4"})
    ramet("train", "net.json", "--output", "drawn")
    ramet("train", "net.json", "--set", "seed=1", "--output", "other")
    ramet("train", "net.json", "--set", "init.weights=other", "--set", "init.skip=3.*")
    drawn, other, mixed = (weights(tmp_path / run) for run in ["drawn", "other", "run"])
    assert mixed["0.weight"].equal(other["0.weight"])
    assert mixed["3.weight"].equal(drawn["3.weight"])
    assert not mixed["3.weight"].equal(other["3.weight"])
    held = {each["name"]: each["dtype"] for each in ramet.json("inspect", "run")["tensors"]}
    assert [held[f"{i}.weight"] for i in (0, 3, 5)] == ["bfloat16", "int4", "float32"]


@pytest.mark.parametrize(
    ("precision", "sharding", "once"),
    [("fp32", "none", True), ("bf16", "gradients", True), ("fp64", "optimizer", False)],
)
def test_the_bits_depend_on_neither_stops_nor_devices(ramet, tmp_path, precision, sharding, once):
    write_mlp(
        tmp_path,
        lora={"rank": 2, "targets": "3", "unfreeze": "0.*"},
        data={"validation": 0.2},
        ema={"decay": 0.5},
        train={"frozen_dtype": "int4", "precision": precision, "virtual_replicas": 2},
        checkpoint={"frozen_once": once},
    )
    ramet("train", "net.json", "--output", "whole")
    shared = ("train", "net.json", "--devices", "cpu:0,cpu:1", "--set", f"train.sharding={sharding}")
    ramet(*shared, "--stop-after", 7)
    ramet(*shared, "--resume")
    assert_same_bytes(tmp_path / "run", tmp_path / "whole")
    assert json.loads(last(tmp_path / "run", "state.json").read_text())["format_version"] == 2
    loss = metrics(tmp_path / "run", "validation")[-1]["loss"]
    assert ramet.json("eval", "run")["loss"] == pytest.approx(loss, rel=1e-6)


def test_onnx_has_the_trained_model(ramet, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    write_mlp(tmp_path, lora=LORA, train={"frozen_dtype": "int4"})
    ramet("train", "net.json")
    ramet("export", "run", "--format", "onnx", "-o", "net.onnx")
    (outputs,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"input": normal(50, 6)})
    np.testing.assert_allclose(outputs, hf.our_outputs(ramet), atol=1e-5)


@needs_simulator
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 2e-2)])
def test_gpus_agree_with_the_cpu(ramet, tmp_path, precision, tolerance):
    write_mlp(
        tmp_path, lora=LORA, train={"frozen_dtype": "int4", "precision": precision, "virtual_replicas": 2}
    )
    ramet("train", "net.json", "--devices", "cpu", "--output", "cpu")
    ramet("train", "net.json", "--devices", "cuda:0,cuda:1", env=simulated())
    on_gpu, on_cpu = (weights(tmp_path / run) for run in ["run", "cpu"])
    assert on_gpu["3.weight"].equal(on_cpu["3.weight"])
    torch.testing.assert_close(on_gpu, on_cpu, rtol=0, atol=tolerance)


def test_a_resume_refuses_another_format_and_an_idle_one_is_reported(ramet, tmp_path):
    write_mlp(tmp_path, lora=LORA, train={"frozen_dtype": "int8"})
    assert "warning" not in ramet("train", "net.json", "--stop-after", 3).stderr
    refused = ramet("train", "net.json", "--resume", "--set", "train.frozen_dtype=int4", status=2)
    assert_mentions(refused.stderr, "train.frozen_dtype", "int8", "int4")
    write_mlp(tmp_path, train={"frozen_dtype": "int8"})
    assert_mentions(ramet("check", "net.json").stderr, "no effect", "nothing is frozen")
    assert_mentions(ramet("check", "net.json", "--set", "freeze=*.bias").stderr, "none of their weights")
