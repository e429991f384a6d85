"""Folders that Transformers saved give its results here, and our exports give our results there."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

import hugging_face as hf
from runs import ROOT, assert_mentions, last, write_config

LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
MODELS = {
    "gpt2": ("gpt2", {"layer_norm_epsilon": 1e-2, "n_inner": 20}),
    "llama": ("llama", {"rms_norm_eps": 1e-2, "pad_token_id": int(hf.IDS[0, 0])}),
    "llama 3": (
        "llama",
        {
            "tie_word_embeddings": True,
            "head_dim": 16,
            "rope_parameters": LLAMA_3_ROPE | {"rope_theta": 500.0},
        },
    ),
    "biased llama": (
        "llama",
        {
            "attention_bias": True,
            "mlp_bias": True,
            "num_key_value_heads": 4,
            "rope_parameters": {"rope_type": "linear", "factor": 3.0, "rope_theta": 100.0},
        },
    ),
} | {family: (family, {}) for family in hf.FAMILIES}
PROMPT = "the naïve 日本 of 12"


@pytest.mark.parametrize("name", MODELS)
def test_a_folder_trains_as_in_transformers_and_goes_back(ramet, tmp_path, name):
    model_type, settings = MODELS[name]
    model = hf.save_model(tmp_path / "base", model_type, **settings)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "base")
    assert hf.our_greedy_text(ramet, "base", PROMPT, 12) == hf.greedy_text(model, tokenizer, PROMPT, 12)

    hf.write_tuning_config(tmp_path, train={"batch_size": 6, "steps": 3})
    ramet("train", "net.json", "--set", f"model.activation_checkpointing={str(name == 'llama 3').lower()}")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        hf.loss(model).backward()
        optimizer.step()
        optimizer.zero_grad()

    shutil.rmtree(tmp_path / "base")  # The run stands alone.
    ours = hf.our_outputs(ramet)
    hf.assert_close(ours, hf.logits(model))
    assert ramet.json("eval", "run")["loss"] == pytest.approx(hf.loss(model).item(), abs=1e-5)

    ramet("export", "run", "-o", "weights.safetensors")
    torch.testing.assert_close(
        load_file(tmp_path / "weights.safetensors"), model.state_dict(), atol=1e-5, rtol=0
    )
    model.load_state_dict(load_file(tmp_path / "weights.safetensors"), strict=True)

    ramet("export", "run", "--format", "hf", "-o", "out")
    exported, its_tokenizer = hf.load_model(tmp_path / "out"), AutoTokenizer.from_pretrained(tmp_path / "out")
    hf.assert_close(ours, hf.logits(exported))
    assert its_tokenizer.encode(PROMPT + hf.STOP) == tokenizer.encode(PROMPT + hf.STOP)
    assert (its_tokenizer.eos_token, its_tokenizer.chat_template) == (hf.STOP, hf.CHAT_TEMPLATE)
    expected = hf.greedy_text(exported, its_tokenizer, PROMPT, 12)
    assert (
        hf.our_greedy_text(ramet, "run", PROMPT, 12)
        == hf.our_greedy_text(ramet, "out", PROMPT, 12)
        == expected
    )


def test_generating_stops_at_any_of_the_folders_end_tokens(ramet, tmp_path):
    model, tokenizer = hf.save_model(tmp_path / "base", "llama"), hf.small_tokenizer()
    whole = hf.greedy_text(model, tokenizer, PROMPT, 12)
    fifth = model.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=5)[0, -1].item()
    model.generation_config.eos_token_id = [2, fifth]
    model.save_pretrained(tmp_path / "base")
    assert (
        hf.our_greedy_text(ramet, "base", PROMPT, 12) == hf.greedy_text(model, tokenizer, PROMPT, 12) != whole
    )


def test_the_rope_settings_of_transformers_4_mean_the_same(ramet, tmp_path):
    model = hf.save_model(tmp_path / "base", "llama", **MODELS["llama 3"][1])
    older = {"rope_parameters": None, "rope_theta": 500, "rope_scaling": LLAMA_3_ROPE, "pad_token_id": -1}
    hf.edit_json(tmp_path / "base" / "config.json", **older)
    hf.write_tuning_config(tmp_path)
    ramet("train", "net.json")
    hf.assert_close(hf.our_outputs(ramet), hf.logits(model))


@pytest.mark.parametrize(
    ("model", "dtype"),
    [({"type": "llama", **hf.LLAMA}, "bfloat16"), ({"type": "gpt2", "n_layer": 1, "n_embd": 24}, "float16")],
    ids=["llama", "gpt2"],
)
def test_a_model_trained_from_scratch_on_bytes_exports(ramet, tmp_path, model, dtype):
    (tmp_path / "text.txt").write_text("the naïve cat sat on the mat. " * 40)
    data = {"type": "text", "train": "text.txt", "validation": 0.2, "context": 32}
    train = {"batch_size": 4, "steps": 80}
    hf.write_tuning_config(tmp_path, model=model, data=data, optimizer={"lr": 0.01}, train=train)
    assert ramet.json("train", "net.json")["metrics"]["validation"]["loss"] < 1

    ramet("export", "run", "--format", "hf", "-o", "out")
    exported, tokenizer = hf.load_model(tmp_path / "out"), AutoTokenizer.from_pretrained(tmp_path / "out")
    text = "".join(map(chr, range(256))) + PROMPT
    assert tokenizer.encode(text) == list(text.encode())
    assert hf.our_greedy_text(ramet, "run", "the naïve", 15) == hf.greedy_text(
        exported, tokenizer, "the naïve", 15
    )

    ramet("export", "run", "--format", "hf", "-o", "out", "--dtype", dtype)
    rounded = exported.to(getattr(torch, dtype)).state_dict()
    torch.testing.assert_close(hf.load_model(tmp_path / "out").state_dict(), rounded, rtol=0, atol=0)


def test_llama_gives_one_result_on_any_devices_and_trains_in_bf16(ramet, tmp_path):
    hf.save_model(tmp_path / "base", "llama", attention_dropout=0.2)
    # The last batch of an epoch leaves one replica without a sample.
    hf.write_tuning_config(tmp_path, train={"batch_size": 5, "steps": 4})
    ramet("train", "net.json")
    ramet("train", "net.json", "--output", "two", "--devices", "cpu:0,cpu:1")
    ramet("train", "net.json", "--output", "bf16", "--set", "train.precision=bf16")
    one = load_file(last(tmp_path / "run"))
    torch.testing.assert_close(load_file(last(tmp_path / "two")), one, rtol=0, atol=1e-5)
    torch.testing.assert_close(load_file(last(tmp_path / "bf16")), one, rtol=0, atol=2e-2)


UNIMPLEMENTED = {
    "gpt2": [
        {"model_type": "mixtral"},
        {"activation_function": "relu"},
        {"scale_attn_by_inverse_layer_idx": True},
        {"scale_attn_weights": False},
        {"tie_word_embeddings": False},
        {"add_cross_attention": True},
        {"attn_pdrop": 0.3},
        {"pruned_heads": {"0": [1]}},
    ],
    "llama": [
        {"hidden_act": "gelu"},
        {"rope_scaling": {"type": "dynamic", "factor": 2}},
        {"rope_parameters": {"rope_theta": 10, "partial_rotary_factor": 0.5}},
        {"sliding_window": 8},
        {"quantization_config": {"bits": 4}},
        {"auto_map": {"AutoModel": "own.Model"}},
        {"num_key_value_heads": 3},
        {"hidden_size": "wide"},
    ],
}


@pytest.mark.parametrize("model_type", UNIMPLEMENTED)
def test_a_setting_that_is_not_implemented_is_refused_by_name(ramet, tmp_path, model_type):
    hf.save_model(tmp_path / "base", model_type)
    hf.write_tuning_config(tmp_path)
    file = tmp_path / "base" / "config.json"
    original = file.read_text()
    for change in UNIMPLEMENTED[model_type]:
        hf.edit_json(file, **change)
        assert_mentions(ramet("check", "net.json", status=2).stderr, "base/config.json", *change)
        file.write_text(original)

    hf.edit_json(tmp_path / "base" / "tokenizer.json", normalizer={"type": "Lowercase"})
    assert_mentions(ramet("generate", "base", "--prompt", "a", status=2).stderr, "normalizer", "Lowercase")
    assert_mentions(ramet("train", "net.json").stderr, "normalizer")  # Ids need no tokenizer: a warning.
    assert_mentions(ramet("check", "net.json", "--set", "model.path=gpt2", status=2).stderr, "hf://ORG/NAME")


UNREAD = {
    "gpt2": {"n_special": 0, "predict_special_tokens": True, "rope_theta": 5, "n_ctx": 7},
    "llama": {"n_inner": 3, "rope_interleaved": True, "trained_on": {"tokens": 1e12}},
}


@pytest.mark.parametrize("model_type", UNREAD)
def test_a_key_that_transformers_does_not_read_is_passed_over(ramet, tmp_path, model_type):
    hf.save_model(tmp_path / "base", model_type)
    generating = {"bad_words_ids": [[5]], "suppress_tokens": [6]}
    hf.edit_json(tmp_path / "base" / "config.json", **UNREAD[model_type], **generating)
    hf.write_tuning_config(tmp_path)
    ramet("train", "net.json")
    hf.assert_close(hf.our_outputs(ramet), hf.logits(hf.load_model(tmp_path / "base")))


def test_gpt2_takes_the_common_names_of_its_sizes(ramet, tmp_path):
    hf.save_model(tmp_path / "base", "gpt2")
    hf.edit_json(tmp_path / "base" / "config.json", num_attention_heads=4)
    hf.write_tuning_config(tmp_path)
    ramet("train", "net.json")
    hf.assert_close(hf.our_outputs(ramet), hf.logits(hf.load_model(tmp_path / "base")))


def test_an_export_replaces_no_folder_but_an_earlier_export(ramet, tmp_path):
    hf.save_model(tmp_path / "base", "gpt2")
    hf.write_tuning_config(tmp_path)
    ramet("train", "net.json")
    ramet("export", "run", "--format", "hf", "-o", "out")
    (tmp_path / "out" / "README.md").write_text("mine")
    (tmp_path / "base" / "chat_template.jinja").unlink()  # Now it has the very files of an export.
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for target in [".", "base", "run", "run/checkpoints/last", "out", "x.npy"]:
        assert_mentions(ramet("export", "run", "--format", "hf", "-o", target, status=2).stderr, target)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_only_language_models_export_for_transformers(ramet, tmp_path):
    write_config(tmp_path)
    ramet("train", "net.json")
    assert_mentions(ramet("export", "run", "--format", "hf", "-o", "out", status=2).stderr, "sequential")
    assert not (tmp_path / "out").exists()


def test_the_shipped_llama_config_trains(ramet, tmp_path):
    config, text = ROOT / "configs" / "fortunes-llama.json", ROOT / "docs" / "config.md"
    settings = [f"data.train={text}", "train.steps=2", "train.batch_size=2"]
    assert ramet.json("train", config, *(f"--set={each}" for each in settings))["step"] == 2


def test_a_tokenizer_that_is_stated_wins_and_else_that_of_the_weights(ramet, tmp_path):
    hf.save_model(tmp_path / "base", "gpt2")
    (tmp_path / "text.txt").write_text("the title of 12 " * 9)
    hf.write_tuning_config(tmp_path, data={"type": "text", "train": "text.txt", "context": 4})

    def tokenizer_of(output, *settings):
        printed = ramet("train", "net.json", "-o", output, *(f"--set={each}" for each in settings)).stderr
        state = json.loads(last(tmp_path / output, "state.json").read_text())
        return state["preprocessing"]["tokenizer"], "warning" in printed

    assert tokenizer_of("run") == ("tokenizer.json", False)
    assert tokenizer_of("bytes", "data.tokenizer=bytes") == ("bytes", True)
    assert tokenizer_of("warm", "init.weights=bytes") == ("bytes", False)
    assert tokenizer_of("other", "init.weights=run", "data.tokenizer=bytes") == ("bytes", True)
    (tmp_path / "base").rename(tmp_path / "moved")
    ramet("train", "run/config.json", "-o", "again", "--set=init.weights=run")
    heads = ("--set=init.weights=moved", "--set=data.tokenizer=moved", "--set=model.n_head=1")
    assert_mentions(ramet("check", "run/config.json", *heads).stderr, "another model", "n_head")
