"""`ramet sweep`: its trials are those of `ramet train`, however they are spread, stopped or added to."""

import json
import signal
import statistics
from contextlib import contextmanager

import numpy as np
import pytest

from conftest import needs_simulator, simulated
from live_runs import running, wait_until
from pages import Page
from runs import assert_mentions, layer, linear, normal
from user_data import weights, write_net

RATES = ("--vary", "optimizer.lr=0.001,0.1")
TABLE = {"type": "csv", "train": "t.csv", "target": "y", "validation": 0.25, "split": "stratified"}
LAYERS = [linear(8), layer("tanh"), layer("dropout", p=0.1), linear(2)]


def write_table(file, count=60) -> None:
    rows = [f"{p:.3f},{q:.3f},{'ab'[int(p + q > 0)]}" for p, q in normal(count, 2)]
    file.write_text("\n".join(["p,q,y", *rows]))


@pytest.fixture(autouse=True)
def net(tmp_path):
    write_table(tmp_path / "t.csv")
    write_net(tmp_path, TABLE, LAYERS, monitor="loss")


def sweep(ramet, *options, output="s"):
    return ramet.json("sweep", "net.json", "-o", output, *options)


def refused(ramet, *options) -> str:
    return ramet("sweep", "net.json", "-o", "s", *options, status=2).stderr


def scores(results) -> dict:
    return {trial["name"]: (trial["values"], trial.get("metrics")) for trial in results["trials"]}


def test_each_trial_of_a_grid_is_that_training_and_the_best_config_trains_it_again(ramet, tmp_path):
    results = sweep(ramet, *RATES, "--vary", 'model.layers.1={"type": "relu"},{"type": "tanh"}')
    assert len({json.dumps(trial["values"]) for trial in results["trials"]}) == 4
    losses = []
    for trial in results["trials"]:
        settings = [f"--set={key}={json.dumps(value)}" for key, value in trial["values"].items()]
        alone = ramet.json("train", "net.json", "-o", trial["name"], *settings)
        assert weights(tmp_path / trial["name"]) == weights(tmp_path / trial["runs"][0]["path"])
        losses.append(alone["metrics"]["validation"]["loss"])
    assert [trial["score"] for trial in results["trials"]] == losses == sorted(losses)
    assert json.loads((tmp_path / "s/results.json").read_text()) == results

    ramet("train", results["best_config"], "-o", "again")
    assert weights(tmp_path / "again") == weights(tmp_path / results["best"]["name"])
    ranking, runs = Page(tmp_path / results["report"]).tables("summary")
    names = [trial["name"] for trial in results["trials"]]
    assert [row[1] for row in ranking[1:]] == [row[0] for row in runs[1:]] == names


def test_folds_give_a_mean_and_a_spread_on_any_devices(ramet, tmp_path):
    options = [*RATES, "--folds", 3, "--set", "monitor=accuracy", "--set", "checkpoint.use=best"]
    results = sweep(ramet, *options, "--devices", "cpu:0-2")
    assert scores(sweep(ramet, *options, output="one")) == scores(results)
    best = results["best"]
    folds = [ramet.json("eval", run["path"])["accuracy"] for run in best["runs"]]
    assert (best["score"], best["std"]) == pytest.approx((statistics.mean(folds), statistics.stdev(folds)))
    assert best["score"] > results["trials"][1]["score"]
    assert best["metrics"]["samples"] == 60
    data = json.loads((tmp_path / "s/best.json").read_text())["data"]
    assert (data["validation"], "fold" in data) == (0.25, False)
    assert (
        f"{best['score']:.4f} ± {best['std']:.4f}" in ramet("sweep", "net.json", "-o", "s", *options).stdout
    )


@needs_simulator
def test_trials_spread_over_gpus_of_one_kind(ramet, tmp_path):
    done = ramet("sweep", "net.json", "-o", "s", *RATES, "--set", "train.steps=2", env=simulated(devices=2))
    assert_mentions(done.stderr, "on cuda:0: loss", "on cuda:1: loss")
    mixed = ramet("sweep", "net.json", "-o", "t", *RATES, "--devices=cpu,cuda:0", env=simulated(), status=2)
    assert_mentions(mixed.stderr, "different kinds")


def test_a_random_search_repeats_and_grows(ramet):
    search = ["--vary", "optimizer.lr=log:1e-6..1", "--vary", "train.steps=0..2", "--devices", "cpu:0,cpu:1"]
    first = scores(sweep(ramet, *search, "--trials", 3))
    done = ramet("sweep", "net.json", "-o", "s", *search, "--trials", 12, "--json")
    assert_mentions(done.stderr, "3 of 12 runs had finished before")
    more = scores(json.loads(done.stdout))
    assert first.items() <= more.items()
    rates = [values["optimizer.lr"] for values, _ in more.values()]
    assert 1e-6 <= min(rates) < 1e-4 < 1e-2 < max(rates) <= 1
    assert {values["train.steps"] for values, _ in more.values()} == {0, 1, 2}
    assert_mentions(refused(ramet, *search, "--trials", 12, "--seed", 1), "trial-001 had optimizer.lr=")


def test_a_trial_that_diverges_ends_no_other(ramet, tmp_path):
    np.save(tmp_path / "x.npy", normal(40, 3))
    np.save(tmp_path / "y.npy", normal(40, 1, seed=1))
    data = {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}}
    write_net(tmp_path, data, [linear(1)], optimizer={"type": "sgd"})
    good, bad = sweep(ramet, "--vary", "optimizer.lr=1e9,0.01", "--folds", 2)["trials"]
    assert (good["rank"], good["values"], bad["status"]) == (1, {"optimizer.lr": 0.01}, "failed")
    assert_mentions(bad["error"], "fold 1: the", "is not finite")
    done = ramet("sweep", "net.json", "-o", "t", "--vary", "optimizer.lr=1e9", "--folds", 2, status=1)
    assert_mentions(done.stderr, "every trial failed")
    assert not (tmp_path / "t/best.json").exists()


@contextmanager
def in_second_trial(ramet):
    with running(ramet, "sweep", "net.json", "-o", "s", *LONG) as process:
        wait_until((ramet.folder / "s/trial-002/checkpoints/last").exists, process)
        yield process


LONG = (
    "--vary",
    "train.steps=1,3000,2",
    "--set",
    "checkpoint.every_steps=300",
    "--set",
    "train.eval_every=1000",
)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_sweep_that_was_cut_short_goes_on(ramet, tmp_path, number, status):
    with in_second_trial(ramet) as process:
        process.send_signal(number)
        assert process.wait() == status
    assert not (tmp_path / "s/best.json").exists()
    (tmp_path / "t.csv").rename(tmp_path / "moved.csv")
    moved = [*LONG, "--set", "data.train=moved.csv"]
    assert scores(sweep(ramet, *moved, "--devices", "cpu:0,cpu:1")) == scores(
        sweep(ramet, *moved, output="whole")
    )
    assert weights(tmp_path / "s/trial-002") == weights(tmp_path / "whole/trial-002")
    assert "Resuming from step" in (tmp_path / "s/trial-002/train.log").read_text()
    assert (tmp_path / "s/trial-001/train.log").read_text().count("Finished") == 1


def test_data_that_changes_under_a_sweep_never_counts(ramet, tmp_path):
    with in_second_trial(ramet) as process:
        write_table(tmp_path / "t.csv", 70)
        assert process.wait() == 1
        assert_mentions(process.stderr.read(), "the data changed while the sweep ran, so trial-003")
    write_table(tmp_path / "t.csv")
    assert {trial["metrics"]["samples"] for trial in sweep(ramet, *LONG)["trials"]} == {15}


def test_a_changed_sweep_is_refused(ramet, tmp_path):
    ramet("train", "net.json")
    warm = [*RATES, "--set", "init.weights=run"]
    before = sweep(ramet, *warm)
    assert_mentions(refused(ramet, *warm, "--set", "train.steps=5"), "train.steps was 12, is now 5")
    assert_mentions(refused(ramet, *warm, "--folds", 2), "it had no folds")
    assert_mentions(
        refused(ramet, *warm[2:], "--vary", "optimizer.lr=0.1"), "trial-001 had optimizer.lr=0.001"
    )
    write_table(tmp_path / "t.csv", 61)
    assert_mentions(refused(ramet, *warm), "data.train.samples was 45")
    write_table(tmp_path / "t.csv")
    assert sweep(ramet, *warm, "--resume") == before
    ramet("train", "net.json", "--resume", "--set", "train.steps=13")
    assert_mentions(refused(ramet, *warm), "init.weights holds other weights")


def test_scores_that_do_not_compare_get_a_warning(ramet):
    options = [
        "--vary",
        "seed=0,1",
        "--vary",
        "loss.label_smoothing=0,0.2",
        "--set",
        "loss.type=cross_entropy",
    ]
    done = ramet("sweep", "net.json", "-o", "s", *options)
    assert_mentions(done.stderr, "validate on different samples", "their losses do not compare")


@pytest.mark.parametrize(
    ("options", "fragment"),
    [
        ("", "nothing to compare"),
        ("--vary optimizer.lr", "expected KEY=V1,V2"),
        ("--vary optimizer.lr=1,,2", "a value is empty"),
        ("--vary optimizer.lr=1,1.0", "1.0 is there twice"),
        ("--vary seed=1 --vary seed=2", "the key is there twice"),
        ("--vary freeze=[1,2", "is not closed"),
        ("--vary optimizer.lr=0.1..1", "add --trials N"),
        ("--vary optimizer.lr=log:0..1 --trials 2", "starts above 0"),
        ("--vary optimizer.rl=1,2", 'did you mean "lr"'),
        (
            "--vary optimizer.lr=1,-1",
            "optimizer.lr=-1 cannot train, so none was started:\n--vary optimizer.lr",
        ),
        (
            "--vary model.layers.3.out_features=2,1 --set loss.type=cross_entropy",
            "out_features=1 cannot train",
        ),
        ("--vary data.train=t.csv,../gone.csv", "gone.csv"),
        ("--vary data.validation=0.2,0", "give data.validation, or add --folds K"),
        ("--vary output=a,b", "the sweep sets this key"),
        ("--folds 1", "expected 2 to"),
        ("--folds 61", "61 folds take at least 61 samples"),
    ],
)
def test_nothing_trains_unless_every_trial_can(ramet, tmp_path, options, fragment):
    assert_mentions(refused(ramet, *options.split()), fragment)
    assert not (tmp_path / "s").exists()


def test_no_other_files_are_overwritten(ramet, tmp_path):
    (tmp_path / "s").mkdir()
    (tmp_path / "s/best.json").write_text("mine")
    assert_mentions(refused(ramet, *RATES), "not a sweep's folder")
    assert [file.read_text() for file in (tmp_path / "s").iterdir()] == ["mine"]


def test_losses_of_different_targets_do_not_compare(ramet, tmp_path):
    (tmp_path / "t.csv").write_text("x,a,b\n" + "".join(f"{i},{i / 7},{i * i / 3}\n" for i in range(40)))
    write_net(tmp_path, {"type": "csv", "train": "t.csv", "target": "a", "validation": 0.2}, [linear(1)])
    done = ramet("sweep", "net.json", "--vary", "data.target=a,b", "-o", "targets")
    assert_mentions(done.stderr, "their losses do not compare")
