"""`data.split`: which samples are held out, for each type of data."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import TimeSeriesSplit

from runs import assert_mentions, layer, linear
from test_held_out import evaluate, train
from user_data import classifier, weights, write_net

ROWS = list(range(100))


def label(i: int) -> int:
    return 0 if i % 20 < 14 else 1 if i % 20 < 19 else 2


def group(i: int) -> int:
    return i % 1000 // 4


def moment(i: int) -> int:
    return i * 37 % 100 // 2


# Each of these writes the samples with these numbers. It returns the config's data, its layers, and how to
# tell a sample's number from what `check` shows.


def as_table(folder, numbers, side):
    lines = [f"{i},{'abc'[label(i)]},{side(i)}" for i in numbers]
    (folder / "t.csv").write_text("\n".join(["x,y,side", *lines]))

    def number(sample, fitted):
        return round(sample["inputs"][0] * fitted["features"][0]["std"] + fitted["features"][0]["mean"])

    return {"type": "csv", "train": "t.csv", "target": "y", "split_column": "side"}, classifier(3), number


def as_arrays(folder, numbers, side):
    np.save(folder / "x.npy", np.array(numbers, np.float32)[:, None])
    np.save(folder / "y.npy", [label(i) for i in numbers])
    np.save(folder / "side.npy", [side(i) for i in numbers])
    data = {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}, "split_column": "side.npy"}
    return data, classifier(3), lambda sample, _: round(sample["inputs"][0])


def as_images(folder, numbers, side):
    shutil.rmtree(folder / "photos", ignore_errors=True)
    (folder / "photos").mkdir()
    for place, i in enumerate(numbers):
        Image.new("RGB", (2, 2), (i, 0, 0)).save(folder / "photos" / f"{place}.png")
    lines = [f"{place}.png,{'abc'[label(i)]},{side(i)}" for place, i in enumerate(numbers)]
    (folder / "t.csv").write_text("\n".join(["file,label,side", *lines]))
    data = {"type": "image_folder", "train": {"images": "photos", "labels": "t.csv"}, "target": "label"}
    data |= {"size": 2, "split_column": "side"}
    return data, classifier(3), lambda sample, _: round(sample["inputs"][0] * 255)


def as_jsonl(folder, numbers, side):
    lines = [json.dumps({"prompt": f"{i:03}", "completion": "!", "side": side(i)}) for i in numbers]
    (folder / "t.jsonl").write_text("\n\n".join(lines))
    layers = [layer("embedding", embedding_dim=2), linear(256)]
    data = {"type": "jsonl", "train": "t.jsonl", "split_column": "side"}
    return data, layers, lambda sample, _: int(bytes(sample["ids"][:3]))


def as_texts(folder, numbers, side):
    lines = [f"{i:03},{'abc'[label(i)]},{side(i)}" for i in numbers]
    (folder / "t.csv").write_text("\n".join(["text,y,side", ",a,0", "left out,,0", *lines]))
    data = {"type": "text_table", "train": "t.csv", "target": "y", "split_column": "side", "context": 8}
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    data |= {"skip_empty": True, "skip_unlabeled": True}
    return data, {"type": "bert", **sizes}, lambda sample, _: int(sample["text"])


def held_out(ramet, write, numbers, side=label, **options) -> set[int]:
    data, model, number = write(ramet.folder, numbers, side)
    if side is label and write is not as_jsonl:
        del data["split_column"]
        data |= {"ignore": "side"} if write is as_table else {}
    sections = {"model": model} if isinstance(model, dict) else {}
    write_net(ramet.folder, data | {"validation": 0.2} | options, model, **sections)
    found = ramet.json("check", "net.json", "--samples", 1000)
    held = set(numbers) - {number(sample, found["preprocessing"]) for sample in found["samples"]}
    assert len(held) == found["validation_samples"] or "fold" in options
    return held


def shuffled(numbers) -> list[int]:
    return np.random.default_rng(0).permutation(numbers).tolist()


each_type = pytest.mark.parametrize("write", [as_table, as_arrays, as_images, as_jsonl, as_texts])


@each_type
def test_stratified_takes_each_class_alike_in_any_order(ramet, write):
    held = held_out(ramet, write, ROWS, split="stratified")
    assert Counter(map(label, held)) == {0: 14, 1: 5, 2: 1}
    assert held_out(ramet, write, shuffled(ROWS), split="stratified") == held
    # A new row can push only one old row over the cut.
    assert len((held_out(ramet, write, [100, 120, *ROWS], split="stratified") ^ held) - {100, 120}) <= 2


@each_type
def test_groups_stay_whole_and_keep_their_side(ramet, write):
    held = held_out(ramet, write, ROWS, group, split="group")
    assert held == {i for i in ROWS if group(i) in set(map(group, held))}
    assert 10 <= len(held) <= 30
    assert held_out(ramet, write, shuffled(range(200)), group, split="group") & set(ROWS) == held


@each_type
def test_time_holds_out_the_latest_and_never_parts_equal_times(ramet, write):
    held = held_out(ramet, write, ROWS, moment, split="time", validation=0.208)
    assert held == {i for i in ROWS if moment(i) >= 40}


@pytest.mark.parametrize(("split", "side"), [("random", label), ("stratified", label), ("group", group)])
def test_each_row_is_in_one_fold(ramet, split, side):
    folds = [held_out(ramet, as_table, ROWS, side, split=split, fold=fold) for fold in range(1, 6)]
    assert sorted(i for fold in folds for i in fold) == ROWS
    assert [len(fold) for fold in folds] == [20] * 5
    if split == "stratified":
        assert all(Counter(map(label, fold)) == {0: 14, 1: 5, 2: 1} for fold in folds)
    if split == "group":
        assert [len(set(map(group, fold))) for fold in folds] == [5] * 5


def test_folds_in_time_are_those_of_scikit_learn(ramet):
    for fold, (before, after) in enumerate(TimeSeriesSplit(4).split(ROWS), 1):
        held = held_out(ramet, as_table, shuffled(ROWS), int, split="time", validation=0.25, fold=fold)
        assert set(ROWS) - held == set(before)
        assert ramet.json("check", "net.json")["validation_samples"] == len(after)


@pytest.mark.parametrize("write", [as_table, as_jsonl])
def test_dates_are_ordered_by_the_calendar(ramet, write):
    def day(i):
        return f"{i % 10 + 1}/{i // 10 + 1}/2024"

    assert held_out(ramet, write, ROWS, day, split="time", date_format="DD/MM/YYYY") == set(ROWS[80:])
    assert_mentions(
        ramet("check", "net.json", "--set", "data.date_format=null", status=2).stderr, "date_format"
    )


def test_the_spelling_of_dates_moves_no_row(ramet):
    def stratified(spelling):
        def day(i):
            return spelling.format(day=i % 28 + 1, month=i // 28 + 1)

        return held_out(ramet, as_table, ROWS, day, split="stratified", split_column=None, dates="side")

    assert stratified("{day}.{month}.2024") == stratified("2024-{month:02}-{day:02} 00:00:00")


@pytest.mark.parametrize(
    "spellings",
    [
        ["2024-03-{:02}", "{:02}.03.2024", "3/{}/24", "202403{:02}", "2024-03-{:02}T00:00:00.000"],
        ["2024-03-{:02} 14:30", "{} Mar 2024 2:30 PM"],
        ["{}000.5", '"{}000,5"', '"{},000.50"'],
        ["{}000", '"{}000,0"', '"{},000.0"'],
    ],
)
def test_a_group_is_known_in_any_spelling(ramet, tmp_path, spellings):
    def spelt(spelling):
        return lambda i: spelling.format(group(i) + 1)

    held = held_out(ramet, as_table, ROWS, spelt(spellings[0]), split="group")
    assert held == {i for i in ROWS if group(i) in set(map(group, held))}
    train(ramet)
    for spelling in spellings[1:]:
        assert held_out(ramet, as_table, ROWS, spelt(spelling), split="group") == held
        as_table(tmp_path, [1000 + i for i in ROWS], spelt(spelling))
        _, warnings = evaluate(ramet, "data.validation=t.csv")
        assert_mentions(warnings, f"{100 - len(held)} of the 100", "in groups")


def test_groups_of_dates_may_have_other_names_among_them(ramet):
    def held(spelling, **options):
        def day(i):
            return spelling.format(group(i) % 12 + 1) if i > 9 else "unknown"

        return held_out(ramet, as_table, ROWS, day, split="group", **options)

    assert held("2024-03-{:02}") == held("{:02}/03/2024", date_format="DD/MM/YYYY")
    refused = ramet("check", "net.json", "--set", "data.date_format=null", status=2)
    assert_mentions(refused.stderr, 'line 14, column "side"', "date_format")


def test_a_split_reads_dates_as_training_did(ramet, tmp_path):
    def day(i):
        return f"{i % 25 + 1}/{i // 25 + 1}/2024"

    assert held_out(ramet, as_table, ROWS, day, split="time", dates="side") == set(ROWS[80:])
    train(ramet)
    # No day over 12 is left to show the order.
    as_table(tmp_path, [i for i in ROWS if i % 25 < 12], day)
    assert evaluate(ramet)[0]["samples"] == len(range(80, 87))


def test_a_row_with_free_text_is_known_by_all_its_cells(ramet, tmp_path):
    def note(i):
        return ["", "came late", "came broken"][i % 3]

    data, layers, _ = as_table(tmp_path, ROWS, note)
    write_net(tmp_path, data | {"split_column": None, "text": "side", "validation": 0.2}, layers)
    train(ramet)
    assert_mentions(evaluate(ramet, "data.validation=t.csv")[1], "80 of the 100", "were trained on")
    for numbers, notes in [([1000 + i for i in ROWS], note), (ROWS, lambda i: note(i + 1))]:
        as_table(tmp_path, numbers, notes)
        assert "trained on" not in evaluate(ramet, "data.validation=t.csv")[1]


def test_numbers_are_stratified_by_tenths(ramet, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{i},{1.1**i}\n" for i in ROWS))
    data = {"type": "csv", "train": "t.csv", "target": "y", "validation": 0.2, "split": "stratified"}
    write_net(tmp_path, data, [linear(1)])
    found = ramet.json("check", "net.json", "--samples", 100)
    number = as_table(tmp_path, [], int)[2]
    assert Counter(number(each, found["preprocessing"]) // 10 for each in found["samples"]) == dict.fromkeys(
        range(10), 8
    )


def test_the_spelling_of_a_table_and_its_ignored_columns_change_nothing(ramet, tmp_path):
    data = {"type": "csv", "train": "t.csv", "target": "y", "ignore": "id", "validation": 0.3}
    write_net(tmp_path, data | {"split": "stratified"}, classifier(3))
    (tmp_path / "t.csv").write_text(
        "id,x,n,y\n" + "".join(f"{i},{i / 4},{i % 7 or ''},{label(i)}\n" for i in ROWS)
    )
    train(ramet, output="plain")
    lines = [f"{-i};{i / 4:.4f};{i % 7 or 'NA'};{label(i)}.0\n".replace(".", ",") for i in ROWS]
    (tmp_path / "t.csv").write_text("id;x;n;y\n" + "".join(lines))
    train(ramet)
    assert weights(tmp_path / "run") == weights(tmp_path / "plain")


def test_folders_are_groups_across_classes(ramet, tmp_path):
    for i in ROWS:
        file = tmp_path / "photos" / "ab"[i % 2] / f"patient {group(i)}" / f"{i}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 2), (i, 0, 0)).save(file)
    data = {"type": "image_folder", "train": "photos", "size": 2, "validation": 0.2}
    write_net(tmp_path, data | {"split": "group", "split_column": "folder"}, classifier(2))
    samples = ramet.json("check", "net.json", "--samples", 100)["samples"]
    sizes = Counter(group(round(sample["inputs"][0] * 255)) for sample in samples)
    assert set(sizes.values()) == {4}
    assert len(sizes) < 25


def test_no_trained_group_is_scored_in_silence(ramet, tmp_path):
    held = held_out(ramet, as_table, ROWS, group, split="group")
    own, warnings = train(ramet)
    assert not warnings
    assert [column["name"] for column in ramet.json("check", "net.json")["preprocessing"]["features"]] == [
        "x"
    ]

    # These rows are new, and their groups are not.
    later = [1000 + i for i in ROWS]
    as_table(tmp_path, [*later, *ROWS], group)
    score, warnings = evaluate(ramet, "seed=5")
    assert (score["samples"], score["loss"]) == (own["samples"], pytest.approx(own["loss"]))
    as_table(tmp_path, later, group)
    assert_mentions(evaluate(ramet, "data.validation=t.csv")[1], f"{100 - len(held)} of the 100", "in groups")

    # Another seed would hold out other groups.
    as_table(tmp_path, [*later, *ROWS], group)
    warm = ["--set", "init.weights=run", "--set", "seed=5"]
    found = ramet.json("check", "net.json", "--samples", 1000, *warm)
    number = as_table(tmp_path, [*later, *ROWS], group)[2]
    trained = {group(number(sample, found["preprocessing"])) for sample in found["samples"]}
    assert set(map(group, ROWS)) - trained == set(map(group, held))

    as_table(tmp_path, [1000 + i for i in ROWS if i not in held], group)
    _, warnings = train(ramet, "init.weights=run", output="second")
    assert_mentions(warnings, "are in groups that were trained on")
    assert evaluate(ramet, run="second")[1] == warnings


def test_a_run_keeps_its_split(ramet, tmp_path):
    held_out(ramet, as_table, ROWS, group, split="group", fold=2)
    train(ramet, output="whole")
    ramet("train", "net.json", "--stop-after", 5)
    as_table(tmp_path, ROWS, lambda i: f"renamed {group(i)}")
    assert_mentions(
        ramet("train", "net.json", "--resume", "--set", "data.fold=3", status=2).stderr, "data.fold"
    )
    ramet("train", "net.json", "--resume")
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")
    refused = ramet("eval", "run", "--set", "data.fold=3", status=2)
    assert_mentions(refused.stderr, "held out 0.2 in a group split as fold 2")
    # A fold is never exchanged for other rows.
    assert_mentions(train(ramet, "init.weights=run", "data.fold=3", output="next")[1], "were trained on")


@pytest.mark.parametrize(
    ("side", "options", "fragment"),
    [
        (group, {"split": "group", "split_column": None}, "give data.split_column"),
        (group, {}, "a random split has no use for it"),
        (group, {"split": "group", "split_column": "sid"}, 'there is no column "sid"'),
        (lambda i: i or "", {"split": "group"}, 'line 2, column "side"'),
        (lambda i: i or "soon", {"split": "time"}, 'line 2, column "side": "soon"'),
        (lambda i: 1, {"split": "group"}, "at least 2 groups, but the data has 1"),
        (label, {"split": "time", "fold": 1}, "5 folds take at least 6 different times"),
        (group, {"split": "group", "fold": 6}, "makes 5 folds"),
        (group, {"split": "group", "fold": 1, "validation": 0.3}, "no whole number of folds"),
        (group, {"split": "group", "fold": 1, "validation": "t.csv"}, "the share of one fold"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(ramet, tmp_path, side, options, fragment):
    data, layers, _ = as_table(tmp_path, ROWS, side)
    write_net(tmp_path, data | {"validation": 0.2} | options, layers)
    assert_mentions(ramet("check", "net.json", status=2).stderr, fragment)
