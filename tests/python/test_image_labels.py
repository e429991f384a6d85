"""Images whose labels are in a table."""

import json
import os

import numpy as np
import pytest
from sklearn.metrics import f1_score

from image_data import batches, fitted, noise, save
from runs import assert_mentions
from user_data import classifier, predicted_rows, raw_outputs, weights, write_net

DATA = {"type": "image_folder", "train": {"images": "photos", "labels": "labels.csv"}, "size": 4}
FILES = ["007.png", "a/été.jpg", "b/x.png", "c/x.png", "y.v2.JPG", "z.webp"]
ANIMALS = ["cat", "dog", "cat", "sea lion", "dog", "sea lion"]
TAGS = [["cat"], ["cat", "dog"], ["dog"], ["dog", "eel"], ["cat", "eel"], ["cat", "dog", "eel"]]


@pytest.fixture(autouse=True)
def photos(tmp_path):
    for seed, name in enumerate(FILES):
        save(noise(4, 4, seed), tmp_path / "photos" / name)


def write_table(path, header, *columns, separator=",", encoding="utf-8") -> None:
    """The rows are in another order than the files."""
    rows = [separator.join(map(str, row)) for row in zip(*columns, strict=True)][::-1]
    path.write_text("\r\n".join([header] * bool(header) + rows) + "\r\n", encoding=encoding)


def targets(folder, **options) -> list:
    return batches(folder, DATA | options, classifier(3))[0]["targets"].tolist()


@pytest.mark.parametrize(
    "names",
    [
        FILES,
        ["007", "été", "b/x", "c/x", "y.v2", "z"],
        ["7", "e\u0301te\u0301.jpg", "b\\x.png", "./c/x.png", "Y.V2.jpg", "z.jpg"],
        [f"photos/{name}" for name in FILES],
        ["C:\\data\\" + name.replace("/", "\\") for name in FILES],
    ],
    ids=["exact", "bare", "retyped", "with the folder", "from elsewhere"],
)
def test_names_in_any_form_find_their_files(tmp_path, names):
    write_table(tmp_path / "labels.csv", "id,kind", names, ANIMALS)
    assert targets(tmp_path) == [0, 1, 0, 2, 1, 2]


def test_tables_in_any_form_give_the_same_labels(tmp_path):
    table, numbers = tmp_path / "labels.csv", [2, 3, 2, 10, 3, 10]
    one_hot = [[float(animal == name) for animal in ANIMALS] for name in sorted(set(ANIMALS))]
    for arguments, options in [
        (("", FILES, ANIMALS), {}),
        (("", FILES[::-1], ANIMALS[::-1]), {}),
        (("kind;file", ANIMALS, FILES), {"separator": ";", "encoding": "cp1252"}),
        (("file\tkind", FILES, ANIMALS), {"separator": "\t", "encoding": "utf-16"}),
        ((",file,kind", range(2, 8), FILES, numbers), {}),
        (("file,age,label", FILES, range(6), ANIMALS), {}),
        (("file,cat,dog,sea lion", FILES, *one_hot), {}),
        (("file,kind", FILES * 2, ANIMALS * 2), {}),
    ]:
        write_table(table, *arguments, **options)
        assert targets(tmp_path) == [0, 1, 0, 2, 1, 2], arguments


def test_several_labels_in_any_form(tmp_path):
    expected = [[int(name in tags) for name in ("cat", "dog", "eel")] for tags in TAGS]
    long = [(file, tag) for file, tags in zip(FILES, TAGS, strict=True) for tag in tags]
    for arguments in [
        *(("file,tags", FILES, [f'"{mark.join(tags)}"' for tags in TAGS]) for mark in (" ", ";", "|", ", ")),
        ("file,tags", FILES, [f'"{tags}"' for tags in TAGS]),
        ("file,tag", *zip(*long, strict=True)),
        ("file,cat,dog,eel", FILES, *np.transpose(expected)),
        *(
            ("file,cat,dog,eel", FILES, *np.array(words)[np.transpose(expected)])
            for words in ([-1, 1], ["", "1"], ["", "X"], ["FALSCH", "WAHR"])
        ),
    ]:
        write_table(tmp_path / "labels.csv", *arguments)
        assert targets(tmp_path) == targets(tmp_path, multi_label=True) == expected, arguments


@pytest.mark.parametrize(
    ("row", "fragments"),
    [
        ("", ["z.webp: no row", "skip_unmatched"]),
        ("z,", ['line 7: "z" has no label', "skip_unmatched"]),
        ("z,cat\nw.png,cat", ['line 8: there is no image "w.png"', "skip_unmatched"]),
        ("z,cat\nz,dog", ["line 8", "another label in line 7", "multi_label"]),
        ("z,cat\nx,dog", ["line 8", "several files", '"x"']),
    ],
)
def test_what_does_not_match_is_named(ramet, tmp_path, row, fragments):
    write_table(tmp_path / "labels.csv", "file,kind", FILES[:5], ANIMALS[:5])
    with (tmp_path / "labels.csv").open("a") as table:
        table.write(row)
    write_net(tmp_path, DATA, classifier(3))
    assert_mentions(ramet("check", "net.json", status=2).stderr, *fragments)
    if "skip_unmatched" in fragments:
        done = ramet("check", "net.json", "--set", "data.skip_unmatched=true", "--json")
        assert_mentions(done.stderr, "left out", fragments[0])
        assert json.loads(done.stdout)["train_samples"] == (6 if "w.png" in row else 5)


def test_an_unclear_target_is_refused(ramet, tmp_path):
    write_net(tmp_path, DATA, classifier(3))
    write_table(tmp_path / "labels.csv", "file,weight,kind", FILES, np.arange(6) / 4, ANIMALS)
    assert_mentions(ramet("check", "net.json", status=2).stderr, '"weight", "kind"', "data.target")
    weight = ["--set", "data.target=weight", "--set", "loss.type=cross_entropy"]
    assert_mentions(ramet("check", "net.json", *weight, status=2).stderr, "quantity", "data.multi_label")
    assert ramet.json("check", "net.json", "--set", "data.target=kind")["train_samples"] == 6


def test_the_numbers_of_rows_are_not_taken_for_those_of_files(ramet, tmp_path):
    for i in range(1, 7):
        save(noise(4, 4, i), tmp_path / "numbered" / f"{i}.png")
    data = {"train": {"images": "numbered", "labels": "labels.csv"}, "skip_unmatched": True}
    # One photo is missing, so the numbers of the rows name more files.
    rows, photos = range(1, 7), [5, 4, 3, 2, 1, 9]
    for header, names in [
        ("nr,photo,kind", photos),
        (",n,kind", photos),
        ("a,b,kind", [f"{number}.png" for number in photos]),
    ]:
        write_table(tmp_path / "labels.csv", header, rows, names, ANIMALS)
        assert targets(tmp_path, **data, target="kind") == [1, 2, 0, 1, 0], header

    write_table(tmp_path / "labels.csv", "a,b,label", rows, photos, ANIMALS)
    init = ["init", "image", "--data", "numbered", "--labels", "labels.csv"]
    assert_mentions(ramet(*init, status=2).stderr, '"a"', '"b"', "data.file_column")
    assert_mentions(ramet(*init, "--set", "data.file_column=b").stderr, "5 images in 3 classes")


def test_none_is_a_class_and_a_header_may_be_stated(ramet, tmp_path):
    write_table(tmp_path / "labels.csv", "file,damage", FILES, ["None", "Mild", "Severe"] * 2)
    assert targets(tmp_path) == [1, 0, 2] * 2
    write_table(tmp_path / "labels.csv", "file,0,1,2", FILES, *np.eye(3, dtype=int).repeat(2, 1))
    assert targets(tmp_path, header=True) == [0, 0, 1, 1, 2, 2]


def test_a_column_of_parts_is_pointed_out_and_the_table_is_never_overwritten(ramet, tmp_path):
    write_table(tmp_path / "labels.csv", "file,label,split", FILES, ANIMALS, ["train", "train", "Test"] * 2)
    write_net(tmp_path, DATA, classifier(3), train={"steps": 0})
    assert_mentions(ramet("train", "net.json").stderr, '"split"', "all are used alike")
    assert_mentions(ramet("predict", "run", "photos", "-o", "labels.csv", status=2).stderr, "data.train")


def test_a_quantity_is_standardised_and_predicted_in_its_unit(ramet, tmp_path):
    table, masses = tmp_path / "labels.csv", np.array([3.5, 10, 4.25, 8, 1200.5, 7])
    write_table(table, "file;mass", FILES, [f"{x} kg".replace(".", ",") for x in masses], separator=";")
    config = ramet.json("init", "image", "--data", "photos", "--labels", "labels.csv")
    assert config["model"]["layers"][-1]["out_features"] == 1 and "augment" not in config["data"]
    (batch,) = batches(tmp_path, DATA | {"validation": DATA["train"]}, classifier(1))
    np.testing.assert_allclose(batch["targets"][:, 0], (masses - masses.mean()) / masses.std(), rtol=1e-6)
    ramet("train", "net.json", "--set", "train.steps=2")
    said = np.array([float(row["mass"]) for row in predicted_rows(ramet, "photos")])
    np.testing.assert_allclose(said, raw_outputs(ramet, "photos")[:, 0] * masses.std() + masses.mean(), 1e-5)

    ages = np.arange(6) * 7
    write_table(table, "file,mass", FILES, ages)
    assert ramet.json("eval", "run")["mae"] == pytest.approx(abs(said - ages).mean(), rel=1e-5)
    init = ["init", "image", "--data", "photos", "--labels", "labels.csv", "--set", "loss.type=l1"]
    assert ramet.json(*init)["model"]["layers"][-1]["out_features"] == 1
    for cells, fragment in [([f"{x} g" for x in ages], '"kg"'), ([*ages[:5], "heavy"], '"heavy"')]:
        write_table(table, "file,mass", FILES, cells)
        assert_mentions(ramet("eval", "run", status=2).stderr, "labels.csv: line", fragment)


def test_two_tables_share_a_folder(ramet, tmp_path):
    write_table(tmp_path / "labels.csv", "file,kind", FILES[:4], ANIMALS[:4])
    write_table(tmp_path / "val.csv", "file,kind", FILES[4:], ANIMALS[4:])
    write_net(tmp_path, DATA | {"validation": {"images": "photos", "labels": "val.csv"}}, classifier(3))
    assert "warning" not in ramet("train", "net.json").stderr
    assert np.sum(ramet.json("eval", "run")["confusion_matrix"], 1).tolist() == [0, 1, 1]
    save(noise(4, 4), tmp_path / "photos/stray.png")
    assert_mentions(ramet("check", "net.json", status=2).stderr, "1 image without", "stray.png")
    write_table(tmp_path / "val.csv", "file,kind", FILES[4:], ["dog", "yak"])
    assert_mentions(ramet("eval", "run", status=2).stderr, "val.csv: line 2", 'no class "yak"')


def test_the_same_rows_of_two_folders_stay_apart(tmp_path):
    names = [f"{folder}/{name}" for folder in ("photos", "test") for name in FILES]
    write_table(tmp_path / "labels.csv", "file,kind", names, ANIMALS + ANIMALS[::-1])
    assert targets(tmp_path, skip_unmatched=True) == [0, 1, 0, 2, 1, 2]


def test_a_resume_goes_by_the_labels_and_not_by_the_tables_form(ramet, tmp_path):
    write_table(tmp_path / "labels.csv", "file,tags", FILES, map(";".join, TAGS))
    write_net(tmp_path, DATA | {"validation": 0.34, "augment": {"mixup": True}}, classifier(3))
    ramet("train", "net.json", "--output", "whole")
    ramet("train", "net.json", "--stop-after", 5)
    write_table(tmp_path / "labels.csv", "file,tags", FILES, map(";".join, TAGS[::-1]))
    assert_mentions(ramet("train", "net.json", "--resume", status=2).stderr, "fingerprint")
    write_table(tmp_path / "labels.csv", "name,what", FILES[::-1], (";".join(x[::-1]) for x in TAGS[::-1]))
    ramet("train", "net.json", "--resume")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")


def test_init_finds_a_competitions_table_and_predict_names_the_labels(ramet, tmp_path):
    os.renames(tmp_path / "photos", tmp_path / "set/train_images")
    for name in ("a", "b", "c"):
        (file,) = (tmp_path / "set/train_images" / name).iterdir()
        os.renames(file, tmp_path / "set/train_images" / f"{name}{file.suffix}")
    save(noise(4, 4), tmp_path / "set/train_images/stray.png")
    save(noise(4, 4), tmp_path / "set/test_images/new.png")
    names = ["007", "a", "b", "c", "y.v2", "z"]
    write_table(tmp_path / "set/train.csv", "image,tags", names, map(" ".join, TAGS))
    done = ramet("init", "image", "--data", "set")
    assert_mentions(done.stderr, "6 images in 3 classes", "any number of labels", "stray.png")
    config = json.loads(done.stdout)
    config["data"]["validation"] = config["data"]["train"]
    (tmp_path / "net.json").write_text(json.dumps(config))
    assert fitted(ramet)["classes"] == ["cat", "dog", "eel"]
    ramet("train", "net.json", "--output", "run", "--set", "train.steps=3")

    rows = [row for row in predicted_rows(ramet, "set/train_images") if row["file"] != "stray.png"]
    said = [[float(row[f"probability_{name}"]) > 0.5 for name in ("cat", "dog", "eel")] for row in rows]
    assert [row["labels"] for row in rows] == [";".join(np.array(["cat", "dog", "eel"])[x]) for x in said]
    truth = [[name in tags for name in ("cat", "dog", "eel")] for tags in TAGS]
    expected = f1_score(truth, said, average="macro", zero_division=0)
    assert ramet.json("eval", "run")["macro_f1"] == pytest.approx(expected)
