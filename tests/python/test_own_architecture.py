"""tests/train/own_architecture.cpp adds Mistral and some layers, and gets the whole CLI for them."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import hugging_face as hf
from runs import assert_mentions, labels, layer, linear, write_config

PROMPT = "the title of 12"
SETTINGS = {
    "sliding_window": None,
    "head_dim": 8,
    "rope_parameters": {"rope_type": "default", "rope_theta": 50.0},
}


@pytest.fixture
def own(test_program):
    return test_program("own_architecture")


def read_json(file):
    return json.loads(file.read_text())


@pytest.mark.parametrize("tied", [False, True])
def test_a_folder_loads_generates_and_goes_back(own, tmp_path, tied):
    model = hf.save_model(tmp_path / "base", "mistral", tie_word_embeddings=tied, **SETTINGS)
    expected = hf.greedy_text(model, hf.small_tokenizer(), PROMPT, 12)
    assert hf.our_greedy_text(own, "base", PROMPT, 12) == expected

    hf.write_tuning_config(tmp_path, model={"type": "pretrained", "path": "base", "dropout": 0.25})
    assert "another model" not in own("train", "net.json").stderr
    shutil.rmtree(tmp_path / "base")
    hf.assert_close(hf.our_outputs(own), hf.logits(model))

    own("export", "run", "--format", "hf", "-o", "out")
    exported = hf.load_model(tmp_path / "out")
    assert exported.config.attention_dropout == 0.25
    assert ("lm_head.weight" in load_file(tmp_path / "out/model.safetensors")) != tied
    hf.assert_close(hf.logits(exported), hf.logits(model))


def test_a_model_trained_from_scratch_exports(own, tmp_path):
    sizes = hf.LLAMA | {"vocab_size": hf.VOCAB_SIZE, "head_dim": 8, "rope_theta": 50}
    model = {"type": "windowless_mistral", "width": sizes.pop("hidden_size"), **sizes}
    hf.write_tuning_config(tmp_path, model=model, train={"batch_size": 6, "steps": 3})
    own("train", "net.json")
    own("export", "run", "--format", "hf", "-o", "out")
    written = read_json(tmp_path / "out/config.json")
    assert (written["architectures"], written["sliding_window"]) == (["MistralForCausalLM"], None)
    assert not {"type", "width", "dropout"} & written.keys()
    hf.assert_close(hf.our_outputs(own), hf.logits(hf.load_model(tmp_path / "out")))


def test_weights_without_the_head_or_with_constants_load(own, tmp_path):
    model = hf.save_model(tmp_path / "base", "mistral", tie_word_embeddings=True, **SETTINGS)
    constant = {"layers.0.self_attn.rotary_emb.inv_freq": torch.ones(4)}
    save_file(model.model.state_dict() | constant, tmp_path / "base/model.safetensors")
    hf.write_tuning_config(tmp_path)
    own("train", "net.json")
    hf.assert_close(hf.our_outputs(own), hf.logits(model))


def test_what_it_lacks_is_refused_by_name(own, tmp_path):
    hf.save_model(tmp_path / "base", "mistral", **SETTINGS)
    hf.write_tuning_config(tmp_path)
    error = own("check", "net.json", "--set=model.activation_checkpointing=true", status=2).stderr
    assert_mentions(error, "activation_checkpointing", "windowless_mistral")
    file = tmp_path / "base/config.json"
    original = file.read_text()
    for change in [{"sliding_window": 8}, {"hidden_act": "gelu"}, {"rope_parameters": {"rope_type": "yarn"}}]:
        hf.edit_json(file, **change)
        assert_mentions(own("check", "net.json", status=2).stderr, "base/config.json", *change)
        file.write_text(original)


def test_messages_list_the_programs_architectures(own, ramet, tmp_path):
    hf.save_model(tmp_path / "base", "gpt2")
    hf.edit_json(tmp_path / "base/config.json", model_type="other")
    write_config(tmp_path)
    own("train", "net.json")
    encoders = ["bert", "distilbert", "roberta", "xlm_roberta", "modernbert"]
    built_in = ["resnet", "hf_resnet", "vit", "dinov2", *encoders, "gpt2", "llama", *hf.FAMILIES]
    read = json.dumps([name for name in built_in if name != "hf_resnet"], separators=",:")
    read = read.replace("xlm_", "xlm-")
    for program, names in [(ramet, built_in), (own, [*built_in, "windowless_mistral", "own_llama"])]:
        exported = f"a {', '.join(names)} or pretrained model"
        assert read in program("generate", "base", "--prompt=a", status=2).stderr.replace(", ", ",")
        assert exported in program("export", "run", "--format", "hf", "-o", "out", status=2).stderr


def test_the_last_architecture_of_a_model_type_reads_its_folders(own, tmp_path):
    model = hf.save_model(tmp_path / "base", "llama")
    hf.write_tuning_config(tmp_path)
    own("train", "net.json")
    assert read_json(tmp_path / "run/config.json")["model"]["type"] == "own_llama"
    own("export", "run", "--format", "hf", "-o", "out")
    hf.assert_close(hf.logits(hf.load_model(tmp_path / "out")), hf.logits(model))


def test_a_layers_traits_make_the_inputs_ids(own, tmp_path):
    layers = [layer("sequential", layers=[layer("relay"), layer("lookup")]), layer("flatten"), linear(3)]
    write_config(tmp_path, layers, inputs=labels(7, 50, 5))
    own("train", "net.json")
    assert load_file(tmp_path / "run/checkpoints/last/model.safetensors")["0.1.weight"].shape == (7, 4)


@pytest.mark.parametrize(
    ("option", "warns"), [("noise", False), ("input_dropout", False), ("p", True), ("gain", True)]
)
def test_a_warm_start_warns_only_of_options_that_bear_on_the_outputs(own, tmp_path, option, warns):
    def layers(**options):
        return [layer("residual", layers=[linear(6)], shortcut=layer("relay", **options)), linear(3)]

    write_config(tmp_path, layers())
    own("train", "net.json")
    write_config(tmp_path, layers(**{option: 0.5}), init={"weights": "run"}, output="next")
    assert ("another model" in own("check", "net.json").stderr) == warns
