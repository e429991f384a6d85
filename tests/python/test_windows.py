"""`data.window`: time series in a table. The expected windows are cut here, with NumPy."""

import csv
import io
import json
from datetime import date, timedelta

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from onnx_judge import checked_session, ports
from runs import ROOT, assert_mentions, last, layer, linear

HEADER = ("date", "store", "price", "sales")


def day(number: int) -> str:
    return str(date(2024, 1, 1) + timedelta(number))


def store(name: str, days, seed: int = 0) -> list[list]:
    """Sales follow the week and the price of three days before."""
    rng = np.random.default_rng(seed)
    price = rng.uniform(1, 3, max(days) + 4).round(2)
    level = 50 + 10 * np.sin(2 * np.pi * np.arange(len(price)) / 7 + seed) - 2 * np.roll(price, 3)
    sales = (level + rng.normal(0, 0.5, len(price))).round(2)
    return [[day(i), name, price[i], sales[i]] for i in days]


def write(file, rows, header=HEADER) -> None:
    file.write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))


def configure(folder, rows, window=None, outputs=1, **data) -> None:
    write(folder / "sales.csv", rows)
    window = {"length": 4, "time": "date", "series": "store"} | (window or {})
    section = {"type": "csv", "train": "sales.csv", "target": "sales", "validation": 0.25, "split": "time"}
    config = {
        "model": {"type": "sequential", "layers": [layer("flatten"), linear(outputs)]},
        "data": section | {"window": window} | data,
        "train": {"batch_size": 8, "steps": 6},
        "output": "run",
    }
    (folder / "net.json").write_text(json.dumps(config))


def numbers(rows) -> np.ndarray:
    return np.array([row[2:] for row in rows], float)


def cut(values: np.ndarray, length: int) -> np.ndarray:
    return sliding_window_view(values, length, axis=0).swapaxes(1, -1)


def samples(ramet, *options) -> tuple[dict, np.ndarray, np.ndarray]:
    report = ramet.json("check", "net.json", "--samples", 1000, *options)
    inputs = np.array([sample["inputs"] for sample in report["samples"]]).reshape(
        -1, *report["input_shape"][1:]
    )
    return report, inputs, np.array([sample["targets"] for sample in report["samples"]])


def predictions(ramet, *arguments) -> list[dict]:
    return list(csv.DictReader(io.StringIO(ramet("predict", "run", *arguments).stdout)))


def close(actual, expected) -> None:
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("ahead", "steps", "stride"), [(1, 1, 1), (3, 2, 2), (0, 1, 1)])
def test_windows_scaling_and_the_split(ramet, tmp_path, ahead, steps, stride):
    stores = [store("a", range(40)), store("b", range(40), seed=1)]
    shuffled = np.random.default_rng(0).permutation(80)
    rows = [(stores[0] + stores[1])[i] for i in shuffled]
    configure(tmp_path, rows, {"ahead": ahead, "steps": steps, "stride": stride}, outputs=steps)
    report, inputs, targets = samples(ramet)

    ends = np.arange(3, 40 - ahead - steps + 1, stride)
    held = ends[-report["validation_samples"] // 2 :]
    assert abs(len(held) - len(ends) / 4) <= 0.5
    reach = ahead + steps - 1
    trained = ends[(ends < held[0]) & (ends + reach <= held[0])]
    assert trained[-1] + reach < held[0] + ahead
    values = np.stack([numbers(each) for each in stores])
    seen = values[:, : trained[-1] + reach + 1].reshape(-1, 2)
    scaled = (values - seen.mean(0)) / seen.std(0)
    features = 2 if ahead else 1
    close(inputs, np.concatenate([cut(each, 4)[trained - 3, :, :features] for each in scaled]))
    close(targets, np.concatenate([cut(each[:, 1], steps)[trained + ahead] for each in scaled]))
    assert report["warnings"] == []
    if ahead:
        errors = np.stack([cut(each[:, 1], steps)[held + ahead] - each[held, 1:] for each in values])
        close([report["naive_mae"], report["naive_rmse"]], [abs(errors).mean(), np.sqrt((errors**2).mean())])
    else:
        assert "naive_mae" not in report


def test_gaps_short_series_and_missing_targets(ramet, tmp_path):
    days = [*range(8), *range(10, 20)]
    rows = store("a", days)
    rows[14][3] = "NA"
    configure(tmp_path, rows + store("b", range(4)), validation=None)
    assert_mentions(ramet("check", "net.json", status=2).stderr, "line 16", "skip_unlabeled")

    report, inputs, targets = samples(ramet, "--set", "data.skip_unlabeled=true")
    rows[14][3] = np.nan
    values = numbers(rows)
    scaled = np.nan_to_num((values - np.nanmean(values, 0)) / np.nanstd(values, 0))
    starts = np.array([0, 1, 2, 3, 8, 9, 11, 12, 13])
    close(inputs, cut(scaled, 4)[starts])
    close(targets[:, 0], scaled[starts + 4, 1])
    assert_mentions(
        "\n".join(report["warnings"]),
        "1 gap, first at line 10, which follows line 9 after 3 days where a step is 1 day",
        'left out the series "b", too short for the 5 rows',
        "left out 1 window without a target",
    )
    ignoring = ramet.json(
        "check", "net.json", "--set", "data.skip_unlabeled=true", "--set", "data.window.gaps=ignore"
    )
    assert ignoring["train_samples"] == 13


@pytest.mark.parametrize(
    "times",
    [
        [f"{2020 + i // 12}-{i % 12 + 1:02}" for i in range(30)],
        [day(20 + i).replace("-", "") for i in range(30)],
        [round(i / 10, 1) for i in range(30)],
    ],
    ids=["months", "digits", "tenths"],
)
def test_even_steps_are_no_gaps(ramet, tmp_path, times):
    configure(
        tmp_path,
        [[time, *row[1:]] for time, row in zip(times, store("a", range(30)), strict=True)],
        validation=None,
    )
    report = ramet.json("check", "net.json")
    assert (report["train_samples"], report["warnings"]) == (26, [])


def test_a_blank_line_in_a_lone_column_is_a_step(ramet, tmp_path):
    configure(tmp_path, [], {"length": 2, "time": None, "series": None}, validation=None, skip_unlabeled=True)
    (tmp_path / "sales.csv").write_text("sales\n1.5\n2.5\n3.5\n\n5.5\n6.5\n\n")
    _, inputs, targets = samples(ramet)
    values = np.array([1.5, 2.5, 3.5, np.nan, 5.5, 6.5])
    scaled = np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values))
    close(inputs[..., 0], cut(scaled, 2)[[0, 2, 3]])
    close(targets[:, 0], scaled[[2, 4, 5]])


@pytest.mark.parametrize(
    ("setting", "fragments"),
    [
        ("data.split=random", ["windows overlap", 'set data.split to "time"']),
        ("data.split=stratified", ["windows overlap"]),
        ("data.split_column=price", ["data.window.time"]),
        ("data.window.series=null", ["line 32", "also the time of line 2", "data.window.series"]),
        ("data.window.length=30", ["takes 31 rows, but the longest series has 30"]),
        ("data.window.time=sales", ["that column is the target"]),
        ("data.window.ahead=0", ["both the target and a feature"]),
        ("data.window.ahead=24", ["no window is left to train on"]),
    ],
)
def test_refusals(ramet, tmp_path, setting, fragments):
    configure(tmp_path, store("a", range(30)) + store("b", range(30)), features=["price", "sales"])
    assert_mentions(ramet("check", "net.json", "--set", setting, status=2).stderr, *fragments)


def test_groups_and_folds(ramet, tmp_path):
    stores = [store(name, range(20), seed) for seed, name in enumerate("abcd")]
    configure(tmp_path, [row for each in stores for row in each], split="group")
    report, _, targets = samples(ramet)
    scale = report["preprocessing"]["target"]
    trained = (targets * scale["std"] + scale["mean"]).reshape(-1, 16)
    whole = [any(np.allclose(numbers(each)[4:, 1], found) for found in trained) for each in stores]
    assert (sum(whole), len(trained), report["validation_samples"]) == (3, 3, 16)

    by_time = ["--set", "data.split=time", "--set", "data.validation=0.333"]
    folds = [ramet.json("check", "net.json", *by_time, "--set", f"data.fold={fold}") for fold in (1, 2, 3)]
    assert [(each["train_samples"], each["validation_samples"]) for each in folds] == [
        (16, 16),
        (32, 16),
        (48, 16),
    ]
    ramet(
        "sweep",
        "net.json",
        *by_time[:2],
        "--vary",
        "data.window.length=2,3",
        "--folds",
        2,
        "--output",
        "sweep",
    )


def test_the_same_bits_after_a_stop_on_two_devices_and_from_a_reversed_file(ramet, tmp_path):
    rows = store("a", range(40)) + store("b", range(40), seed=1)
    configure(tmp_path, rows)
    parts = ["--set", "train.virtual_replicas=2"]
    ramet("train", "net.json", *parts, "-o", "whole")
    ramet("train", "net.json", *parts, "--stop-after", 3)
    refusal = ramet("train", "net.json", *parts, "--resume", "--set", "data.window.ahead=2", status=2)
    assert "data.window.ahead was 1" in refusal.stderr
    write(tmp_path / "sales.csv", rows[::-1])
    ramet("train", "net.json", *parts, "--resume", "--devices", "cpu:0,cpu:1")
    assert last(tmp_path / "run").read_bytes() == last(tmp_path / "whole").read_bytes()
    assert json.loads(last(tmp_path / "run", "state.json").read_text())["format_version"] == 2


def test_evaluation_and_warm_starts_know_what_was_trained_on(ramet, tmp_path):
    rows = store("a", range(80))
    configure(tmp_path, rows[:60])
    ramet("train", "net.json")
    own = ramet.json("eval", "run")

    write(tmp_path / "later.csv", rows[42:60])
    later = ramet("eval", "run", "later.csv", "--json")
    assert "no later" not in later.stderr and "trained on" not in later.stderr
    assert json.loads(later.stdout)["mae"] == own["mae"]
    assert_mentions(
        ramet("eval", "run", "sales.csv").stderr,
        "42 of the 56 validation windows have a target that is no later",
        "42 of the 56 validation samples were trained on",
    )
    assert (
        "trained on windows of 4 rows"
        in ramet("eval", "run", "--set", "data.window.ahead=2", status=2).stderr
    )
    write(tmp_path / "weekly.csv", rows[::7])
    assert "after 7 days where a step is 1 day" in ramet("eval", "run", "weekly.csv", status=2).stderr

    warm = ["check", "net.json", "--set", "init.weights=run"]
    earlier = ramet(*warm, "--set", "data.validation=0.5", "--set", "data.window.ahead=2").stderr
    assert_mentions(
        earlier,
        "14 of the 28 validation samples were trained on before",
        "14 of the 28 validation windows have a target that is no later",
        "with the target 1 ahead",
    )
    assert "is now the target" in ramet(*warm, "--set", "data.window.ahead=0", status=2).stderr

    write(tmp_path / "sales.csv", rows)
    grown = ramet.json("eval", "run")
    assert (grown["samples"], grown["mae"]) == (14, own["mae"])
    assert ramet.json(*warm)["warnings"] == []


def test_predictions_and_exports(ramet, tmp_path):
    stores = [store("a", range(30)), store("b", range(30), seed=1)]
    configure(tmp_path, stores[0] + stores[1], {"ahead": 2, "steps": 2, "stride": 3}, outputs=2)
    ramet("train", "net.json")
    new = [store("a", range(40, 46), seed=2), store("b", range(41, 46), seed=3)]
    rows = [*new[1][::-1], ["", "", "", ""], *new[0], [day(46), "a", 2, ""], *store("c", range(2))]
    write(tmp_path / "new.csv", rows)

    table = predictions(ramet, "new.csv", "--keep", "price")
    assert list(table[0]) == ["last_row", "store", "date", "price", "sales+2", "sales+3"]
    assert [int(line["last_row"]) for line in table] == [10, 11, 12, 2, 1]
    for line in table:
        assert [line["date"], line["store"], float(line["price"])] == rows[int(line["last_row"]) - 1][:3]
    done = ramet("predict", "run", "new.csv", "--set", "data.window.predict=last")
    assert [line.split(",")[0] for line in done.stdout.split()] == ["last_row", "12", "1"]
    assert_mentions(done.stderr, "1 row after the last known target", 'from the last row of the series "c"')

    forecast = np.array([[line["sales+2"], line["sales+3"]] for line in table], float)
    windows = np.concatenate([cut(numbers(each), 4) for each in new])
    ramet("export", "run", "--format", "onnx", "-o", "plain.onnx")
    plain = checked_session(tmp_path / "plain.onnx")
    assert ports(plain.get_inputs()) == {"input": ["batch", 4, 2]}
    fitted = json.loads(plain.get_modelmeta().custom_metadata_map["preprocessing"])
    mean, std = (np.array([feature[key] for feature in fitted["features"]]) for key in ("mean", "std"))
    close(
        plain.run(None, {"input": ((windows - mean) / std).astype(np.float32)})[0] * std[1] + mean[1],
        forecast,
    )

    ramet("export", "run", "--format", "onnx", "--raw", "-o", "raw.onnx")
    cells = windows.astype(str).astype(object)
    cells[1, 2, 0] = "cheap"
    forecast[1] = np.nan
    raw = checked_session(tmp_path / "raw.onnx")
    close(raw.run(None, {"price": cells[..., 0].copy(), "sales": cells[..., 1].copy()})[0], forecast)


def test_classes_ahead(ramet, tmp_path):
    rows = [[*row[:3], "high" if row[3] > 46 else "low"] for row in store("a", range(44))]
    configure(tmp_path, rows, outputs=2)
    ramet("train", "net.json")
    labels = np.array([row[3] for row in rows])
    close(ramet.json("eval", "run")["naive_accuracy"], (labels[-10:] == labels[-11:-1]).mean())
    assert list(predictions(ramet, "sales.csv")[0])[:4] == ["last_row", "store", "date", "label"]
    assert "holds classes" in ramet("check", "net.json", "--set", "data.window.steps=2", status=2).stderr


@pytest.mark.parametrize("source", ["docs", "init"])
def test_a_forecast_beats_the_naive_one(ramet, tmp_path, source):
    write(tmp_path / "sales.csv", sorted(store("north", range(200)) + store("south", range(200), seed=1)))
    if source == "docs":
        config = (ROOT / "docs/time-series.md").read_text().split("```json")[1].split("```")[0]
    else:
        config = ramet("init", "series", "--data", "sales.csv", "--set", "train.epochs=10").stdout
        assert json.loads(config)["data"]["window"] == {"length": 24, "time": "date", "series": "store"}
    (tmp_path / "sales.json").write_text(config)
    assert "Repeating the last known target would score mae" in ramet("train", "sales.json").stderr
    scores = ramet.json("eval", "runs/sales")
    assert scores["mae"] < scores["naive_mae"] / 3


def test_a_grown_file_still_has_all_the_held_out_windows(ramet, tmp_path):
    rows = store("a", range(66))
    configure(tmp_path, rows[:60], {"steps": 3}, outputs=3)
    ramet("train", "net.json")
    own = ramet.json("eval", "run")
    write(tmp_path / "sales.csv", rows)
    grown = ramet.json("eval", "run")
    assert (grown["samples"], grown["mae"]) == (own["samples"], own["mae"])


def test_totals_above_an_empty_row_are_no_step(ramet, tmp_path):
    rows = [*store("a", range(20)), ["Total", "", 40, 1000], ["", "", "", ""]]
    configure(tmp_path, rows, {"time": None, "series": None}, validation=None, ignore=["date", "store"])
    assert ramet.json("check", "net.json")["train_samples"] == 16
    ramet("train", "net.json")
    assert predictions(ramet, "sales.csv")[-1]["last_row"] == "20"


@pytest.mark.parametrize("direction", [1, -1])
def test_times_of_day_may_not_pass_midnight(ramet, tmp_path, direction):
    rows = [[f"{(12 + i) % 24:02}:00", *row[1:]] for i, row in enumerate(store("a", range(24)))]
    configure(tmp_path, rows[::direction], validation=None)
    assert_mentions(ramet("check", "net.json", status=2).stderr, "line 14", "another day than line 13")
    write(tmp_path / "sales.csv", sorted(rows)[::direction])
    assert ramet.json("check", "net.json")["train_samples"] == 20


def test_later_files_with_other_steps(ramet, tmp_path):
    rows = store("a", range(60))
    configure(tmp_path, rows, {"gaps": "ignore"})
    ramet("train", "net.json")
    assert "warning" not in ramet("predict", "run", "sales.csv").stderr
    write(tmp_path / "new.csv", rows[::7])
    assert "a step is usually 7 days, but was 1 day in training" in ramet("predict", "run", "new.csv").stderr

    write(tmp_path / "new.csv", rows[:-3] + rows[-2:])
    only_last = ["--set", "data.window.gaps=split", "--set", "data.window.predict=last"]
    refusal = ramet("predict", "run", "new.csv", *only_last, status=2).stderr
    assert "after the last gap of a series has 2" in refusal


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("country", ["fr"], {"time": "Year"}),
        ("country", ["fr", "de"], {"time": "Year", "series": "country"}),
        ("month", range(1, 13), {}),
    ],
)
def test_init_orders_by_years(ramet, tmp_path, column, values, expected):
    rows = [[2020 - i, value, 100.5 - i] for i in range(30) for value in values]
    write(tmp_path / "gdp.csv", rows, ("Year", column, "gdp"))
    config = json.loads(ramet("init", "series", "--data", "gdp.csv", "--target", "gdp").stdout)
    assert {key: name for key, name in config["data"]["window"].items() if key != "length"} == expected


def test_init_names_the_cause_of_repeated_times(ramet, tmp_path):
    init = ["init", "series", "--data", "sales.csv", "--target", "sales"]
    rows = store("a", range(60)) + store("b", range(60))
    write(tmp_path / "sales.csv", [*rows, rows[-1]])
    assert_mentions(ramet(*init, status=2).stderr, "line 122", "also the time of line 121", 'series "b"')

    hours = [[day(i // 24), f"{i % 24:02}:00", i + 0.5] for i in range(240)]
    write(tmp_path / "sales.csv", hours, ("date", "at", "sales"))
    assert '"date" and "at" each seem to hold a part of the time' in ramet(*init, status=2).stderr
    ramet(*init, "--set", "data.window.series=at")

    local = [[f"{each} {hour}", "dry", sales] for each, hour, sales in hours]
    write(tmp_path / "sales.csv", [*local[:3], [local[2][0], "wet", 1], *local[3:]], ("at", "sky", "sales"))
    assert_mentions(ramet(*init, status=2).stderr, "also the time of line 4", "If the clocks went back")
