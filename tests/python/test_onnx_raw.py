"""`export --raw`: ONNX Runtime on a table's own cells, against `predict`."""

import csv
import random
import runpy
import unicodedata
from datetime import datetime, timedelta

import numpy as np
import pytest

from onnx_judge import TOLERANCE, checked_session, ports
from runs import ROOT, assert_mentions, layer, linear
from user_data import predicted_rows, write_net

ROWS = 120
TOWNS = [
    "Zürich",
    "New York",
    "Stoke-on-Trent",
    "A - B",
    "Yes",
    "yes",
    "3",
    "Москва",
    "Straße",
    "St.",
    "a+b",
    "",
]
WORDS = ["good", "bad", "Über", "iPhone", "late", "parcel", "box", "the", "was", "again", "привет"]
PADS = ["", "", " ", "      ", "\t", " \u00a0", "\r\n"]
MISSING = ["", "NA", "nan", "?", "None"]
DATES = [
    "%d/%m/%Y %H:%M",
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%-d/%-m/%Y %-I:%M:%S %p",
    "%a, %d %b %Y %H:%M GMT",
    "%Y%m%d",
]
DATES += [
    "%B %-d, %Y",
    "%d-%b-%y %H:%M",
    "%d%^b%Y",
    "%Y年%-m月%-d日",
    "%Y-%m",
    "%b %Y",
    "%Y/%-m/%-d %-H:%M+00",
]
DATA = {
    "type": "csv",
    "train": "t.csv",
    "dates": ["when", "sent", "clock"],
    "text": "note",
    "word_buckets": 6,
    "missing_indicators": True,
}


def cells_of(rng: random.Random, is_new: bool) -> dict[str, str]:
    """A row of the training file, or one that is spelt in other ways too."""

    def any_of(usual, *others):
        return rng.choice([usual, *others]) if is_new else usual

    x, price, mass = rng.gauss(0, 3), rng.uniform(-3e6, 3e6), rng.uniform(0, 5000)
    time = datetime(1995, 1, 1) + timedelta(seconds=rng.randrange(10**9))
    # The ends of months and of years, in leap years and others, and beside them for a zone.
    edge = datetime(rng.choice([1900, 1999, 2000, 2024, 2100]), rng.choice([1, 3]), 1)
    edge += timedelta(minutes=rng.randrange(-1500, 1500))
    town = rng.choice(TOWNS)
    note = " ".join(rng.choices(WORDS, k=rng.randrange(6)))
    dollars = f"{abs(price):,.2f}"
    row = {
        "x": any_of(str(x), f"{x:+.3e}", f"{x:.0f}.", f"{x:.2f}".replace("-", "\u2212"), ".5", "1e-200"),
        "price ($)": any_of(
            f"${price:,.2f}", f"-${dollars}", f"(${dollars})", f"{dollars} $".replace(",", " ")
        ),
        "mass": any_of(f"{mass:_.1f} kg", f"{mass:.1f}\u00a0kg").replace(".", ",").replace("_", "."),
        "flag": any_of(rng.choice(["1", ""]), "0", "2"),
        "label": any_of(
            town,
            *[
                town.upper().replace("SS", "ss"),
                town.replace("-", ""),
                town.replace(" ", "_"),
                "_".join(town.replace("ß", "ss")),
            ],
            *[
                town.replace(" ", "-"),
                unicodedata.normalize("NFD", town),
                "3.0",
                "new-york.",
                "Łódź",
                "東京",
                "Oslo",
            ],
        ),
        "same": any_of("one", "other"),
        "when": time.strftime(any_of(DATES[0], *DATES)),
        "sent": edge.isoformat() + rng.choice(["+05:30", "-0800", "Z", " +14"]),
        "clock": time.strftime(any_of("%H:%M", "%-I:%M:%S%P")),
        "note": any_of(note, note.upper(), note.title().replace(" ", "!? "), f"“{note}”\u2003unheard\n---"),
    }
    for name in row:
        if rng.random() < 0.08:
            row[name] = rng.choice(MISSING)
        row[name] = any_of("", *PADS) + row[name] + any_of("", *PADS)
    return row | {"kind": "abc"[int(abs(x)) % 3], "big": "ny"[x > 0], "size": str(100 + 3 * x)}


def write(path, rows: list[dict]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(rows)


def trained_session(ramet, target: str, model: dict, data=None, **sections):
    rng = random.Random(0)
    write(ramet.folder / "t.csv", [cells_of(rng, False) for _ in range(ROWS)])
    ignore = [name for name in ["kind", "big", "size"] if name != target]
    data = DATA | {"target": target, "ignore": ignore} | (data or {})
    write_net(ramet.folder, data, [], model=model, optimizer={"lr": 0.01}, **sections)
    ramet("train", "net.json")
    ramet("export", "run", "--format", "onnx", "--raw", "-o", "model.onnx")
    return checked_session(ramet.folder / "model.onnx")


def answers(session, rows: list[dict]) -> list[np.ndarray]:
    names = [port.name for port in session.get_inputs()]
    return session.run(None, {name: np.array([row[name] for row in rows], object) for name in names})


def mlp(outputs: int) -> dict:
    return {"type": "sequential", "layers": [linear(16), layer("tanh"), linear(outputs)]}


@pytest.mark.parametrize(
    ("target", "model", "data", "sections"),
    [
        ("kind", mlp(3), {}, {}),
        ("big", mlp(1), {}, {"loss": {"type": "bce_with_logits"}}),
        ("size", mlp(1), {"missing_indicators": False}, {}),
        ("kind", {"type": "tabm", "k": 2, "d_block": 16}, {"bins": 12}, {}),
    ],
    ids=["classes", "one logit", "number", "tabm"],
)
def test_raw_rows_give_what_predict_gives(ramet, tmp_path, target, model, data, sections):
    session = trained_session(ramet, target, model, data, **sections)
    rng = random.Random(1)
    rows = [cells_of(rng, True) for _ in range(600)]
    rows.append(dict.fromkeys(rows[0], ""))
    write(tmp_path / "new.csv", rows)
    ours = predicted_rows(ramet, "new.csv")
    assert ports(session.get_inputs()) == {name: ["batch"] for name in list(rows[0])[:-3]}
    for part in [slice(None), slice(0, 1), slice(-1, None)]:
        *labels, numbers = answers(session, rows[part])
        columns = [name for name in ours[0] if name not in ("row", "label")]
        expected = [[float(row[name]) for name in columns] for row in ours[part]]
        np.testing.assert_allclose(numbers.reshape(len(expected), -1), expected, rtol=0, atol=TOLERANCE)
        assert [list(each) for each in labels] == [[row["label"] for row in ours[part]] for _ in labels]
    assert [port.name for port in session.get_outputs()] == (
        ["label_", "probabilities"] if labels else ["size"]
    )


def test_a_cell_that_the_graph_cannot_read_spoils_only_its_row(ramet):
    session = trained_session(ramet, "kind", mlp(3))
    unreadable = {
        "x": ["many", "1,5", "3 kg", "inf", "1e39", "1e999", "\uff11", "1 2", "--1"],
        "price ($)": ["€5", "5%"],
        "mass": ["1.5 kg", "2 g"],
        "label": ["\uff39\uff45\uff53", "ZU\u0308RICH", "New\u2003York", "straße"],
        "when": [
            "30/02/2024",
            "02/13/2024",
            "03.04.2024",
            "10:30",
            "01-Jan-68",
            "2024-01-01 13:00 PM",
            "2024-01-01 10:00+01",
        ],
        "sent": ["2024-01-01 10:00", "2023-02-29T10:00Z"],
        "clock": ["2024-01-01 10:00", "25:00"],
    }
    good = cells_of(random.Random(2), False)
    rows = [good | {name: cell} for name, cells in unreadable.items() for cell in cells]
    labels, probabilities = answers(session, [*rows, good])
    assert [row for row, label in zip(rows, labels, strict=False) if label] == []
    assert np.isnan(probabilities[:-1]).all()
    np.testing.assert_allclose(probabilities[-1:], answers(session, [good])[1], atol=1e-6, equal_nan=False)
    assert answers(session, [])[1].shape == (0, 3)


def test_each_of_a_thousand_categories_is_found(ramet, tmp_path):
    rng = random.Random(0)
    names = ["".join(rng.choices("abcdefgh ", k=8)).strip() + f"x{i}" for i in range(1000)]
    write(tmp_path / "t.csv", [{"code": name, "y": i / 999} for i, name in enumerate(names)])
    write_net(tmp_path, {"type": "csv", "train": "t.csv", "target": "y"}, [linear(1)])
    ramet("train", "net.json")
    ramet("export", "run", "--format", "onnx", "--raw", "-o", "model.onnx")
    rows = [{"code": name.upper()} for name in [*names, "new"]]
    write(tmp_path / "new.csv", rows)
    (values,) = answers(checked_session(tmp_path / "model.onnx"), rows)
    np.testing.assert_allclose(
        values, [float(row["y"]) for row in predicted_rows(ramet, "new.csv")], atol=1e-6
    )


def test_the_documented_script_gives_the_labels(ramet, tmp_path, monkeypatch):
    rows = [{"x": i, "y": "ab"[i > 9]} for i in range(20)]
    write(tmp_path / "new.csv", rows)
    write_net(
        tmp_path, {"type": "csv", "train": "new.csv", "target": "y"}, [linear(2)], optimizer={"lr": 0.1}
    )
    ramet("train", "net.json")
    ramet("export", "run", "--format", "onnx", "--raw", "-o", "model.onnx")
    script = (ROOT / "docs/onnx-tables.md").read_text().split("```python")[1].split("```")[0]
    (tmp_path / "serve.py").write_text(script)
    monkeypatch.chdir(tmp_path)
    labels = runpy.run_path("serve.py")["labels"]
    assert list(labels) == [row["label"] for row in predicted_rows(ramet, "new.csv")]


def test_raw_is_for_tables_and_for_onnx(ramet, tmp_path):
    write_net(tmp_path, {"type": "synthetic", "shape": [4], "classes": 2}, [linear(2)])
    ramet("train", "net.json")
    assert_mentions(ramet("export", "run", "--raw", "-o", "m", status=2).stderr, "--format onnx")
    assert_mentions(ramet("export", "run", "--raw", "--format=onnx", "-o", "m", status=2).stderr, "synthetic")
