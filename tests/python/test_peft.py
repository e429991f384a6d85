"""LoRA adapters to and from PEFT, which judges both ways."""

import json
import re
import shutil

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from hugging_face import (
    CHAT_TEMPLATE,
    MULTIMODAL_GEMMA,
    assert_close,
    edit_json,
    greedy_text,
    load_model,
    logits,
    our_greedy_text,
    our_outputs,
    save_model,
    small_tokenizer,
    write_tuning_config,
)
from runs import ROOT, assert_mentions, last, write_config

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TIED = {"tie_word_embeddings": True}
TRAIN = {"batch_size": 6, "steps": 3}
ATTENTION = ["q_proj", "v_proj"]


def with_peft(folder, adapter="adapter"):
    return peft.PeftModel.from_pretrained(load_model(folder / "base"), folder / adapter).eval()


def save_adapter(folder, family="llama", settings=None, **options):
    """base/ and adapter/, in which all that PEFT would train is random."""
    save_model(folder / "base", family, **(settings or {}))
    options = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear", "task_type": "CAUSAL_LM"} | options
    model = peft.get_peft_model(load_model(folder / "base"), peft.LoraConfig(**options))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder / "adapter")
    return model.eval()


@pytest.mark.parametrize(
    ("family", "settings", "lora", "expected"),
    [
        ("llama", TIED, {"targets": ATTENTION}, {"target_modules": ATTENTION, "modules_to_save": None}),
        (
            "gpt2",
            {},
            {"targets": ["c_attn", "h.1.mlp.c_proj"]},
            {"target_modules": ["c_attn", "transformer.h.1.mlp.c_proj"], "fan_in_fan_out": True},
        ),
        (
            "llama",
            {},
            {"targets": "*_proj", "unfreeze": ["lm_head.*", "model.norm.*"]},
            {"modules_to_save": ["model.norm", "lm_head"]},
        ),
        (
            "llama",
            TIED,
            {"unfreeze": "*embed_tokens*"},
            {"modules_to_save": ["model.embed_tokens", "lm_head"]},
        ),
        ("llama", {}, {"unfreeze": "lm_head.*"}, {"modules_to_save": None}),
        ("gpt2", {}, {"targets": "c_fc", "unfreeze": "*.bias"}, {"bias": "lora_only"}),
        (
            "gemma3",
            MULTIMODAL_GEMMA,
            {"targets": "layers.1.*.q_proj", "unfreeze": "model.norm.*"},
            {
                "target_modules": ["model.language_model.layers.1.self_attn.q_proj"],
                "modules_to_save": ["model.language_model.norm"],
            },
        ),
    ],
)
def test_peft_loads_an_export_and_so_do_we(ramet, tmp_path, family, settings, lora, expected):
    base = save_model(tmp_path / "base", family, **settings)
    lora = {"rank": 3, "alpha": 7.5} | lora
    write_tuning_config(tmp_path, lora=lora, train=TRAIN, ema={"decay": 0.5})
    ramet("train", "net.json")
    assert ramet("export", "run", "--format", "peft", "-o", "adapter").stderr == ""
    ours = our_outputs(ramet)
    assert (ours - logits(base)).abs().max() > 0.01
    assert_close(ours, logits(peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "adapter")))
    config = json.loads((tmp_path / "adapter/adapter_config.json").read_text())
    assert {key: config[key] for key in expected} == expected
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "adapter")
    assert tokenizer.encode("the index of 12") == small_tokenizer().encode("the index of 12")
    assert tokenizer.chat_template == CHAT_TEMPLATE

    write_tuning_config(tmp_path, lora=lora, init={"weights": "adapter"}, output="again")
    ramet("train", "net.json")
    ramet("export", "again", "--format", "peft", "-o", "second")
    for name in ("adapter_config.json", "adapter_model.safetensors"):
        assert (tmp_path / "second" / name).read_bytes() == (tmp_path / "adapter" / name).read_bytes()


def test_what_an_export_refuses_or_warns_of(ramet, tmp_path):
    save_model(tmp_path / "base", "llama")
    export = ["--format", "peft", "-o", "adapter"]
    write_tuning_config(tmp_path)
    ramet("train", "net.json")
    assert_mentions(ramet("export", "run", *export, status=2).stderr, "no `lora`", "--format hf")

    write_tuning_config(tmp_path, lora={"targets": "q_proj"}, init={"skip": "model.norm.*"}, output="skipped")
    ramet("train", "net.json")
    ramet("export", "skipped", *export)
    assert_close(our_outputs(ramet, "skipped"), logits(with_peft(tmp_path)))

    write_tuning_config(tmp_path, lora={}, init={"weights": "run"}, output="later")
    ramet("train", "net.json")
    assert_mentions(ramet("export", "later", *export, "--dtype", "bfloat16").stderr, "names no base model")
    assert {t.dtype for t in load_file(tmp_path / "adapter/adapter_model.safetensors").values()} == {
        torch.bfloat16
    }
    (tmp_path / "adapter/README.md").write_text("Mine.")
    assert_mentions(ramet("export", "later", *export, status=2).stderr, "would replace this folder")

    write_config(tmp_path, lora={}, output="layers")
    ramet("train", "net.json")
    assert_mentions(ramet("export", "layers", *export, status=2).stderr, "a sequential one")


@pytest.mark.parametrize(
    ("family", "options", "unfreeze"),
    [
        ("gpt2", {"bias": "all"}, "*.bias"),
        (
            "llama",
            {"use_rslora": True, "modules_to_save": ["lm_head"], "init_lora_weights": "gaussian"},
            "lm_head.*",
        ),
        ("llama", {"target_modules": ["q_proj", "lm_head"]}, []),
        (
            "llama",
            {
                "rank_pattern": {"q_proj": 2, r"^model\.layers\.1\.mlp.up_proj": 5},
                "alpha_pattern": {"^v_proj": 99, "proj": 99, "layers.0.*_proj": 3, "q_proj": 20},
            },
            [],
        ),
    ],
)
def test_an_adapter_of_peft_comes_in(ramet, tmp_path, family, options, unfreeze):
    expected = logits(save_adapter(tmp_path, family, **options))
    write_tuning_config(tmp_path, init={"weights": "adapter"})
    ramet("train", "net.json")
    assert_close(our_outputs(ramet), expected)
    assert not any("lora" in name for name in load_file(last(tmp_path / "run")))

    # With `lora`, it stays apart from the base, whatever the section's own scale.
    ramet(
        "train", "net.json", "-o", "apart", "--set", f"lora={json.dumps({'rank': 6, 'unfreeze': unfreeze})}"
    )
    assert_close(our_outputs(ramet, "apart"), expected)
    ramet("export", "apart", "--format", "peft", "-o", "second")
    assert_close(logits(with_peft(tmp_path, "second")), expected)


def test_an_adapter_serves_as_a_model_and_a_run_outlives_it(ramet, tmp_path):
    model = save_adapter(tmp_path)
    assert our_greedy_text(ramet, "adapter", "the", 8) == greedy_text(model, small_tokenizer(), "the", 8)
    assert "lora_A" in ramet("inspect", "adapter").stdout
    (tmp_path / "base/LICENSE").write_text("Free.")
    ramet("export", "adapter", "--format", "hf", "-o", "merged")
    assert_close(logits(load_model(tmp_path / "merged")), logits(model))
    assert (tmp_path / "merged/LICENSE").read_text() == "Free."
    for options in (["--format=hf", "-o", "merged"], ["-o", "merged/model.safetensors"]):
        assert_mentions(ramet("export", "merged", *options, status=2).stderr, "overwrite its source")
    write_tuning_config(tmp_path, init={"weights": "adapter"}, lora={"rank": 4}, train=TRAIN)
    ramet("train", "net.json", "-o", "whole")
    ramet("train", "net.json", "--stop-after=1")
    (tmp_path / "adapter").rename(tmp_path / "moved")
    ramet("train", "net.json", "--resume")
    assert last(tmp_path / "run").read_bytes() == last(tmp_path / "whole").read_bytes()
    ramet("export", "run", "--format", "peft", "-o", "adapter")
    assert_close(
        our_outputs(ramet), logits(peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "adapter"))
    )

    shutil.rmtree(tmp_path / "base")
    assert_mentions(ramet("generate", "adapter", "--prompt", "a", status=2).stderr, "neither a folder here")


def test_a_folder_exports_under_the_names_of_its_model(ramet, tmp_path):
    model = save_model(tmp_path / "base", "gpt2")
    model.transformer.save_pretrained(tmp_path / "base")
    ramet("export", "base", "-o", "state.safetensors")
    torch.testing.assert_close(load_file(tmp_path / "state.safetensors"), model.state_dict(), rtol=0, atol=0)


def test_adapters_and_their_base_on_the_hub(ramet, hub, tmp_path):
    save_model(tmp_path / "base", "llama", max_position_embeddings=20)
    commit = hub.publish("org/base", tmp_path / "base")
    write_tuning_config(tmp_path, model={"type": "pretrained", "path": "hf://org/base"}, lora={}, train=TRAIN)
    ramet("train", "net.json")
    snapshot = hub.folder("org/base") / "snapshots" / commit
    ramet("train", "net.json", "--set", f"model.path={snapshot}", "-o", "cached")
    for run in ("cached", "run"):
        ramet("export", run, "--format", "peft", "-o", "adapter")
        config = peft.PeftConfig.from_pretrained(tmp_path / "adapter")
        assert (config.base_model_name_or_path, config.revision) == ("org/base", commit)

    adapter = hub.publish("org/adapter", tmp_path / "adapter")
    expected = logits(with_peft(tmp_path))
    hub.publish("org/base", tmp_path / "base", more={"README.md": b"New."})
    assert_close(our_outputs(ramet, "hf://org/adapter"), expected)
    done = ramet(
        "train", "net.json", "--set", "init.weights=hf://org/adapter", "--set", "train.steps=0", "-o", "on"
    )
    assert_mentions(done.stderr, f"the adapter was trained on org/base@{commit}")
    assert (
        json.loads((tmp_path / "on/config.json").read_text())["init"]["adapter"]
        == f"hf://org/adapter@{adapter}"
    )
    assert_close(our_outputs(ramet, "on"), expected)


def test_what_does_not_fit_is_refused_by_name(ramet, tmp_path):
    def assert_refused(fragment, *assignments):
        done = ramet("check", "net.json", *(f"--set={each}" for each in assignments), status=2)
        assert_mentions(done.stderr, fragment)

    save_adapter(tmp_path, target_modules=ATTENTION, modules_to_save=["lm_head"])
    write_tuning_config(tmp_path, init={"weights": "adapter"})
    assert_refused("lora.unfreeze: the adapter has trained lm_head.weight", "lora.rank=4")
    assert_refused("lora.rank: the adapter has the rank 4", "lora.rank=2", "lora.unfreeze=lm_head.*")
    assert_refused(
        "also has model.layers.0.self_attn.v_proj", "lora.targets=q_proj", "lora.unfreeze=lm_head.*"
    )
    assert_refused("takes only one", "init.adapter=adapter")
    assert_refused(
        "give it as init.adapter", 'model={"type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 4}'
    )

    file = tmp_path / "adapter/adapter_config.json"
    plain = file.read_text()
    changes = {"use_dora": True, "peft_type": "IA3", "init_lora_weights": "pissa", "lora_bias": True, "r": 8}
    changes |= {"layer_replication": [[0, 2]], "alpha_pattern": {"(q|v)_proj": 1}, "of_a_later_peft": 0.5}
    for key, value in changes.items():
        edit_json(file, **{key: value})
        assert_refused(f": {key}")
        file.write_text(plain)

    save_model(tmp_path / "base", "llama", num_key_value_heads=4)
    assert_refused("it is for another model")
    save_model(tmp_path / "base", "llama", **TIED)
    assert_refused("the model ties the two")
    save_adapter(tmp_path, settings=TIED, target_modules=["lm_head"])
    assert_refused("whose weight is tied")
    save_adapter(tmp_path, target_modules=["embed_tokens"])
    assert_refused("lora_embedding_")


def test_an_adapter_of_a_multimodal_model_comes_in_and_goes_out(ramet, tmp_path):
    patterns = {"rank_pattern": {r"^model\.language_model\.layers\.0.*q_proj": 2}}
    model = save_adapter(tmp_path, "gemma3", MULTIMODAL_GEMMA, target_modules=ATTENTION, **patterns)
    assert_mentions(ramet("export", "adapter", "--format", "hf", "-o", "merged").stderr, "vision_tower")
    assert_close(logits(load_model(tmp_path / "merged")), logits(model))

    # The export needs only the checkpoint to know the names.
    write_tuning_config(tmp_path, init={"weights": "adapter"}, lora={"rank": 4})
    ramet("train", "net.json")
    (tmp_path / "base").rename(tmp_path / "away")
    ramet("export", "run", "--format", "peft", "-o", "second")
    (tmp_path / "away").rename(tmp_path / "base")
    second = with_peft(tmp_path, "second")
    assert_close(logits(second), logits(model))
    assert not any("vision_tower" in name and "lora" in name for name in second.state_dict())

    # Before Transformers 4.52, the text model had its own head.
    file = tmp_path / "second/adapter_model.safetensors"
    older = {
        n.replace("model.language_model.", "language_model.model."): t for n, t in load_file(file).items()
    }
    save_file({name: tensor.clone() for name, tensor in older.items()}, file)
    ramet("export", "second", "--format", "hf", "-o", "older")
    assert_close(logits(load_model(tmp_path / "older")), logits(model))


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_an_adapter_of_a_model_without_its_head(ramet, tmp_path, family):
    model = save_model(tmp_path / "base", family, **TIED)
    model.base_model.save_pretrained(tmp_path / "base")
    options = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    peft.get_peft_model(model.base_model, options).save_pretrained(tmp_path / "adapter")
    write_tuning_config(tmp_path, init={"weights": "adapter"}, lora={"rank": 2})
    ramet("train", "net.json")
    assert_close(our_outputs(ramet), logits(model))
    assert ramet("export", "run", "--format", "peft", "-o", "second").stderr == ""
    assert_close(logits(with_peft(tmp_path, "second")), logits(model))


@pytest.mark.parametrize(
    ("family", "frozen_dtype"), [("llama", "float32"), ("llama", "bfloat16"), ("gpt2", "int4")]
)
def test_a_base_that_has_changed_is_not_named(ramet, tmp_path, family, frozen_dtype):
    def export():
        warnings = ramet("export", "run", "--format", "peft", "-o", "adapter").stderr
        return peft.PeftConfig.from_pretrained(tmp_path / "adapter").base_model_name_or_path, warnings

    save_model(tmp_path / "source", family, **({"n_embd": 32} if family == "gpt2" else {}))
    ramet("export", "source", "--format", "hf", "-o", "base")
    write_tuning_config(tmp_path, lora={}, train=TRAIN | {"frozen_dtype": frozen_dtype})
    ramet("train", "net.json")
    name, warnings = export()
    assert name == str(tmp_path / "base") and "changed" not in warnings and "config.json" not in warnings

    config = tmp_path / "base/config.json"
    original = config.read_text()
    epsilon = "layer_norm_epsilon" if family == "gpt2" else "rms_norm_eps"
    edit_json(config, **{epsilon: 0.5})
    assert_mentions(export()[1], "PEFT will give other outputs", epsilon)
    config.write_text(original)

    assert_mentions(ramet("export", "run", "--format", "hf", "-o", "base").stderr, "applied twice")
    name, warnings = export()
    assert name is None
    assert_mentions(warnings, "base has changed", ".weight differs")

    tensors = load_file(tmp_path / "source/model.safetensors")
    save_file({name: tensors[name] for name in sorted(tensors)[:-1]}, tmp_path / "base/model.safetensors")
    assert_mentions(export()[1], "is missing")


def write_pairs_config(folder, **sections):
    lines = [json.dumps({"prompt": f"the {number} of", "completion": " the"}) for number in range(12)]
    (folder / "pairs.jsonl").write_text("\n".join(lines))
    write_tuning_config(
        folder, data={"type": "jsonl", "train": "pairs.jsonl", "validation": 0.25}, **sections
    )


def test_a_warm_start_from_an_export_doubts_its_held_out_samples(ramet, tmp_path):
    def doubts(*assignments):
        done = ramet("check", "net.json", *(f"--set={each}" for each in assignments))
        return "cannot tell which samples" in done.stderr

    def export(source, form, output):
        ramet("export", source, "--format", form, "-o", output)
        return output

    save_model(tmp_path / "base", "llama")
    write_pairs_config(tmp_path, lora={})
    ramet("train", "net.json", "-o", "untrained")
    ramet("train", "net.json", "--set", "train.steps=1")
    assert doubts(f"init.weights={export('run', 'peft', 'adapter')}")
    assert doubts(f"model.path={export('run', 'hf', 'whole')}")
    assert doubts("init.weights=whole/model.safetensors")
    assert doubts('task={"type": "distill", "teacher": "whole"}')
    assert doubts(f"model.path={export('adapter', 'hf', 'merged')}")
    assert not doubts("model.path=whole", "data.validation=null")
    assert not doubts(f"model.path={export('untrained', 'hf', 'copy')}")
    assert not doubts(f"model.path={export('base', 'hf', 'converted')}")

    ramet("train", "net.json", "--set", "model.path=whole", "-o", "later")
    shutil.rmtree(tmp_path / "whole")
    assert_mentions(ramet("eval", "later").stderr, "cannot tell which samples")


def test_the_documented_recipe_stops_where_the_run_does(ramet, tmp_path, monkeypatch):
    save_model(tmp_path / "base", "llama", eos_token_id=0)
    write_pairs_config(tmp_path, lora={})
    ramet("train", "net.json")
    ramet("export", "run", "--format", "peft", "-o", "adapter")
    recipe = re.search(r"```python\n(model = peft.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    loaded = {"peft": peft, "transformers": transformers}
    exec(recipe[1], loaded)
    end = loaded["tokenizer"].eos_token_id
    ids = loaded["model"].generate(torch.tensor([[1]]), max_new_tokens=4, sequence_bias=[[[end], 100.0]])
    assert ids.tolist() == [[1, end]]
