"""ResNet and GPT-2 against torchvision and Transformers, through the library and through the CLI."""

import json
import re

import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from transformers import GPT2Config, GPT2LMHeadModel

from runs import ROOT, assert_mentions, conv2d, labels, last, layer, linear, normal, write_config

SAME_FILES = {"validation": {"inputs": "x.npy", "targets": "y.npy"}}
TINY_GPT = {"type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 16}
NO_DROPOUT = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}


@torch.no_grad()
def shaken(model):
    """A bias of 0 or a scale of 1 would hide a mix-up."""
    for tensor in model.state_dict().values():
        if tensor.dim() == 1:
            tensor.add_(torch.rand_like(tensor) / 2 - 0.25)
    return model


def their_gpt2(**sizes):
    torch.manual_seed(0)
    config = GPT2Config(**sizes, **NO_DROPOUT, initializer_range=0.2, bos_token_id=None, eos_token_id=None)
    return shaken(GPT2LMHeadModel(config))


def save_weights(model, path):
    save_file({name: tensor.clone() for name, tensor in model.state_dict().items()}, path)


def write_model(folder, model, inputs, targets, **sections):
    config = write_config(folder, inputs=inputs, targets=targets, **sections)
    (folder / "net.json").write_text(json.dumps(config | {"model": model}))


def relative_error(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return ((ours - theirs).double().norm() / theirs.double().norm()).item()


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "gpt2"])
def test_outputs_and_gradients_match(test_program, tmp_path, name):
    if name == "gpt2":
        model = their_gpt2(vocab_size=101, n_positions=128, n_embd=24, n_layer=3, n_head=2, n_inner=40)
        inputs, output_grad = torch.randint(101, (2, 110)), torch.randn(2, 110, 101).double()
    else:
        torch.manual_seed(0)
        model = shaken(torchvision.models.get_model(name, num_classes=7))
        inputs, output_grad = torch.randn(3, 3, 35, 40), torch.randn(3, 7).double()
    save_weights(model, tmp_path / "weights")
    save_file({"input": inputs, "output_grad": output_grad}, tmp_path / "batch")
    test_program("run_model")(name, "weights", "batch", "results", timeout=600)
    ours = load_file(tmp_path / "results")
    for large in ("weights", "results"):
        (tmp_path / large).unlink()

    def logits(x):
        return model(x).logits if name == "gpt2" else model(x)

    model.eval()
    eval_error = relative_error(ours.pop("eval"), logits(inputs))
    model.double().train()
    theirs = {"train": logits(inputs.double() if inputs.is_floating_point() else inputs)}
    theirs["train"].backward(output_grad)
    theirs |= {f"grad/{key}": value.grad for key, value in model.named_parameters()}
    theirs |= {f"buffer/{key}": value for key, value in model.named_buffers() if key in model.state_dict()}
    assert ours.keys() == theirs.keys()
    worst = max((relative_error(ours[key], theirs[key]), key) for key in ours)
    print(f"\n{name}: float32 eval error {eval_error:.1e}; float64 error {worst[0]:.1e} in {worst[1]}")
    assert eval_error < 1e-4
    assert worst[0] < 1e-8


def test_gpt2_trains_from_their_weights_and_they_load_the_export(ramet, tmp_path):
    model = their_gpt2(vocab_size=30, n_positions=9, n_embd=16, n_layer=2, n_head=2)
    save_weights(model, tmp_path / "theirs.safetensors")
    ids = labels(30, 40, 10)
    write_model(
        tmp_path, TINY_GPT, ids[:, :-1], ids[:, 1:], data=SAME_FILES, init={"weights": "theirs.safetensors"}
    )

    def their_loss():
        x = torch.from_numpy(ids)
        return torch.nn.functional.cross_entropy(model(x[:, :-1]).logits.mT, x[:, 1:]).item()

    ramet("train", "net.json", "--set", "train.steps=0", "--output", "untrained")
    before = their_loss()
    assert ramet.json("eval", "untrained")["loss"] == pytest.approx(before, abs=1e-5)

    ramet("train", "net.json")
    ramet("export", "run", "-o", "ours.safetensors")
    model.load_state_dict(load_file(tmp_path / "ours.safetensors"), strict=True)
    assert ramet.json("eval", "run")["loss"] == pytest.approx(their_loss(), abs=1e-5)
    assert their_loss() < before - 0.1


def test_torchvision_loads_a_resnet_whose_sizes_came_from_the_data(ramet, tmp_path):
    inputs, targets = normal(5, 1, 8, 8), labels(3, 5) * 2
    model = {"type": "resnet", "stem": "cifar"}
    sections = {"train": {"batch_size": 4, "steps": 1}, "optimizer": {"type": "sgd"}, "data": SAME_FILES}
    write_model(tmp_path, model, inputs, targets, **sections)
    ramet("train", "net.json")
    theirs = torchvision.models.resnet18(num_classes=5).eval()
    theirs.conv1, theirs.maxpool = torch.nn.Conv2d(1, 64, 3, padding=1, bias=False), torch.nn.Identity()
    theirs.load_state_dict(load_file(last(tmp_path / "run")), strict=True)
    loss = torch.nn.functional.cross_entropy(theirs(torch.from_numpy(inputs)), torch.from_numpy(targets))
    assert ramet.json("eval", "run")["loss"] == pytest.approx(loss.item(), abs=1e-5)

    # The lone fifth sample cannot pass batch norm on one pixel, and data without the last class still fits.
    assert ramet.json("check", "net.json")["steps_per_epoch"] == 1
    write_model(tmp_path, model, inputs, targets * 0, **sections)
    assert ramet.json("eval", "run")["samples"] == 5


BLOCK = layer("residual", layers=[linear(6), layer("batch_norm"), layer("dropout"), layer("tanh")])
FUSED_LAYERS = [
    *[
        conv2d(9, padding=1),
        layer("batch_norm"),
        layer("relu"),
        layer("max_pool2d", kernel_size=3, stride=1, padding=1),
    ]
    * 5,
    layer("flatten"),
    *[linear(7), layer("gelu"), linear(7), layer("relu")] * 2,
    linear(3),
]


@pytest.mark.parametrize(
    ("model", "inputs", "targets"),
    [
        (TINY_GPT | {"n_layer": 4, "dropout": 0.2}, labels(9, 40, 32), labels(9, 40, 32)),
        (layer("sequential", layers=[*[BLOCK] * 9, linear(3)]), normal(40, 6), labels(3, 40)),
        (layer("sequential", layers=FUSED_LAYERS), normal(40, 2, 8, 8), labels(3, 40)),
    ],
    ids=["gpt2", "sequential", "fused layers"],
)
def test_activation_checkpointing_saves_memory_and_changes_no_bit(ramet, tmp_path, model, inputs, targets):
    write_model(tmp_path, model, inputs, targets, train={"batch_size": 40, "steps": 4})
    switch = ("--set", "model.activation_checkpointing=true")
    assert (
        ramet.json("check", "net.json", *switch)["memory_mb"] < ramet.json("check", "net.json")["memory_mb"]
    )
    ramet("train", "net.json")
    ramet("train", "net.json", "--output", "other", "--stop-after", 1)
    ramet("train", "net.json", "--output", "other", "--resume", *switch)
    assert last(tmp_path / "other").read_bytes() == last(tmp_path / "run").read_bytes()


@pytest.mark.parametrize(
    ("model", "inputs", "targets"),
    [
        (TINY_GPT | {"dropout": 0.2}, labels(9, 9, 7), labels(9, 9, 7)),
        (layer("sequential", layers=[*[BLOCK] * 4, linear(3)]), normal(10, 6), labels(3, 10)),
    ],
    ids=["gpt2", "sequential"],
)
def test_checkpointed_replicas_match_one_device_though_some_get_no_sample(
    ramet, tmp_path, model, inputs, targets
):
    write_model(
        tmp_path, model, inputs, targets, train={"steps": 4, "precision": "fp64"}, optimizer={"type": "sgd"}
    )
    ramet("train", "net.json")
    devices = ("--devices", "cpu:0,cpu:1,cpu:2")
    ramet("train", "net.json", "--output", "other", *devices, "--set", "model.activation_checkpointing=true")
    shared, alone = (load_file(last(tmp_path / run)) for run in ("other", "run"))
    torch.testing.assert_close(shared, alone, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("workload", "parameters"),
    [("resnet18", 11173962), ("resnet50-gpu", 25557032), ("gpt-mini", 834304), ("gpt2", 124439808)],
)
def test_the_workloads_have_pytorchs_sizes(ramet, workload, parameters):
    report = ramet.json("check", ROOT / f"bench/workloads/{workload}.json", "--set", "data.samples=2")
    assert report["parameters"] == parameters


@pytest.mark.parametrize(
    ("workload", "assignment", "fragments"),
    [
        ("resnet18", "model.depth=20", ["model", "18, 34, 50", "20"]),
        ("resnet18", "data.shape=[30]", ["resnet takes [N, C, H, W]", "[32, 30]"]),
        ("resnet18", "model.num_classes=4", ["label", "3"]),
        ("gpt-mini", "model.n_head=3", ["model", "n_embd (128)", "n_head (3)"]),
        ("gpt-mini", "model.n_positions=32", ["model.n_positions", "context of 64"]),
        ("gpt-mini", "model.vocab_size=100", ["data", "99"]),
    ],
)
def test_a_model_that_does_not_fit_is_refused(ramet, workload, assignment, fragments):
    refusal = ramet("check", ROOT / f"bench/workloads/{workload}.json", "--set", assignment, status=2)
    assert_mentions(refusal.stderr, *fragments)


def test_the_models_use_only_the_public_api():
    public = {
        f"{folder}/{header}"
        for folder in ("core", "nn", "models")
        for header in re.findall(r"\S+\.h\b", (ROOT / folder / "CMakeLists.txt").read_text())
    }
    own = {f"models/{path.name}": path.read_text() for path in (ROOT / "models").iterdir()}
    assert set(re.findall("#include <ramet/(.*)>", "".join(own.values()))) <= public | set(own)
