"""Encoders that give embeddings, judged by sentence-transformers and ONNX Runtime."""

import json
import shutil

import peft
import pytest
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer
from transformers import AutoModel, AutoModelForMaskedLM

import hugging_face as hf
from encoders import TEXTS, assert_close, load_model, our_outputs, save_model, tokens, write_config
from onnx_judge import checked_session
from runs import assert_mentions

ALL_MODES = ["mean", "cls", "lasttoken", "max", "weightedmean", "mean_sqrt_len_tokens"]
PAIRS = {"text": ["text", "other"], "target": None}


def save_sentence_model(folder, model_type="bert", mode="mean", more=(), **options):
    save_model(folder / "encoder", model_type, AutoModel)
    encoder = Transformer(str(folder / "encoder"), max_seq_length=20)
    SentenceTransformer(modules=[encoder, Pooling(12, mode), *more], **options).save(
        str(folder / "base"), create_model_card=False
    )
    write_config(folder, data=PAIRS)


def theirs(folder):
    return SentenceTransformer(str(folder)).encode(TEXTS)


@pytest.mark.parametrize(
    ("model_type", "mode", "more"),
    [("bert", "mean", [Normalize()]), ("roberta", ALL_MODES, []), ("modernbert", "cls", [Normalize()])],
)
def test_a_folder_its_run_and_their_exports(ramet, tmp_path, model_type, mode, more):
    save_sentence_model(tmp_path, model_type, mode, more)
    before = our_outputs(ramet, "base")
    assert_close(before, theirs(tmp_path / "base"))

    assert "init.weights" not in ramet("train", "net.json").stderr
    ours = our_outputs(ramet)
    assert (ours - before).abs().max() > 0.01
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert_close(ours, theirs(tmp_path / "out"))
    assert_close(ours, our_outputs(ramet, "out"))
    load_model(tmp_path / "out", AutoModel)
    assert (
        load_file(tmp_path / "out/model.safetensors").keys()
        == load_file(tmp_path / "base/model.safetensors").keys()
    )

    ramet("export", "run", "--format", "onnx", "-o", "net.onnx")
    session, inputs = checked_session(tmp_path / "net.onnx"), tokens(tmp_path / "out")
    feed = {port.name: inputs[port.name].numpy() for port in session.get_inputs()}
    assert_close(ours, session.run(["sentence_embedding"], feed)[0])


def test_older_files_a_default_prompt_and_lower_case(ramet, tmp_path):
    save_sentence_model(tmp_path, "roberta", prompts={"query": "q "}, default_prompt_name="query")
    flags = {
        "word_embedding_dimension": 12,
        "pooling_mode_mean_tokens": True,
        "pooling_mode_max_tokens": True,
    }
    (tmp_path / "base/1_Pooling/config.json").write_text(json.dumps(flags))
    (tmp_path / "base/sentence_bert_config.json").write_text('{"max_seq_length": 9, "do_lower_case": true}')
    (tmp_path / "texts.csv").write_text((tmp_path / "texts.csv").read_text().replace("a fine", "A FINE"))
    ours = our_outputs(ramet, "base")
    assert_close(ours, theirs(tmp_path / "base"))
    ramet("export", "base", "--format", "hf", "-o", "out")
    assert_close(
        ours,
        SentenceTransformer(str(tmp_path / "out")).encode([text.upper() for text in TEXTS[:1]] + TEXTS[1:]),
    )


def test_a_plain_encoder_gives_the_mean_and_exports_no_pooler_that_it_lacked(ramet, tmp_path):
    save_model(tmp_path / "base", "bert", AutoModelForMaskedLM)
    write_config(tmp_path, data=PAIRS, train={"steps": 0})
    assert_close(our_outputs(ramet, "base"), theirs(tmp_path / "base"))
    assert_mentions(ramet("train", "net.json").stderr, "init.weights: unused: cls.")
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert_close(our_outputs(ramet), theirs(tmp_path / "out"))
    assert not any("pooler" in name for name in load_file(tmp_path / "out/model.safetensors"))
    write_config(tmp_path, init={"weights": "run", "skip": "classifier.*"}, output="classifier")
    assert_mentions(ramet("check", "net.json", status=2).stderr, "missing", "bert.pooler.dense.weight")


def test_an_adapter_is_a_sentence_model_too(ramet, tmp_path):
    save_sentence_model(tmp_path)
    write_config(tmp_path, data=PAIRS, model={"pooling": "max", "normalize": True}, lora={"rank": 2})
    ramet("train", "net.json", "--set=train.steps=2")
    ours = our_outputs(ramet)
    assert "warning" not in ramet("export", "run", "--format", "peft", "-o", "adapter").stderr
    model, inputs = (
        peft.AutoPeftModelForFeatureExtraction.from_pretrained(tmp_path / "adapter"),
        tokens(tmp_path / "adapter"),
    )
    features = {"token_embeddings": model(**inputs).last_hidden_state, **inputs}
    pooled = Pooling.load(str(tmp_path / "adapter/1_Pooling"))(features)
    assert_close(ours, Normalize()(pooled)["sentence_embedding"])
    assert_close(ours, our_outputs(ramet, "adapter"))


def test_a_classifier_leaves_the_modules_behind(ramet, tmp_path):
    save_sentence_model(tmp_path, more=[Dense(12, 4)])
    write_config(tmp_path)
    ramet("train", "net.json")
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert not list((tmp_path / "out").glob("*_Pooling")) and not (tmp_path / "out/modules.json").exists()
    assert_close(our_outputs(ramet), load_model(tmp_path / "out")(**tokens(tmp_path / "out")).logits)


def test_what_would_change_the_embeddings_is_refused_by_name(ramet, tmp_path):
    save_sentence_model(tmp_path, more=[Dense(12, 4)])
    assert_mentions(ramet("check", "net.json", status=2).stderr, "modules.json", "Dense", "model.pooling")
    ramet("check", "net.json", "--set=model.pooling=cls")

    modules = json.loads((tmp_path / "base/modules.json").read_text())[:2]
    (tmp_path / "base/modules.json").write_text(json.dumps(modules))
    for file, changes in [
        ("1_Pooling/config.json", {"pooling_mode": "median"}),
        ("1_Pooling/config.json", {"include_prompt": False}),
        ("config_sentence_transformers.json", {"truncate_dim": 4}),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}),
        ("sentence_bert_config.json", {"query_length": 4}),
    ]:
        shutil.copytree(tmp_path / "base", tmp_path / "changed", dirs_exist_ok=True)
        hf.edit_json(tmp_path / "changed" / file, **changes)
        done = ramet("check", "net.json", "--set=model.path=changed", "--set=data.prompt=q", status=2)
        assert_mentions(done.stderr, file, *changes)
