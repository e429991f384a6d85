"""The config's layers for sequences, beside the same model in PyTorch and in ONNX Runtime."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from onnx_judge import assert_agrees, checked_session
from runs import assert_mentions, labels, last, layer, linear, normal, write_config


def positions(steps: int, width: int) -> torch.Tensor:
    angles = torch.arange(steps)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)


@pytest.mark.parametrize("is_usual", [True, False])
def test_they_follow_pytorch(ramet, tmp_path, is_usual):
    options = (
        {} if is_usual else {"activation": "gelu", "norm_first": True, "bias": False, "layer_norm_eps": 0.01}
    )
    own = {} if is_usual else {"is_causal": True, "positions": "none"}
    encoder = layer("transformer_encoder", nhead=2, num_layers=2, dim_feedforward=6, **options, **own)
    signal = [layer("transpose", dim0=1, dim1=-1), layer("conv1d", out_channels=2, kernel_size=2)]
    branches = [[encoder, layer("mean", dim=-2, keepdim=True)], signal, layer("identity")]
    layers = [
        layer("unflatten", dim=1, unflattened_size=[-1, 4]),
        layer("concat", dim=1, branches=branches),
        layer("flatten"),
        linear(3),
    ]
    inputs = normal(50, 20)
    write_config(tmp_path, layers, inputs, train={"steps": 4, "virtual_replicas": 2}, optimizer={"lr": 0.05})
    shapes = {each["name"]: each["output_shape"] for each in ramet.json("check", "net.json")["layers"]}
    assert (shapes["1.branches.0.1"], shapes["1.branches.1.0"], shapes["1"]) == (
        [8, 1, 4],
        [8, 4, 5],
        [8, 8, 4],
    )
    ramet("train", "net.json")
    ramet("train", "net.json", "--devices", "cpu:0,cpu:1", "-o", "two")
    assert last(tmp_path / "run").read_bytes() == last(tmp_path / "two").read_bytes()

    block = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True, **options)
    attention = nn.TransformerEncoder(block, 2, enable_nested_tensor=False)
    convolution, head = nn.Conv1d(4, 2, 2), nn.Linear(32, 3)
    parts = nn.ModuleList([nn.Sequential(attention), nn.Sequential(nn.Identity(), convolution)])
    twin = nn.ModuleDict({"1": nn.ModuleDict({"branches": parts}), "3": head}).eval()
    twin.load_state_dict(load_file(last(tmp_path / "run")))
    x = torch.from_numpy(inputs).unflatten(1, (-1, 4))
    encoded = (
        attention(x + positions(5, 4))
        if is_usual
        else attention(x, nn.Transformer.generate_square_subsequent_mask(5))
    )
    joined = torch.cat([encoded.mean(1, keepdim=True), convolution(x.transpose(1, 2)), x], 1)
    expected = head(joined.flatten(1)).detach().numpy()

    ramet("predict", "run", "x.npy", "-o", "ours.npy")
    assert_agrees(expected, np.load(tmp_path / "ours.npy"))
    ramet("export", "run", "--format", "onnx", "-o", "model.onnx")
    assert_agrees(checked_session(tmp_path / "model.onnx").run(None, {"input": inputs})[0], expected)


def test_branches_may_take_ids_and_a_transposed_output_keeps_its_classes(ramet, tmp_path):
    embedding = layer("embedding", embedding_dim=2)
    layers = [
        layer("concat", dim=-1, branches=[[embedding], embedding]),
        layer("transformer_encoder", nhead=2, dim_feedforward=4, is_causal=True),
        linear(4),
    ]
    write_config(tmp_path, layers, labels(9, 50, 4), labels(4, 50, 4)[::-1], train={"steps": 2})
    plain = ramet.json("train", "net.json")["metrics"]["train"]["loss"]
    swap = layer("transpose", dim0=1, dim1=2)
    write_config(tmp_path, [*layers, swap], labels(9, 50, 4), labels(4, 50, 4)[::-1], train={"steps": 2})
    assert ramet.json("train", "net.json", "-o", "swapped")["metrics"]["train"]["loss"] == pytest.approx(
        plain
    )


@pytest.mark.parametrize(
    ("unfit", "fragments"),
    [
        (layer("mean", dim=0), ["layers[0].dim", "that is the batch in [8, 8, 6]"]),
        (layer("mean", dim=3), ["[8, 8, 6] has no dimension 3"]),
        (layer("transpose", dim0=1, dim1=-3), ["layers[0].dim1", "that is the batch"]),
        (layer("unflatten", dim=0, unflattened_size=[8, 1]), ["that is the batch"]),
        (layer("unflatten", dim=2, unflattened_size=[4, -1]), ["unflatten does not fit its input [8, 8, 6]"]),
        (layer("concat", dim=0, branches=[layer("relu")]), ["that is the batch"]),
        (layer("concat", dim=1, branches=[layer("relu"), linear(2)]), ["branches[1]", "gives [8, 8, 2]"]),
        (layer("transformer_encoder", nhead=4), ["4 heads do not divide its 6 features"]),
    ],
)
def test_a_layer_that_does_not_fit_is_named(ramet, tmp_path, unfit, fragments):
    write_config(tmp_path, [unfit, layer("flatten"), linear(3)], normal(50, 8, 6))
    assert_mentions(ramet("check", "net.json", status=2).stderr, *fragments)


@pytest.mark.parametrize(
    ("mixer", "warns"),
    [
        (layer("lstm", hidden_size=4), False),
        (layer("gru", hidden_size=4, bidirectional=True), True),
        (layer("multihead_attention", num_heads=2), True),
        (layer("transformer_encoder", nhead=2), True),
        (layer("transformer_encoder", nhead=2, is_causal=True), False),
    ],
)
def test_a_language_model_that_sees_its_targets_is_warned_of(ramet, tmp_path, mixer, warns):
    (tmp_path / "text.txt").write_text(" ".join(map(str, range(500))))
    layers = [layer("embedding", embedding_dim=4), mixer, linear(256)]
    config = {
        "model": {"type": "sequential", "layers": layers},
        "data": {"type": "text", "train": "text.txt", "context": 8},
        "train": {"steps": 1, "batch_size": 2},
    }
    (tmp_path / "net.json").write_text(json.dumps(config))
    said = ramet("check", "net.json").stderr
    assert ("layers[1]: this layer shows each position the token" in said) == warns, said
