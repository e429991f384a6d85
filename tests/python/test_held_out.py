"""A validation score is of samples that the weights were not trained on, or a message says otherwise."""

import json
import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from runs import ROOT, assert_mentions, labels, last, layer, linear, normal, write_config
from user_data import classifier, weights, write_net

TABLE = {"type": "csv", "train": "t.csv", "target": "y", "validation": 0.2}
BIGRAMS = [layer("embedding", embedding_dim=4), linear(256)]


def table_rows(count: int, seed=0) -> list[str]:
    classes = np.random.default_rng(seed).choice(["a", "b"], count)
    return [
        f"{p:.3f},{q:.3f},{r:.3f},{y}"
        for (p, q, r), y in zip(normal(count, 3, seed=seed), classes, strict=True)
    ]


def write_table(file, rows) -> None:
    file.write_text("\n".join(["p,q,r,y", *rows]) + "\n")


def words(count: int, seed=0) -> list[str]:
    letters = np.random.default_rng(seed).integers(ord("a"), ord("z"), (count, 12), dtype=np.uint8)
    return [row.tobytes().decode() for row in letters]


# Each of these writes the samples with these numbers, in order, and returns the config's data and layers.


def as_table(folder, numbers):
    rows = table_rows(200)
    write_table(folder / "t.csv", [rows[i] for i in numbers])
    return TABLE, classifier(2)


def as_arrays(folder, numbers):
    np.save(folder / "x.npy", normal(200, 5)[numbers])
    np.save(folder / "y.npy", np.array(numbers) % 2)
    return {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}, "validation": 0.2}, classifier(2)


def as_images(folder, numbers):
    shutil.rmtree(folder / "photos", ignore_errors=True)
    for place, i in enumerate(numbers):
        file = folder / "photos" / "ab"[i % 2] / f"{place:03}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(i).integers(256, size=(4, 4, 3), dtype=np.uint8)).save(file)
    data = {"type": "image_folder", "train": "photos", "size": 4, "validation": 0.2}
    return data | {"augment": {"horizontal_flip": True}}, classifier(2)


def as_jsonl(folder, numbers):
    texts = words(200)
    lines = [
        json.dumps({"prompt": texts[i][:6], "completion": texts[i][6:] * (1 + i // 50)}) for i in numbers
    ]
    (folder / "t.jsonl").write_text("\n".join(lines))
    return {"type": "jsonl", "train": "t.jsonl", "validation": 0.2}, BIGRAMS


each_type = pytest.mark.parametrize("write", [as_table, as_arrays, as_images, as_jsonl])
FIFTY = list(range(50))


def warnings_of(done) -> str:
    return "".join(line for line in done.stderr.splitlines(True) if line.startswith("warning"))


def train(ramet, *settings, output="run") -> tuple[dict, str]:
    """The last validation score, and the warnings."""
    done = ramet("train", "net.json", "--json", "-o", output, *(f"--set={each}" for each in settings))
    return json.loads(done.stdout)["metrics"].get("validation"), warnings_of(done)


def evaluate(ramet, *settings, run="run") -> tuple[dict, str]:
    done = ramet("eval", run, "--json", *(f"--set={each}" for each in settings))
    return json.loads(done.stdout), warnings_of(done)


def assert_same_score(score: dict, expected: dict) -> None:
    assert (score["samples"], score["loss"]) == (
        expected["samples"],
        pytest.approx(expected["loss"], rel=1e-5),
    )


@each_type
def test_eval_finds_the_held_out_samples_again(ramet, tmp_path, write):
    write_net(tmp_path, *write(tmp_path, FIFTY))
    own, warnings = train(ramet)
    assert warnings == ""
    score, warnings = evaluate(ramet, "seed=1")
    assert (score["loss"], warnings) == (own["loss"], "")

    for numbers in [[*FIFTY, 50], FIFTY[::-1], list(range(120))[::-1]]:
        write(tmp_path, numbers)
        score, warnings = evaluate(ramet)
        assert_same_score(score, own)
        assert_mentions(warnings, "has changed", "the 10 samples")

    write(tmp_path, FIFTY[:30])
    score, warnings = evaluate(ramet)
    assert 0 < score["samples"] < 10
    assert_mentions(warnings, f"the {score['samples']} that can be found of the 10")
    write(tmp_path, list(range(50, 100)))
    assert_mentions(ramet("eval", "run", status=2).stderr, "data.validation", "has none of the samples")


@each_type
def test_held_out_samples_stay_so_through_warm_starts(ramet, tmp_path, write):
    write_net(tmp_path, *write(tmp_path, FIFTY))
    own, _ = train(ramet)
    still = "optimizer.lr=0"
    write(tmp_path, FIFTY[::-1])
    for source, output, seed in [("run", "second", 1), ("second", "third", 2)]:
        score, warnings = train(ramet, f"init.weights={source}", f"seed={seed}", still, output=output)
        assert warnings == ""
        assert_same_score(score, own)
        assert evaluate(ramet, run=output)[0]["loss"] == score["loss"]

    # A run on other data in between forgets neither what was held out nor what was trained on.
    write(tmp_path, list(range(100, 150)))
    assert train(ramet, "init.weights=third", still, output="other")[1] == ""
    write(tmp_path, FIFTY)
    assert_same_score(train(ramet, "init.weights=other", "seed=3", still, output="back")[0], own)

    train(ramet, "init.weights=back", "data.validation=null", output="all")
    warnings = train(ramet, "init.weights=all", output="spoilt")[1]
    assert_mentions(warnings, "10 of the 10 validation samples were trained on")
    assert evaluate(ramet, run="spoilt")[1] == warnings
    assert train(ramet, "init.weights=spoilt", output="again")[1] == warnings


def test_a_warm_start_holds_out_only_rows_that_were_never_trained_on(ramet, tmp_path):
    # With a class for each row, the classes that `eval` lists show which rows it scored.
    def write(count):
        np.save(tmp_path / "x.npy", normal(80, 4)[:count])
        np.save(tmp_path / "y.npy", np.arange(count))

    def scored(run):
        return {int(each["name"]) for each in evaluate(ramet, run=run)[0]["classes"] if each["samples"]}

    write_config(tmp_path, [linear(80)], data={"validation": 0.2})
    write(50)
    train(ramet)
    first = scored("run")
    write(80)
    assert train(ramet, "init.weights=run", output="more")[1] == ""
    assert len(scored("more")) == 16
    assert {row for row in scored("more") if row < 50} == first

    write(50)
    warnings = train(ramet, "init.weights=run", "data.validation=0.3", output="larger")[1]
    assert_mentions(warnings, "10 samples, not 15")
    train(ramet, "init.weights=run", "data.validation=0.1", output="smaller")
    assert len(scored("smaller")) == 5
    assert scored("smaller") < first == scored("larger")


def test_a_warm_start_resumes_with_its_own_split(ramet, tmp_path):
    write_net(tmp_path, *as_table(tmp_path, FIFTY))
    train(ramet)
    as_table(tmp_path, list(range(70)))
    warm = ["train", "net.json", "--set", "init.weights=run", "-o"]
    ramet(*warm, "whole")
    ramet(*warm, "parts", "--stop-after", 0)
    shutil.rmtree(tmp_path / "run")
    ramet(*warm, "parts", "--resume", "--stop-after", 5)
    ramet(*warm, "parts", "--resume")
    state = last(tmp_path / "whole", "state.json").read_text()
    assert last(tmp_path / "parts", "state.json").read_text() == state
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")


def test_a_corrected_label_and_a_table_saved_in_another_form_are_recognised(ramet, tmp_path):
    write_net(tmp_path, *as_table(tmp_path, FIFTY))
    own, _ = train(ramet)
    cells = [row.split(",") for row in table_rows(200)[:50]]
    lines = [f"{y};{r}0;{q};{p}".replace(".", ",") for p, q, r, y in sorted(cells)]
    (tmp_path / "t.csv").write_text("\r\n".join(["y;r;q;p", *lines]))
    assert_same_score(evaluate(ramet)[0], own)
    write_table(tmp_path / "t.csv", [f"{p},{q},{r},{'ab'[y == 'a']}" for p, q, r, y in cells])
    assert evaluate(ramet)[0]["accuracy"] == pytest.approx(1 - own["accuracy"])


def test_an_array_saved_in_another_type_is_recognised(ramet, tmp_path):
    write_net(tmp_path, *as_arrays(tmp_path, FIFTY))
    own, _ = train(ramet)
    for name, dtype in [("x.npy", np.float64), ("y.npy", np.uint8)]:
        np.save(tmp_path / name, np.load(tmp_path / name)[::-1].astype(dtype))
    assert_same_score(evaluate(ramet)[0], own)


def test_completions_are_recognised_under_another_context(ramet, tmp_path):
    write_net(tmp_path, *as_jsonl(tmp_path, FIFTY))
    own, _ = train(ramet)
    still = "optimizer.lr=0"
    train(ramet, "init.weights=run", "seed=1", "data.context=8", still, output="cut")
    score, warnings = train(ramet, "init.weights=cut", "seed=2", still, output="whole")
    assert_same_score(score, own)
    assert warnings == ""


def test_another_share_is_refused_unless_its_data_is_new(ramet, tmp_path):
    write_net(tmp_path, *as_table(tmp_path, FIFTY))
    train(ramet)
    assert_mentions(ramet("eval", "run", "--set", "data.validation=0.5", status=2).stderr, "held out 0.2")
    write_table(tmp_path / "new.csv", table_rows(40, seed=5))
    score, warnings = evaluate(ramet, "data.validation=0.5", "data.train=new.csv")
    assert (score["samples"], warnings) == (20, "")


def test_a_validation_file_that_changed_or_holds_training_rows_is_reported(ramet, tmp_path):
    rows = table_rows(80)
    write_table(tmp_path / "t.csv", rows[:50])
    write_table(tmp_path / "v.csv", rows[50:70])
    write_net(tmp_path, TABLE | {"validation": "v.csv"}, classifier(2))
    assert train(ramet)[1] == evaluate(ramet)[1] == ""
    (tmp_path / "t.csv").unlink()
    write_table(tmp_path / "test.csv", rows[70:])
    assert evaluate(ramet, "data.validation=test.csv")[1] == ""
    write_table(tmp_path / "v.csv", rows[43:70])
    assert_mentions(evaluate(ramet)[1], "has changed", "7 of the 27 validation samples were trained on")


@each_type
def test_duplicates_on_both_sides_are_counted(ramet, tmp_path, write):
    write_net(tmp_path, *write(tmp_path, list(range(20)) * 5))
    warnings = train(ramet)[1]
    assert_mentions(warnings, "20 of the 20 validation samples have duplicates")
    assert evaluate(ramet)[1] == warnings


@pytest.mark.parametrize(
    ("values", "columns", "rows", "noise"),
    [(2, 2, 40, 0), (3, 3, 300, 0), (2, 8, 500, 0), (30, 1, 200, 0), (8, 3, 400, 0.3)],
)
@pytest.mark.parametrize("spelling", ["{}", "kind {}"])
def test_a_table_with_few_possible_rows_raises_no_alarm(
    ramet, tmp_path, values, columns, rows, noise, spelling
):
    random = np.random.default_rng(0)
    for name in ["t.csv", "v.csv"]:
        cells = random.integers(values, size=(rows, columns))
        if noise:
            cells[:, 1:] = cells[:, :1]  # Columns that follow from one another, such as a town and its code.
        classes = (cells.sum(1) + (random.random(rows) < noise)) % 2
        lines = [
            ",".join([*map(spelling.format, row), "ab"[y]]) for row, y in zip(cells, classes, strict=True)
        ]
        (tmp_path / name).write_text("\n".join([",".join([*"cdefghij"[:columns], "y"]), *lines]))
    write_net(tmp_path, TABLE, classifier(2))
    assert "validation samples" not in train(ramet)[1]
    assert "validation samples" not in evaluate(ramet, "data.validation=v.csv")[1]
    assert "validation samples" not in train(ramet, "init.weights=run", "data.train=v.csv", output="next")[1]


def test_rounded_measurements_that_meet_by_chance_raise_no_alarm(ramet, tmp_path):
    write_net(tmp_path, TABLE, classifier(2))
    met = 0
    for seed in range(30):
        values = normal(60, seed=seed).round(2)
        met += len(values) - len(set(values))
        (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{x:.2f},{'ab'[int(x > 0)]}\n" for x in values))
        assert ramet.json("check", "net.json")["warnings"] == []
    assert met > 100


def test_the_record_of_large_data_is_bounded(ramet, tmp_path):
    inputs = normal(1_000_000, 2)
    inputs[::10] = inputs[1::10]
    targets = np.zeros(len(inputs), np.uint8)
    write_config(
        tmp_path,
        [linear(2)],
        inputs,
        targets,
        data={"validation": 0.2},
        train={"batch_size": 50_000, "steps": 1},
    )
    warning = train(ramet)[1].split()
    # A fifth of the samples has a twin, which is on the other side four times in five.
    assert (warning[1], int(warning[2])) == ("about", pytest.approx(200_000 * 0.2 * 0.8, rel=0.05))
    assert last(tmp_path / "run", "samples.safetensors").stat().st_size < 4.3e6
    np.save(tmp_path / "x.npy", inputs[::-1])
    assert 131_000 < evaluate(ramet)[0]["samples"] < 200_000


def test_held_out_text_is_found_again(ramet, tmp_path):
    text, more = " ".join(words(400)), " ".join(words(300, seed=1))
    (tmp_path / "t.txt").write_text(text)
    write_net(tmp_path, {"type": "text", "train": "t.txt", "validation": 0.2, "context": 16}, BIGRAMS)
    own, warnings = train(ramet)
    assert warnings == ""
    for changed in [text + more, more + text, text[1001:]]:
        (tmp_path / "t.txt").write_text(changed)
        assert_same_score(evaluate(ramet)[0], own)

    (tmp_path / "t.txt").write_text(text + more)
    assert train(ramet, "init.weights=run", output="longer")[1] == ""
    (tmp_path / "t.txt").write_text(text[:3001])
    assert_mentions(ramet("eval", "run", status=2).stderr, "has none of the samples")
    assert_mentions(
        train(ramet, "init.weights=run", output="cut")[1], "of the 37 validation samples were trained on"
    )
    assert_mentions(evaluate(ramet, "data.validation=t.txt")[1], "were trained on")
    (tmp_path / "t.txt").write_text(more + "x" + more)
    assert_mentions(train(ramet, output="twice")[1], "have duplicates")


def test_an_export_does_not_say_what_was_held_out(ramet, tmp_path):
    write_net(tmp_path, *as_table(tmp_path, FIFTY))
    train(ramet)
    ramet("export", "run", "-o", "net.safetensors")
    warnings = train(ramet, "init.weights=net.safetensors", "seed=1", output="second")[1]
    assert_mentions(warnings, "cannot tell which samples")
    assert evaluate(ramet, run="second")[1] == warnings
    assert train(ramet, "init.weights=second", output="third")[1] == warnings


def test_a_run_of_the_first_release_is_not_scored_on_its_training_rows(ramet, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path, symlinks=True, dirs_exist_ok=True)
    shutil.copy(tmp_path / "run/config.json", tmp_path / "net.json")
    share = ["data.train=train.csv", "data.validation=0.25"]
    refused = ramet("eval", "run", *(f"--set={each}" for each in share), status=2).stderr
    assert_mentions(refused, "held out none of its training data")
    assert_mentions(evaluate(ramet, share[0], "data.validation=train.csv")[1], "were trained on")
    assert_mentions(train(ramet, "init.weights=run", *share, output="warm")[1], "were trained on")


def grey_dot(value: int) -> bytes:
    """A PNG file of one pixel, whose bytes depend on no encoder."""
    row = bytes([0, value])
    stored = b"\x78\x01\x01\x02\x00\xfd\xff" + row + struct.pack(">I", zlib.adler32(row))
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0), b"IDAT" + stored, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


@pytest.mark.parametrize("kind", ["csv", "npy", "image_folder", "jsonl", "text"])
def test_hashes_stay_as_they_were_stored(ramet, tmp_path, kind):
    """With other hashes, no saved checkpoint would find its samples. So never write the fixtures anew."""
    numbers = [1.0, 2.5, 4.0, 8.5, 16.0]
    data = {"type": kind, "train": "samples", "validation": 0.4}
    if kind == "csv":
        (tmp_path / "samples").write_text("x,y\n" + "".join(f"{x},{'ab'[x > 3]}\n" for x in numbers))
        data["target"] = "y"
    elif kind == "npy":
        np.save(tmp_path / "x.npy", numbers)
        np.save(tmp_path / "y.npy", np.arange(5) % 2)
        data["train"] = {"inputs": "x.npy", "targets": "y.npy"}
    elif kind == "image_folder":
        for i in range(5):
            (tmp_path / "samples" / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
            (tmp_path / "samples" / "ab"[i % 2] / f"{i}.png").write_bytes(grey_dot(i))
        data["size"] = 1
    else:
        lines = (json.dumps({"prompt": f"{x} is", "completion": " so"}) for x in numbers)
        (tmp_path / "samples").write_text("\n".join(lines))
        data["context"] = 16
    write_net(tmp_path, data, BIGRAMS if "context" in data else classifier(2))
    train(ramet)
    ours = load_file(last(tmp_path / "run", "samples.safetensors"))
    for name, stored in load_file(ROOT / f"tests/fixtures/samples/{kind}.safetensors").items():
        assert ours[name].tolist() == stored.tolist(), name


def test_samples_that_are_saved_again_without_loss_are_recognised(ramet, tmp_path):
    values, pixels = normal(50, 3).astype(float) / 3, labels(256, 50, 4, 4, 3).astype(np.uint8)

    def as_csv(order, again):
        spell = "{:.15g}".format if again else repr
        rows = [",".join([*map(spell, values[i].tolist()), "ab"[i % 2]]) for i in order]
        write_table(tmp_path / "t.csv", rows)
        return TABLE, classifier(2)

    def as_npy(order, again):
        data = as_arrays(tmp_path, order)
        np.save(tmp_path / "x.npy", pixels[order] / 255 if again else pixels[order])
        return data[0] | {"channels": "last"}, data[1]

    def as_png(order, again):
        data = as_images(tmp_path, order)
        for file in (tmp_path / "photos").rglob("*.png"):
            Image.open(file).copy().save(file, compress_level=0 if again else 9)
        return data

    for write in (as_csv, as_npy, as_png):
        write_net(tmp_path, *write(FIFTY, again=False))
        own, _ = train(ramet, output=write.__name__)
        write(FIFTY[::-1], again=True)
        assert_same_score(evaluate(ramet, run=write.__name__)[0], own)


def test_a_share_of_files_with_no_known_sample_gets_a_warning(ramet, tmp_path):
    write_net(tmp_path, *as_table(tmp_path, FIFTY))
    train(ramet)
    write_table(tmp_path / "other.csv", table_rows(50, seed=1))
    assert_mentions(evaluate(ramet, "data.train=other.csv")[1], "none of the samples", "too good")


def test_the_record_outlasts_a_run_on_another_type_of_data(ramet, tmp_path):
    write_net(tmp_path, *as_jsonl(tmp_path, FIFTY))
    own, _ = train(ramet)
    still = "optimizer.lr=0"
    (tmp_path / "t.txt").write_text(" ".join(words(400, seed=1)))
    text = 'data={"type": "text", "train": "t.txt", "context": 16, "validation": 0.1}'
    train(ramet, "init.weights=run", text, still, output="text")
    assert_same_score(train(ramet, "init.weights=text", "seed=1", still, output="pairs")[0], own)
    warnings = train(ramet, "init.weights=pairs", text, "data.validation=0.5", output="more")[1]
    assert_mentions(warnings, "were trained on")
