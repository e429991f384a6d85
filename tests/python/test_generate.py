"""`ramet generate`, against Transformers' own generation."""

import json
import subprocess

import pytest
import torch
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer
from transformers import GPT2Config, GPT2LMHeadModel

from runs import assert_mentions, layer, linear, write_config

TEXT = "the café serves naïve 日本 bread; " * 60
TINY_GPT = {"type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 32}
GREEDY = ("--temperature", 0)


def train(ramet, model=TINY_GPT, text=TEXT, steps=0, tokenizer="bytes", context=16, **sections):
    (ramet.folder / "text.txt").write_text(text, encoding="utf-8")
    config = {
        "model": model,
        "data": {"type": "text", "train": "text.txt", "context": context, "tokenizer": tokenizer},
        "optimizer": {"lr": 0.01},
        "train": {"batch_size": 16, "steps": steps},
    }
    (ramet.folder / "net.json").write_text(json.dumps(config | sections))
    ramet("train", "net.json", "--output", "run")
    (ramet.folder / "text.txt").unlink()


def save_tokenizer(folder):
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        [TEXT], vocab_size=280, special_tokens=["<|endoftext|>"], show_progress=False
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def test_greedy_tokens_are_those_of_transformers(ramet, tmp_path):
    tokenizer = save_tokenizer(tmp_path)
    torch.manual_seed(0)
    sizes = {
        "vocab_size": tokenizer.get_vocab_size(),
        "n_positions": 48,
        "n_embd": 32,
        "n_layer": 2,
        "n_head": 2,
    }
    model = GPT2LMHeadModel(GPT2Config(**sizes, initializer_range=0.5, bos_token_id=0, eos_token_id=0)).eval()
    save_file({name: value.clone() for name, value in model.state_dict().items()}, tmp_path / "weights")
    train(ramet, tokenizer="tokenizer.json", context=48, init={"weights": "weights"})
    (tmp_path / "tokenizer.json").unlink()

    prompt = tokenizer.encode("naïve bread").ids
    theirs = model.generate(torch.tensor([prompt]), max_new_tokens=30, do_sample=False)[0].tolist()
    ours = ramet.json("generate", "run", "--prompt", "naïve bread", "--max-tokens", 30, *GREEDY)
    assert prompt + ours["tokens"] == theirs
    assert len(set(theirs)) > 15
    assert ours["text"] == tokenizer.decode(theirs) == "naïve bread" + ours["completion"]


@pytest.mark.parametrize(
    "model",
    [
        TINY_GPT,
        layer(
            "sequential",
            layers=[
                layer("embedding", embedding_dim=32),
                layer("residual", layers=[layer("multihead_attention", num_heads=2, is_causal=True)]),
                linear(256),
            ],
        ),
    ],
    ids=["gpt2", "sequential"],
)
def test_a_text_learned_by_heart_goes_on_past_the_context(ramet, model):
    text = "aé日b;xyz" * 200
    train(ramet, model, text, steps=100)
    done = ramet("generate", "run", "--prompt", "aé", "--max-tokens", 52, *GREEDY, encoding="utf-8")
    assert done.stdout == "aé日b;xyz" * 5 + "\n"


def test_it_stops_at_the_end_of_a_text_and_can_start_one(ramet, tmp_path):
    save_tokenizer(tmp_path)
    train(ramet, text="the café serves<|endoftext|>" * 100, steps=100, tokenizer="tokenizer.json", context=3)
    result = ramet.json("generate", "run", "--prompt", "", *GREEDY)
    assert (result["text"], result["stop_reason"]) == ("the café serves", "end_of_text")


def test_sampling_follows_its_options_and_streams(ramet):
    train(ramet, TINY_GPT | {"vocab_size": 1000})

    def generate(*options):
        return ramet.json("generate", "run", "--prompt", "a", "--max-tokens", 20, *options)

    first = generate()
    assert generate("--seed", first["seed"]) == first
    assert generate()["tokens"] != first["tokens"]
    assert max(first["tokens"]) < 256
    assert generate("--top-k", 1)["text"] == generate("--top-p", 1e-9)["text"] == generate(*GREEDY)["text"]

    endless = ramet.command("generate", "run", "--prompt", "-a", "--max-tokens", "1e12")
    with subprocess.Popen(endless, cwd=ramet.folder, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(20).startswith(b"-a")
        process.kill()


def test_bad_requests_are_refused(ramet, tmp_path):
    write_config(tmp_path)
    ramet("train", "net.json")
    for options, fragments in [
        ((), ["trained on text", '"npy"']),
        (("--temperature", -1), ["--temperature", "-1"]),
        (("--temperature", "nan"), ["--temperature"]),
        (("--top-p", 0), ["--top-p"]),
        (("--top-k", 1.5), ["--top-k", "whole number"]),
    ]:
        assert_mentions(ramet("generate", "run", "--prompt", "a", *options, status=2).stderr, *fragments)
