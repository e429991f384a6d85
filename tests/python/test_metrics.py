"""Metrics against scikit-learn, and `monitor`."""

import json

import numpy as np
import pytest
import torch
from sklearn import metrics as sk
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hugging_face as hf
from conftest import needs_simulator, simulated
from runs import assert_mentions, conv2d, last, layer, linear, metrics, normal, write_config

VALIDATION = {"validation": {"inputs": "vx.npy", "targets": "vy.npy"}}
OF_CLASSES = [
    "accuracy",
    "balanced_accuracy",
    "macro_f1",
    "auc",
    "average_precision",
    "top5",
    "perplexity",
    "iou",
]


def train_on(ramet, layers, inputs, targets, names, **sections) -> np.ndarray:
    """Trains, validates on the same samples, and returns the raw outputs."""
    np.save(ramet.folder / "vx.npy", inputs)
    np.save(ramet.folder / "vy.npy", targets)
    sections = {
        "optimizer": {"lr": 0.02},
        **sections,
        "train": {"precision": "fp64", **sections.get("train", {})},
    }
    write_config(ramet.folder, layers, inputs, targets, data=VALIDATION, metrics=names, **sections)
    ramet("train", "net.json")
    ramet("predict", "run/checkpoints/last", "vx.npy", "-o", "out.npy")
    return np.load(ramet.folder / "out.npy")


def assert_scores(ramet, expected: dict):
    """In the log, and from `eval` however the data is cut."""
    cuts = [
        [],
        ["--devices=cpu:0,cpu:1,cpu:2"],
        ["--set=train.accumulation_steps=3", "--set=train.batch_size=5"],
    ]
    found = [ramet.json("eval", "run", *cut) for cut in cuts]
    for scores in [metrics(ramet.folder / "run", "validation")[-1], *found]:
        assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-9)


def softmax(logits):
    return torch.tensor(logits).softmax(-1).numpy()


def classes_by_sklearn(truth, logits) -> dict:
    p, said, every = softmax(logits), logits.argmax(1), range(logits.shape[1])
    present = np.unique(truth)
    return {
        "accuracy": sk.accuracy_score(truth, said),
        "balanced_accuracy": sk.recall_score(truth, said, labels=present, average="macro"),
        "macro_f1": sk.f1_score(truth, said, average="macro"),
        "iou": sk.jaccard_score(truth, said, average="macro"),
        "auc": np.mean([sk.roc_auc_score(truth == c, p[:, c]) for c in present]),
        "average_precision": np.mean([sk.average_precision_score(truth == c, p[:, c]) for c in present]),
        "top5": sk.top_k_accuracy_score(truth, logits, k=5, labels=every),
        "perplexity": np.exp(sk.log_loss(truth, p, labels=every)),
    }


def test_classes_with_ties_ignored_labels_and_a_class_that_never_occurs(ramet):
    rng = np.random.default_rng(0)
    inputs = rng.integers(3, size=(203, 3)).astype(np.float32)
    truth = np.where(rng.random(203) < 0.6, inputs.sum(1), rng.integers(7, size=203)).astype(np.int64)
    truth[truth == 4] = 7
    truth[::9] = -100
    loss = {"type": "cross_entropy", "label_smoothing": 0.1}
    logits = train_on(ramet, [linear(8)], inputs, truth, OF_CLASSES, loss=loss)
    kept = truth >= 0
    assert_scores(ramet, classes_by_sklearn(truth[kept], logits[kept]))


def test_all_classes_match_the_plain_calls_and_reach_training_lines_and_tensorboard(ramet, tmp_path):
    inputs, truth = normal(96, 4), np.arange(96) % 7
    train = {"batch_size": 96, "steps": 1, "accumulation_steps": 2, "devices": "cpu:0,cpu:1"}
    logits = train_on(ramet, [linear(7)], inputs, truth, OF_CLASSES, optimizer={"lr": 0}, train=train)
    expected = classes_by_sklearn(truth, logits) | {
        "auc": sk.roc_auc_score(truth, softmax(logits), multi_class="ovr"),
        "average_precision": sk.average_precision_score(truth, softmax(logits)),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, logits.argmax(1)),
    }
    assert_scores(ramet, expected)
    (line,) = metrics(tmp_path / "run", "train")
    for name in set(OF_CLASSES) - {"auc", "average_precision"}:
        assert line[name] == pytest.approx(expected[name], rel=1e-9)
    board = EventAccumulator(str(tmp_path / "run")).Reload()
    assert board.Scalars("auc/validation")[-1].value == pytest.approx(expected["auc"])


@pytest.mark.parametrize("outputs", [1, 2])
def test_two_classes(ramet, outputs):
    inputs = normal(120, 3)
    truth = (inputs[:, 0] + normal(120, seed=1) > 1).astype(np.int64)
    logits = train_on(ramet, [linear(outputs)], inputs, truth, ["auc", "average_precision", "macro_f1"])
    margin = logits[:, -1] - (logits[:, 0] if outputs == 2 else 0)
    expected = {
        "auc": sk.roc_auc_score(truth, margin),
        "average_precision": sk.average_precision_score(truth, margin),
        "macro_f1": sk.f1_score(truth, margin > 0, average="macro"),
    }
    assert_scores(ramet, expected)
    other = ramet.json("eval", "run", '--set=metrics=[{"type": "average_precision", "positive": 0}]')
    assert other["average_precision"] == pytest.approx(sk.average_precision_score(truth == 0, -margin))

    (plot,) = json.loads((ramet.folder / "run" / "plots.json").read_text())["plots"]
    _, curve = plot["curves"]
    assert curve["area"] == pytest.approx(expected["auc"])
    exact = np.round(np.column_stack(sk.roc_curve(truth, margin, drop_intermediate=False)[:2]), 4)
    np.testing.assert_allclose(curve["points"], exact, atol=1e-4)
    ramet("report", "run", "-o", "run.html")
    assert_mentions(
        (ramet.folder / "run.html").read_text(), "ROC", f"area {expected['auc']:.4f}", "Validation auc"
    )


def test_several_answers_of_yes_or_no(ramet):
    inputs = normal(90, 4)
    truth = (inputs[:, :3] + normal(90, 3, seed=1) > 0.5).astype(np.int64)
    logits = train_on(ramet, [linear(3)], inputs, truth, ["macro_f1", "iou", "auc", "average_precision"])
    expected = {
        "accuracy": 1 - sk.hamming_loss(truth, logits > 0),
        "macro_f1": sk.f1_score(truth, logits > 0, average="macro"),
        "iou": sk.jaccard_score(truth, logits > 0, average="macro"),
        "auc": sk.roc_auc_score(truth, logits),
        "average_precision": sk.average_precision_score(truth, logits),
    }
    assert_scores(ramet, expected)


@pytest.mark.parametrize("channels", [1, 3])
def test_masks(ramet, channels):
    inputs = normal(12, 2, 5, 6)
    truth = np.digitize(inputs[:, 0], [0.3] if channels == 1 else [-0.5, 0.5])
    logits = train_on(ramet, [conv2d(channels, 1)], inputs, truth, ["iou"])
    said = logits[:, 0] > 0 if channels == 1 else logits.argmax(1)
    average = "binary" if channels == 1 else "macro"
    assert_scores(ramet, {"iou": sk.jaccard_score(truth.ravel(), said.ravel(), average=average)})


def test_several_values(ramet):
    inputs = normal(77, 3)
    truth = (inputs + normal(77, 3, seed=1) * [0.3, 1, 0]).astype(np.float64)
    truth[:, 2] = 0.25
    said = train_on(ramet, [linear(3)], inputs, truth, ["r2"])
    expected = {
        "mae": sk.mean_absolute_error(truth, said),
        "rmse": np.sqrt(sk.mean_squared_error(truth, said)),
        "r2": sk.r2_score(truth, said),
    }
    assert_scores(ramet, expected)


def test_a_regression_shows_its_error_in_the_targets_unit(ramet, tmp_path):
    size = normal(80).astype(np.float64)
    price = 1e9 + 40 * size + 9 * normal(80, seed=1).astype(np.float64)
    (tmp_path / "t.csv").write_text(
        "size,<price>\n" + "".join(f"{a},{b}\n" for a, b in zip(size, price, strict=True))
    )
    config = {
        "model": {"type": "sequential", "layers": [linear(1)]},
        "data": {"type": "csv", "train": "t.csv", "validation": "t.csv", "target": "<price>"},
        "metrics": ["r2"],
        "optimizer": {"lr": 0.1},
        "train": {"epochs": 9, "precision": "fp64", "log_every": 3},
        "output": "run",
    }
    (tmp_path / "net.json").write_text(json.dumps(config))
    progress = ramet("train", "net.json").stderr
    ramet("predict", "run", "t.csv", "-o", "p.csv")
    said = np.loadtxt(tmp_path / "p.csv", delimiter=",", skiprows=1)[:, 1]
    scores = metrics(tmp_path / "run", "validation")[-1]
    assert scores["r2"] == pytest.approx(sk.r2_score(price, said), rel=1e-6)
    assert scores["mae"] == pytest.approx(sk.mean_absolute_error(price, said), rel=1e-6)
    assert f"mae {scores['mae']:.4f}" in progress
    line = metrics(tmp_path / "run", "train")[-1]
    assert line["rmse"] == pytest.approx(np.sqrt(line["loss"]) * price.std(), rel=1e-2)

    (plot,) = json.loads((tmp_path / "run" / "plots.json").read_text())["plots"]
    np.testing.assert_allclose([plot["true"], plot["predicted"]], [price, said], rtol=0, atol=1e-4)
    ramet("report", "run", "-o", "run.html")
    page = (tmp_path / "run.html").read_text()
    assert page.count('r="2.5"') == 80
    assert "true &#60;price&#62;" in page


def test_a_language_model_has_them_through_its_joined_head(ramet, tmp_path):
    model = hf.save_model(tmp_path / "base", "gpt2")
    hf.write_tuning_config(tmp_path, metrics=["perplexity", "top5"], monitor="perplexity")
    assert ramet.json("check", "net.json")["config"]["task"] == {"type": "causal_lm"}
    ramet("train", "net.json")
    logits = hf.logits(model).detach().flatten(0, 1).numpy()
    truth = np.load(tmp_path / "y.npy").ravel()
    scores = ramet.json("eval", "run")
    assert scores["perplexity"] == pytest.approx(np.exp(hf.loss(model).item()), rel=1e-4)
    assert scores["top5"] == sk.top_k_accuracy_score(truth, logits, k=5, labels=range(logits.shape[1]))


@needs_simulator
def test_a_gpu_gives_the_same_with_its_graph(ramet, tmp_path):
    write_config(
        tmp_path,
        [linear(7)],
        normal(64, 4),
        np.arange(64) % 7,
        data={"validation": 0.25},
        metrics=OF_CLASSES,
        train={"steps": 6},
    )
    ramet("train", "net.json", "--devices=cpu")
    done = ramet("train", "net.json", "--devices=cuda:0", "--output=gpu", env=simulated(devices=1))
    assert "without a CUDA graph" not in done.stderr
    for split in ("train", "validation"):
        assert metrics(tmp_path / "gpu", split)[-1] == pytest.approx(
            metrics(tmp_path / "run", split)[-1], rel=1e-4
        )


def write_imbalanced(folder, **sections):
    inputs = normal(600, 4)
    truth = (inputs[:, 0] > 1.7).astype(np.int64)
    write_config(
        folder,
        [linear(8), layer("tanh"), linear(2)],
        inputs,
        truth,
        data={"validation": 0.3},
        optimizer={"lr": 0.002},
        train={"batch_size": 32, "steps": 1400, "log_every": 33},
        **sections,
    )


def test_monitor_keeps_a_run_going_while_the_accuracy_stands_still(ramet, tmp_path):
    write_imbalanced(tmp_path, early_stopping={"patience": 3})
    assert ramet.json("train", "net.json")["stopped_early"]
    assert ramet.json("eval", "run")["classes"][1]["recall"] == 0
    done = ramet("train", "net.json", "--resume", "--set=monitor=loss")
    assert "monitor" in done.stderr
    assert ramet.json("eval", "run", "--best")["classes"][1]["recall"] > 0.6


@pytest.mark.parametrize(("name", "pick"), [("average_precision", max), ("perplexity", min)])
def test_monitor_picks_the_best_and_a_resume_changes_nothing(ramet, tmp_path, name, pick):
    write_imbalanced(tmp_path, monitor=name, metrics=["macro_f1"])
    ramet("train", "net.json", "--set=optimizer.lr=0.3")
    lines = metrics(tmp_path / "run", "validation")
    top = pick(line[name] for line in lines)
    best = min((line for line in lines if line[name] == top), key=lambda line: line["loss"])
    assert best["step"] != 1400
    assert ramet.json("eval", "run", "--best")["step"] == best["step"]
    ramet("report", "run", "-o", "run.html")
    assert f"{name} {top:.4f} at {best['step']:,}" in (tmp_path / "run.html").read_text()

    for stop in ["--stop-after=50", "--stop-after=1400"]:
        ramet("train", "net.json", "--set=optimizer.lr=0.3", "--output=parts", "--resume", stop)
    assert (tmp_path / "parts/metrics.jsonl").read_text() == (tmp_path / "run/metrics.jsonl").read_text()
    assert (
        last(tmp_path / "parts", "state.json").read_text() == last(tmp_path / "run", "state.json").read_text()
    )


def test_a_finished_run_takes_a_new_monitor(ramet, tmp_path):
    write_imbalanced(tmp_path, checkpoint={"every_steps": 14, "keep": 1000})
    ramet("train", "net.json", "--set=optimizer.lr=0.3", "--set=train.steps=280")
    ramet(
        "train",
        "net.json",
        "--set=optimizer.lr=0.3",
        "--set=train.steps=280",
        "--set=monitor=loss",
        "--resume",
    )
    lowest = min(metrics(tmp_path / "run", "validation"), key=lambda line: line["loss"])
    assert ramet.json("eval", "run", "--best")["step"] == lowest["step"]


def test_a_metric_that_the_data_does_not_define_is_null_and_named(ramet, tmp_path):
    np.save(tmp_path / "vx.npy", normal(9, 6, seed=3))
    np.save(tmp_path / "vy.npy", np.zeros(9, np.int64))
    write_config(tmp_path, data=VALIDATION, monitor="auc", early_stopping={"patience": 1})
    assert ramet("train", "net.json", "--stop-after=8").stderr.count("does not define auc") == 1
    assert ramet.json("train", "net.json", "--resume")["step"] == 20
    assert ramet.json("eval", "run")["auc"] is None
    ramet("report", "run", "-o", "run.html")


@pytest.mark.parametrize(
    ("setting", "fragments"),
    [
        ('metrics=["aucc"]', ['did you mean "auc"']),
        ('metrics=["r2"]', ["metrics[0]", "predicts numbers", "predicts classes"]),
        ('metrics=["auc", "auc"]', ["listed twice"]),
        ('metrics=[{"type": "auc", "positive": "cat"}]', ['no class "cat"']),
        ("monitor=los", ['did you mean "loss"']),
        ("monitor=mae", ["monitor", "predicts numbers"]),
        ('task={"type": "causal_lm"}', ["task", "tokens"]),
    ],
)
def test_what_does_not_fit_is_refused(ramet, tmp_path, setting, fragments):
    write_config(tmp_path, data={"validation": 0.2})
    assert_mentions(ramet("check", "net.json", "--set", setting, status=2).stderr, *fragments)


def test_a_monitor_that_no_checkpoint_has_keeps_the_best_one(ramet, tmp_path):
    write_imbalanced(tmp_path, checkpoint={"keep": 1}, monitor="loss")
    common = ["train", "net.json", "--set=optimizer.lr=0.3", "--set=train.steps=280", "--resume"]
    best = ramet.json(*common)["metrics"]["best"]["step"]
    assert best != 280
    assert f"step {best} stays the best" in ramet(*common, "--set=monitor=auc").stderr
    assert ramet.json("eval", "run", "--best")["step"] == best


def test_scores_of_another_positive_class_do_not_compete(ramet, tmp_path):
    write_imbalanced(tmp_path, monitor="average_precision")
    # Under labels that cannot be learnt, each class scores about its share.
    np.save(tmp_path / "y.npy", (np.arange(600) % 10 == 0).astype(np.int64))
    common = ["train", "net.json", "--resume"]
    ramet(*common, "--stop-after=140", '--set=metrics=[{"type": "average_precision", "positive": 0}]')
    ramet(*common, "--stop-after=168")
    lines = metrics(tmp_path / "run", "validation")
    assert lines[-1]["average_precision"] < lines[-3]["average_precision"]
    assert ramet.json("eval", "run", "--best")["step"] > 140
    assert "average_precision" not in ramet.json("eval", "run", '--set=metrics=["auc"]')


def test_a_positive_class_that_is_the_commoner_by_default_is_named(ramet, tmp_path):
    targets = (np.arange(50) % 7 > 0).astype(np.int64)
    write_config(
        tmp_path, [linear(2)], targets=targets, data={"validation": 0.5}, metrics=["average_precision"]
    )
    assert 'scores the class "1"' in ramet("train", "net.json").stderr


def test_a_new_metric_joins_the_first_line_that_it_covers_whole(ramet, tmp_path):
    write_config(tmp_path, train={"log_every": 10})
    ramet("train", "net.json", "--stop-after=7")
    ramet("train", "net.json", "--resume", '--set=metrics=["perplexity"]')
    first, second = metrics(tmp_path / "run", "train")
    assert "perplexity" not in first
    assert second["perplexity"] == pytest.approx(np.exp(second["loss"]), rel=1e-5)


def test_damaged_plots_are_left_out_of_the_report(ramet, tmp_path):
    write_config(tmp_path, data={"validation": 0.2})
    ramet("train", "net.json")
    (tmp_path / "run" / "plots.json").write_text("")
    assert "plots.json" in ramet("report", "run", "-o", "run.html").stderr
