"""A folder's tokenizer gives the ids of `AutoTokenizer`, in a run and in that run's export."""

import json

import pytest
from transformers import AutoTokenizer

import hugging_face as hf
from runs import assert_mentions

TEXT = f"the title<think>of  12{hf.END}the <pad> upper{hf.STOP}\n cafe\u0301 </s> <mask>of<image>"
JSON, CONFIG, MAP = "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"
DIGITS_FIRST = {
    "type": "Sequence",
    "pretokenizers": [
        {"type": "Digits", "individual_digits": True},
        {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True},
    ],
}


def token(content: str, **flags) -> dict:
    return {"content": content, "lstrip": False, "rstrip": False, "normalized": False} | flags


def of_class(name: str, **settings) -> dict:
    return {CONFIG: {"tokenizer_class": name, **settings}}


def of_type(model_type: str) -> dict:
    return {"config.json": {"model_type": model_type}}


def plain(**settings) -> dict:
    return of_class("PreTrainedTokenizerFast", **settings)


ADDED = {
    "0": token(hf.END, special=True, rstrip=True),
    "2": token(hf.STOP, special=False),
    "300": token("<think>"),
    "307": token("<pad>", lstrip=True),
}
# What each folder has beside a tokenizer.json, or changes in it. With None, vocab.json and merges.txt
# replace it.
FOLDERS = {
    "alone": {},
    "llama with no class": of_type("llama") | {CONFIG: {"pad_token": "<pad>"}},
    "added in the config": plain(added_tokens_decoder=ADDED),
    "added in the config of a class": of_class("GPT2Tokenizer", added_tokens_decoder=ADDED),
    "added_tokens.json": plain() | {"added_tokens.json": {"<pad>": 301, "<think>": 300}},
    "special tokens": plain(pad_token="<pad>", image_token="<image>", additional_special_tokens=["<think>"]),
    "extra tokens": plain(extra_special_tokens={"x_token": "<think>"}, unk_token="of"),
    "a map": plain(pad_token="<think>") | {MAP: {"pad_token": token("<pad>", lstrip=True)}},
    "a map with a list": plain() | {MAP: {"additional_special_tokens": ["<image>", "<think>"]}},
    "one token in two roles": plain(pad_token="<pad>") | {MAP: {"mask_token": token("<pad>", rstrip=True)}},
    "a map that does not count": plain(added_tokens_decoder={}) | {MAP: {"pad_token": "<pad>"}},
    "split special tokens": plain(split_special_tokens=True, added_tokens_decoder=ADDED),
    "prefix space": of_class("GPT2TokenizerFast", add_prefix_space=True),
    "prefix space by the type": of_type("gpt2") | {CONFIG: {"add_prefix_space": True}},
    "prefix space with no effect": plain(add_prefix_space=True, add_bos_token=False, add_eos_token=True),
    "stages of the class": of_class("GPT2Tokenizer") | {JSON: {"pre_tokenizer": DIGITS_FIRST}},
    "stages of the file": of_type("gpt2") | plain() | {JSON: {"pre_tokenizer": DIGITS_FIRST}},
    "neox": of_type("gpt_neox"),
    "qwen2": of_type("qwen2") | of_class("GPT2Tokenizer"),
    "special tokens of qwen2": of_class("Qwen2Tokenizer", added_tokens_decoder=ADDED, pad_token="<pad>"),
    "roberta": of_type("roberta"),
    "merges": of_type("gpt2") | {JSON: None},
    "merges with a start": of_class("GPT2Tokenizer", add_bos_token=True, bos_token=hf.BEGIN) | {JSON: None},
    "merges of qwen2": of_class("Qwen2Tokenizer", added_tokens_decoder=ADDED) | {JSON: None},
    "merges of roberta": of_type("roberta") | {JSON: None},
}


def write_folder(folder, files: dict) -> None:
    folder.mkdir()
    backend = hf.small_tokenizer().backend_tokenizer
    for name, content in ({JSON: {}} | files).items():
        if content is None:
            backend.model.save(str(folder))
        else:
            base = json.loads(backend.to_str()) if name == JSON else {}
            (folder / name).write_text(json.dumps(base | content))


def exported_ids(ramet) -> list[int]:
    ramet("export", "run", "--format", "hf", "-o", "out")
    return AutoTokenizer.from_pretrained(ramet.folder / "out").encode(TEXT)


@pytest.mark.parametrize("name", FOLDERS)
def test_ids_are_equal(ramet, test_program, tmp_path, name):
    write_folder(tmp_path / "base", FOLDERS[name])
    expected = AutoTokenizer.from_pretrained(tmp_path / "base").encode(TEXT)
    assert hf.our_ids(ramet, test_program, TEXT) == expected
    assert exported_ids(ramet) == expected
    source, exported = ({file.name for file in (tmp_path / name).iterdir()} for name in ["base", "out"])
    assert {JSON, *source} <= exported


@pytest.mark.parametrize(
    ("source", "files"),
    [
        (f"base/{JSON}", of_class("GPT2Tokenizer", add_prefix_space=True, pad_token="<pad>")),
        ("base", of_class("LlamaTokenizerFast")),
    ],
    ids=["named as a file", "a class for another kind of vocabulary"],
)
def test_a_file_that_is_read_as_it_stands_is_exported_so(ramet, test_program, tmp_path, source, files):
    write_folder(tmp_path / "base", files)
    expected = hf.small_tokenizer().encode(TEXT)
    assert hf.our_ids(ramet, test_program, TEXT, source) == expected == exported_ids(ramet)


def test_files_read_the_same_as_windows_saves_them(ramet, test_program, tmp_path):
    write_folder(tmp_path / "base", FOLDERS["merges with a start"])
    expected = AutoTokenizer.from_pretrained(tmp_path / "base").encode(TEXT)
    for name, encoding in [("merges.txt", "utf-8-sig"), ("vocab.json", "utf-16"), (CONFIG, "utf-8-sig")]:
        file = tmp_path / "base" / name
        file.write_text(file.read_text() + "\n", encoding, newline="\r\n")
    assert hf.our_ids(ramet, test_program, TEXT) == expected == exported_ids(ramet)


def test_a_fault_in_a_folder_is_named(ramet, test_program, tmp_path):
    write_folder(tmp_path / "base", FOLDERS["merges"] | of_class("GPT2Tokenizer"))
    hf.our_ids(ramet, test_program, TEXT)
    for name, content, fragments in [
        ("merges.txt", "t h\nthe\n", ["merges.txt:2", "two tokens"]),
        ("merges.txt", "#version: 0.2\nq z\n", ["merges.txt:2", '"qz"']),
        ("merges.txt", "t h\n" * 1_000_001, ["merges.txt", "more than 1000000"]),
        ("vocab.json", "[1]", ["vocab.json", "an object"]),
        ("vocab.json", '{"a": -1}', ["vocab.json", "whole number"]),
        (CONFIG, '{"tokenizer_class": "CLIPTokenizer"}', [CONFIG, "CLIPTokenizer", JSON]),
        (CONFIG, '{"added_tokens_decoder": {"x": {"content": "a"}}}', [CONFIG, "added_tokens_decoder.x"]),
        (CONFIG, '{"eos_token": 3}', [CONFIG, "eos_token"]),
    ]:
        file = tmp_path / "base" / name
        original = file.read_text()
        file.write_text(content)
        assert_mentions(ramet("check", "net.json", status=2).stderr, *fragments)
        file.write_text(original)
    part = ramet("check", "net.json", "--set", "data.tokenizer=base/vocab.json", status=2)
    assert_mentions(part.stderr, "name its folder")
    (tmp_path / "base" / "merges.txt").unlink()
    assert_mentions(ramet("check", "net.json", status=2).stderr, JSON, "merges.txt")
