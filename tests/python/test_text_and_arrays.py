"""Runs on text, and `predict` for arrays."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load
from tokenizers import ByteLevelBPETokenizer

from runs import assert_mentions, layer, linear, normal, write_config
from user_data import predicted_rows, raw_outputs, train_mirror, weights, write_net

TEXT = "".join(f"{n} little piggies went to the café.\n" for n in range(50))
DATA = {"type": "text", "train": "t.txt", "validation": 0.1, "context": 8}


def bigrams(vocab_size: int) -> list:
    return [layer("embedding", embedding_dim=4), linear(vocab_size)]


def test_the_end_of_the_text_is_held_out(ramet, tmp_path):
    (tmp_path / "t.txt").write_text(TEXT)
    write_net(tmp_path, DATA, bigrams(256))
    ramet("train", "net.json")
    ids = np.array(list(TEXT.encode()))
    held = ids[round(0.9 * len(ids)) :]
    count = (len(held) - 1) // 8 * 8
    model = load(weights(tmp_path / "run"))
    scores = model["0.weight"][held[:count]] @ model["1.weight"].T + model["1.bias"]
    loss = np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(count), held[1 : count + 1]])
    result = ramet.json("eval", "run")
    assert (result["samples"], result["loss"]) == (count // 8, pytest.approx(loss, rel=1e-5))
    assert "confusion_matrix" not in result

    np.save(tmp_path / "ids.npy", held[None, :8])
    np.testing.assert_allclose(raw_outputs(ramet, "ids.npy")[0], scores[:8], atol=1e-5)
    assert_mentions(ramet("predict", "run", "ids.npy", "-o", "o.csv", status=2).stderr, "each position")
    assert_mentions(ramet("predict", "run", "t.txt", "-o", "o.npy", status=2).stderr, "ramet generate")


def test_a_checkpoint_keeps_its_tokenizer(ramet, tmp_path):
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([TEXT], vocab_size=280, show_progress=False)
    tokenizer.save(str(tmp_path / "words.json"))
    (tmp_path / "t.txt").write_text(TEXT)
    write_net(tmp_path, DATA | {"tokenizer": "words.json"}, bigrams(280))
    expected = ramet.json("train", "net.json", "--output", "whole")["metrics"]["validation"]["loss"]
    ramet("train", "net.json", "--stop-after", 5)

    (tmp_path / "words.json").unlink()
    ramet("train", "net.json", "--resume", "--set", "data.tokenizer=run/checkpoints/last")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    shutil.copytree(tmp_path / "whole/checkpoints/last", tmp_path / "alone")
    assert ramet.json("eval", "alone")["loss"] == expected
    with (tmp_path / "alone/tokenizer.json").open("a") as file:
        file.write(" ")
    assert_mentions(ramet("eval", "alone", status=2).stderr, "tokenizer.json", "checksum")


@pytest.mark.parametrize(
    ("options", "layers", "fragments"),
    [
        ({"context": 500}, bigrams(256), ["data.validation", "held out", "context of 500"]),
        ({}, bigrams(200), ["256 tokens", "200 outputs"]),
        ({}, [linear(256)], ["embedding"]),
        ({"tokenizer": "gpt2"}, bigrams(256), ["data.tokenizer", "gpt2"]),
    ],
)
def test_text_that_does_not_fit_is_refused(ramet, tmp_path, options, layers, fragments):
    (tmp_path / "t.txt").write_text(TEXT)
    write_net(tmp_path, DATA | options, layers)
    assert_mentions(ramet("check", "net.json", status=2).stderr, *fragments)


@pytest.mark.parametrize(
    "arguments", [["table"], ["image"], ["text"], ["text", "--data", "t.txt"]], ids=" ".join
)
def test_init_prints_a_config_that_trains(ramet, tmp_path, arguments):
    (tmp_path / "t.txt").write_text(TEXT[:300])
    (tmp_path / "net.json").write_text(ramet("init", *arguments).stdout)
    assert ramet.json("train", "net.json", "--set", "train.steps=1")["finished"]


def test_arrays_to_predict_for_are_prepared_like_the_training_data(ramet, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(70, 5, 5), dtype=np.uint8)
    data = write_config(tmp_path, inputs=images, data={"normalize": {"mean": 0.5, "std": 0.25}})["data"]
    train_mirror(ramet, data)
    (tmp_path / "x.idx").write_bytes(
        b"\0\0\x08\x03" + np.array(images.shape, ">u4").tobytes() + images.tobytes()
    )
    for name in ["x.npy", "x.idx"]:
        np.testing.assert_allclose(
            raw_outputs(ramet, name), (images.reshape(70, -1) / 255 - 0.5) * 4, atol=1e-6
        )
    np.save(tmp_path / "wide.npy", images.repeat(2, axis=2))
    error = ramet("predict", "run", "wide.npy", "-o", "o.npy", status=2).stderr
    assert_mentions(error, "wide.npy", "[1, 5, 10]", "[1, 5, 5]")


@pytest.mark.parametrize(("loss", "noun"), [("mse", "value"), ("bce_with_logits", "probability")])
def test_several_outputs_get_a_column_each(ramet, tmp_path, loss, noun):
    write_config(tmp_path, [linear(2)], targets=(normal(50, 2) > 0).astype(np.float32), loss={"type": loss})
    ramet("train", "net.json")
    outputs = raw_outputs(ramet, "x.npy")
    rows = predicted_rows(ramet, "x.npy")
    assert [row["sample"] for row in rows] == [str(i) for i in range(50)]
    written = [[float(row[f"{noun}_{i}"]) for i in range(2)] for row in rows]
    np.testing.assert_allclose(written, outputs if loss == "mse" else 1 / (1 + np.exp(-outputs)), atol=1e-6)
