"""PyTorch loads what `ramet export` writes, and computes the same with it."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import twin
from runs import assert_mentions, conv2d, labels, last, layer, linear, normal, write_config

IMAGE_LAYERS = [
    conv2d(8, [3, 2], padding=[1, 2], padding_mode="reflect"),
    layer("batch_norm", momentum=0.3),
    layer("relu", inplace=True),
    layer("residual", layers=[conv2d(8, padding="same", groups=2, dilation=2, bias=False), layer("silu")]),
    layer("residual", layers=[conv2d(6, stride=2, padding=1)], shortcut=[conv2d(6, 1, stride=2)]),
    layer("conv_transpose2d", out_channels=4, kernel_size=3, stride=2, padding=1, output_padding=[0, 1]),
    layer("checkpointed", layers=[layer("group_norm", num_groups=2)]),
    layer("upsample", scale_factor=[0.6, 1.5], mode="bilinear"),
    layer("max_pool2d", kernel_size=2, stride=1, padding=1),
    layer("avg_pool2d", kernel_size=3, stride=2, padding=1, ceil_mode=True, count_include_pad=False),
    layer("adaptive_max_pool2d", output_size=[4, 3]),
    layer("adaptive_avg_pool2d", output_size=2),
    layer("flatten"),
    layer("batch_norm", affine=False),
    layer("dropout", p=0.2),
    layer("sequential", layers=[linear(7, bias=False), layer("gelu", approximate="tanh"), layer("identity")]),
    linear(3),
]
VOLUME_LAYERS = [
    layer("conv3d", out_channels=4, kernel_size=[3, 2, 3], padding=1),
    layer("instance_norm", affine=True),
    layer("max_pool3d", kernel_size=2, stride=1),
    layer("batch_norm"),
    layer("avg_pool3d", kernel_size=[2, 1, 1]),
    layer("adaptive_max_pool3d", output_size=[2, 5, 4]),
    layer("adaptive_avg_pool3d", output_size=[1, 3, 3]),
    layer("flatten", end_dim=2),
    layer("dropout2d", p=0.1),
    layer("pixel_shuffle", upscale_factor=2),
    layer("pixel_unshuffle", downscale_factor=3),
    layer("flatten"),
    linear(3),
]
TOKEN_LAYERS = [
    layer("embedding", num_embeddings=20, embedding_dim=16, padding_idx=0),
    layer("layer_norm"),
    layer("multihead_attention", num_heads=2, is_causal=True, dropout=0.1),
    layer("rms_norm"),
    layer("lstm", hidden_size=8, bidirectional=True),
    layer("gru", hidden_size=16),
    layer("conv_transpose1d", out_channels=5, kernel_size=2, bias=False),
    layer("conv1d", out_channels=6, kernel_size=3, padding=2, dilation=2),
    layer("batch_norm"),
    layer("leaky_relu", negative_slope=0.2),
    layer("prelu", num_parameters=6, init=0.1),
    layer("elu", alpha=0.5),
    layer("max_pool1d", kernel_size=2),
    layer("avg_pool1d", kernel_size=2, stride=1),
    layer("tanh"),
    layer("adaptive_max_pool1d", output_size=5),
    layer("adaptive_avg_pool1d", output_size=3),
    layer("layer_norm", normalized_shape=[6, 3], elementwise_affine=False),
    layer("sigmoid"),
    layer("flatten"),
    linear(3),
]
# These have no twin in torch.nn, and test_sequence_layers.py exports them.
SEQUENCE_LAYER_TYPES = {"concat", "mean", "transformer_encoder", "transpose", "unflatten"}
SAME_FILES = {"validation": {"inputs": "x.npy", "targets": "y.npy"}}


def types_in(layers):
    return {kind for each in layers for kind in {each["type"], *types_in(each.get("layers", []))}}


def test_the_models_have_every_layer_type(ramet):
    cases = ramet.json("schema")["$defs"]["layer"]["allOf"]
    declared = {case["if"]["properties"]["type"]["enum"][0] for case in cases}
    assert types_in(IMAGE_LAYERS + VOLUME_LAYERS + TOKEN_LAYERS) == declared - SEQUENCE_LAYER_TYPES


@pytest.mark.parametrize(
    ("layers", "inputs"),
    [
        (IMAGE_LAYERS, normal(50, 3, 12, 11)),
        (VOLUME_LAYERS, normal(50, 2, 7, 6, 6)),
        (TOKEN_LAYERS, labels(20, 50, 9)),
    ],
    ids=["images", "volumes", "tokens"],
)
def test_pytorch_loads_strictly_and_gets_our_scores(ramet, tmp_path, layers, inputs):
    write_config(tmp_path, layers, inputs, data=SAME_FILES, optimizer={"lr": 0.01})
    ramet("train", "net.json")
    ramet("export", "run", "--format", "safetensors", "-o", "out/model.safetensors")

    x, y = torch.from_numpy(inputs), torch.from_numpy(labels(3, 50))
    model = twin.make_model(layers, x).eval()
    model.load_state_dict(load_file(tmp_path / "out" / "model.safetensors"), strict=True)
    logits, ours = model(x), ramet.json("eval", "run")
    error = abs(ours["loss"] - torch.nn.functional.cross_entropy(logits, y).item())
    print(f"\neval loss error {error:.1e}")
    assert error < 1e-5
    assert ours["accuracy"] == (logits.argmax(1) == y).sum().item() / 50
    assert ours["samples"] == 50
    assert ramet.json("check", "net.json")["parameters"] == sum(p.numel() for p in model.parameters())


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float16"])
def test_dtype_rounds_the_floats_and_keeps_the_counters(ramet, tmp_path, name):
    write_config(tmp_path, [linear(4), layer("batch_norm"), linear(3)])
    ramet("train", "net.json")
    ramet("export", "run", "--format", "safetensors", "-o", "out.safetensors", "--dtype", name)
    trained = load_file(last(tmp_path / "run"))
    expected = {key: t.to(getattr(torch, name)) if t.is_floating_point() else t for key, t in trained.items()}
    torch.testing.assert_close(load_file(tmp_path / "out.safetensors"), expected, rtol=0, atol=0)
    assert trained["1.num_batches_tracked"] == 20


def test_a_weight_too_large_for_float16_is_refused(ramet, tmp_path):
    save_file({"0.weight": torch.full((3, 6), 1e6)}, tmp_path / "big.safetensors")
    write_config(tmp_path, [linear(3, bias=False)], init={"weights": "big.safetensors"}, train={"steps": 0})
    ramet("train", "net.json")
    assert_mentions(
        ramet("export", "run", "-o", "out", "--dtype", "float16", status=2).stderr, "0.weight", "float16"
    )
    assert not (tmp_path / "out").exists()


def test_an_export_never_overwrites_a_checkpoint(ramet, tmp_path):
    write_config(tmp_path)
    ramet("train", "net.json")
    refusal = ramet("export", "run", "-o", last(tmp_path / "run"), "--dtype", "float16", status=2)
    assert_mentions(refusal.stderr, "overwrite")
    ramet("inspect", "run")


def test_uint8_images_are_scaled_then_normalised(ramet, tmp_path):
    images = labels(256, 50, 5, 6, 3).astype(np.uint8)
    mean, std = [0.2, 0.5, 0.7], [0.1, 0.2, 0.4]
    layers = [conv2d(2), layer("flatten"), linear(3)]
    write_config(tmp_path, layers, images, data=SAME_FILES | {"normalize": {"mean": mean, "std": std}})
    ramet("train", "net.json")
    x = ((torch.from_numpy(images) / 255 - torch.tensor(mean)) / torch.tensor(std)).permute(0, 3, 1, 2)
    model = twin.make_model(layers, x)
    model.load_state_dict(load_file(last(tmp_path / "run")))
    expected = torch.nn.functional.cross_entropy(model(x), torch.from_numpy(labels(3, 50))).item()
    assert ramet.json("eval", "run")["loss"] == pytest.approx(expected, abs=1e-5)
