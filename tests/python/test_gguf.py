"""llama.cpp runs a GGUF export as Ramet and Transformers run the model."""

import json
import platform
import resource

import gguf
import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

import byte_fallback
import hugging_face as hf
import llama_cpp
from runs import assert_mentions, last

PROMPT = "the title of 12 the upper of 7 and the lower of the center, the strip of 31"
SIZES = {"hidden_size": 64, "intermediate_size": 96, "max_position_embeddings": 256}
NO_WINDOW = {"use_sliding_window": False}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LLAMA_3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LINEAR = {"rope_type": "linear", "factor": 4.0}
GEMMA_ROPE = {"full_attention": LINEAR | {"rope_theta": 500.0}, "sliding_attention": {"rope_theta": 50.0}}
# The type of model, the form of its byte-fallback tokenizer if it has one, and its settings.
MODELS = {
    "gpt2": ("gpt2", None, {"n_embd": 64, "n_positions": 256, "n_inner": 96}),
    "llama 2": ("llama", "old llama", {"rope_scaling": LINEAR, "attention_bias": True, "mlp_bias": True}),
    "llama 3": ("llama", None, {"rope_scaling": LLAMA_3, "head_dim": 24, "tie_word_embeddings": True}),
    "mistral": ("mistral", "first", {"sliding_window": 128}),
    "qwen2": ("qwen2", None, NO_WINDOW | {"vocab_size": 320}),
    "qwen3": ("qwen3", None, NO_WINDOW | {"rope_scaling": YARN}),
    "smollm3": ("smollm3", None, {}),
    "gemma 3": ("gemma3_text", "gemma", {}),
    "other gemma": ("gemma3_text", None, {"sliding_window_pattern": 2, "rope_parameters": GEMMA_ROPE}),
    "deep gemma": ("gemma3_text", None, {"num_hidden_layers": 62, "hidden_size": 16, "intermediate_size": 8}),
}


def save(folder, model_type: str, form: str | None = None, **settings):
    if form:
        settings["vocab_size"] = byte_fallback.train(form).get_vocab_size()
    model = hf.save_model(folder, model_type, **({} if model_type == "gpt2" else SIZES) | settings)
    if form:
        byte_fallback.train(form).save(str(folder / "tokenizer.json"))
        hf.edit_json(folder / "tokenizer_config.json", bos_token="<s>", eos_token="</s>")
    return model


def export(ramet, source="base", *options, status=0):
    return ramet("export", source, "--format", "gguf", "-o", "out.gguf", *options, status=status)


def bytes_of(tokens: list[str], is_byte_level: bool) -> bytes:
    if is_byte_level:
        byte_of = {spelling: byte for byte, spelling in bytes_to_unicode().items()}
        return bytes(byte_of[character] for character in "".join(tokens))
    pieces = {token: bytes([byte]) for byte, token in enumerate(byte_fallback.BYTES)}
    return b"".join(pieces.get(token, token.replace(byte_fallback.MARK, " ").encode()) for token in tokens)


def shown(ids: list[int], tokenizer, is_byte_level=True) -> bytes:
    """What llama.cpp prints. It also stops at <|endoftext|>, whatever the file says."""
    tokens = tokenizer.convert_ids_to_tokens(ids)
    ends = [index for index, token in enumerate(tokens) if token in [hf.END, tokenizer.eos_token]]
    if not ends:
        return bytes_of(tokens, is_byte_level)
    return bytes_of(tokens[: ends[0] + 1], is_byte_level) + llama_cpp.STOPPED


def assert_same_text(ramet, source, tokenizer, is_byte_level=True) -> None:
    ours = ramet.json("generate", source, "--prompt", PROMPT, "--max-tokens", 12, "--temperature", 0)
    ids = ours["tokens"] + [tokenizer.eos_token_id] * (ours["stop_reason"] == "end_of_text")
    assert llama_cpp.completion(ramet.folder / "out.gguf", PROMPT, 12) == shown(ids, tokenizer, is_byte_level)


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_each_family_gives_the_same_ids_logits_and_text(ramet, tmp_path, name):
    model_type, form, settings = MODELS[name]
    model = save(tmp_path / "base", model_type, form, **settings)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "base")
    ids = tokenizer.encode(PROMPT)
    export(ramet, "base", "--dtype", "f32")
    assert llama_cpp.ids(tmp_path / "out.gguf", PROMPT) == ids
    expected = model(torch.tensor([ids])).logits[0, -1]
    # llama.cpp reads GELU from a table in float16.
    tolerance = 1e-2 if model_type in ["gpt2", "gemma3_text"] else 1e-4
    hf.assert_close(torch.from_numpy(llama_cpp.logits(tmp_path / "out.gguf", PROMPT)), expected, tolerance)
    if name in ["other gemma", "deep gemma"]:
        return  # These try settings, and "gemma 3" has tried the rest.
    export(ramet)
    assert_same_text(ramet, "base", tokenizer, is_byte_level=not form)


@pytest.mark.parametrize("frozen", ["float32", "int4"])
def test_a_run_is_exported_with_its_adapters_merged(ramet, tmp_path, frozen):
    save(tmp_path / "base", "llama")
    train = {"batch_size": 6, "steps": 3, "frozen_dtype": frozen}
    hf.write_tuning_config(tmp_path, lora={"rank": 2}, train=train)
    ramet("train", "net.json")
    (tmp_path / "base").rename(tmp_path / "gone")
    assert ramet.json("export", "run", "--format", "gguf", "-o", "out.gguf") == {
        "path": "out.gguf",
        "tensors": 21,
        "types": {"f16": 16, "f32": 5},
        "chat_template": True,
        "step": 3,
    }
    assert_same_text(ramet, "run", hf.small_tokenizer())
    ramet("export", "run", "--format", "hf", "-o", "merged")
    ours = llama_cpp.tensors(tmp_path / "out.gguf")["blk.1.ffn_up.weight"].data
    merged, base = (
        load_file(tmp_path / name / "model.safetensors")["model.layers.1.mlp.up_proj.weight"].half()
        for name in ["merged", "gone"]
    )
    assert np.array_equal(ours, merged) and not np.array_equal(ours, base)


@pytest.mark.parametrize(("model_type", "dtype"), [("llama", torch.bfloat16), ("gpt2", torch.float16)])
@torch.no_grad()
def test_an_adapter_on_a_base_of_16_bits_is_merged_in_float32(ramet, tmp_path, model_type, dtype):
    model = save(tmp_path / "base", model_type).to(dtype)
    model.save_pretrained(tmp_path / "base")
    options = {
        "target_modules": "all-linear",
        "init_lora_weights": False,
        "fan_in_fan_out": model_type == "gpt2",
    }
    adapted = peft.get_peft_model(model.float(), peft.LoraConfig(**options))
    adapted.save_pretrained(tmp_path / "adapter")
    hf.edit_json(tmp_path / "adapter" / "adapter_config.json", base_model_name_or_path=str(tmp_path / "base"))
    export(ramet, "adapter", "--dtype", "f32")
    merged = adapted.merge_and_unload().base_model
    expected = merged.h[1].mlp.c_fc.weight.T if model_type == "gpt2" else merged.layers[1].mlp.up_proj.weight
    ours = llama_cpp.tensors(tmp_path / "out.gguf")["blk.1.ffn_up.weight"].data
    hf.assert_close(torch.tensor(ours), expected, 1e-6)


def test_a_model_of_bytes_runs_too(ramet, tmp_path):
    (tmp_path / "text.txt").write_text("one two\vthree é " * 50)
    config = {
        "model": {"type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 32},
        "data": {"type": "text", "train": "text.txt", "context": 32},
        "optimizer": {"type": "adamw", "lr": 0.01},
        "train": {"batch_size": 4, "steps": 120},
        "output": "run",
    }
    (tmp_path / "net.json").write_text(json.dumps(config))
    ramet("train", "net.json")
    export(ramet, "run")
    assert llama_cpp.completion(tmp_path / "out.gguf", "one tw", 14).decode() == "o\vthree é one"


def edit_weights(folder, change) -> None:
    weights = load_file(folder / "model.safetensors")
    save_file(change(weights) or weights, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize("dtype", ["f16", "bf16", "q8_0", "q4_0"])
def test_blocks_are_those_of_the_gguf_package(ramet, tmp_path, dtype):
    save(tmp_path / "base", "llama", intermediate_size=40)

    def add_edge_cases(weights):
        rows = weights["model.layers.0.mlp.up_proj.weight"]
        rows[0], rows[1], rows[2] = 0, 1e-7 * rows[1], 6e4 * rows[2].tanh()
        rows[3], rows[4] = torch.arange(-32, 32) / 2, torch.arange(127, 95, -0.5)
        rows[5, :2] = torch.tensor([4, -4])

    edit_weights(tmp_path / "base", add_edge_cases)
    export(ramet, "base", "--dtype", "float32")
    (tmp_path / "out.gguf").rename(tmp_path / "wide.gguf")
    is_quantised = dtype.startswith("q")
    assert ("2 tensors are in f16" in export(ramet, "base", "--dtype", dtype).stderr) == is_quantised
    wide, narrow = (llama_cpp.tensors(tmp_path / name) for name in ["wide.gguf", "out.gguf"])
    for name, tensor in narrow.items():
        expected = "f32" if "norm" in name else "f16" if is_quantised and "ffn_down" in name else dtype
        expected = "q8_0" if (name, dtype) == ("output.weight", "q4_0") else expected
        assert tensor.tensor_type.name == expected.upper()
        assert tensor.data.tobytes() == gguf.quantize(wide[name].data, tensor.tensor_type).tobytes(), name
    file_type = gguf.LlamaFileType[f"MOSTLY_{dtype.upper()}"]
    assert llama_cpp.keys(tmp_path / "out.gguf")["general.file_type"] == file_type
    assert llama_cpp.completion(tmp_path / "out.gguf", PROMPT, 4)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere llama.cpp fuses the multiply-add")
def test_ties_in_four_bits_round_as_in_llama_quantize(ramet, tmp_path):
    """Weights in bfloat16 often lie halfway between two levels. Older gguf packages round those otherwise."""
    save(tmp_path / "base", "llama").bfloat16().save_pretrained(tmp_path / "base")
    export(ramet, "base", "--dtype", "f32")
    llama_cpp.run("llama-quantize", tmp_path / "out.gguf", tmp_path / "theirs.gguf", "q4_0", 1)
    export(ramet, "base", "--dtype", "q4_0")
    ours, theirs = (llama_cpp.tensors(tmp_path / name) for name in ["out.gguf", "theirs.gguf"])
    assert {name: tensor.data.tobytes() for name, tensor in ours.items()} == {
        name: tensor.data.tobytes() for name, tensor in theirs.items()
    }


def test_a_model_need_not_fit_in_memory(ramet, tmp_path):
    save(tmp_path / "base", "llama", tie_word_embeddings=True)
    rows = 32
    hf.edit_json(tmp_path / "base" / "config.json", intermediate_size=rows << 12)

    def widen(weights):
        grow = {"up_proj": (1 << 12, 1), "gate_proj": (1 << 12, 1), "down_proj": (1, 1 << 12)}
        for name, weight in weights.items():
            if (counts := grow.get(name.split(".")[-2])) is not None:
                weights[name] = (
                    (weight[:rows] if counts[1] == 1 else weight[:, :rows]).bfloat16().repeat(counts)
                )

    edit_weights(tmp_path / "base", widen)
    cap = 150 << 20  # In float32, the weights take 200 MB.
    arguments = ["export", "base", "--format", "gguf", "--dtype", "q4_0", "-o", "out.gguf"]
    ramet(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)))
    last_rows = llama_cpp.tensors(tmp_path / "out.gguf")["blk.1.ffn_down.weight"].data[-2:]
    assert np.array_equal(last_rows[:, :18], last_rows[:, -18:]) and last_rows.any()


def test_a_folder_may_name_its_tensors_as_other_tools_do(ramet, tmp_path):
    save(tmp_path / "base", "gpt2")
    export(ramet)
    expected = (tmp_path / "out.gguf").read_bytes()

    def rename(weights):
        weights["lm_head.weight"] = weights.pop("transformer.wte.weight")
        return {name.removeprefix("transformer."): each for name, each in weights.items()} | {
            "h.0.attn.bias": torch.ones(1, 1, 48, 48)
        }

    edit_weights(tmp_path / "base", rename)
    export(ramet)
    assert (tmp_path / "out.gguf").read_bytes() == expected
    edit_weights(tmp_path / "base", lambda weights: weights.update({"ln_f.bias": torch.ones(3)}))
    assert_mentions(export(ramet, status=2).stderr, "ln_f.bias", "shape")


@pytest.mark.parametrize(
    ("value", "dtype", "fragment"),
    [(7e4, "f16", "too large for f16"), (1e7, "q8_0", "too large for q8_0"), (np.nan, "bf16", "not finite")],
)
def test_a_value_that_does_not_fit_leaves_the_old_file(ramet, tmp_path, value, dtype, fragment):
    save(tmp_path / "base", "llama")
    edit_weights(tmp_path / "base", lambda weights: weights["lm_head.weight"].__setitem__((-1, -1), value))
    (tmp_path / "out.gguf").write_text("old")
    assert_mentions(export(ramet, "base", "--dtype", dtype, status=2).stderr, "output.weight", fragment)
    assert (tmp_path / "out.gguf").read_text() == "old"
    assert {file.name for file in tmp_path.iterdir()} == {"base", "out.gguf"}


@pytest.mark.parametrize(
    ("model_type", "settings", "fragment"),
    [
        ("qwen2", {"head_dim": 8}, "model.head_dim"),
        ("qwen3", {"attention_bias": True}, "model.attention_bias"),
        ("qwen3", {"rope_scaling": LLAMA_3}, "model.rope_scaling"),
        ("llama", {"rope_scaling": YARN | {"beta_fast": 8.0}}, "beta_fast"),
        ("smollm3", {"mlp_bias": True}, "model.mlp_bias"),
        ("smollm3", {"no_rope_layers": [0, 1, 1, 1]}, "model.no_rope_layers"),
        ("gemma3_text", {"layer_types": ["full_attention"] * 2 + ["sliding_attention"] * 4}, "layer_types"),
    ],
)
def test_what_llama_cpp_would_compute_differently_is_refused(ramet, tmp_path, model_type, settings, fragment):
    save(tmp_path / "base", model_type, **settings)
    assert_mentions(export(ramet, status=2).stderr, fragment, "llama.cpp")


def test_a_window_that_llama_cpp_lacks_limits_the_context(ramet, tmp_path):
    save(tmp_path / "base", "qwen2", sliding_window=100)
    assert_mentions(export(ramet).stderr, "warning", "sliding_window", "100 tokens")
    assert llama_cpp.keys(tmp_path / "out.gguf")["qwen2.context_length"] == 100


def test_a_wrong_request_is_named_and_loses_nothing(ramet, tmp_path):
    save(tmp_path / "base", "llama")
    hf.write_tuning_config(tmp_path, model={"type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 2})
    ramet("train", "net.json")
    assert_mentions(export(ramet, "run", status=2).stderr, "needs a tokenizer")
    for source, file in [("run", last(tmp_path / "run", "model.safetensors")), ("base", "base/config.json")]:
        assert_mentions(ramet("export", source, "--format", "gguf", "-o", file, status=2).stderr, "overwrite")
    assert_mentions(ramet("export", "run", "--dtype", "q8_0", "-o", "out", status=2).stderr, "safetensors")
    layers = [{"type": "embedding", "embedding_dim": 4}, {"type": "linear", "out_features": hf.VOCAB_SIZE}]
    hf.write_tuning_config(tmp_path, model={"type": "sequential", "layers": layers}, output="other")
    ramet("train", "net.json")
    assert_mentions(export(ramet, "other", status=2).stderr, "llama", "sequential")
