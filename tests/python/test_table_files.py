"""Tables as Parquet, as JSON Lines and compressed, as pandas and DuckDB write them."""

import csv
import gzip
import io
import json
import os
import pty
import subprocess
import sys
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from conftest import BUILD
from image_data import fitted, noise, save
from runs import assert_mentions
from user_data import classifier, predicted_rows, weights, write_net

needs_parquet = pytest.mark.skipif(
    not (BUILD / "lib" / "libramet_parquet.so").exists(), reason="Arrow was not found"
)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:fastparquet")
RNG = np.random.default_rng(0)
ROWS = 40
FRAME = pd.DataFrame(
    {
        "length": np.round(RNG.normal(0, 3, ROWS), 3).astype("float32"),
        "mass": np.where(RNG.random(ROWS) < 0.2, np.nan, RNG.uniform(1, 9, ROWS)),
        "legs": pd.array([None if i % 7 == 0 else i % 5 for i in range(ROWS)], "Int64"),
        "wild": RNG.random(ROWS) < 0.5,
        "town": pd.Categorical(RNG.choice(["Zürich", "Paris, TX", " Oslo ", None], ROWS)),
        "day": pd.Timestamp("2024-01-30") + pd.to_timedelta(RNG.integers(0, 9, ROWS) * 11, "D"),
        "seen": pd.Timestamp("2024-03-30 07:15") + pd.to_timedelta(RNG.integers(0, 9, ROWS) * 5, "h"),
        "kind": RNG.choice(["a", "b", "c"], ROWS),
    }
)
DATA = {"type": "csv", "train": "t.csv", "target": "kind"}


def zstd(content: bytes) -> bytes:
    program = Path(sys.executable).parent / "zstd"
    return subprocess.run([program, "-c"], input=content, capture_output=True, check=True).stdout


def from_duckdb(query: str, file: Path, options: str = "") -> None:
    duckdb.connect(config={"threads": 1}).sql(f"COPY ({query}) TO '{file}' {options}")


def shown(ramet, source, *options) -> list[dict]:
    return list(csv.DictReader(io.StringIO(ramet("predict", "run", source, *options).stdout, newline="")))


@pytest.fixture
def small_run(ramet, tmp_path):
    (tmp_path / "t.csv").write_text("x;kind\n0,5;a\n1,5;b\n2,5;a\n3,5;b\n")
    write_net(tmp_path, DATA | {"decimal": ","}, classifier(2))
    ramet("train", "net.json")


def refusal(ramet, name: str, content: bytes | None = None, **options) -> str:
    if content is not None:
        (ramet.folder / name).write_bytes(content)
    write_net(ramet.folder, DATA | {"train": name} | options, classifier(2))
    return ramet("check", "net.json", status=2).stderr


@needs_parquet
def test_every_form_gives_the_config_the_weights_and_the_scores_of_the_csv_file(ramet, tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    plain = (tmp_path / "t.csv").read_bytes()
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(plain[:99]) + gzip.compress(plain[99:]))
    (tmp_path / "t.csv.zst").write_bytes(zstd(plain[:99]) + zstd(plain[99:]))
    FRAME.set_axis(RNG.permutation(ROWS)).to_parquet(tmp_path / "pandas.parquet")
    typed = "length::DECIMAL(8, 3) AS length, legs::UTINYINT AS legs, day::DATE AS day"
    rows = f"SELECT * REPLACE ({typed}) FROM '{tmp_path}/t.csv'"
    from_duckdb(rows, tmp_path / "duck.parquet", "(COMPRESSION zstd)")
    from_duckdb(rows, tmp_path / "duck.jsonl.gz", "(FORMAT json)")

    def results(name):
        config = json.loads(ramet("init", "table", "--data", name, "--set=train.steps=3").stdout)
        (tmp_path / "net.json").write_text(json.dumps(config))
        ramet("train", "net.json", "--output", f"runs/{name}", "--threads=1")
        del config["data"]["train"]
        scores = ramet.json("eval", "runs/t.csv", name)
        assert scores["samples"] == ROWS
        return config, weights(tmp_path / "runs" / name), scores, ramet("predict", "runs/t.csv", name).stdout

    expected = results("t.csv")
    for name in ["t.csv.gz", "t.csv.zst", "pandas.parquet", "duck.parquet", "duck.jsonl.gz"]:
        assert results(name) == expected, name


@needs_parquet
def test_typed_values_are_spelt_as_in_a_csv_file(ramet, tmp_path, small_run):
    values = {
        "0.1::FLOAT": "0.1",
        "'NaN'::DOUBLE": "",
        "12345678901::DOUBLE": "12345678901",
        "-0.00001::DOUBLE": "-1e-05",
        "18446744073709551615::UBIGINT": "18446744073709551615",
        "12.50::DECIMAL(30, 2)": "12.50",
        "true": "true",
        "NULL": "",
        "DATE '1066-10-14'": "1066-10-14",
        "TIMESTAMP '9999-12-31 23:59:50.25'": "9999-12-31 23:59:50.25",
        "TIMESTAMPTZ '2024-01-01 10:00:00+01'": "2024-01-01 09:00:00+00:00",
        "TIME '12:30:00'": "12:30:00",
        "UUID 'f0e1d2c3-0000-4000-8000-0123456789ab'": "f0e1d2c3-0000-4000-8000-0123456789ab",
    }
    from_duckdb(f"SELECT 1 AS x, {', '.join(values)}", tmp_path / "new.parquet")
    (row,) = shown(ramet, "new.parquet", "--keep=*")
    assert list(row.values())[2:-3] == list(values.values())

    times = pd.to_datetime(["2024-01-01 00:00", "2024-07-01 12:30"]).tz_localize("Europe/Berlin")
    for index in [pd.Index(["p", "q"], name="id"), pd.RangeIndex(7, 11, 2, name="id")]:
        frame = pd.DataFrame({"x": [1, 2], "at": times}, index)
        frame.to_parquet(tmp_path / "new.parquet")
        rows = [list(row.items())[1:4] for row in shown(ramet, "new.parquet", "--keep=*")]
        assert rows == [list(row.items()) for row in csv.DictReader(io.StringIO(frame.to_csv()))]


@needs_parquet
def test_a_typed_number_has_no_thousands_mark(ramet, tmp_path, small_run):
    (tmp_path / "new.csv").write_text("x;kind\n1,234;a\n")
    (tmp_path / "new.jsonl").write_text('{"x": 1.234}\n')
    from_duckdb("SELECT 1.234::DOUBLE AS x", tmp_path / "new.parquet")
    assert shown(ramet, "new.parquet") == shown(ramet, "new.jsonl") == shown(ramet, "new.csv")


@needs_parquet
@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_nested_columns_are_named(ramet, tmp_path, name):
    rows = "SELECT [i] AS tags, {'a': i} AS place, i AS x, i % 2 AS kind FROM range(6) t(i)"
    from_duckdb(rows, tmp_path / name)
    write_net(tmp_path, DATA | {"train": name, "ignore": "place"}, classifier(2))
    done = ramet("check", "net.json")
    assert_mentions(done.stderr, 'left out the column "tags", which holds lists or records')
    assert "place" not in done.stderr
    assert_mentions(refusal(ramet, name, features=["x", "place"]), name, '"place" holds lists or records')


@needs_parquet
def test_a_bad_parquet_file_is_named_with_its_row_or_its_column(ramet, tmp_path):
    file = tmp_path / "t.parquet"
    from_duckdb("SELECT if(i = 2, 'inf', i::TEXT)::DOUBLE AS x, i % 2 AS kind FROM range(6) t(i)", file)
    assert_mentions(refusal(ramet, file.name), 't.parquet: row 3, column "x"')
    assert "cut off" in refusal(ramet, file.name, file.read_bytes()[:-9])
    assert "Git LFS" in refusal(ramet, file.name, b"version https://git-lfs.github.com/spec/v1\n")
    from_duckdb("SELECT 'mark' AS x, 1 AS kind", file, "(COMPRESSION uncompressed)")
    assert_mentions(refusal(ramet, file.name, file.read_bytes().replace(b"mark", b"m\xffrk")), '"x"', "UTF8")
    from_duckdb("SELECT 1 AS x, 1 AS kind LIMIT 0", file)
    assert "no rows" in refusal(ramet, file.name)
    from_duckdb("SELECT repeat('x', 4000) AS x, i % 2 AS kind FROM range(20000) t(i)", file)
    assert_mentions(refusal(ramet, file.name), "1000 times its size")


def test_a_key_counts_wherever_it_first_appears(ramet, tmp_path):
    lines = [{"x": i % 3, "kind": "ab"[i % 2], "note": "n" * 30_000} for i in range(50)]
    lines += [{"late": value, "kind": "a"} for value in (1, 3)]
    (tmp_path / "t.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    write_net(tmp_path, DATA | {"train": "t.jsonl", "ignore": "note"}, classifier(2))
    assert_mentions(ramet("check", "net.json").stdout, "JSON Lines", "late", "mean 2, std 1")
    assert 'orient="records"' in refusal(ramet, "t.json", FRAME.to_json(date_format="iso").encode())


def zipped(*names: str) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, "")
    return content.getvalue()


def test_other_files_are_told_what_to_do(ramet):
    text = b"x,kind\n" + b"1,a\n2,b\n" * 20
    for name, content, fragment in [
        ("t.XLSX", zipped("a"), "save its sheet as CSV"),
        ("t.xls", b"\xd0\xcf\x11\xe0\0", "Save As > CSV UTF-8"),
        ("t.ods", zipped("mimetype"), "LibreOffice"),
        ("t.numbers", zipped("Index/Document.iwa"), "Export To > CSV"),
        ("renamed.csv", zipped("xl/workbook.xml"), "spreadsheet"),
        ("t.jsonl", json.dumps({"x": float("nan")}).encode(), "write null"),
        ("t.gz", gzip.compress(text)[:-3], "cut off"),
        ("t.gz", gzip.compress(text) + text, "goes on after"),
        ("t.gz", gzip.compress(gzip.compress(text)), "unpack it first"),
        ("t.tar.gz", gzip.compress(b"t.csv".ljust(257, b"\0") + b"ustar\0"), "tar archive"),
        ("t.zst", zstd(text)[:-3], "cut off"),
        ("t.zst", zstd(text)[:-1] + b"?", "corrupt"),
        ("t.zst", zstd(bytes(1 << 20)) * 4096, "100 times its size"),
    ]:
        assert_mentions(refusal(ramet, name, content), name, fragment)


def test_text_that_only_looks_like_another_format_is_read(ramet, tmp_path):
    (tmp_path / "t.xls").write_text("PAR1\tkind\n1\ta\n2\tb\n")
    write_net(tmp_path, DATA | {"train": "t.xls"}, classifier(2))
    assert "PAR1" in ramet("check", "net.json").stdout


@needs_parquet
def test_texts_and_their_lists_of_labels(ramet, tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ntea\ncake\n")
    (tmp_path / "t.csv").write_text("id,text,label\nr1,tea,a|b\nr2,cake,b\nr3,tea cake,a|c\n")
    (tmp_path / "t.csv.zst").write_bytes(zstd((tmp_path / "t.csv").read_bytes()))
    rows = f"SELECT id, text, split(label, '|') AS label, 'x'::BLOB AS photo FROM '{tmp_path}/t.csv'"
    from_duckdb(rows, tmp_path / "t.parquet")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    for name in ["t.csv", "t.csv.zst", "t.parquet"]:
        data = {
            "type": "text_table",
            "train": name,
            "target": "label",
            "tokenizer": "base",
            "multi_label": True,
        }
        write_net(tmp_path, data, [], model={"type": "bert", **sizes}, output=f"runs/{name}")
        ramet("train", "net.json")
        assert weights(tmp_path / "runs" / name) == weights(tmp_path / "runs/t.csv")
        printed = ramet("predict", "runs/t.csv", name, "--keep=id").stdout
        assert [line.split(",")[1] for line in printed.splitlines()] == ["id", "r1", "r2", "r3"]


@needs_parquet
def test_texts_and_prompts_for_a_language_model(ramet, tmp_path):
    lines = [{"prompt": f'say "{n}"\n', "completion": f" {n}é"} for n in range(9)] + [{"text": "plain"}]
    text = "".join(json.dumps(line) + "\n" for line in lines).encode()
    (tmp_path / "t.jsonl").write_bytes(text)
    (tmp_path / "t.jsonl.gz").write_bytes(gzip.compress(text))
    (tmp_path / "t.jsonl.zst").write_bytes(zstd(text))
    from_duckdb(f"FROM '{tmp_path}/t.jsonl'", tmp_path / "t.parquet")
    model = {"type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 8}
    for kind, names in [("text", ["t.jsonl.zst"]), ("jsonl", ["t.jsonl.gz", "t.parquet"])]:
        results = []
        for name in ["t.jsonl", *names]:
            run = tmp_path / "runs" / kind / name
            data = {"type": kind, "train": name, "context": 32}
            write_net(tmp_path, data, [], model=model, train={"batch_size": 4, "steps": 3}, output=str(run))
            ramet("train", "net.json")
            results.append((weights(run), ramet("predict", run, name, "--max-tokens=2").stdout))
        assert results[1:] == results[:-1]
        assert [json.loads(line)["input"] for line in results[0][1].split("\n")[:-1]] == lines


@needs_parquet
@pytest.mark.parametrize("name", ["labels.csv.gz", "labels.parquet", "metadata.jsonl"])
def test_labels_of_images(ramet, tmp_path, name):
    for i in range(6):
        save(noise(8, 8, i), tmp_path / "set" / "images" / f"{i}.png")
    rows = "SELECT i || '.png' AS file_name, ['cat', 'dog'][i % 2 + 1] AS label FROM range(6) t(i)"
    from_duckdb(rows, tmp_path / "set" / name)
    (tmp_path / "net.json").write_text(ramet("init", "image", "--data=set", "--set=train.steps=0").stdout)
    ramet("train", "net.json", "--output=run")
    assert fitted(ramet)["classes"] == ["cat", "dog"]


def test_predict_carries_columns_through_and_prints(ramet, tmp_path, small_run):
    (tmp_path / "new.csv").write_text('ID;x;label\n007;1,5;=1+1\n;;\n"é;\x1b[2J";2,5;b\n')
    rows = shown(ramet, "new.csv", "--keep=id", "--keep=label")
    assert list(rows[0])[:4] == ["row", "ID", "input_label", "label"]
    assert [(row.pop("ID"), row.pop("input_label")) for row in rows] == [
        ("007", "'=1+1"),
        ("", ""),
        ("é;\x1b[2J", "b"),
    ]
    assert rows == predicted_rows(ramet, "new.csv")

    piped = ramet(
        "predict", "run", "/dev/stdin", "--keep=ID", "-o-", input=(tmp_path / "new.csv").read_text()
    )
    ramet("predict", "run", "new.csv", "--set=data.keep=ID", "-o", "out.csv")
    assert (tmp_path / "out.csv").read_text() == "\ufeff" + piped.stdout

    screen, terminal = pty.openpty()
    subprocess.run(ramet.command("predict", "run", "new.csv", "--keep=ID"), cwd=tmp_path, stdout=terminal)
    assert "é;\\u001b[2J" in os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)

    for options, fragment in [
        (["--keep=name"], 'no column "name"'),
        (["--keep=ID", "-o", "out.npy"], "write .csv"),
        (["--json"], "--output"),
    ]:
        done = ramet("predict", "run", "new.csv", *options, status=2)
        assert fragment in done.stderr
        assert done.stdout == ""
