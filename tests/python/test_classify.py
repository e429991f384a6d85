"""`init classify`, and `predict` and `eval` on files of texts."""

import csv
import json
import random

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score
from transformers import AutoTokenizer, BertForSequenceClassification

from onnx_judge import checked_session
from runs import assert_mentions
from texts import WORDS, save_bert, write_table

TEXTS = ["the tea was good", "very, very\nbad", "fine", "the cake is poor"]


def reviews(count: int) -> list[tuple[str, str]]:
    generator = random.Random(0)
    moods = generator.choices(WORDS[:4], k=count)
    return [
        (" ".join([*generator.choices(WORDS[4:], k=4), mood]), "pos" if mood in WORDS[:2] else "neg")
        for mood in moods
    ]


def read_table(file) -> list[dict]:
    with file.open(newline="", encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


def init(ramet, *options, data="train.csv"):
    done = ramet("init", "classify", "--data", data, "--model", "base", *options)
    (ramet.folder / "net.json").write_text(done.stdout)
    return json.loads(done.stdout), done.stderr


def test_from_a_file_to_labels(ramet, tmp_path):
    save_bert(tmp_path / "base")
    rows = [(i, *row) for i, row in enumerate([*reviews(80), ("", "pos"), ("good", "")])]
    write_table(tmp_path / "train.csv", ("id", "review", "mood"), rows)
    as_table = ramet("init", "table", "--data", "train.csv")
    assert_mentions(as_table.stderr, 'the column "review"', "ramet init classify --data")

    config, said = init(ramet, "--set", "optimizer.lr=0.01")
    assert_mentions(said, "empty text, in line 82", "no label in line 83", "one of 2 classes")
    assert config["data"] | {"text": "review", "target": "mood", "split": "stratified"} == config["data"]
    assert config["checkpoint"]["use"] == "best"
    ramet("train", "net.json")

    fresh = reviews(100)[80:]
    for name, column, options in [
        ("a.csv", "review", []),
        ("b.jsonl", "text", []),
        ("c.csv", "body", ["--text", "body"]),
    ]:
        write_table(tmp_path / name, (column,), [row[:1] for row in fresh])
        ramet("predict", "runs/net", name, "-o", "out.csv", *options)
        assert [row["label"] for row in read_table(tmp_path / "out.csv")] == [row[1] for row in fresh]
    assert_mentions(
        ramet("predict", "runs/net", "c.csv", "-o", "out.csv", status=2).stderr, "--text", '"body"'
    )
    two = ("--text", "a", "--text", "b")
    assert_mentions(ramet("predict", "runs/net", "c.csv", "-o", "o.csv", *two, status=2).stderr, "one column")

    (tmp_path / "gap.csv").write_text("text\ngood\n\nbad\n")
    assert_mentions(ramet("predict", "runs/net", "gap.csv", "-o", "out.csv").stderr, "empty text, in line 3")
    assert [row["row"] for row in read_table(tmp_path / "out.csv")] == ["1", "2", "3"]


def test_init_finds_pairs_numbers_and_a_column_for_each_class(ramet, tmp_path):
    save_bert(tmp_path / "base")
    texts = [text for text, _ in reviews(30)]
    rows = [(i, text, texts[i - 1], i / 7) for i, text in enumerate(texts)]
    write_table(tmp_path / "a.jsonl", ("idx", "sentence1", "sentence2", "score"), rows)
    config, _ = init(ramet, data="a.jsonl")
    assert (config["data"]["text"], config["data"]["target"]) == (["sentence1", "sentence2"], "score")
    ramet("train", "net.json", "--set", "train.epochs=1")
    assert "rmse" in ramet.json("eval", "runs/net")

    rows = [(text, i % 2, int(i % 3 == 0)) for i, text in enumerate(texts)]
    write_table(tmp_path / "train.csv", ("comment", "rude", "long"), rows)
    assert init(ramet)[0]["data"]["target"] == ["rude", "long"]
    ramet("train", "net.json", "--output", "several", "--set", "train.epochs=1")
    ramet("predict", "several", "train.csv", "-o", "out.csv")
    assert list(read_table(tmp_path / "out.csv")[0]) == [
        "row",
        "labels",
        "probability_rude",
        "probability_long",
    ]


@torch.no_grad()
def test_a_classifier_folder_predicts_and_evaluates_as_in_transformers(ramet, tmp_path):
    names = ["Bad", "Fair", "Good"]
    model, tokenizer = save_bert(
        tmp_path / "base", BertForSequenceClassification, id2label=dict(enumerate(names))
    )
    labels = [2, 0, 1, 0]
    write_table(tmp_path / "t.csv", ("text", "other", "label"), zip(TEXTS, TEXTS[::-1], labels, strict=True))
    for other, options in [(None, []), (TEXTS[::-1], ["--text", "text", "--text", "other"])]:
        expected = model(
            **tokenizer(TEXTS, other, padding=True, return_tensors="pt"), labels=torch.tensor(labels)
        )
        ramet("predict", "base", "t.csv", "-o", "out.npy", *options)
        np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected.logits, atol=1e-4)
        assert ramet.json("eval", "base", "t.csv", *options)["loss"] == pytest.approx(expected.loss, abs=1e-4)
    ramet("predict", "base", "t.csv", "-o", "out.csv", *options)
    for row, chances in zip(read_table(tmp_path / "out.csv"), expected.logits.softmax(1), strict=True):
        assert row["label"] == names[chances.argmax()]
        assert [float(row[f"probability_{name}"]) for name in names] == pytest.approx(chances, abs=1e-4)


@torch.no_grad()
def test_a_bare_encoder_gives_embeddings_and_has_nothing_to_evaluate(ramet, tmp_path):
    model, tokenizer = save_bert(tmp_path / "base")
    write_table(tmp_path / "t.csv", ("text", "label"), zip(TEXTS, "abab", strict=True))
    assert_mentions(ramet("predict", "base", "t.csv", "-o", "out.npy").stderr, "the mean of its tokens")
    expected = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in TEXTS]
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), torch.stack(expected), atol=1e-4)
    assert_mentions(ramet("eval", "base", "t.csv", status=2).stderr, "no loss or score")
    assert_mentions(ramet("eval", "base", "t.csv", "--target", "label", status=2).stderr, "has no head")

    # The file has a column "text", which is no substitute for one that was asked for.
    predict = ("predict", "base", "t.csv", "-o", "out.npy", "--text")
    assert_mentions(ramet(*predict, "body", status=2).stderr, 'no column "body"')
    assert_mentions(ramet(*predict, "label", "--text", "text", status=2).stderr, "name one column")


def test_a_run_without_a_header_predicts_from_a_file_with_one(ramet, tmp_path):
    save_bert(tmp_path / "base")
    first, *rows = reviews(20)
    write_table(tmp_path / "train.csv", first, rows)
    assert init(ramet)[0]["data"]["header"] is False
    ramet("train", "net.json", "--set", "train.epochs=1")
    assert "warning" not in ramet("predict", "runs/net", "train.csv", "-o", "plain.npy").stderr

    write_table(tmp_path / "new.csv", ("review", "mood"), [first, *rows])
    assert_mentions(
        ramet("predict", "runs/net", "new.csv", "-o", "o.npy").stderr, '"review" in line 1', "--text"
    )
    ramet("predict", "runs/net", "new.csv", "-o", "named.npy", "--text", "review")
    np.testing.assert_array_equal(np.load(tmp_path / "named.npy"), np.load(tmp_path / "plain.npy"))
    assert ramet.json("eval", "runs/net", "new.csv", "--text", "review", "--target", "mood")["samples"] == 20


@torch.no_grad()
def test_labels_are_no_ids_where_a_folder_names_them_by_other_numbers(ramet, tmp_path):
    model, tokenizer = save_bert(
        tmp_path / "base", BertForSequenceClassification, id2label=dict(enumerate("123"))
    )
    write_table(tmp_path / "t.csv", ("text", "label"), zip(TEXTS, "2101", strict=True))
    assert_mentions(ramet("eval", "base", "t.csv", status=2).stderr, 'line 5: the label "0" is none')
    write_table(tmp_path / "t.csv", ("text", "label"), zip(TEXTS, "3212", strict=True))
    truth = torch.tensor([2, 1, 0, 1])
    expected = model(**tokenizer(TEXTS, padding=True, return_tensors="pt"), labels=truth)
    scores = ramet.json("eval", "base", "t.csv")
    assert scores["loss"] == pytest.approx(expected.loss, abs=1e-4)
    assert scores["macro_f1"] == pytest.approx(f1_score(truth, expected.logits.argmax(1), average="macro"))


@torch.no_grad()
def test_a_reranker_keeps_its_one_logit_for_labels_of_0_and_1(ramet, tmp_path):
    model, tokenizer = save_bert(tmp_path / "base", BertForSequenceClassification, num_labels=1)
    logits = model(**tokenizer(TEXTS, TEXTS[::-1], padding=True, return_tensors="pt")).logits[:, 0]
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.tensor([1.0, 0, 0, 1]))
    write_table(
        tmp_path / "train.csv",
        ("sentence1", "sentence2", "label"),
        zip(TEXTS, TEXTS[::-1], "1001", strict=True),
    )
    pair = ("--text", "sentence1", "--text", "sentence2")
    # The second round trains on from the export of the first.
    for run, export in [("first", "out"), ("second", "again")]:
        assert_mentions(init(ramet)[1], "The model's own head")
        ramet("train", "net.json", "--output", run, "--set", "optimizer.lr=0", "--set", "train.epochs=1")
        ramet("export", run, "--format", "hf", "-o", export)
        for source in (run, export):
            assert ramet.json("eval", source, "train.csv", *pair)["loss"] == pytest.approx(loss, abs=1e-4)
            ramet("predict", source, "train.csv", "-o", "out.csv", *pair)
            chances = [float([*row.values()][-1]) for row in read_table(tmp_path / "out.csv")]
            assert chances == pytest.approx(logits.sigmoid(), abs=1e-4)
        (tmp_path / "base").rename(tmp_path / f"base of {run}")
        (tmp_path / export).rename(tmp_path / "base")


@torch.no_grad()
def test_a_number_has_its_own_unit_in_onnx_as_in_transformers(ramet, tmp_path):
    save_bert(tmp_path / "base", BertForSequenceClassification, num_labels=1)
    write_table(tmp_path / "train.csv", ("text", "price"), zip(TEXTS, [100.5, 140, 120, 180], strict=True))
    config, said = init(ramet, "--set", "data.prompt=the ")
    assert_mentions(said, "the target (mean 135, std 29.4) is not standardised")
    ramet(
        "train",
        "net.json",
        "--set",
        "init.weights=base",
        "--set",
        "init.skip=classifier.*",
        "--set",
        "train.epochs=1",
    )
    ramet("predict", "runs/net", "train.csv", "-o", "out.csv")
    prices = [float(row["price"]) for row in read_table(tmp_path / "out.csv")]

    assert_mentions(ramet("export", "runs/net", "--format", "onnx", "-o", "net.onnx").stderr, "data.prompt")
    ramet("export", "runs/net", "--format", "hf", "-o", "out")
    prompted = [config["data"]["prompt"] + text for text in TEXTS]
    tokens = AutoTokenizer.from_pretrained(tmp_path / "out")(prompted, padding=True, return_tensors="pt")
    session = checked_session(tmp_path / "net.onnx")
    (ours,) = session.run(None, {name: ids.numpy() for name, ids in tokens.items()})
    theirs = BertForSequenceClassification.from_pretrained(tmp_path / "out")(**tokens).logits
    np.testing.assert_allclose([ours[:, 0], theirs[:, 0]], [prices, prices], rtol=1e-5)
    target = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])["target"]
    assert (target["mean"], target["std"]) == (0, 1)
