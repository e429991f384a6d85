"""An export keeps every file and setting of its source folder that training did not change."""

import json
import shutil

import pytest
from safetensors.numpy import save_file
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

import hugging_face as hf
from runs import assert_mentions

IDS = {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}}
TEXT = {"type": "text", "train": "text.txt", "context": 4}
PAIRS = {"type": "jsonl", "train": "pairs.jsonl"}
OWN_FILES = {"config.json", "model.safetensors"}


@pytest.fixture
def base(tmp_path):
    folder = tmp_path / "base"
    hf.save_model(folder, "gpt2", pad_token_id=0, task_specific_params={"story": {"top_k": 3}})
    GenerationConfig(do_sample=True, top_p=0.7, eos_token_id=[0, 2], pad_token_id=0).save_pretrained(folder)
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "tool_use.jinja").write_text("{{ tools[0].name }}")
    (folder / "assets").mkdir()
    for name, content in [
        ("LICENSE", b"Ours."),
        ("assets/logo.png", bytes(range(256))),
        (".gitattributes", b""),
    ]:
        (folder / name).write_bytes(content)
    (tmp_path / "text.txt").write_text("the title of 12 " * 9)
    (tmp_path / "pairs.jsonl").write_text('{"prompt": "the", "completion": " title"}')
    return folder


def files_in(folder) -> dict[str, bytes]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.name not in OWN_FILES}


def settings_in(folder) -> dict:
    return AutoConfig.from_pretrained(folder).to_dict() | {"_name_or_path": "", "exported_by": "ramet"}


def train(ramet, **sections) -> str:
    hf.write_tuning_config(ramet.folder, train={"batch_size": 1, "steps": 2}, **sections)
    return ramet("train", "net.json").stderr


def export(ramet, run="run"):
    ramet("export", run, "--format", "hf", "-o", "out")
    return ramet.folder / "out"


@pytest.mark.parametrize(
    "sections",
    [{"data": IDS}, {"data": TEXT}, {"data": PAIRS}, {"data": PAIRS | {"tokenizer": "base/tokenizer.json"}}],
    ids=["ids", "text", "pairs", "the tokenizer as a file"],
)
def test_all_is_kept_through_a_resume_and_a_warm_start(ramet, tmp_path, base, sections):
    files, settings = files_in(base), settings_in(base)
    assert "warning" not in train(ramet, **sections)
    ramet("train", "run/config.json", "--set", "init.weights=run", "-o", "warm")
    shutil.rmtree(base)
    ramet("train", "run/config.json", "--resume", "--set", "train.steps=3")
    for run in ["run", "warm"]:
        out = export(ramet, run)
        assert files_in(out) == files
        assert settings_in(out) == settings


def test_what_describes_other_weights_or_is_not_the_models_is_left_out(ramet, tmp_path, base):
    files = files_in(base)
    (base / "onnx").mkdir()
    for name in ["pytorch_model.bin", "onnx/model.onnx", "onnx/notes.md", "trainer_state.json", ".env"]:
        (base / name).write_text("1")
    (base / "elsewhere.txt").symlink_to(tmp_path / "pairs.jsonl")
    with (base / "large.txt").open("wb") as file:
        file.truncate(65 << 20)
    shutil.copy(tmp_path / "text.txt", base)
    log = train(ramet, data=TEXT | {"train": "base/text.txt"})
    assert_mentions(log, "elsewhere.txt", "large.txt", "64 MiB")
    assert files_in(export(ramet)) == files


def test_an_older_folder_keeps_its_defaults(ramet, base):
    for name in ["generation_config.json", "tokenizer_config.json"]:
        (base / name).unlink()
    sampling = {"do_sample": True, "temperature": 0.3, "max_length": 33, "bad_words_ids": [[5]]}
    hf.edit_json(base / "config.json", **sampling)
    train(ramet, data=TEXT)
    out = export(ramet)
    ours, theirs = (hf.load_model(each).generation_config.to_diff_dict() for each in [out, base])
    assert ours.items() >= sampling.items() and ours["pad_token_id"] == theirs["pad_token_id"] == 0
    assert (
        AutoTokenizer.from_pretrained(out).bos_token
        == AutoTokenizer.from_pretrained(base).bos_token
        == hf.END
    )


def test_a_tokenizer_that_we_cannot_read_is_kept_for_a_run_on_ids(ramet, base):
    hf.edit_json(base / "tokenizer.json", normalizer={"type": "Lowercase"})
    (base / "tokenizer.model").write_bytes(b"\n\x05piece")
    assert_mentions(train(ramet), "Lowercase", "export keeps")
    out = export(ramet)
    assert files_in(out) == files_in(base)
    assert hf.load_model(out).generation_config.eos_token_id == [0, 2]


def test_a_copy_of_the_tokenizer_has_the_end_token_of_the_models_folder(ramet, tmp_path, base):
    shutil.copy(base / "tokenizer.json", tmp_path / "copy.json")
    train(ramet, data=PAIRS | {"tokenizer": "copy.json"})
    assert files_in(export(ramet)) == files_in(base)


def test_an_export_stops_at_the_token_that_ended_its_samples(ramet, base):
    hf.edit_json(base / "generation_config.json", eos_token_id=0)
    train(ramet, data=PAIRS)
    generation = hf.load_model(export(ramet)).generation_config
    assert (generation.eos_token_id, generation.top_p) == ([2, 0], 0.7)


@pytest.mark.parametrize("weights", ["base", "first"])
def test_ids_go_with_the_tokenizer_that_they_belong_to(ramet, tmp_path, base, weights):
    train(ramet, data=TEXT, output="first")
    bare = json.loads((base / "tokenizer.json").read_text())
    bare["model"] |= {"vocab": {"t": 0, "h": 1, "e": 2}, "merges": []}
    (tmp_path / "other.json").write_text(json.dumps(bare | {"added_tokens": [], "post_processor": None}))
    train(ramet, data=TEXT | {"tokenizer": "other.json"}, init={"weights": weights})
    out = export(ramet)
    model, tokenizer = hf.load_model(out), AutoTokenizer.from_pretrained(out)
    for settings in [model.config, model.generation_config]:
        assert settings.eos_token_id is settings.pad_token_id is None
    assert (tokenizer.encode("the"), tokenizer.chat_template) == ([0, 1, 2], None)
    assert model.generation_config.top_p == 0.7 and (out / "LICENSE").exists()


def test_a_changed_architecture_is_described_anew(ramet, base):
    model = {"type": "gpt2", "n_layer": 1, "n_head": 4, "n_embd": 16, "n_positions": 48, "vocab_size": 300}
    train(ramet, model=model, init={"weights": "base", "skip": "*h.1.*"})
    exported = hf.load_model(export(ramet))
    hf.assert_close(hf.our_outputs(ramet), hf.logits(exported))
    assert exported.config.task_specific_params == {"story": {"top_k": 3}}


@pytest.mark.parametrize("name", ["LICENSE", "config.json", "generation_config.json"])
def test_an_export_is_replaced_only_while_its_files_are_unchanged(ramet, base, name):
    train(ramet)
    export(ramet)
    with (export(ramet) / name).open("a") as file:
        file.write("\n")
    assert_mentions(ramet("export", "run", "--format", "hf", "-o", "out", status=2).stderr, "changed")


def test_what_transformers_saves_of_an_export_is_not_replaced(ramet, base):
    train(ramet)
    hf.load_model(export(ramet)).save_pretrained(ramet.folder / "mine")
    ramet("export", "run", "--format", "hf", "-o", "mine", status=2)


def test_an_export_of_the_first_release_is_replaced(ramet, base):
    train(ramet)
    (ramet.folder / "out").mkdir()
    (ramet.folder / "out/config.json").write_text('{"model_type": "gpt2", "exported_by": "ramet"}')
    save_file({}, ramet.folder / "out/model.safetensors", {"format": "pt"})
    hf.load_model(export(ramet))
