"""The families on Llama's decoder, judged by Transformers. test_pretrained.py has their round trips."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.overrides import TorchFunctionMode

import hugging_face as hf
from onnx_judge import assert_agrees, checked_session
from runs import assert_mentions, labels, last

FULL, SLIDING = "full_attention", "sliding_attention"
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 300}
LINEAR = {"rope_type": "linear", "factor": 8.0}
ABSENT = object()
OLD_FILE = {"rope_parameters": ABSENT, "layer_types": ABSENT}
SMOLLM_WINDOW = {"use_sliding_window": True, "sliding_window": 4}

# The type, the settings with which Transformers saves it, and changes to that config.json.
FOLDERS = {family: (family, {}, {}) for family in hf.FAMILIES} | {
    "mistral without a window": ("mistral", {"sliding_window": None, "head_dim": 10}, {}),
    "mistral with layer types": ("mistral", {}, {"layer_types": [SLIDING, FULL]}),
    "old qwen2 with an unused window": (
        "qwen2",
        {"tie_word_embeddings": True, "num_key_value_heads": 4},
        OLD_FILE | {"use_sliding_window": False, "rope_theta": 90.0, "num_key_value_heads": None},
    ),
    "old qwen2 with yarn": (
        "qwen2",
        {"head_dim": 16},
        OLD_FILE | {"rope_theta": 90.0, "rope_scaling": {"type": "yarn", "factor": 4.0}},
    ),
    "qwen3 with layer types and yarn": (
        "qwen3",
        {
            "head_dim": 16,
            "attention_bias": True,
            "layer_types": [SLIDING, FULL],
            "rope_parameters": YARN | {"rope_theta": 500.0, "beta_fast": 9, "beta_slow": 2},
        },
        {},
    ),
    "old smollm3 with a window and yarn": (
        "smollm3",
        SMOLLM_WINDOW | {"mlp_bias": True, "tie_word_embeddings": False},
        OLD_FILE | {"no_rope_layers": [0, 1, 1, 0, 1], "rope_scaling": YARN | {"attention_factor": 1.5}},
    ),
    "old gemma3": (
        "gemma3_text",
        {"num_hidden_layers": 3},
        OLD_FILE
        | {"sliding_window_pattern": 2, "rope_theta": 900, "rope_local_base_freq": 7, "rope_scaling": LINEAR},
    ),
    "gemma3 with layer types": (
        "gemma3_text",
        {
            "num_hidden_layers": 2,
            "attention_bias": True,
            "layer_types": [FULL, SLIDING],
            "rope_parameters": {
                FULL: YARN | {"rope_theta": 900.0},
                SLIDING: {"rope_type": "default", "rope_theta": 7.0},
            },
        },
        {},
    ),
}


class WithoutFloat32(TorchFunctionMode):
    """Transformers computes norms and rotations in float32, whatever the model's dtype."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def widened(value):
            return torch.float64 if value is torch.float32 else value

        function = torch.Tensor.double if function is torch.Tensor.float else function
        return function(*map(widened, args), **{key: widened(each) for key, each in (kwargs or {}).items()})


def in_float64(folder):
    """The model's logits, and the model with the gradients of its loss."""
    config = transformers.AutoConfig.from_pretrained(folder)
    weights = load_file(folder / "model.safetensors")
    with WithoutFloat32():
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float64)
        model.load_state_dict(weights, strict=False)  # A tied head is left out.
        hf.loss(model).backward()
        return hf.logits(model).detach(), model


def change_config(folder, changes) -> None:
    config = json.loads((folder / "config.json").read_text()) | changes
    kept = {key: value for key, value in config.items() if value is not ABSENT}
    (folder / "config.json").write_text(json.dumps(kept, indent=1))


@pytest.mark.parametrize("name", FOLDERS)
def test_logits_and_gradients_in_float64(ramet, tmp_path, name):
    model_type, settings, changes = FOLDERS[name]
    hf.save_model(tmp_path / "base", model_type, **settings)
    change_config(tmp_path / "base", changes)
    logits, model = in_float64(tmp_path / "base")

    train = {"batch_size": len(hf.IDS), "steps": 0, "precision": "fp64"}
    hf.write_tuning_config(tmp_path, optimizer={"type": "sgd", "lr": 1}, train=train)
    ramet("train", "net.json")
    hf.assert_close(hf.our_outputs(ramet), logits, 1e-8)
    ramet("train", "net.json", "-o", "step", "--set=train.steps=1")
    stepped = load_file(last(tmp_path / "step"))
    parameters = dict(model.named_parameters())
    torch.testing.assert_close(
        {name: parameter.detach() - stepped[name] for name, parameter in parameters.items()},
        {name: parameter.grad for name, parameter in parameters.items()},
        rtol=0,
        atol=1e-8,
    )


FROM_SCRATCH = {
    "mistral": {"sliding_window": 3, "layer_types": [FULL, SLIDING]},
    "qwen2": {},
    "qwen3": {"sliding_window": 3, "max_window_layers": 1, "head_dim": 4, "rope_scaling": YARN},
    "smollm3": {"no_rope_layer_interval": 2, "sliding_window": 3},
    "gemma3_text": {"sliding_window": 3, "sliding_window_pattern": 2, "head_dim": 4, "rope_scaling": LINEAR},
}


def write_scratch_config(folder, family, **sections) -> None:
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = {"type": family, "initializer_range": 0.3, "max_position_embeddings": 48, **sizes}
    model |= {"vocab_size": hf.VOCAB_SIZE} | FROM_SCRATCH[family]
    hf.write_tuning_config(folder, model=model, train={"batch_size": 6, "steps": 3}, **sections)


@pytest.mark.parametrize("family", FROM_SCRATCH)
def test_a_model_trained_from_scratch_exports(ramet, tmp_path, family):
    write_scratch_config(tmp_path, family)
    ramet("train", "net.json")
    ramet("export", "run", "--format", "hf", "-o", "out")
    exported = hf.load_model(tmp_path / "out")
    hf.assert_close(hf.our_outputs(ramet), hf.logits(exported))

    ramet("export", "run", "--format", "onnx", "-o", "model.onnx")
    session = checked_session(tmp_path / "model.onnx")
    for ids in (hf.IDS, labels(hf.VOCAB_SIZE, 1, 3), labels(hf.VOCAB_SIZE, 2, 40)):
        (outputs,) = session.run(None, {"input": ids[:, :-1].astype(np.int64)})
        assert_agrees(outputs, hf.logits(exported, ids).detach().numpy())

    # Transformers spells out the type of each layer when it saves, and that is still the same model.
    if family != "mistral":  # With layer types, it saves a Ministral.
        exported.save_pretrained(tmp_path / "saved")
        assert "another model" not in ramet("check", "net.json", "--set=init.weights=saved").stderr


@pytest.mark.parametrize("family", hf.FAMILIES)
def test_adapters_train_in_bf16_and_with_checkpointing(ramet, tmp_path, family):
    before = hf.loss(hf.save_model(tmp_path / "base", family)).item()
    hf.write_tuning_config(tmp_path, lora={"rank": 2}, train={"batch_size": 6, "steps": 4})
    ramet("train", "net.json")
    ramet("train", "net.json", "-o", "again", "--set=model.activation_checkpointing=true")
    ramet("train", "net.json", "-o", "bf16", "--set=train.precision=bf16")
    plain = load_file(last(tmp_path / "run"))
    torch.testing.assert_close(load_file(last(tmp_path / "again")), plain, rtol=0, atol=1e-6)
    torch.testing.assert_close(load_file(last(tmp_path / "bf16")), plain, rtol=0, atol=2e-2)

    ramet("export", "run", "--format", "hf", "-o", "out")
    merged = hf.load_model(tmp_path / "out")
    hf.assert_close(hf.our_outputs(ramet), hf.logits(merged))
    assert hf.loss(merged).item() < before - 0.01


@pytest.mark.parametrize("family", hf.FAMILIES)
def test_absent_keys_have_the_defaults_of_transformers(ramet, tmp_path, family):
    """A file with only the type, and one with all that Transformers makes of that, are the same model."""
    defaults = transformers.AutoConfig.for_model(family)
    defaults.save_pretrained(tmp_path / "base")
    save_file({}, tmp_path / "base/model.safetensors")
    hf.write_tuning_config(tmp_path, init={"skip": "*"})
    spelled_out = ramet.json("check", "net.json")
    with torch.device("meta"):
        parameters = transformers.AutoModelForCausalLM.from_config(defaults).num_parameters()
    assert spelled_out["parameters"] == parameters
    (tmp_path / "base/config.json").write_text(json.dumps({"model_type": family}))
    unset = {"head_dim": defaults.hidden_size // defaults.num_attention_heads}
    assert (
        unset | ramet.json("check", "net.json")["config"]["model"] == unset | spelled_out["config"]["model"]
    )


# The type, changes to its config.json, and what the message names besides the file.
REFUSED = [
    ("mistral", {"layer_types": [FULL]}, "layer_types"),
    ("mistral", {"layer_types": [FULL, "chunked_attention"]}, "chunked_attention"),
    ("mistral", {"sliding_window": -1}, "sliding_window"),
    ("qwen2", {"use_sliding_window": False}, "layer_types"),
    ("qwen2", {"use_sliding_window": "yes"}, "use_sliding_window"),
    ("qwen2", {"rope_scaling": {"type": "mrope"}}, "mrope"),
    ("qwen3", {"rope_scaling": YARN | {"mscale": 0.7}}, "mscale"),
    ("qwen3", {"rope_scaling": YARN | {"truncate": False}}, "truncate"),
    ("qwen3", {"rope_parameters": {FULL: LINEAR}}, FULL),
    ("qwen3", {"hidden_act": "gelu"}, "hidden_act"),
    ("smollm3", {"no_rope_layers": [1, 0]}, "no_rope_layers"),
    ("gemma3_text", {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
    ("gemma3_text", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
    ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
    ("gemma3_text", {"hidden_activation": "gelu"}, "hidden_activation"),
    ("gemma3_text", {"sliding_window": None}, "sliding_window"),
    ("gemma3_text", {"rope_parameters": {SLIDING: LINEAR}}, "linear"),
    ("gemma3_text", {"rope_parameters": LINEAR}, "rope_parameters"),
]


def test_what_is_not_implemented_is_refused_by_name(ramet, tmp_path):
    hf.write_tuning_config(tmp_path)
    for family, changes, name in REFUSED:
        transformers.AutoConfig.for_model(family, **hf.FAMILIES[family]).save_pretrained(tmp_path / "base")
        change_config(tmp_path / "base", changes)
        assert_mentions(ramet("check", "net.json", status=2).stderr, "base/config.json", name)


@pytest.mark.parametrize("older_names", [True, False])
def test_a_multimodal_gemma_gives_its_text_model(ramet, tmp_path, older_names):
    model = hf.save_model(tmp_path / "base", "gemma3", **hf.MULTIMODAL_GEMMA, tie_word_embeddings=older_names)
    model.save_pretrained(tmp_path / "base", save_original_format=older_names)
    names = load_file(tmp_path / "base/model.safetensors")
    assert any(name.startswith("language_model.") for name in names) == older_names
    hf.write_tuning_config(tmp_path)
    assert_mentions(ramet("train", "net.json").stderr, "only the text model")
    hf.assert_close(hf.our_outputs(ramet), hf.logits(model))

    ramet("export", "run", "--format", "hf", "-o", "out")
    exported = hf.load_model(tmp_path / "out")
    assert isinstance(exported, transformers.Gemma3ForCausalLM)
    hf.assert_close(hf.logits(exported), hf.logits(model))
    expected = hf.greedy_text(exported, hf.small_tokenizer(), "the title", 9)
    assert hf.our_greedy_text(ramet, "base", "the title", 9) == expected

    change_config(tmp_path / "base", {"quantization_config": {"bits": 4}})
    assert_mentions(ramet("check", "net.json", status=2).stderr, "quantization_config")


@pytest.mark.parametrize(("family", "is_imposed"), [("qwen2", True), ("qwen3", False)])
def test_an_export_warns_if_transformers_will_split_its_text_otherwise(ramet, tmp_path, family, is_imposed):
    text = "cafe\u0301 " * 20
    (tmp_path / "text.txt").write_text(text)
    write_scratch_config(tmp_path, family, data={"type": "text", "train": "text.txt", "context": 8})
    ramet("train", "net.json")
    assert ("Qwen2Tokenizer" in ramet("export", "run", "--format", "hf", "-o", "out").stderr) == is_imposed
    ids = list(text.encode())
    assert (transformers.AutoTokenizer.from_pretrained(tmp_path / "out").encode(text) != ids) == is_imposed
    assert transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path / "out").encode(text) == ids
