"""The csv data type, with `init`, `check`, `eval` and `predict`."""

import csv
import io
import json
import unicodedata

import numpy as np
import pytest

from runs import assert_mentions, linear
from user_data import classifier, predicted_rows, raw_outputs, train_mirror, weights, write_net

HEADER = ["length", "mass", "town", "kind"]
RNG = np.random.default_rng(0)
LENGTHS = np.round(RNG.normal(0, 3, 60), 2)
MASSES = np.round(RNG.uniform(500, 3000, 60), 1)
TOWNS = RNG.choice(["Zürich", "Paris, TX", "Oslo"], 60)
KINDS = np.where(LENGTHS > 1, "long", np.where(LENGTHS > -1, "médium", "short"))
ROWS = [[str(cell) for cell in row] for row in zip(LENGTHS, MASSES, TOWNS, KINDS, strict=True)]
DATA = {"type": "csv", "train": "t.csv", "target": "kind"}


def table(rows=ROWS, header=HEADER, **dialect) -> str:
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def with_numbers(change) -> list:
    return [[change(row[0]), change(row[1]), *row[2:]] for row in ROWS]


def with_cell(row: int, column: int, text: str) -> list:
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = text
    return rows


def set_up(folder, content: str | bytes, outputs=3, sections=None, **options) -> None:
    (folder / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    write_net(folder, DATA | options, classifier(outputs), **(sections or {}))


GERMAN = with_numbers(lambda cell: f"{float(cell):,}".translate(str.maketrans(",.", ".,")))
SAVED_AS = {
    "bom, crlf, semicolons and decimal commas": table(GERMAN, delimiter=";", lineterminator="\r\n").encode(
        "utf-8-sig"
    ),
    "excel's unicode text": table(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "latin-1 from an old mac": table(lineterminator="\r").encode("latin-1"),
    "all in quotes, with thousands": table(
        with_numbers(lambda cell: f"{float(cell):,}"), quoting=csv.QUOTE_ALL
    ),
    "title and empty rows": "Survey 2024,,,\n\n" + table([*ROWS[:5], [], *ROWS[5:], [""] * 4]),
    "spaces and a last empty column": table([[*(f" {c} " for c in r), ""] for r in ROWS], [*HEADER, ""]),
    "other case and separate accents": unicodedata.normalize(
        "NFD", table(header=[n.title() for n in HEADER])
    ),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_an_ordinary_file_trains_to_the_weights_of_a_clean_one(ramet, tmp_path, way):
    set_up(tmp_path, table(), validation=0.2)
    ramet("train", "net.json", "--output", "clean")
    set_up(tmp_path, SAVED_AS[way], validation=0.2)
    ramet("train", "net.json")
    assert weights(tmp_path / "run") == weights(tmp_path / "clean")


def test_inputs_are_standardised_numbers_and_one_hot_categories(ramet, tmp_path):
    rows = with_cell(3, 0, "NA")
    rows[5][2] = ""
    (tmp_path / "t.csv").write_text(table(rows))
    train_mirror(ramet, DATA)
    lengths = np.where(np.arange(60) == 3, np.nan, LENGTHS)
    numbers = np.stack([lengths, MASSES], 1)
    standard = np.nan_to_num((numbers - np.nanmean(numbers, 0)) / np.nanstd(numbers, 0))
    one_hot = np.array([row[2] for row in rows])[:, None] == ["", "Oslo", "Paris, TX", "Zürich"]
    expected = np.hstack([standard, one_hot])
    np.testing.assert_allclose(raw_outputs(ramet, "t.csv"), expected, atol=1e-6)

    done = ramet("check", "net.json")
    assert_mentions(done.stdout, f"mean {np.nanmean(lengths):.6g}", '4: (missing), "Oslo"', '"médium"')
    assert_mentions(done.stderr, "filled in 2 missing cells", '1 in "length"', '1 in "town"')

    # Other data gets the training data's statistics, and needs neither that file nor a target.
    (tmp_path / "t.csv").unlink()
    new = [[row[2], "x", row[1], row[0]] for row in rows[:3]] + [["Lima", "x", "", ""]]
    (tmp_path / "new.csv").write_text(table(new, ["Town", "note", "mass", "length"]))
    np.testing.assert_allclose(raw_outputs(ramet, "new.csv"), [*expected[:3], [0] * 6], atol=1e-6)
    assert_mentions(ramet("predict", "run", "new.csv", "-o", "o.csv").stderr, '"Lima" in line 5')


def test_held_out_rows_are_not_fitted(ramet, tmp_path):
    # The sum of distinct powers of two tells which rows went into a mean.
    set_up(tmp_path, table([[2**i, f"t{i}", i % 2] for i in range(10)], ["x", "t", "kind"]), validation=0.3)
    numbers, texts = ramet.json("check", "net.json")["preprocessing"]["features"]
    used = round(numbers["mean"] * 7)
    assert used.bit_count() == 7
    assert texts["categories"] == [f"t{i}" for i in range(10) if used >> i & 1]


@pytest.mark.parametrize(
    ("content", "options", "fragments"),
    [
        (table(with_cell(4, 1, "about 9")), {}, ['line 6, column "mass": "about 9" is not a number']),
        (table(with_cell(4, 1, "1e999")), {}, ["line 6", "not a finite"]),
        (table(with_cell(4, 1, "9,5")), {}, ["line 6", "decimal comma", "line 2"]),
        (table(with_cell(4, 1, "$9")), {}, ["line 6", "not in the unit"]),
        (table(with_cell(4, 3, "")), {}, ['line 6, column "kind"', "skip_unlabeled"]),
        ("x;kind\n1.234;a\n5.678;b\n", {}, ["line 2", "thousands", "data.decimal"]),
        (table(), {"target": "sort"}, ['no column "sort"', '"length", "mass"']),
        (table(), {"ignore": "age"}, ['no column "age"']),
        (table(), {"features": ["mass", "kind"]}, ["both the target and a feature"]),
        (table(header=["a", "a", "b", "kind"]), {}, ['columns 1 and 2 are both named "a"']),
        (table([[*row[:3], "same"] for row in ROWS]), {}, ["same value in every row"]),
        (table(with_cell(4, 3, "fourth")), {}, ["4 classes", "only 3"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_doubtful_table_is_refused_with_its_place(ramet, tmp_path, content, options, fragments):
    set_up(tmp_path, content, **options)
    assert_mentions(ramet("train", "net.json", status=2).stderr, "t.csv", *fragments)
    assert not (tmp_path / "run").exists()


def test_options_settle_what_was_refused(ramet, tmp_path):
    content = "x;zip;kind\n1.234;10;a\n5.678;9;b\n9.000;9;\n"
    set_up(tmp_path, content, decimal=",", categorical="zip", skip_unlabeled=True)
    result = ramet.json("check", "net.json")
    x, code = result["preprocessing"]["features"]
    assert (x["mean"], code["categories"], result["train_samples"]) == (3456, ["9", "10"], 2)
    assert_mentions(result["warnings"][0], "left out a row without a target, in line 4")


@pytest.mark.parametrize("outputs", [1, 2, 3])
def test_labels_probabilities_and_the_confusion_matrix_agree_with_the_outputs(ramet, tmp_path, outputs):
    names = ["long", "médium", "short"] if outputs == 3 else ["=1+1", "other"]
    truth = np.searchsorted(names, KINDS) if outputs == 3 else (KINDS != "long").astype(int)
    rows = [[*row[:3], names[label]] for row, label in zip(ROWS, truth, strict=True)]
    set_up(tmp_path, table(rows), outputs, validation="t.csv")
    ramet("train", "net.json")
    scores = raw_outputs(ramet, "t.csv").astype(np.float64)
    odds = np.exp(np.hstack([np.zeros_like(scores), scores]) if outputs == 1 else scores)
    guesses = odds.argmax(1)

    written = predicted_rows(ramet, "t.csv")
    assert [row["label"] for row in written] == [names[guess].replace("=", "'=") for guess in guesses]
    probabilities = [[float(row[f"probability_{name}"]) for name in names] for row in written]
    np.testing.assert_allclose(probabilities, odds / odds.sum(1, keepdims=True), atol=1e-7)

    matrix = np.zeros((len(names), len(names)), int)
    np.add.at(matrix, (truth, guesses), 1)
    result = ramet.json("eval", "run", "--devices", "cpu:0,cpu:1")
    assert result["confusion_matrix"] == matrix.tolist()
    assert result["accuracy"] == pytest.approx(matrix.trace() / 60)
    for i, entry in enumerate(result["classes"]):
        assert (entry["name"], entry["samples"]) == (names[i], matrix[i].sum())
        assert entry["recall"] == pytest.approx(matrix[i, i] / matrix[i].sum())
        assert entry["precision"] == pytest.approx(matrix[i, i] / max(matrix[:, i].sum(), 1))
    assert_mentions(ramet("eval", "run").stdout, "Precision", "Confusion matrix", names[1])


def test_a_number_is_predicted_in_its_own_unit(ramet, tmp_path):
    prices = 250_000 + 1000 * LENGTHS + 20 * MASSES
    rows = [[*row[:2], f"${price:,.2f}"] for row, price in zip(ROWS, prices, strict=True)]
    sections = {"optimizer": {"type": "sgd", "lr": 0.1}, "train": {"batch_size": 60, "steps": 100}}
    set_up(tmp_path, table(rows, ["a", "b", "price"]), 1, sections, target="price", validation="t.csv")
    ramet("train", "net.json", "--set", "train.eval_every=100")
    predicted = np.array([float(row["price"]) for row in predicted_rows(ramet, "t.csv")])
    np.testing.assert_allclose(predicted, prices, atol=1)

    (tmp_path / "off.csv").write_text(
        table([[*ROWS[i][:2], prices[i] + 300 * i] for i in range(3)], ["a", "b", "price"])
    )
    result = ramet.json("eval", "run", "--set", "data.validation=off.csv")
    assert (result["mae"], result["rmse"]) == pytest.approx((300, 300 * (5 / 3) ** 0.5), abs=1)


def test_few_whole_numbers_are_classes_unless_the_loss_says_otherwise(ramet, tmp_path):
    set_up(tmp_path, table([[*row[:3], [10, 9.0, -1][i % 3]] for i, row in enumerate(ROWS)]))
    assert ramet.json("check", "net.json")["preprocessing"]["classes"] == ["-1", "9", "10"]
    write_net(tmp_path, DATA, [linear(1)], loss={"type": "l1"})
    assert ramet.json("check", "net.json")["preprocessing"]["target"]["mean"] == pytest.approx(6)


def test_predict_refuses_what_it_cannot_do_and_keeps_the_old_output(ramet, tmp_path):
    set_up(tmp_path, table())
    ramet("train", "net.json")
    (tmp_path / "out.csv").write_text("old")
    (tmp_path / "few.csv").write_text(table([row[1:] for row in ROWS], HEADER[1:]))
    (tmp_path / "class.csv").write_text(table(with_cell(0, 3, "huge")))
    for source, output, fragment in [
        ("few.csv", "out.csv", 'no column "length"'),
        ("absent.csv", "out.csv", "absent.csv"),
        ("t.csv", "out.txt", ".csv or .npy"),
        ("t.csv", "./t.csv", "overwrite the input"),
    ]:
        assert_mentions(ramet("predict", "run", source, "-o", output, status=2).stderr, fragment)
    assert (tmp_path / "out.csv").read_text() == "old"
    error = ramet("eval", "run", "--set", "data.validation=class.csv", status=2).stderr
    assert_mentions(error, "line 2", '"huge" is not a class')


def test_a_table_resumes_unless_a_cell_has_changed(ramet, tmp_path):
    set_up(tmp_path, table(), validation=0.2)
    ramet("train", "net.json", "--output", "whole")
    ramet("train", "net.json", "--stop-after", 5)
    set_up(tmp_path, table(with_cell(0, 1, "7")), validation=0.2)
    assert_mentions(ramet("train", "net.json", "--resume", status=2).stderr, "fingerprint")
    set_up(tmp_path, table(delimiter=";"), validation=0.2)
    ramet("train", "net.json", "--resume")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")


def test_init_fits_a_config_to_the_table(ramet, tmp_path):
    rows = [[i, f"name {i}", ["2", "4", "more"][i % 3], *row] for i, row in enumerate(with_cell(0, 3, ""))]
    (tmp_path / "t.csv").write_text(table(rows, ["id", "name", "doors", *HEADER]))
    done = ramet("init", "table", "--data", "t.csv")
    data = json.loads(done.stdout)["data"]
    assert (data["target"], data["ignore"], data["categorical"]) == ("kind", ["id", "name"], ["doors"])
    assert_mentions(done.stderr, '"kind"', '"id" is ignored', "without a target", "3 classes")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "net.json").write_text(done.stdout)
    assert ramet.json("train", "elsewhere/net.json")["metrics"]["train"]["accuracy"] > 0.9

    config = ramet.json("init", "table", "--data", "t.csv", "--target", "mass")
    assert config["model"]["layers"][-1]["out_features"] == 1
