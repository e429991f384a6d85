"""The data type `text_table`: its files, its targets, its split and its messages."""

import json
import resource
from collections import Counter

import numpy as np
import pytest

from runs import assert_mentions, last
from test_memory import pytestmark as without_sanitizers
from texts import WORDS, samples, word_piece, write_config, write_table

HEADER = ("text", "label")
ROWS = [
    ("the tea was good", "pos"),
    ('"poor", very poor;\nthe cake | is bad', "neg"),
    ("NA", "pos"),
    ("crème brûlée, is fine", "pos"),
    ("Total", "neg"),
]


@pytest.fixture(scope="module")
def tokenizer():
    return word_piece()


@pytest.fixture(autouse=True)
def base(tmp_path, tokenizer):
    (tmp_path / "base").mkdir()
    tokenizer.save_model(str(tmp_path / "base"))


def sentence(index: int) -> str:
    return " ".join(WORDS[int(digit)] for digit in f"{index:04}")


def checked(ramet, labels, name="texts.csv", **data):
    write_table(ramet.folder / name, HEADER, [(sentence(i), label) for i, label in enumerate(labels)])
    write_config(ramet.folder, name, **data)
    return ramet.json("check", "net.json", "--samples", 1000)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.csv", {}),
        ("a.csv", {"encoding": "utf-8-sig", "delimiter": ";", "quoting": 1}),
        ("a.csv", {"encoding": "cp1252", "lineterminator": "\n"}),
        ("a.tsv", {"encoding": "utf-16", "delimiter": "\t"}),
        ("a.jsonl", {}),
    ],
)
def test_files_as_people_save_them(ramet, tmp_path, tokenizer, name, form):
    write_table(
        tmp_path / name, ("id", "Label", "Text"), [(i, b, a) for i, (a, b) in enumerate(ROWS)], **form
    )
    write_config(tmp_path, name)
    found = [(sample["ids"], sample["class"]) for sample in samples(ramet)]
    assert found == [(tokenizer.encode(text).ids, label) for text, label in ROWS]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_rows_and_lines_hold_across_the_parts_of_a_large_file(ramet, tmp_path, tokenizer, name):
    """One row is longer than a part, and the others have line breaks wherever a part may end."""
    rows = [(sentence(i), i % 2, "x\n" * (1_700_000 if i == 150 else 6_000)) for i in range(300)]
    write_table(tmp_path / name, (*HEADER, "notes"), [*rows, ("", 0, "x")])
    write_config(tmp_path, name, skip_empty=True)
    result = ramet.json("check", "net.json", "--samples", 1000)
    assert [each["ids"] for each in result["samples"]] == [tokenizer.encode(row[0]).ids for row in rows]
    line = 301 if name == "a.jsonl" else 302 + sum(row[2].count("\n") for row in rows)
    assert_mentions(result["warnings"][0], f"left out 1 row with an empty text, in line {line}")


FIVE = ["very bad", "bad", "neutral", "good", "very good"]


@pytest.mark.parametrize(
    ("labels", "classes", "targets"),
    [
        (["b", "a", "b"], ["a", "b"], [[1], [0], [1]]),
        ([10, 9, "10.0"], ["9", "10"], [[1], [0], [1]]),
        (FIVE, sorted(FIVE), [[3], [0], [2], [1], [4]]),
        (["None", "mild"], ["None", "mild"], [[0], [1]]),
        ([*range(30)] * 2, [*map(str, range(30))], [[i] for i in range(30)] * 2),
        (["a;b", "a", "c;b", ""], ["a", "b", "c"], [[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 0]]),
        ([["a", "b, c"], [], ["b, c"]], ["a", "b, c"], [[1, 1], [0, 0], [0, 1]]),
        ([["a;b", "c|d"], ["c|d"]], ["a;b", "c|d"], [[1, 1], [0, 1]]),
        ([["5\" d'or", "a\\b"], ["a\\b"]], ["5\" d'or", "a\\b"], [[1, 1], [0, 1]]),
        (['["caf\\u00e9"]', "['a b' 'café']"], ["a b", "café"], [[0, 1], [1, 1]]),
        ([0.5, 3, -2.25], None, [[0.5], [3], [-2.25]]),
        ([120, 7, 3000], None, [[120], [7], [3000]]),
    ],
)
def test_the_kind_of_target_follows_from_the_cells(ramet, labels, classes, targets):
    for name in ("texts.csv", "texts.jsonl"):
        result = checked(ramet, labels, name)
        assert result["preprocessing"].get("classes") == classes
        scaled = targets if classes else (targets - np.mean(targets)) / np.std(targets)
        np.testing.assert_allclose([sample["targets"] for sample in result["samples"]], scaled, rtol=1e-6)


def test_a_column_for_each_class_and_a_loss_that_makes_numbers(ramet, tmp_path):
    write_table(tmp_path / "texts.csv", ("text", "rude", "long"), [("a", 1, 1), ("b", 0, 0), ("c", 0, 1)])
    write_config(tmp_path, target=["rude", "long"])
    assert [sample["classes"] for sample in samples(ramet)] == [["rude", "long"], [], ["long"]]
    assert "classes" not in checked(ramet, [1, 2, 1, 2], sections={"loss": {"type": "mse"}})["preprocessing"]


@pytest.mark.parametrize(
    ("name", "content", "fragment"),
    [
        ("a.csv", 'text,label\n"a\nb",x\n ,y\n', 'line 4, column "text": the text is empty or missing'),
        ("a.csv", "text,label\na,x\nb,\nc,y\n", "line 3: the text has no label"),
        ("a.csv", "text,label\na,x\nb, c,y\n", "line 3 has 3 cells"),
        ("a.csv", 'text,label\na,x\n"b,y\n', "line 3 opens a quote"),
        ("a.csv", "text,label\na,0.5\nb,1.5\nc,good\n", 'line 4, column "label": "good" is not a number'),
        ("a.csv", "review,label\na,x\n", 'there is no column "text"; the columns are "review", "label"'),
        (
            "a.jsonl",
            '{"text": "a", "label": 0}\n\n{"label": 1}\n',
            'line 3, column "text": the text is empty',
        ),
        ("a.jsonl", '{"text": ["a"], "label": 0}\n', "expected a text, found a list"),
        ("a.jsonl", '{"text": "a", "label": [0, 1, 0]}\n', "line 1: the list says 0 or 1 of each class"),
        ("a.jsonl", '{"text": "a", "label": 0}\n{"text"\n', "a.jsonl:2: not valid JSON"),
    ],
)
def test_bad_rows_are_named(ramet, tmp_path, name, content, fragment):
    (tmp_path / name).write_text(content)
    write_config(tmp_path, name)
    assert_mentions(ramet("check", "net.json", status=2).stderr, fragment)


def test_a_file_without_a_header_keeps_its_separator_beside_decimal_commas(ramet, tmp_path, tokenizer):
    (tmp_path / "texts.csv").write_text("good tea;2,5\nbad tea;0,5\n")
    write_config(tmp_path, text="column_1", target="column_2", header=False)
    found = [(sample["ids"], sample["targets"]) for sample in samples(ramet)]
    assert found == [(tokenizer.encode("good tea").ids, [1]), (tokenizer.encode("bad tea").ids, [-1])]


def test_stray_quotes_that_join_rows_get_a_warning(ramet, tmp_path):
    (tmp_path / "a.tsv").write_text('text\tlabel\n"two\nlines"\ta\n"good\ta\nbad\tb\nfine 5"\tb\n')
    write_config(tmp_path, "a.tsv")
    assert_mentions(ramet("check", "net.json").stderr, "a quote in line 4 makes one row of several lines")


def test_cut_texts_and_special_tokens_are_counted(ramet, tmp_path, tokenizer):
    rows = [("good " * 20, 0), ("good [SEP] bad", 1), ("bad " * 11, 0), ("fine " * 10, 1)]
    write_table(tmp_path / "texts.csv", HEADER, rows)
    write_config(tmp_path, context=12)
    done = ramet("check", "net.json", "--samples", 2)
    assert_mentions(done.stderr, "2 rows of 4 to the context of 12 tokens, in lines 2, 4; the longest has 22")
    assert_mentions(done.stderr, "spells a special token, which stays plain text, in line 3")
    assert_mentions(done.stdout, "[CLS]" + " good" * 10 + " [SEP]\n  targets: 0 (0)")
    assert samples(ramet)[1]["ids"] == tokenizer.encode("good [ SEP ] bad").ids


def test_a_stratified_share_has_each_class_in_proportion(ramet):
    labels = ["a"] * 80 + ["b"] * 15 + ["c"] * 5 + ["lone"]
    for seed in range(3):
        found = checked(ramet, labels, validation=0.2, split="stratified", sections={"seed": seed})["samples"]
        assert Counter(sample["class"] for sample in found) == {"a": 64, "b": 12, "c": 4, "lone": 1}


def test_texts_that_are_also_held_out_get_a_warning(ramet, tmp_path):
    write_table(tmp_path / "held.csv", HEADER, [(sentence(i), i % 2) for i in (3, 50, 51, 52)])
    warnings = checked(ramet, [0, 1] * 10, validation="held.csv")["warnings"]
    assert_mentions(warnings[0], "1 of the 4 validation samples have duplicates")


def test_a_run_keeps_its_classes_and_its_held_out_rows_when_files_change(ramet, tmp_path):
    rows = [(sentence(i), "abc"[i % 3]) for i in range(30)]
    write_table(tmp_path / "texts.csv", HEADER, rows)
    write_config(tmp_path, steps=4, validation=0.3, split="stratified")
    ramet("train", "net.json", "--output", "whole")
    ramet("train", "net.json", "--stop-after", 2)
    write_table(tmp_path / "texts.jsonl", HEADER, rows)
    ramet("train", "net.json", "--resume", "--set", "data.train=texts.jsonl")
    assert last(tmp_path / "run").read_bytes() == last(tmp_path / "whole").read_bytes()

    before = ramet.json("eval", "whole")
    write_table(tmp_path / "texts.csv", HEADER, [("new", "a"), *reversed(rows)])
    after = ramet.json("eval", "whole")
    assert (after["samples"], after["loss"]) == (9, pytest.approx(before["loss"]))
    refused = ramet("train", "net.json", "--output", "whole", "--resume", "--set", "train.steps=5", status=2)
    assert_mentions(refused.stderr, "data")

    write_table(tmp_path / "new.csv", ("review", "grade"), [("good", "C"), ("bad", "b")])
    result = ramet.json("eval", "run", "new.csv", "--text", "review", "--target", "grade")
    assert {each["name"]: each["samples"] for each in result["classes"]} == {"a": 0, "b": 1, "c": 1}
    write_table(tmp_path / "new.csv", HEADER, [("good", "c"), ("bad", "d")])
    assert_mentions(
        ramet("eval", "run", "new.csv", status=2).stderr, 'new.csv: line 3: the label "d" is none'
    )

    write_table(tmp_path / "new.csv", HEADER, [("good", "c"), ("bad", "b")])
    write_config(tmp_path, "new.csv", sections={"init": {"weights": "run"}, "output": "next"})
    assert [sample["targets"] for sample in samples(ramet)] == [[2], [1]]


def test_texts_without_a_target_are_encoded_apart(ramet, tmp_path, tokenizer):
    rows = [("good", "very fine tea", "bad"), ("the cake", "is", "poor poor")]
    write_table(tmp_path / "texts.csv", ("a", "b", "c"), rows)
    write_config(tmp_path, text=["a", "b", "c"], target=None)
    found = [[text["ids"] for text in sample["texts"]] for sample in samples(ramet)]
    assert found == [[tokenizer.encode(text).ids for text in row] for row in rows]


@without_sanitizers
def test_the_heap_does_not_hold_the_file(ramet, tmp_path, tokenizer):
    """The file has 65 MB. The ids have 5 MB, and so go to a file too."""
    rows = [(f"{i}{'.' * 400}", i % 2, "x" * 21_000) for i in range(3_000)]
    write_table(tmp_path / "texts.csv", (*HEADER, "notes"), rows)
    write_config(tmp_path)
    cap = 60 * 2**20
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))}
    done = ramet("check", "net.json", "--threads", 1, "--samples", 3, "--json", **limit)
    found = [sample["ids"] for sample in json.loads(done.stdout)["samples"]]
    assert found == [tokenizer.encode(row[0]).ids for row in rows[:3]]
