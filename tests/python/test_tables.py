"""The csv data type, with `init`, `check`, `eval` and `predict`."""

import csv
import io
import json
import re
import runpy
import unicodedata

import numpy as np
import pytest

from runs import ROOT, assert_mentions, linear, normal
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
    "r's write.table": '"length" "mass" "town" "kind"\n'
    + "".join(f'"{i + 1}" {a} {b} "{c}" "{d}"\n' for i, (a, b, c, d) in enumerate(ROWS)),
    "row names between tabs": table([[f"gene{i}", *row] for i, row in enumerate(ROWS)], delimiter="\t"),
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
    assert ramet.json("train", "elsewhere/net.json", "--set=model.k=2")["metrics"]["train"]["accuracy"] > 0.9

    config = ramet.json("init", "table", "--data", "t.csv", "--target", "mass")
    assert config["checkpoint"] == {"use": "best"}
    assert (config["monitor"], config["data"]["split"]) == ("loss", "stratified")
    assert config["early_stopping"]["patience"] > 0


def test_a_class_too_many_is_shown_by_its_name(ramet, tmp_path):
    set_up(tmp_path, table(with_cell(4, 3, "Long")))
    assert_mentions(ramet("check", "net.json", status=2).stderr, '"Long", "long"', "4 classes")


def inputs_for(ramet, content: str, *arguments) -> np.ndarray:
    """What the model of `train_mirror` is given for a new file."""
    (ramet.folder / "new.csv").write_text(content)
    return raw_outputs(ramet, "new.csv", *arguments)


def init_and_train(ramet, *arguments) -> tuple[dict, str]:
    """The final metrics, and what `init` and `train` said."""
    done = ramet("init", "table", "--data", "t.csv", *arguments)
    (ramet.folder / "net.json").write_text(done.stdout)
    trained = ramet(
        "train", "net.json", "--output", "run", "--json", "--set=model.k=2", "--set=train.steps=40"
    )
    return json.loads(trained.stdout)["metrics"], done.stderr + trained.stderr


def test_a_column_with_one_value_in_training_cannot_sway_a_prediction(ramet, tmp_path):
    stamps = 1_700_000_000 + np.arange(60)  # These differ little too, but by more than rounding.
    rows = [[[0.3, 0.1 + 0.2][i % 2], 7, "here", stamps[i], kind] for i, kind in enumerate(KINDS)]
    (tmp_path / "t.csv").write_text(table(rows, ["nearly", "exactly", "place", "stamp", "kind"]))
    train_mirror(ramet, DATA)
    checked = ramet("check", "net.json")
    assert "always 0.3" in checked.stdout
    assert not checked.stderr

    new = "nearly,exactly,place,stamp\n0.3,7,here,1700000000\n0.3001,900,there,1700000000\n,,,1700000000\n"
    expected = [0, 0, 1, (stamps[0] - stamps.mean()) / stamps.std()]
    np.testing.assert_allclose(inputs_for(ramet, new), [expected] * 3, atol=1e-6)
    warnings = ramet("predict", "run", "new.csv", "-o", "o.csv").stderr
    assert_mentions(warnings, "ignores 2 new numbers", '1 in "nearly"', '"there" in line 3')


@pytest.mark.parametrize(("value", "gap"), [("1", ""), ("0", "NA"), ("2.5", "-nan")])
def test_a_column_of_one_number_and_gaps_is_learnt(ramet, tmp_path, value, gap):
    rows = [[value if i % 3 else gap, LENGTHS[i], "yes" if i % 3 else "no"] for i in range(60)]
    (tmp_path / "t.csv").write_text(table(rows, ["flag", "noise", "kind"]))
    metrics, said = init_and_train(ramet)
    assert metrics["validation"]["accuracy"] == 1
    assert "warning" not in said
    without = ramet("check", "net.json", "--set", "data.missing_indicators=false").stderr
    assert_mentions(without, f'"flag" is {value} or missing', "data.missing_indicators")


def test_an_indicator_follows_each_number_that_training_saw_missing(ramet, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,kind\n1,10,x\n3,30,y\n,20,x\n")
    train_mirror(ramet, DATA | {"missing_indicators": True})
    np.testing.assert_allclose(inputs_for(ramet, "a,b\n3,\n?,20\n"), [[1, 0, 0], [0, 1, 0]], atol=1e-6)


@pytest.mark.parametrize("names", [["Mild", "None", "Severe"], ["AS", "EU", "NA"], ["+", "++", "-"]])
def test_init_keeps_a_class_or_category_that_reads_like_a_missing_cell(ramet, tmp_path, names):
    rows = [[names[i % 3], names[(i + 1) % 3]] for i in range(60)]
    (tmp_path / "t.csv").write_text(table(rows, ["before", "kind"]))
    metrics, said = init_and_train(ramet)
    assert metrics["validation"]["accuracy"] == 1
    assert_mentions(said, "60 rows", "3 classes", "is read as a class", "is read as a category")
    assert "warning" not in said
    assert ramet.json("check", "net.json")["preprocessing"]["classes"] == names
    refusal = ramet("check", "net.json", "--set", "data.categorical=[]", status=2).stderr
    assert_mentions(refusal, "counts as missing", "data.categorical")


def test_init_quotes_what_makes_it_leave_rows_out(ramet, tmp_path):
    rows = [*with_cell(7, 3, "N/A"), ["Total", "1", "", "long"]]
    rows[9][3] = "?"
    (tmp_path / "t.csv").write_text(table(rows))
    said = ramet("init", "table", "--data", "t.csv").stderr
    assert_mentions(said, '2 rows without a target ("N/A" or "?"', '"Total" marks as totals', "58 rows")


def test_numbers_are_read_as_training_settled_them(ramet, tmp_path):
    distances = 1000 + 661 * np.arange(60)
    rows = [
        [f"{km:,}".replace(",", "."), f"{4 + i % 5},5", ["long", "short"][i % 2]]
        for i, km in enumerate(distances)
    ]
    (tmp_path / "t.csv").write_text(table(rows, ["km", "litres", "kind"], delimiter="\t"))
    train_mirror(ramet, DATA)
    expected = [[(15_000 - distances.mean()) / distances.std(), -0.5 / 2**0.5]]
    for new in ["km\tlitres\n15.000\t6", "km;litres\n15.000;6", 'km,litres\n"15,000",6.0']:
        np.testing.assert_allclose(inputs_for(ramet, new), expected, atol=1e-6, err_msg=new)
    # Another separator hints at another way to write numbers.
    (tmp_path / "new.csv").write_text("km,litres\n15.000,6\n")
    assert_mentions(ramet("predict", "run", "new.csv", "-o", "o.csv", status=2).stderr, "data.decimal")

    for name, km in [("marked", "15.000"), ("plain", "15000")]:
        (tmp_path / f"{name}.csv").write_text(f"km\tlitres\tkind\n{km}\t6\tlong\n")
    write_net(tmp_path, DATA, classifier(3), output="scored")
    ramet("train", "net.json")
    marked, plain = (
        ramet.json("eval", "scored", "--set", f"data.validation={name}.csv") for name in ["marked", "plain"]
    )
    assert marked["loss"] == plain["loss"]


def test_a_header_of_numbers_is_found_again(ramet, tmp_path):
    rows = [[*row[:2], row[0], i % 2] for i, row in enumerate(ROWS)]
    (tmp_path / "t.csv").write_text(table(rows, [400, 402, 404, "kind"]))
    train_mirror(ramet, DATA)
    expected = raw_outputs(ramet, "t.csv")[:2]
    np.testing.assert_array_equal(
        inputs_for(ramet, table([r[:3] for r in rows[:2]], [400, 402, 404])), expected
    )

    (tmp_path / "t.csv").write_text(table(rows, [400, 402, 404, 406]))
    assert_mentions(ramet("init", "table", "--data", "t.csv").stderr, "Line 1", "--header", "61 rows")
    done = ramet("init", "table", "--data", "t.csv", "--header", "--target", "406")
    assert_mentions(done.stderr, "60 rows", "2 classes")
    assert json.loads(done.stdout)["data"]["header"] is True


def test_columns_without_a_header_keep_their_places(ramet, tmp_path):
    (tmp_path / "t.csv").write_text("0,e,x,7\n1,p,y,8\n0,e,y,9\n")
    train_mirror(ramet, DATA | {"target": "column_1", "ignore": "column_4"})
    np.testing.assert_allclose(inputs_for(ramet, ",p,x,\n,e,y,\n"), [[0, 1, 1, 0], [1, 0, 0, 1]], atol=1e-6)
    (tmp_path / "new.csv").write_text("p,x,7\n")
    assert_mentions(ramet("predict", "run", "new.csv", "-o", "o.csv", status=2).stderr, "by position")


def test_every_row_of_the_input_is_predicted_under_its_own_number(ramet, tmp_path):
    (tmp_path / "t.csv").write_text("op,x,kind\nsum,1,a\nmax,3,b\n")
    train_mirror(ramet, DATA)
    given = inputs_for(ramet, "op,x\nmax,1\n,\n\nNA,-nan\nsum,3\n\n")
    np.testing.assert_allclose(given, [[1, 0, -1], [0, 0, 0], [0, 0, 0], [0, 1, 1]], atol=1e-6)
    assert [row["row"] for row in predicted_rows(ramet, "new.csv")] == ["1", "2", "3", "4"]


def test_written_values_tell_all_outputs_apart(ramet, tmp_path):
    stamps = 1_700_000_000 + np.arange(60)
    set_up(tmp_path, table(list(enumerate(stamps)), ["x", "kind"]), 1)
    ramet("train", "net.json")
    outputs = raw_outputs(ramet, "t.csv")[:, 0]
    written = np.array([float(row["kind"]) for row in predicted_rows(ramet, "t.csv")])
    assert len(set(written)) == 60
    np.testing.assert_allclose((written - stamps.mean()) / stamps.std(), outputs, atol=1e-7)


def test_a_number_far_from_the_training_data_is_reported(ramet, tmp_path):
    (tmp_path / "t.csv").write_text(table())
    train_mirror(ramet, DATA)
    (tmp_path / "new.csv").write_text(table(with_cell(2, 0, "1e9")))
    warnings = ramet("predict", "run", "new.csv", "-o", "o.csv").stderr
    assert_mentions(warnings, '"length" is far outside the training data', '"1e9" in line 4')


def test_probabilities_are_a_target_as_they_stand(ramet, tmp_path):
    sections = {
        "loss": {"type": "bce_with_logits"},
        "optimizer": {"type": "sgd", "lr": 2},
        "train": {"batch_size": 4, "steps": 200},
    }
    set_up(tmp_path, "x,kind\n0,0.2\n1,0.7\n0,0.2\n1,0.7\n", 1, sections)
    ramet("train", "net.json")
    written = [float(row["probability_1"]) for row in predicted_rows(ramet, "t.csv")]
    np.testing.assert_allclose(written, [0.2, 0.7] * 2, atol=1e-4)
    set_up(tmp_path, "x,kind\n0,0.2\n1,1.7\n2,0.4\n", 1, sections)
    assert_mentions(ramet("check", "net.json", status=2).stderr, 'line 3, column "kind": "1.7"', "0 to 1")


@pytest.mark.parametrize(("separator", "marks"), [(",", ".,"), (";", ",.")])
def test_the_documented_onnx_recipe_gives_what_predict_does(ramet, tmp_path, monkeypatch, separator, marks):
    def written(rows: list, header: list) -> str:
        local = str.maketrans(".,", marks)
        rows = [[*(cell.translate(local) for cell in row[:3]), *row[3:]] for row in rows]
        return table(rows, header, delimiter=separator)

    header = ["length", "price", "fixed", "town", "code", "site", "kind"]
    rows = [
        [row[0], f"${mass:,.2f}", "1.5", row[2], ["NA", "3", "a-b"][i % 3], "here", str(i)]
        for i, (row, mass) in enumerate(zip(with_cell(3, 0, "NA"), MASSES, strict=True))
    ]
    rows[5][3] = "?"
    set_up(tmp_path, written(rows, header), 1, categorical="code", missing_indicators=True)
    ramet("train", "net.json")
    ramet("export", "run", "--format", "onnx", "-o", "model.onnx")

    words = ["", "?", "-", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "-NaN", "-nan", "-NAN"]
    new = [[word] * 6 for word in [*words, "-nan(ind)", "NULL", "null", "None", "\\N"]] + [
        [" 1.5e-1 ", "$1,200", "9", " Oslo ", "3.0", "there"],
        ["(2)", "-$1 200.50", "1.5", unicodedata.normalize("NFD", "Zürich"), "A_B", "here"],
        ["\u22123", "$.5", "1.5", "paris,\u00a0tx", "4", ""],
        ["4-", "$\uff11\uff12", "1.5", "Lima", "a b.", "HERE"],
        *(row[:6] for row in rows),
    ]
    (tmp_path / "new.csv").write_text(written(new, [" Length", *header[1:6]]))
    (block,) = re.findall(
        r"```python\n(.*?)```",
        (ROOT / "docs/onnx.md").read_text().split("## Tables")[1].split("\n## ")[0],
        re.S,
    )
    (tmp_path / "recipe.py").write_text(block)
    monkeypatch.chdir(tmp_path)
    theirs = runpy.run_path("recipe.py")["outputs"]
    ours = [[float(row["kind"])] for row in predicted_rows(ramet, "new.csv")]
    np.testing.assert_allclose(theirs, ours, atol=1e-4)


def test_a_zero_in_a_flag_that_was_set_or_blank_is_blank(ramet, tmp_path):
    (tmp_path / "t.csv").write_text("flag,x,y\n" + "1,2,a\n,3,b\n" * 10)
    train_mirror(ramet, {"type": "csv", "train": "t.csv", "target": "y", "missing_indicators": True})
    assert ramet.json("check", "net.json")["warnings"] == []
    (tmp_path / "new.csv").write_text("flag,x\n1,2\n,2\n0,2\n")
    assert_mentions(ramet("predict", "run", "new.csv", "-o", "out.npy").stderr, "0 is read as blank in 1 row")
    assert np.load(tmp_path / "out.npy")[:, 1].tolist() == [0, 1, 1]


@pytest.mark.parametrize("spelling", ["{:f}", "{:.18e}", "{},0"])
def test_classes_that_are_numbers_are_found_by_value(ramet, tmp_path, spelling):
    for name, spell in [("t.csv", "{}"), ("v.csv", spelling)]:
        rows = (f"{i};{spell.format([1, 2, 10][i % 3])}\n" for i in range(30))
        (tmp_path / name).write_text("x;y\n" + "".join(rows))
    write_net(tmp_path, {"type": "csv", "train": "t.csv", "target": "y"}, [linear(4)])
    ramet("train", "net.json")
    same, other = (ramet.json("eval", "run", f"--set=data.validation={name}") for name in ["t.csv", "v.csv"])
    assert other["loss"] == same["loss"]
    ramet("train", "net.json", "-o", "warm", "--set=init.weights=run", "--set=data.train=v.csv")
    ramet("predict", "warm", "t.csv", "-o", "out.csv")
    header = (tmp_path / "out.csv").read_text().splitlines()[0]
    assert header == "row,label,probability_1,probability_2,probability_10,probability_unused_3"


def test_a_column_more_without_a_header_gets_a_warning(ramet, tmp_path):
    rows = [f"{x:.3f},{y:.3f}\n" for x, y in normal(20, 2)]
    (tmp_path / "t.csv").write_text("".join(rows))
    (tmp_path / "new.csv").write_text("".join(f"{i},{row}" for i, row in enumerate(rows)))
    write_net(tmp_path, {"type": "csv", "train": "t.csv", "target": "column_2"}, [linear(1)])
    assert "warning" not in ramet("train", "net.json").stderr
    for command in [
        ("predict", "run", "new.csv", "-o", "out.csv"),
        ("eval", "run", "--set=data.validation=new.csv"),
    ]:
        assert_mentions(ramet(*command).stderr, "3 columns", "training file had 2")
