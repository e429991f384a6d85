"""The families that share Llama's decoder, judged by Transformers. test_pretrained.py has their round trips."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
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
