"""`ramet report`, judged by what can be read off its page."""

import json
import os
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from pages import Page, select, text
from runs import assert_mentions, last, linear, metrics, normal, write_config


@pytest.fixture
def report(ramet, tmp_path):
    def make(*runs) -> Page:
        ramet("report", *runs, "-o", "page.html")
        return Page(tmp_path / "page.html")

    return make


@pytest.fixture
def run(ramet, tmp_path):
    """A linear classifier, validated on the data that it trains on."""
    write_config(
        tmp_path,
        [linear(3)],
        data={"validation": {"inputs": "x.npy", "targets": "y.npy"}},
        optimizer={"lr": 0.05},
        schedule={"type": "cosine", "warmup_steps": 4},
        train={"log_every": 2, "eval_every": 5},
    )
    ramet("train", "net.json")
    return tmp_path / "run"


def write_log(folder, lines):
    folder.mkdir(parents=True)
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


def losses(values):
    return [{"step": i + 1, "split": "train", "loss": value} for i, value in enumerate(values)]


def assert_draws(chart, classes, lines, key):
    steps, values = chart.curve(classes)
    expected = [line[key] for line in lines]
    np.testing.assert_allclose(steps, [line["step"] for line in lines], atol=0.05)
    np.testing.assert_allclose(values, expected, atol=max(expected) / 500)


def confusion_of(run) -> np.ndarray:
    weights = load_file(last(run))
    scores = np.load(run.parent / "x.npy") @ weights["0.weight"].T + weights["0.bias"]
    counts = np.zeros((3, 3), dtype=int)
    np.add.at(counts, (np.load(run.parent / "y.npy"), scores.argmax(1)), 1)
    return counts


def test_the_page_shows_the_run_without_its_data(report, run, tmp_path):
    counts = confusion_of(run)
    for name in ("x.npy", "y.npy", "net.json"):
        (tmp_path / name).unlink()
    page = report("run/")

    charts = page.charts()
    assert list(charts) == ["Loss", "Accuracy", "Learning rate", "Samples per second"]
    for split in ("train", "validation"):
        assert_draws(charts["Loss"], f"series {split}", metrics(run, split), "loss")
        assert_draws(charts["Accuracy"], f"series {split}", metrics(run, split), "accuracy")
    assert_draws(charts["Learning rate"], "series", metrics(run, "train"), "lr")
    timings = map(json.loads, (run / "timing.jsonl").read_text().splitlines())
    training = [line for line in timings if line["split"] == "train"]
    assert_draws(charts["Samples per second"], "series", training, "samples_per_s")

    summary = dict(zip(*page.tables("summary")[0], strict=True))
    best = json.loads(last(run, "state.json").read_text())["metrics"]["best"]
    assert (summary["Run"], summary["Steps"]) == ("run", "20")
    assert summary["Validation loss"] == f"{metrics(run, 'validation')[-1]['loss']:.4f}"
    assert summary["Best, at step"] == f"{best['accuracy']:.4f} at {best['step']}"

    _, *rows, precisions = page.tables("matrix")[0]
    assert [list(map(int, row[1:4])) for row in rows] == counts.tolist()
    assert [row[4] for row in rows] == [f"{rate:.2f}" for rate in counts.diagonal() / counts.sum(1)]
    assert precisions[1:4] == [f"{rate:.2f}" for rate in counts.diagonal() / counts.sum(0)]
    assert json.loads(text(page.root.find(".//pre"))) == json.loads((run / "config.json").read_text())


def test_replicas_add_up_their_confusions(ramet, report, run):
    ramet("train", "net.json", "--output", "three", "--devices", "cpu:0,cpu:1,cpu:2", "--threads", 3)
    rows = report("three").tables("matrix")[0][1:4]
    assert [list(map(int, row[1:4])) for row in rows] == confusion_of(run.parent / "three").tolist()


def test_runs_are_compared(ramet, report, run, tmp_path):
    changes = ("optimizer.lr=0.01", "model.layers.0.bias=false", "train.clip_grad_norm=1")
    ramet("train", "net.json", "--output", "other/run", *(f"--set={change}" for change in changes))
    page = report("run", "other/run")
    assert page.tables("differences")[0] == [
        ["What differs", "run", "other/run"],
        ["model.layers[0].bias", "true", "false"],
        ["optimizer.lr", "0.05", "0.01"],
        ["train.clip_grad_norm", "\N{EN DASH}", "1"],
    ]
    for index, folder in enumerate((run, tmp_path / "other/run")):
        assert_draws(page.charts()["Loss"], f"train run{index}", metrics(folder, "train"), "loss")
    assert len(page.tables("matrix")) == 2


def test_a_checkpoint_stands_for_its_run_so_far(ramet, report, run, tmp_path):
    ramet("train", "net.json", "--output", "kept", "--set", "checkpoint.every_steps=16")
    checkpoint = tmp_path / "kept/checkpoints/step-00000016"
    page = report(checkpoint)
    assert_draws(page.charts()["Loss"], "series train", metrics(run, "train")[:8], "loss")
    assert not page.tables("matrix")  # It is that of step 20.
    shutil.copytree(checkpoint, tmp_path / "alone")
    inside, alone = report(checkpoint, "alone").tables("summary")[0][1:]
    assert (inside[0], alone[0]) == ("kept/step-00000016", "alone")
    assert inside[1:6] == alone[1:6]


def test_a_regression_has_no_accuracy_and_no_matrix(ramet, report, tmp_path):
    write_config(tmp_path, [linear(1)], targets=normal(50, 1), data={"validation": 0.2})
    ramet("train", "net.json")
    page = report("run")
    assert list(page.charts()) == ["Loss", "mae", "rmse", "Learning rate", "Samples per second", "run"]
    assert not page.tables("matrix")


def test_users_text_stays_text_and_nothing_is_loaded(report, tmp_path):
    def write_run(name, words):
        folder = write_log(tmp_path / name, [{"step": 1, "split": "train", words: 1}, "not a line"])
        (folder / "config.json").write_text(json.dumps({words: name}))
        matrix = {"step": 1, "classes": [words, "b"], "counts": [[0, 1, 2]]}
        (folder / "confusion.json").write_text(json.dumps(matrix))
        return folder

    def structure(page):
        return [(node.tag, sorted(node.attrib)) for node in page.root.iter()]

    words = "</title></style></pre>\"><b id=x>{0} &amp; 'é'"
    plain = report(write_run("a", "word"), write_run("b", "word"))
    page = report(write_run("<i>&lt;", words), write_run('" id="x', words))
    assert structure(page) == structure(plain)
    assert [row[0] for row in page.tables("summary")[0][1:]] == ["<i>&lt;", '" id="x']
    assert page.tables("matrix")[0][1][0] == page.tables("differences")[0][1][0] == words
    assert list(page.charts()) == [words]
    assert text(report("<i>&lt;").root.find("head/title")).startswith("<i>&lt;")
    assert not any(tag == "script" or {"src", "href"} & set(names) for tag, names in structure(page))
    assert "url(" not in text(page.root.find("head/style"))


def test_a_name_that_is_not_utf8_is_shown(ramet, tmp_path):
    folder = write_log(tmp_path / os.fsdecode(b"caf\xe9"), losses([1]))
    ramet("report", folder, "-o", "page.html")
    assert text(Page(tmp_path / "page.html").root.find(".//h1")) == "caf\N{REPLACEMENT CHARACTER}"


def test_a_long_log_makes_a_small_page_that_keeps_its_spikes(report, tmp_path):
    values = np.linspace(2, 1, 100_000)
    values[71_234] = 9
    chart = report(write_log(tmp_path / "long", losses(values.tolist()))).charts()["Loss"]
    assert (tmp_path / "page.html").stat().st_size < 50_000
    steps, means = chart.curve("series")
    np.testing.assert_allclose(means, 2 - steps / 100_000, atol=0.05)
    steps, extremes = chart.curve("series", "polygon")
    assert extremes.max() == pytest.approx(9, abs=0.02)
    assert steps[extremes.argmax()] == pytest.approx(71_234, abs=300)


@pytest.mark.parametrize(
    "values",
    [
        [0.5],
        [0, 0],
        [3, 3, 3],
        [-2, 5],
        [1.0002, 1.0001],
        [26, 5.1],
        [1e6, 1, 1e-9],
        [2e-7, 1e-7],
        [4e30, 3e30],
    ],
    ids=str,
)
def test_axes_fit_any_values(report, tmp_path, values):
    _, drawn = report(write_log(tmp_path / "run", losses(values))).charts()["Loss"].curve("series")
    np.testing.assert_allclose(drawn, values, rtol=0.02, atol=1e-12)


def test_many_classes_show_the_most_confused(report, tmp_path):
    counts = [[i, i, 50] for i in range(1000)] + [[900 + i, 800 + i, 1 + i] for i in range(30)]
    matrix = {"step": 1, "classes": [f"c{i}" for i in range(1000)], "counts": counts}
    folder = write_log(tmp_path / "run", losses([1]))
    (folder / "confusion.json").write_text(json.dumps(matrix))
    head, *rows, _ = report(folder).tables("matrix")[0]
    assert head[1:-1] == [f"c{i}" for i in (*range(820, 830), *range(920, 930))]
    assert (rows[-1][10], rows[-1][20], rows[-1][21]) == ("30", "50", f"{50 / 80:.2f}")


def test_an_empty_log_and_damaged_lines(ramet, report, tmp_path):
    log = write_log(tmp_path / "run", []) / "metrics.jsonl"
    assert "No metrics" in text(report("run").root)
    first, second = map(json.dumps, losses([2, 1]))
    log.write_text(f'\ufeff{first}\r\n\r\n[1]\n{{"step": 2}}\n{second}\n{{"step": 3, "spl')
    assert_mentions(ramet("report", "run", "-o", "page.html").stderr, "metrics.jsonl:3", "1 more")
    page = Page(tmp_path / "page.html")
    assert_draws(page.charts()["Loss"], "series", losses([2, 1]), "loss")
    assert "metrics.jsonl:3" in text(*select(page.root, "warning"))


def test_bad_requests_are_refused_and_write_nothing(ramet, run, tmp_path):
    def refusal(*arguments):
        return ramet("report", *arguments, status=2).stderr

    assert_mentions(refusal("-o", "page.html"), "RUN")
    assert_mentions(refusal("run"), "--output")
    assert_mentions(refusal("run", "missing", "-o", "page.html"), "missing", "no such")
    assert_mentions(refusal("net.json", "-o", "page.html"), "net.json", "expected a run folder")
    for file in ("run/metrics.jsonl", "run/checkpoints/last/state.json"):
        assert_mentions(refusal("run", "-o", file), file, "overwrite")
    (run / "confusion.json").write_text('{"step": 1, "classes": ["a"], "counts": [[0, 1, 5]]}')
    assert_mentions(refusal("run", "-o", "page.html"), "confusion.json", "counts[0]")
    assert not (tmp_path / "page.html").exists()
