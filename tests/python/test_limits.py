"""The limits of docs/limits.md: each refusal has status 2, names its file and writes nothing."""

import gzip
import json
import struct

import pytest

from runs import assert_mentions, layer, linear, write_config

MIB = 1 << 20


@pytest.fixture
def refused(ramet, tmp_path):
    def run(*fragments, arguments=()):
        assert_mentions(ramet("train", "net.json", *arguments, status=2).stderr, *fragments)
        assert not (tmp_path / "run").exists()

    return run


CONFIGS = {
    "the limit is 32 MiB": lambda: " " * (32 * MIB) + "{}",
    "nested more than 100": lambda: '{"a":' * 101 + "0" + "}" * 101,
    "more than 1000000 values": lambda: "[" + "0," * 1_000_000 + "0]",
    "more than 50000 keys": lambda: json.dumps(dict.fromkeys(range(50_001))),
    "more than 2000 bytes": lambda: json.dumps({"k" * 1500: {"k" * 1500: 0}}),
    "the types are": lambda: json.dumps({"model": {"type": "x" * MIB}}),
    "cycle": lambda: '{"extends": "net.json"}',
}


@pytest.mark.parametrize("fragment", CONFIGS)
def test_config(refused, tmp_path, fragment):
    (tmp_path / "net.json").write_text(CONFIGS[fragment]())
    refused("net.json", fragment)


def test_brackets_in_strings_and_comments_do_not_count(ramet, tmp_path):
    config = write_config(tmp_path, output='"' + "[" * 200)
    (tmp_path / "net.json").write_text(f"// {'[' * 200}\n/* {'{' * 200} */" + json.dumps(config))
    ramet("check", "net.json")


def test_chain_of_bases(ramet, refused, tmp_path):
    (tmp_path / "0.json").write_text(json.dumps(write_config(tmp_path)))
    for index in range(1, 32):
        (tmp_path / f"{index}.json").write_text(json.dumps({"extends": f"{index - 1}.json"}))
    ramet("check", "31.json")
    (tmp_path / "net.json").write_text('{"extends": "31.json"}')
    refused("extends", "more than 32 files")


def test_deep_assignment(refused, tmp_path):
    write_config(tmp_path)
    refused("--set a:", "nested more than 100", arguments=["--set", "a." * 50_000 + "a=1"])


def test_gzip_bomb(refused, tmp_path):
    write_config(tmp_path, data={"type": "idx", "train": {"inputs": "x.gz", "targets": "x.gz"}})
    header = gzip.compress(struct.pack(">4B2I", 0, 0, 8, 2, 4096, MIB))
    (tmp_path / "x.gz").write_bytes(header + gzip.compress(bytes(MIB)) * 4096)
    refused("x.gz", "100 times its size", "unpack it first")


def with_length(header: str) -> bytes:
    return struct.pack("<Q", len(header)) + header.encode()


WEIGHTS = {
    "the limit is 100000000": lambda: struct.pack("<Q", 1 << 40) + b"{}",
    "cut off": lambda: with_length(
        json.dumps({"a": {"dtype": "U8", "shape": [1 << 40], "data_offsets": [0, 1 << 40]}})
    ),
    "more than 250000 names": lambda: with_length(
        json.dumps({"__metadata__": dict.fromkeys(range(250_001), "")})
    ),
}


@pytest.mark.parametrize("fragment", WEIGHTS)
def test_safetensors(refused, tmp_path, fragment):
    write_config(tmp_path, init={"weights": "start.safetensors"})
    (tmp_path / "start.safetensors").write_bytes(WEIGHTS[fragment]())
    refused("start.safetensors", fragment)


def tokenizer(**stages) -> str:
    model = {"type": "BPE", "vocab": {"a": 0}, "merges": []}
    return json.dumps({"model": model, "pre_tokenizer": {"type": "ByteLevel"}, **stages})


TOKENIZERS = {
    "the limit is 100 MiB": lambda: " " * (100 * MIB) + "{}",
    "nested more than 100": lambda: "[" * MIB,
    "more than 8000000 values": lambda: "[" + "0," * 8_000_000 + "0]",
    "65 normalizers": lambda: tokenizer(
        normalizer={"type": "Sequence", "normalizers": [{"type": "NFC"}] * 65}
    ),
    "the limit is 65536": lambda: tokenizer(
        pre_tokenizer={"type": "Split", "pattern": {"Regex": "a" * 65_537}}
    ),
    "more than 1000 ids": lambda: tokenizer(
        post_processor={
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "s"}}] * 100,
            "special_tokens": {"s": {"ids": [0] * 100}},
        }
    ),
}


@pytest.mark.parametrize("fragment", TOKENIZERS)
def test_tokenizer(refused, tmp_path, fragment):
    data = {"type": "text", "train": "a.txt", "context": 4, "tokenizer": "tokenizer.json"}
    (tmp_path / "net.json").write_text(json.dumps({"model": {"type": "gpt2"}, "data": data, "output": "run"}))
    (tmp_path / "a.txt").write_text("a" * 100)
    (tmp_path / "tokenizer.json").write_text(TOKENIZERS[fragment]())
    refused("tokenizer.json", fragment)


WIDE = 10_000_000


@pytest.mark.parametrize("steps", [0, 20])
def test_model_too_large_is_sized_but_not_trained(ramet, tmp_path, steps):
    layers = [linear(WIDE, bias=False), linear(WIDE, bias=False), linear(3, bias=False)]
    write_config(tmp_path, layers, train={"steps": steps, "devices": "cpu"})
    assert ramet.json("check", "net.json")["parameters"] == WIDE * (6 + WIDE + 3)
    for command in ["train", "bench"]:
        message = ramet(command, "net.json", status=2).stderr
        assert_mentions(message, "net.json:", "model", "too large for this machine")


def test_activations_too_large(refused, tmp_path):
    layers = [layer("embedding", num_embeddings=2, embedding_dim=WIDE), linear(2)]
    data = {"type": "synthetic", "vocab_size": 2, "context": 1000, "samples": 1000}
    config = {"model": {"type": "sequential", "layers": layers}, "data": data, "output": "run"}
    (tmp_path / "net.json").write_text(
        json.dumps({**config, "train": {"batch_size": 1000, "devices": "cpu"}})
    )
    refused("too large for this machine", "train.accumulation_steps")


def test_tensor_too_large_for_any_machine(refused, tmp_path):
    write_config(tmp_path, [linear(2**31 - 1), linear(2**31 - 1), linear(3)])
    refused("net.json:", "model", "no device can hold")


@pytest.mark.parametrize(("model", "key"), [("gpt2", "n_layer"), ("llama", "num_hidden_layers")])
def test_too_many_layers_to_size_quickly(refused, tmp_path, model, key):
    write_config(tmp_path)
    refused(key, "<= 500", arguments=["--set", f"model={json.dumps({'type': model, key: 501})}"])
