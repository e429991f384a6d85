"""The option `encoding` reads what Python's codecs write."""

import json

import numpy as np
import pytest

from runs import assert_mentions, last, layer, linear
from user_data import classifier, raw_outputs, weights, write_net

WORDS = {
    "Shift_JIS": ["高さ", "表示", "ソース", "ｶﾅ"],  # The second byte of 表 and of ソ is a backslash.
    "GB18030": ["高度", "种类", "𠮷", "€"],
    "EUC-KR": ["높이", "종류", "이끼", "갈대"],
    "KOI8-R": ["высота", "вид", "мох", "ёж"],
    "ISO-8859-2": ["wysokość", "řád", "łąka", "tőzeg"],
    "ISO-2022-JP": ["高さ", "種類", "苔", "シダ"],
    "UTF-32": ["𠮷", "é", "мох", "苔"],
}
LANGUAGE_MODEL = [layer("embedding", num_embeddings=256, embedding_dim=4), linear(256)]


def table(words) -> str:
    rows = (f"{i % 7},{words[i % 4]},{words[i % 3]}\r\n" for i in range(24))
    return f"{words[0]},{words[1]},kind\r\n" + "".join(rows)


def prose(words) -> str:
    return "".join(f"{words[i % 4]} {i} {words[i % 3]}\n" for i in range(24))


def pairs(words) -> str:
    samples = ({"prompt": f"{words[i % 4]} {i}", "completion": words[i % 3]} for i in range(24))
    return "".join(json.dumps(sample, ensure_ascii=False) + "\n" for sample in samples)


KINDS = {
    "csv": (table, {"target": "kind"}, classifier(3)),
    "text": (prose, {"context": 8}, LANGUAGE_MODEL),
    "jsonl": (pairs, {}, LANGUAGE_MODEL),
}


def write_data(folder, kind: str, content: bytes, **options) -> None:
    _, needed, layers = KINDS[kind]
    (folder / "data").write_bytes(content)
    write_net(folder, {"type": kind, "train": "data", "validation": "data", **needed, **options}, layers)


def outcome(run) -> tuple:
    """The fingerprints cover all the data, also what no step has drawn."""
    return (
        weights(run),
        (run / "metrics.jsonl").read_text(),
        json.loads(last(run, "state.json").read_text())["data"],
    )


@pytest.mark.parametrize("encoding", WORDS)
@pytest.mark.parametrize("kind", KINDS)
def test_it_trains_as_on_utf_8(ramet, tmp_path, kind, encoding):
    text = KINDS[kind][0](WORDS[encoding])
    write_data(tmp_path, kind, text.encode())
    ramet("train", "net.json", "--output=plain")
    write_data(tmp_path, kind, text.encode(encoding), encoding=encoding)
    ramet("train", "net.json")
    assert outcome(tmp_path / "run") == outcome(tmp_path / "plain")


def test_a_run_resumes_after_its_files_were_converted(ramet, tmp_path):
    text = table(WORDS["KOI8-R"])
    write_data(tmp_path, "csv", text.encode("KOI8-R"), encoding="KOI8-R")
    ramet("train", "net.json", "--output=whole")
    ramet("train", "net.json", "--stop-after=5")
    error = ramet("train", "net.json", "--resume", "--set=data.encoding=CP1251", status=2).stderr
    assert "data.train" in error
    write_data(tmp_path, "csv", text.encode())
    assert "with a change" not in ramet("train", "net.json", "--resume").stderr
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")


def cached_text(ramet, cache, content: bytes, encoding: str) -> bytes:
    """`init` reads a text byte by byte, so the ids in the cache are the text in UTF-8."""
    before = set(cache.iterdir())
    (ramet.folder / "data").write_bytes(content)
    ramet("init", "text", "--data=data", "--encoding", encoding)
    (entry,) = set(cache.iterdir()) - before
    return entry.read_bytes()[:-16]  # Its checksum follows.


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("Shift_JIS", "表"),
        ("Shift_JIS", "ｶ"),  # It grows threefold.
        ("GB18030", "𠮷"),
        ("ISO-2022-JP", "苔"),
        ("UTF-16", "𠮷"),
        ("UTF-32", "𠮷"),
        ("CP1258", "a"),  # iconv holds a letter back, in case an accent follows.
    ],
)
@pytest.mark.parametrize("start", ["x", "xy"])
def test_a_character_may_straddle_two_megabytes(ramet, cache, encoding, word, start):
    text = start + word * 1_100_000
    assert cached_text(ramet, cache, text.encode(encoding), encoding) == text.encode()


def test_a_megabyte_of_shifts_is_no_error(ramet, cache):
    content = b"\x1b(B" * 800_000 + prose(WORDS["ISO-2022-JP"]).encode("ISO-2022-JP")
    assert cached_text(ramet, cache, content, "ISO-2022-JP") == content.decode("ISO-2022-JP").encode()


@pytest.mark.parametrize("encoding", ["UTF-8", "utf-8", "UTF-16BE", "UTF-32LE", "GB18030"])
def test_the_encodings_own_mark_is_no_text(ramet, cache, encoding):
    text = prose(WORDS["GB18030"])
    assert cached_text(ramet, cache, f"\ufeff{text}".encode(encoding), encoding) == text.encode()


def test_the_cache_tells_encodings_apart(ramet, cache):
    content = prose(WORDS["KOI8-R"]).encode("KOI8-R")
    for encoding in ["KOI8-R", "CP1251"]:
        assert cached_text(ramet, cache, content, encoding) == content.decode(encoding).encode()


@pytest.mark.parametrize("encoding", ["Shift_JIS", "KOI8-R"])
def test_predict_takes_the_runs_encoding_or_another(ramet, tmp_path, encoding):
    text = table(WORDS[encoding])
    write_data(tmp_path, "csv", text.encode(encoding), encoding=encoding)
    ramet("train", "net.json")
    expected = raw_outputs(ramet, "data")

    (tmp_path / "new.csv").write_bytes(text.encode("GB18030"))
    np.testing.assert_array_equal(raw_outputs(ramet, "new.csv", "--set=data.encoding=GB18030"), expected)
    for codec, name in [("utf-8-sig", "UTF-8"), ("utf-16", "UTF-16LE")]:
        (tmp_path / "new.csv").write_bytes(text.encode(codec))
        error = ramet("predict", "run", "new.csv", "-o", "out.csv", status=2).stderr
        assert_mentions(error, "new.csv", encoding, f"byte-order mark of {name}", '"encoding"')
        for setting in ["null", name]:
            np.testing.assert_array_equal(
                raw_outputs(ramet, "new.csv", f"--set=data.encoding={setting}"), expected
            )


@pytest.mark.parametrize(("template", "kind"), [("table", "csv"), ("text", "text")])
def test_init_writes_it_into_the_config(ramet, tmp_path, template, kind):
    text = KINDS[kind][0](WORDS["EUC-KR"])
    (tmp_path / "data").write_bytes(text.encode())
    expected = json.loads(ramet("init", template, "--data=data").stdout)
    expected["data"]["encoding"] = "EUC-KR"
    (tmp_path / "data").write_bytes(text.encode("EUC-KR"))
    assert json.loads(ramet("init", template, "--data=data", "--encoding=EUC-KR").stdout) == expected


def test_init_refuses_a_useless_or_unknown_one(ramet):
    for arguments, cause in [(["image", "--data=."], "--labels"), (["text"], "--encoding goes with")]:
        assert cause in ramet("init", *arguments, "--encoding=KOI8-R", status=2).stderr
    error = ramet("init", "text", "--data=data", "--encoding=Klingon", status=2).stderr
    assert '--encoding: iconv knows no encoding "Klingon"' in error


@pytest.mark.parametrize(
    ("name", "fragment"),
    [
        ("Klingon", 'iconv knows no encoding "Klingon"'),
        ("KOI8-R\0", "iconv knows no encoding"),
        ("KOI8-R//IGNORE", "would lose characters"),
        ("KOI8-R//TRANSLIT", "would lose characters"),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_name_is_refused_at_its_place(ramet, tmp_path, kind, name, fragment):
    write_data(tmp_path, kind, KINDS[kind][0]("abcd").encode(), encoding=name)
    assert_mentions(ramet("check", "net.json", status=2).stderr, "net.json:1: data.encoding: ", fragment)


@pytest.mark.parametrize(
    ("encoding", "content", "fragment"),
    [
        ("Shift_JIS", b"a\r\nb\r\n\x81 c\n", "line 3 has bytes that are not Shift_JIS"),
        ("EUC-KR", b"a\n\xc7", "line 2 has bytes that are not EUC-KR"),
        ("ISO-2022-JP", b"a\n\x1b$BF", "line 2 has bytes that are not ISO-2022-JP"),
        ("GB18030", b"a\n" * 600_000 + b"\xff", "line 600001 has bytes that are not GB18030"),
        ("UCS-4BE", b"\0\0\0\n\0\x11\0\0", "line 2 has bytes that are not UCS-4BE"),
        ("KOI8-R", "a\nb".encode("utf-16-le"), "line 1 has a zero byte"),
        ("UTF-16", "a\nb".encode("utf-16-le"), "no byte-order mark"),
        ("UTF-16LE", "\ufeffa\nb".encode("utf-16-be"), "byte-order mark of UTF-16BE"),
        ("UTF-16", "\ufeffa\nb".encode("utf-32-le"), "byte-order mark of UTF-32LE"),
        (None, "a\n高さ".encode("shift_jis"), "line 2 has bytes that are not Windows-1252"),
        (None, "a\nb".encode("utf-32"), "line 1 has a zero byte"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_other_bytes_are_refused_with_the_options_name(ramet, tmp_path, encoding, content, fragment):
    write_data(tmp_path, "text", content, encoding=encoding)
    error = ramet("check", "net.json", status=2).stderr
    assert_mentions(error, "data: not a text file", fragment, 'the option "encoding"')


def test_a_config_that_is_not_text_gets_no_advice_for_data(ramet, tmp_path):
    (tmp_path / "net.json").write_bytes(b'{"\x81": 1}')
    assert ramet("check", "net.json", status=2).stderr.endswith("bytes that are not Windows-1252\n")


def test_the_escapes_of_json_do_not_turn_into_yen_signs(ramet, tmp_path):
    text = pairs(["高さ", "two\nlines", "表", "ソ"])
    write_data(tmp_path, "jsonl", text.encode())
    ramet("train", "net.json", "--output=plain")
    write_data(tmp_path, "jsonl", text.encode("shift_jis"), encoding="Shift_JIS")
    assert_mentions(ramet("train", "net.json", status=2).stderr, "data:2: ", "backslash", "CP932")
    ramet("train", "net.json", "--set=data.encoding=CP932")
    assert outcome(tmp_path / "run") == outcome(tmp_path / "plain")
