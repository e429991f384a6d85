"""`--dtype` of `generate`, `chat` and `predict`. Transformers judges it on weights that are decoded here."""

import json

import pytest
import torch

import hugging_face as hf
from runs import assert_mentions
from test_frozen_dtype import LORA, as_peft, weights

# Large enough for the kernel of single rows.
SIZES = {
    "gpt2": {"n_embd": 136, "n_layer": 1},
    "llama": {"hidden_size": 136, "intermediate_size": 500, "num_hidden_layers": 1},
}
GREEDY = ("--max-tokens", 12, "--temperature", 0)


def ours(ramet, source: str, *options) -> str:
    return ramet.json("generate", source, "--prompt", "the", *GREEDY, *options)["text"]


def theirs(model) -> str:
    return hf.greedy_text(model, hf.small_tokenizer(), "the", GREEDY[1])


def rounded(ramet, folder, source: str, dtype: str) -> dict:
    """The weights of `source`, as a run with that `frozen_dtype` stores them."""
    settings = {"batch_size": len(hf.IDS), "steps": 0, "frozen_dtype": dtype}
    hf.write_tuning_config(folder, model={"type": "pretrained", "path": source}, lora=LORA, train=settings)
    ramet("train", "net.json", "--output", dtype)
    return {name: tensor for name, tensor in weights(folder / dtype).items() if ".adapter." not in name}


@pytest.mark.parametrize(("model_type", "dtype"), [("gpt2", "int8"), ("llama", "int4")])
def test_it_rounds_as_a_frozen_base_does(ramet, tmp_path, model_type, dtype):
    model = hf.save_model(tmp_path / "base", model_type, **SIZES[model_type])
    exact = theirs(model)
    assert ours(ramet, "base") == exact
    model.load_state_dict(rounded(ramet, tmp_path, "base", dtype), strict=False)
    expected = theirs(model)
    assert dtype == "int8" or expected != exact
    assert ours(ramet, "base", "--dtype", dtype) == expected

    (tmp_path / "in.jsonl").write_text('{"prompt": "the"}\n{"prompt": "of a"}\n')
    answers = ramet("predict", "base", "in.jsonl", *GREEDY, "--dtype", dtype).stdout
    assert "the" + json.loads(answers.splitlines()[0])["completion"] == expected
    refusal = ramet("chat", "base", "--dtype", dtype, "--set=train.precision=fp64", status=2, input="")
    assert_mentions(refusal.stderr, "--dtype", "fp64")


def test_a_folder_in_bfloat16_still_computes_in_float32(ramet, tmp_path):
    model = hf.save_model(tmp_path / "base", "llama", **SIZES["llama"])
    model.to(torch.bfloat16).save_pretrained(tmp_path / "base")
    expected = theirs(hf.load_model(tmp_path / "base", dtype=torch.float32))
    assert ours(ramet, "base") == expected
    assert ours(ramet, "base", "--dtype", "float32") == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_is_rounded_in_only_where_that_does_not_lose_it(ramet, tmp_path):
    model = hf.save_model(tmp_path / "base", "llama", **SIZES["llama"])
    before = theirs(model)
    settings = {"batch_size": len(hf.IDS), "steps": 3, "frozen_dtype": "int8"}
    hf.write_tuning_config(tmp_path, lora=LORA, train=settings)
    ramet("train", "net.json")
    expected = theirs(as_peft(model, weights(tmp_path / "run")))
    assert expected != before
    for dtype in ["float32", "int8"]:
        assert ours(ramet, "run", "--dtype", dtype) == expected

    ramet("export", "run", "--format", "hf", "-o", "merged")
    merged = hf.load_model(tmp_path / "merged")
    merged.load_state_dict(rounded(ramet, tmp_path, "merged", "int4"), strict=False)
    assert ours(ramet, "run", "--dtype", "int4") == theirs(merged)
