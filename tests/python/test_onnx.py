"""ONNX Runtime runs what `ramet export --format onnx` writes, and gives what `ramet predict` does."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from onnx_judge import assert_agrees, checked_session, ports
from runs import ROOT, assert_mentions, conv2d, labels, last, layer, linear, normal, write_config
from test_export import IMAGE_LAYERS, TOKEN_LAYERS, VOLUME_LAYERS

GPT2 = {"type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": 24, "dropout": 0.1}
LLAMA = {
    "type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 24,
}


def shipped_sequential_models():
    for path in sorted((ROOT / "configs").glob("*.json")):
        model = json.loads(path.read_text()).get("model", {})
        if "layers" in model:
            yield pytest.param(model["layers"], id=path.stem)


def train(ramet, model, inputs, targets=None, **sections):
    config = write_config(ramet.folder, [], inputs, targets, **{"train": {"steps": 3}, **sections})
    (ramet.folder / "net.json").write_text(json.dumps(config | {"model": model}))
    ramet("train", "net.json")


def sequential(layers):
    return {"type": "sequential", "layers": layers}


def export(ramet, *options):
    ramet("export", "run", "--format", "onnx", "-o", "model.onnx", *options)
    return checked_session(ramet.folder / "model.onnx")


def metadata(session):
    return {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}


def predict(ramet, run, source):
    ramet("predict", run, source, "-o", "ours.npy")
    return np.load(ramet.folder / "ours.npy")


def assert_agrees_at_batch_1_and_7(ramet, session, inputs, run="run"):
    np.save(ramet.folder / "new.npy", inputs[:7])
    ours = predict(ramet, run, "new.npy")
    for batch in (1, 7):
        (theirs,) = session.run(None, {"input": inputs[:batch]})
        print(f"\n{inputs[:batch].shape}: error {abs(theirs - ours[:batch]).max():.1e}", end="")
        assert_agrees(theirs, ours[:batch])


def assert_agrees_at_another_length(ramet, session, model, inputs, targets=None):
    """`predict` takes the length of training, so the weights first move to a run with this one."""
    train(ramet, model, inputs, targets, init={"weights": "run"}, train={"steps": 0}, output="other")
    assert_agrees_at_batch_1_and_7(ramet, session, inputs, "other")


def test_every_layer_for_images(ramet):
    images = normal(16, 3, 12, 11)
    train(ramet, sequential(IMAGE_LAYERS), images)
    session = export(ramet)
    assert ports(session.get_inputs()) == {"input": ["batch", 3, 12, 11]}
    assert ports(session.get_outputs()) == {"output": ["batch", 3]}
    assert_agrees_at_batch_1_and_7(ramet, session, images)


def test_every_layer_for_volumes(ramet):
    volumes = normal(16, 2, 7, 6, 6)
    train(ramet, sequential(VOLUME_LAYERS), volumes)
    assert_agrees_at_batch_1_and_7(ramet, export(ramet), volumes)


def test_every_layer_for_tokens(ramet):
    """Its convolutions take the positions as channels, which fixes their number."""
    ids = labels(20, 16, 9)
    train(ramet, sequential(TOKEN_LAYERS), ids)
    session = export(ramet)
    assert ports(session.get_inputs()) == {"input": ["batch", 9]}
    assert_agrees_at_batch_1_and_7(ramet, session, ids)


def test_layers_for_signals_of_any_length(ramet):
    along_time = [each for each in TOKEN_LAYERS if re.search("1d|batch_norm|relu|tanh", each["type"])]
    model = sequential([*along_time, layer("flatten"), linear(3)])
    train(ramet, model, normal(16, 2, 15))
    session = export(ramet)
    assert ports(session.get_inputs()) == {"input": ["batch", 2, "sequence"]}
    assert_agrees_at_batch_1_and_7(ramet, session, normal(16, 2, 15))
    assert_agrees_at_another_length(ramet, session, model, normal(16, 2, 38))


@pytest.mark.parametrize(
    "model", [sequential([*TOKEN_LAYERS[:4], linear(20)]), GPT2, LLAMA], ids=lambda model: model["type"]
)
def test_language_models_at_two_lengths(ramet, model):
    short, long = labels(20, 16, 9), labels(20, 16, 23)
    train(ramet, model, short, short, optimizer={"lr": 0.05})
    session = export(ramet)
    assert ports(session.get_outputs()) == {"output": ["batch", "sequence", 20]}
    assert_agrees_at_batch_1_and_7(ramet, session, short)
    assert_agrees_at_another_length(ramet, session, model, long, long)


def test_adapters_are_merged(ramet, tmp_path):
    ids = labels(20, 16, 9)
    train(ramet, GPT2, ids, ids, lora={"targets": "*.c_attn"}, optimizer={"lr": 0.05})
    assert_agrees_at_batch_1_and_7(ramet, export(ramet), ids)
    assert b"lora" in last(tmp_path / "run").read_bytes()
    assert b"lora" not in (tmp_path / "model.onnx").read_bytes()


def test_the_raw_weights_are_not_the_averaged_ones(ramet):
    inputs = normal(16, 6)
    train(ramet, sequential([linear(3)]), inputs, ema={"decay": 0.9}, optimizer={"lr": 0.1})
    averaged = export(ramet)
    assert_agrees_at_batch_1_and_7(ramet, averaged, inputs)
    raw = export(ramet, "--weights", "raw")
    assert abs(raw.run(None, {"input": inputs})[0] - averaged.run(None, {"input": inputs})[0]).max() > 0.01


@pytest.mark.parametrize("stem", ["imagenet", "cifar"])
def test_resnet(ramet, stem):
    images = normal(8, 3, 16, 16)
    train(ramet, {"type": "resnet", "stem": stem}, images, freeze=["conv1.*", "layer*"])
    assert_agrees_at_batch_1_and_7(ramet, export(ramet), images)


@pytest.mark.parametrize("layers", list(shipped_sequential_models()))
def test_the_layers_of_a_shipped_config(ramet, layers):
    inputs = normal(16, 9) if layers[0]["type"] == "linear" else normal(16, 1, 28, 28)
    train(ramet, sequential(layers), inputs)
    assert_agrees_at_batch_1_and_7(ramet, export(ramet), inputs)


@pytest.mark.parametrize("precision", ["fp64", "bf16"])
def test_the_graph_computes_in_float32(ramet, precision):
    inputs = normal(16, 6)
    train(ramet, sequential([linear(3)]), inputs, train={"steps": 3, "precision": precision})
    (theirs,) = export(ramet).run(None, {"input": inputs})
    assert theirs.dtype == np.float32
    np.testing.assert_allclose(
        theirs, predict(ramet, "run", "x.npy"), atol=1e-6 if precision == "fp64" else 0.03
    )


def test_a_narrow_dtype_halves_the_file(ramet, tmp_path):
    inputs = normal(16, 100)
    train(ramet, sequential([linear(100), linear(3)]), inputs)
    (exact,) = export(ramet).run(None, {"input": inputs})
    size = (tmp_path / "model.onnx").stat().st_size
    (rounded,) = export(ramet, "--dtype", "float16").run(None, {"input": inputs})
    assert (tmp_path / "model.onnx").stat().st_size < 0.55 * size
    assert 0 < abs(rounded - exact).max() < 5e-3


def test_the_metadata_is_enough_to_classify_photos(ramet, tmp_path):
    classes, photos = ["cat", "crème brûlée", "dog"], []
    for index, (height, width) in enumerate([(20, 20), (31, 17), (18, 45), (9, 12), (40, 33), (25, 26)]):
        photos.append(tmp_path / "photos" / classes[index // 2] / f"{index}.png")
        photos[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(labels(256, height, width, 3).astype(np.uint8)).save(photos[-1])
    normalize = {"mean": [0.2, 0.5, 0.7], "std": [0.1, 0.2, 0.4]}
    config = {
        "model": sequential([conv2d(4), layer("flatten"), linear(3)]),
        "data": {"type": "image_folder", "train": "photos", "size": [12, 10], "normalize": normalize},
        "train": {"batch_size": 6, "steps": 2},
    }
    (tmp_path / "net.json").write_text(json.dumps(config))
    ramet("train", "net.json", "--output", "run")
    assert metadata(export(ramet)) == {
        "classes": classes,
        "preprocessing": {
            "type": "image_folder",
            "size": [12, 10],
            "grayscale": False,
            "round_pixels": False,
            "normalize": normalize,
        },
    }

    command = [sys.executable, ROOT / "examples" / "classify_photos.py", tmp_path / "model.onnx", *photos]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for line, odds in zip(lines, np.exp(predict(ramet, "run", "photos")), strict=True):
        _, label, probability = line.split("\t")
        assert label == classes[odds.argmax()]
        assert float(probability) == pytest.approx(odds.max() / odds.sum(), abs=2e-4)


def test_the_metadata_is_enough_to_encode_a_table(ramet, tmp_path):
    rows = [
        {"weight": 3 * i + 1, "colour": ["red", "green", "blue"][i % 3], "price": i**2 + 0.5}
        for i in range(9)
    ]
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    (tmp_path / "table.csv").write_text("\n".join(lines))
    config = {
        "model": sequential([linear(1)]),
        "data": {"type": "csv", "train": "table.csv", "target": "price"},
        "train": {"batch_size": 9, "steps": 2},
    }
    (tmp_path / "net.json").write_text(json.dumps(config))
    ramet("train", "net.json", "--output", "run")
    session = export(ramet)
    settings = metadata(session)["preprocessing"]

    def encode(column, cell):
        if "categories" in column:
            return [cell == category for category in column["categories"]]
        return [(cell - column["mean"]) / column["std"]]

    inputs = [[x for each in settings["features"] for x in encode(each, row[each["name"]])] for row in rows]
    (theirs,) = session.run(None, {"input": np.float32(inputs)})
    ramet("predict", "run", "table.csv", "-o", "prices.csv")
    prices = np.loadtxt(tmp_path / "prices.csv", delimiter=",", skiprows=1)[:, 1]
    np.testing.assert_allclose(
        theirs[:, 0] * settings["target"]["std"] + settings["target"]["mean"], prices, atol=1e-4
    )


def test_an_export_never_overwrites_a_checkpoint(ramet, tmp_path):
    train(ramet, sequential([linear(3)]), normal(16, 6))
    refusal = ramet("export", "run", "--format", "onnx", "-o", last(tmp_path / "run"), status=2)
    assert_mentions(refusal.stderr, "overwrite")
    ramet("inspect", "run")
