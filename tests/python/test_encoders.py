"""BERT and its relatives as classifiers, judged by Transformers, PEFT and ONNX Runtime."""

import json

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoModelForMaskedLM, AutoModelForSequenceClassification

import hugging_face as hf
from conftest import needs_simulator, simulated
from encoders import LABELS, assert_close, load_model, our_outputs, save_model, tokens, write_config
from onnx_judge import checked_session, ports
from replicas import assert_runs_agree
from runs import assert_mentions, last, metrics
from test_families import ABSENT, OLD_FILE, WithoutFloat32, change_config

PAIRS = {"text": ["text", "other"]}
BIASES = {"norm_bias": True, "attention_bias": True, "mlp_bias": True, "classifier_bias": True}
# The type, the settings with which Transformers saves it, and changes to that config.json.
FOLDERS = {family: (family, {}, {}) for family in ("bert", "distilbert", "roberta", "xlm-roberta")} | {
    "modernbert": ("modernbert", {}, {}),
    "old modernbert with biases": (
        "modernbert",
        BIASES | {"classifier_pooling": "mean", "hidden_activation": "relu"},
        OLD_FILE | {"global_attn_every_n_layers": 2, "global_rope_theta": 90.0, "local_rope_theta": 7.0},
    ),
}
MAIN_FAMILIES = ["bert", "distilbert", "roberta", "modernbert"]


def in_float64(folder):
    config = transformers.AutoConfig.from_pretrained(folder)
    with WithoutFloat32():
        model = AutoModelForSequenceClassification.from_config(config, dtype=torch.float64).eval()
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return model


@pytest.mark.parametrize("name", FOLDERS)
def test_logits_and_gradients_of_pairs_in_float64_and_the_exports(ramet, tmp_path, name):
    model_type, settings, changes = FOLDERS[name]
    save_model(tmp_path / "base", model_type, **settings)
    change_config(tmp_path / "base", changes)
    write_config(
        tmp_path,
        data=PAIRS,
        model={"dropout": 0},
        train={"batch_size": 6, "steps": 1, "precision": "fp64"},
    )
    assert "warning" not in ramet("train", "net.json").stderr

    inputs = tokens(tmp_path / "base", pairs=True)
    model = in_float64(tmp_path / "base")
    with WithoutFloat32():
        model(**inputs, labels=torch.tensor(LABELS)).loss.backward()
        torch.optim.SGD(model.parameters(), lr=0.5).step()
        logits = model(**inputs).logits
    torch.testing.assert_close(load_file(last(tmp_path / "run")), dict(model.state_dict()), rtol=0, atol=1e-8)
    assert_close(our_outputs(ramet), logits, 1e-8)

    ramet("export", "run", "--format", "hf", "--dtype", "float32", "-o", "out")
    exported = load_model(tmp_path / "out")
    assert_close(exported(**tokens(tmp_path / "out", pairs=True)).logits, logits)
    assert exported.config.id2label == {0: "bad", 1: "fair", 2: "good"}
    assert exported.config.problem_type == "single_label_classification"

    ramet("export", "run", "--format", "onnx", "-o", "net.onnx")
    session = checked_session(tmp_path / "net.onnx")
    names = ["input_ids", "attention_mask", "token_type_ids"][: 3 if model_type == "bert" else 2]
    assert ports(session.get_inputs()) == {name: ["batch", "length"] for name in names}
    assert_close(logits, session.run(["logits"], {name: inputs[name].numpy() for name in names})[0])
    length = inputs["attention_mask"][2].sum()
    alone = {name: inputs[name][2:3, :length].numpy() for name in names}
    assert_close(logits[2:3], session.run(["logits"], alone)[0])


@pytest.mark.parametrize(
    ("model_type", "kind", "afresh", "unused"),
    [
        ("bert", AutoModelForMaskedLM, "bert.pooler.dense.weight", "cls.predictions."),
        ("distilbert", AutoModelForMaskedLM, "pre_classifier.weight", "vocab_layer_norm."),
        ("roberta", AutoModel, "classifier.dense.weight", "pooler.dense."),
        ("modernbert", AutoModelForMaskedLM, "classifier.weight, classifier.bias;", "decoder.bias"),
    ],
)
def test_a_folder_without_a_classifier_gets_one(ramet, tmp_path, model_type, kind, afresh, unused):
    body = save_model(tmp_path / "base", model_type, kind).base_model.state_dict()
    write_config(tmp_path, train={"steps": 0})
    (warning,) = [line for line in ramet("train", "net.json").stderr.splitlines() if "warning" in line]
    assert_mentions(warning, "starting afresh: " + afresh, "unused: " + unused)
    ramet("export", "run", "--format", "hf", "-o", "out")
    exported = load_model(tmp_path / "out")
    for name, tensor in exported.base_model.state_dict().items():
        assert "pooler" in name or tensor.equal(body[name]), name


def test_the_names_and_constants_of_old_files(ramet, tmp_path):
    model = save_model(tmp_path / "base")
    old = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in model.state_dict().items()
    }
    save_file(
        old | {"bert.embeddings.position_ids": torch.arange(80)[None]}, tmp_path / "base/model.safetensors"
    )
    change_config(tmp_path / "base", {"classifier_dropout": ABSENT, "position_embedding_type": "absolute"})
    write_config(tmp_path, train={"steps": 0})
    assert "warning" not in ramet("train", "net.json").stderr
    assert_close(our_outputs(ramet), model(**tokens(tmp_path / "base")).logits)


@pytest.mark.parametrize(
    ("targets", "truth", "problem_type", "names"),
    [
        ([0.5, 1.5, -2.25, 3, 4, 0], [0.5, 1.5, -2.25, 3, 4, 0], "regression", ["label"]),
        (
            ["x|y", "x", "y", "x|y", "y", "x"],
            [[1, 1], [1, 0], [0, 1], [1, 1], [0, 1], [1, 0]],
            "multi_label_classification",
            ["x", "y"],
        ),
    ],
)
def test_the_head_and_the_loss_follow_from_the_data(ramet, tmp_path, targets, truth, problem_type, names):
    save_model(tmp_path / "base", "distilbert")
    score = "mae" if problem_type == "regression" else "macro_f1"
    write_config(tmp_path, targets, data={"validation": "texts.csv", "context": 20}, metrics=[score])
    ramet("train", "net.json")
    ramet("export", "run", "--format", "hf", "-o", "out")
    model = load_model(tmp_path / "out")
    assert (model.config.problem_type, list(model.config.id2label.values())) == (problem_type, names)
    theirs = model(**tokens(tmp_path / "out"), labels=torch.tensor(truth).float())
    (scores,) = metrics(tmp_path / "run", "validation")
    # The run's loss is that of the standardised number, and the export gives the number itself.
    scale = torch.tensor(truth).var(correction=0).item() if problem_type == "regression" else 1
    assert scores["loss"] * scale == pytest.approx(theirs.loss.item(), rel=1e-4)
    assert score in scores


def train_with_dropout(ramet, run, *options, **environment):
    ramet("train", "net.json", "--output", run, *options, **environment)
    return ramet.folder / run


def write_with_dropout(folder, model_type, **train) -> None:
    """A batch of 5 and one of 1, so that one device has no text."""
    save_model(folder / "base", model_type)
    train = {"batch_size": 5, "steps": 2, "log_every": 1} | train
    write_config(folder, data=PAIRS | {"validation": "texts.csv"}, model={"dropout": 0.2}, train=train)


@pytest.mark.parametrize("model_type", ["roberta", "modernbert"])
def test_dropout_depends_on_neither_the_devices_nor_checkpointing(ramet, tmp_path, model_type):
    write_with_dropout(tmp_path, model_type, precision="fp64")
    alone = train_with_dropout(ramet, "alone")
    options = "--devices=cpu:0,cpu:1,cpu:2", "--set=model.activation_checkpointing=true"
    assert_runs_agree(train_with_dropout(ramet, "shared", *options), alone, 1e-10)
    plain = train_with_dropout(ramet, "plain", "--set=model.dropout=0")
    assert abs(metrics(plain, "train")[0]["loss"] - metrics(alone, "train")[0]["loss"]) > 1e-3


def test_virtual_replicas_give_the_same_bits_across_a_resume(ramet, tmp_path):
    write_with_dropout(tmp_path, "bert", virtual_replicas=3)
    train_with_dropout(ramet, "shared", "--devices=cpu:0,cpu:1", "--stop-after=1")
    shared = train_with_dropout(ramet, "shared", "--devices=cpu:0,cpu:1,cpu:2", "--resume")
    assert last(shared).read_bytes() == last(train_with_dropout(ramet, "alone")).read_bytes()


@needs_simulator
@pytest.mark.parametrize(
    ("model_type", "precision", "tolerance"), [("bert", "fp32", 1e-4), ("modernbert", "bf16", 5e-2)]
)
def test_gpus_agree_with_the_cpu(ramet, tmp_path, model_type, precision, tolerance):
    write_with_dropout(tmp_path, model_type, precision=precision)
    options = ['--set=metrics=["macro_f1"]', "--set=optimizer.lr=0.05"]
    if precision == "bf16":  # Flash attention takes no dropout of ours.
        options.append("--set=model.dropout=0")
    on_gpus = train_with_dropout(ramet, "gpus", *options, "--devices=cuda:0,cuda:1", env=simulated())
    on_cpu = train_with_dropout(ramet, "cpu", *options)
    for split in ("train", "validation"):
        ours, expected = ([line["loss"] for line in metrics(run, split)] for run in (on_gpus, on_cpu))
        assert ours == pytest.approx(expected, abs=tolerance)


def test_memory_follows_the_real_tokens(ramet, tmp_path):
    save_model(tmp_path / "base", max_position_embeddings=512)
    write_config(tmp_path, train={"batch_size": 64, "steps": 1})

    def memory(long_texts):
        rows = [f"{'a ' * (500 if i < long_texts else 3)},{['bad', 'good'][i % 2]}\n" for i in range(64)]
        (tmp_path / "texts.csv").write_text("text,label\n" + "".join(rows))
        return ramet.json("check", "net.json")["memory_mb"]

    assert memory(1) < memory(64) / 10


@pytest.mark.parametrize("model_type", MAIN_FAMILIES)
def test_lora_trains_a_new_head_and_peft_loads_it(ramet, tmp_path, model_type):
    save_model(tmp_path / "base", model_type, AutoModelForMaskedLM)
    write_config(tmp_path, lora={"rank": 2}, train={"batch_size": 6, "steps": 0})
    ramet("train", "net.json", "--output", "start")
    ramet("train", "net.json", "--set=train.steps=2")
    before, after = load_file(last(tmp_path / "start")), load_file(last(tmp_path / "run"))
    changed = {name for name in before if not before[name].equal(after[name])}
    assert changed == {
        name for name in before if any(part in name for part in ("lora", "classifier", "pooler", "head"))
    }

    assert "warning" not in ramet("export", "run", "--format", "peft", "-o", "adapter").stderr
    model = peft.AutoPeftModelForSequenceClassification.from_pretrained(tmp_path / "adapter", num_labels=3)
    ours = our_outputs(ramet)
    assert_close(ours, model(**tokens(tmp_path / "adapter")).logits)
    ramet("train", "net.json", "--set=model.path=adapter", "--output", "again")
    assert_close(our_outputs(ramet, "again"), ours)


def test_a_rounded_base_exports_as_it_was_trained(ramet, tmp_path):
    save_model(tmp_path / "base", hidden_size=32)
    write_config(tmp_path, lora={"rank": 2}, train={"batch_size": 6, "steps": 1, "frozen_dtype": "int8"})
    ramet("train", "net.json")
    assert "int8" in ramet("inspect", "run").stdout
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert_close(our_outputs(ramet), load_model(tmp_path / "out")(**tokens(tmp_path / "out")).logits)


def test_one_encoder_teaches_another(ramet, tmp_path):
    teacher = save_model(tmp_path / "base")
    student = save_model(tmp_path / "small", "distilbert")
    write_config(tmp_path, train={"steps": 0})
    ramet("train", "net.json", "--output", "teacher")
    task = {"type": "distill", "teacher": "teacher", "alpha": 1, "temperature": 1}
    write_config(tmp_path, model={"path": "small", "dropout": 0}, task=task)
    ramet("train", "net.json")
    taught, learnt = (each(**tokens(tmp_path / "base")).logits.log_softmax(1) for each in (teacher, student))
    gap = torch.nn.functional.kl_div(learnt, taught, reduction="batchmean", log_target=True)
    assert metrics(tmp_path / "run", "train")[0]["loss"] == pytest.approx(gap.item(), rel=1e-4)


def test_what_does_not_fit_is_refused_by_name(ramet, tmp_path):
    save_model(tmp_path / "base")
    config = json.loads((tmp_path / "base/config.json").read_text())
    for changes, sections, fragments in [
        ({"is_decoder": True}, {}, ["config.json", "is_decoder"]),
        ({"position_embedding_type": "relative_key"}, {}, ["position_embedding_type", "relative_key"]),
        ({"hidden_act": "silu"}, {}, ["hidden_act", "silu"]),
        ({"max_position_embeddings": 8}, {"data": {"context": 20}}, ["takes 8 tokens", "data.context"]),
        ({"type_vocab_size": 1}, {"data": PAIRS}, ["type_vocab_size", "pair"]),
        ({}, {"model": {"pooling": "mean"}}, ["model.pooling", "has a head"]),
        ({}, {"data": {"target": None}}, ["nothing to learn from", "data.target"]),
    ]:
        (tmp_path / "base/config.json").write_text(json.dumps(config | changes))
        write_config(tmp_path, **sections)
        assert_mentions(ramet("check", "net.json", status=2).stderr, *fragments)
    hf.write_tuning_config(tmp_path)
    assert_mentions(ramet("check", "net.json", status=2).stderr, "bert takes texts", "text_table")
    assert_mentions(ramet("generate", "base", "--prompt", "a", status=2).stderr, "does not generate")
