"""LoRA takes the steps of the same adapters written in PyTorch, and its exports are plain models."""

import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import hugging_face as hf
from runs import ROOT, assert_mentions, last, write_config


def attach(model, start: dict, scale: float) -> dict:
    """Freezes `model` and hooks in the adapters of `start`, which it returns."""
    model.requires_grad_(False)
    adapters = {
        name: tensor.clone().requires_grad_() for name, tensor in start.items() if ".adapter." in name
    }
    for name, module in model.named_modules():
        if f"{name}.adapter.lora_A" in adapters:
            a, b = adapters[f"{name}.adapter.lora_A"], adapters[f"{name}.adapter.lora_B"]
            module.register_forward_hook(lambda _, x, y, a=a, b=b: y + scale * x[0] @ a.T @ b.T)
    return adapters


@pytest.mark.parametrize(
    ("model_type", "targets", "layers"), [("gpt2", "*", 8), ("llama", ["q_proj", "*.1.mlp.*", "v_proj"], 7)]
)
def test_adapters_train_as_in_pytorch_and_merge_on_export(ramet, tmp_path, model_type, targets, layers):
    model = hf.save_model(tmp_path / "base", model_type)
    before = hf.logits(model).detach()
    hf.write_tuning_config(
        tmp_path, lora={"targets": targets, "rank": 3, "alpha": 6}, optimizer={"lr": 0.01, "eps": 1e-4}
    )
    ramet("train", "net.json", "--output", "start")
    hf.assert_close(hf.our_outputs(ramet, "start"), before)
    ramet("train", "net.json", "--set", "train.steps=4")

    start, trained = load_file(last(tmp_path / "start")), load_file(last(tmp_path / "run"))
    adapters = attach(model, start, scale=2)
    assert len(adapters) == 2 * layers
    optimizer = torch.optim.AdamW(adapters.values(), lr=0.01, eps=1e-4)
    for _ in range(4):
        hf.loss(model).backward()
        optimizer.step()
        optimizer.zero_grad()
    expected = hf.logits(model)
    assert (expected - before).abs().max() > 0.1
    assert ramet.json("eval", "run")["loss"] == pytest.approx(hf.loss(model).item(), abs=1e-5)
    hf.assert_close(hf.our_outputs(ramet), expected)

    assert all(trained[name].equal(start[name]) for name in start.keys() - adapters.keys())
    state = load_file(last(tmp_path / "run", "optimizer.safetensors"))
    assert {name.rpartition(".")[0] for name in state} == adapters.keys()
    assert ramet.json("check", "net.json")["trainable_parameters"] == sum(
        t.numel() for t in adapters.values()
    )

    ramet("export", "run", "--format", "hf", "-o", "out")
    merged = hf.load_model(tmp_path / "out")
    hf.assert_close(hf.logits(merged), expected)
    ramet("export", "run", "-o", "out.safetensors")
    torch.testing.assert_close(load_file(tmp_path / "out.safetensors"), merged.state_dict(), rtol=0, atol=0)

    ramet("train", "net.json", "--output", "next", "--set", "init.weights=run", "--set", "lora.rank=2")
    hf.assert_close(hf.our_outputs(ramet, "next"), expected)


def test_any_model_takes_adapters_and_resumes_exactly(ramet, tmp_path):
    write_config(tmp_path, lora={"targets": "0", "rank": 2, "dropout": 0.3, "unfreeze": "2.*"})
    assert ramet.json("check", "net.json")["trainable_parameters"] == 2 * (6 + 12) + (12 + 1) * 3
    ramet("train", "net.json", "--output", "whole")
    ramet("train", "net.json", "--stop-after", 7)
    assert_mentions(
        ramet("train", "net.json", "--resume", "--set", "lora.alpha=1", status=2).stderr, "lora.alpha"
    )
    ramet("train", "net.json", "--resume")
    assert last(tmp_path / "run").read_bytes() == last(tmp_path / "whole").read_bytes()


def test_a_target_that_cannot_be_adapted_is_named(ramet, tmp_path):
    hf.save_model(tmp_path / "base", "gpt2")
    hf.write_tuning_config(tmp_path)
    for target, problem in [("q_proj", "transformer.h.0.attn.c_attn"), ("lm_head", "tied")]:
        refusal = ramet("check", "net.json", "--set", f"lora.targets={target}", status=2)
        assert_mentions(refusal.stderr, "lora.targets", target, problem)


def test_the_shipped_config_lowers_the_validation_loss(ramet, hub, tmp_path):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    hf.save_model(tmp_path / "base", "gpt2")
    hub.publish("distilbert/distilgpt2", tmp_path / "base")
    subprocess.run([sys.executable, ROOT / "examples" / "dates.py"], cwd=tmp_path, check=True)
    config = "configs/distilgpt2-lora.json"
    before = ramet.json("train", config, "--set", "train.steps=0", "--output", "before")["metrics"]
    assert ramet.json("train", config)["metrics"]["validation"]["loss"] < before["validation"]["loss"]
