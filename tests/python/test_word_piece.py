"""WordPiece, pairs and their truncation give the ids of `tokenizers` and of Transformers."""

import json
import random

import pytest
from tokenizers import Tokenizer, processors
from transformers import AutoTokenizer, RobertaTokenizer

from runs import assert_mentions
from texts import ODD_TEXTS, PROSE, WORDS, samples, word_piece, write_config, write_table

# All planes that have characters, without the surrogates.
CODES = [*range(0xD800), *range(0xE000, 0x20100), *range(0x2A600, 0x31400, 16), *range(0xE0000, 0xE0200)]


def encode(test_program, tmp_path, tokenizer, texts) -> list[list[int]]:
    (tmp_path / "tokenizer.json").write_text(tokenizer.to_str())
    for index, text in enumerate(texts):
        (tmp_path / str(index)).write_bytes(text.encode())
    lines = test_program("tokenize")("encode", "tokenizer.json", *range(len(texts))).stdout.splitlines()
    return [[int(word) for word in line.split()] for line in lines]


def assert_ids_of_transformers(ramet, folder, source="base", context=512):
    """For single texts and for pairs."""
    reference = AutoTokenizer.from_pretrained(folder)
    pairs = list(zip(ODD_TEXTS, [*ODD_TEXTS[1:], PROSE[:3000].strip()], strict=True))
    write_table(ramet.folder / "t.jsonl", ("a", "b", "label"), [(*p, i % 2) for i, p in enumerate(pairs)])
    for columns in (["a"], ["a", "b"]):
        write_config(ramet.folder, "t.jsonl", text=columns, tokenizer=source, context=context)
        found = samples(ramet, 10, "--set", "model.type_vocab_size=2")
        for sample, pair in zip(found, pairs, strict=True):
            expected = reference(
                *pair[: len(columns)], truncation=True, max_length=context, return_token_type_ids=True
            )
            assert sample["ids"] == expected["input_ids"]
            assert sample.get("token_type_ids", [0] * len(sample["ids"])) == expected["token_type_ids"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": False},
        {"strip_accents": False, "handle_chinese_chars": False},
        {"lowercase": False, "strip_accents": True, "clean_text": False},
    ],
    ids=str,
)
def test_ids_and_decoded_text_equal_those_of_tokenizers(test_program, tmp_path, options):
    tokenizer = word_piece(**options)
    tokenizer.add_tokens(["Brûlée", "中文"])
    texts = ["", *ODD_TEXTS, PROSE, "a[SEP]b [MASK] [sep]"]
    expected = [tokenizer.encode(text).ids for text in texts]
    assert encode(test_program, tmp_path, tokenizer, texts) == expected
    for ids in (expected[1], expected[2], expected[-2][:300], [tokenizer.token_to_id("##s")] * 2):
        decoded = test_program("tokenize")("decode", "tokenizer.json", *ids).stdout.splitlines()[0]
        assert bytes.fromhex(decoded).decode() == tokenizer.decode(ids, skip_special_tokens=False)


def test_each_character_is_dropped_or_divides_as_in_tokenizers(test_program, tmp_path):
    tokenizer = word_piece()
    texts = [" ".join(f"a{chr(code)}a" for code in CODES[start::16]) for start in range(16)]
    expected = [each.ids for each in tokenizer.encode_batch(texts)]
    assert encode(test_program, tmp_path, tokenizer, texts) == expected


@pytest.mark.parametrize(
    ("style", "side", "context"),
    [("bert", "right", 12), ("bert", "left", 13), ("roberta", "right", 13), ("template", "right", 12)],
)
def test_pairs_are_framed_and_cut_as_by_tokenizers(ramet, tmp_path, style, side, context):
    tokenizer = Tokenizer.from_str(word_piece().to_str())
    sep, cls = (("[SEP]", tokenizer.token_to_id("[SEP]")), ("[CLS]", tokenizer.token_to_id("[CLS]")))
    tokenizer.post_processor = {
        "bert": processors.BertProcessing(sep, cls),
        "roberta": processors.RobertaProcessing(sep, cls),
        "template": processors.TemplateProcessing("$A [CLS]", "$B:1 [SEP] $A [CLS]:1", [sep, cls]),
    }[style]
    # The file's own settings shape no batch, as they shape none in Transformers.
    tokenizer.enable_truncation(6)
    tokenizer.enable_padding(length=40)
    tokenizer.save(str(tmp_path / "own.json"))
    tokenizer.enable_truncation(context, direction=side)
    tokenizer.no_padding()
    generator = random.Random(0)
    lengths = [(first, second) for first in range(1, 16) for second in range(1, 16)]
    pairs = [tuple(" ".join(generator.choices(WORDS, k=size)) for size in sizes) for sizes in lengths]
    write_table(tmp_path / "texts.csv", ("a", "b", "label"), [(*p, i % 2) for i, p in enumerate(pairs)])
    write_config(tmp_path, text=["a", "b"], tokenizer="own.json", context=context, truncation_side=side)
    for sample, pair in zip(samples(ramet), pairs, strict=True):
        expected = tokenizer.encode(*pair)
        assert sample["ids"] == expected.ids, pair
        assert sample.get("token_type_ids") == (None if style == "roberta" else expected.type_ids)


@pytest.mark.parametrize(
    ("model_type", "settings", "has_json"),
    [
        ("distilbert", {}, False),
        ("bert", {"do_lower_case": False, "tokenize_chinese_chars": False, "truncation_side": "left"}, False),
        ("bert", {"strip_accents": False, "additional_special_tokens": ["<new>"]}, True),
    ],
)
def test_a_folder_reads_as_in_transformers(ramet, tmp_path, model_type, settings, has_json):
    (folder := tmp_path / "base").mkdir()
    tokenizer = word_piece(lowercase=False)
    tokenizer.save(str(folder / "tokenizer.json")) if has_json else tokenizer.save_model(str(folder))
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    assert_ids_of_transformers(ramet, folder, context=64)


def test_roberta_joins_pairs_in_its_own_way_without_a_tokenizer_json(ramet, tmp_path):
    (folder := tmp_path / "base").mkdir()
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", *"abcdefghijklmnopqrstuvwxyz"]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    (folder / "config.json").write_text(json.dumps({"model_type": "roberta"}))
    assert isinstance(AutoTokenizer.from_pretrained(folder), RobertaTokenizer)
    assert_ids_of_transformers(ramet, folder, context=64)


@pytest.mark.parametrize(
    ("content", "fragment"),
    [(b"", "vocab.txt: the file is empty"), (b"[UNK]\n\0", "line 2 has a zero byte"), (b"a\nb\n", '"[UNK]"')],
)
def test_a_faulty_vocabulary_is_named(ramet, tmp_path, content, fragment):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "vocab.txt").write_bytes(content)
    write_table(tmp_path / "texts.csv", ("text", "label"), [("a", 0), ("b", 1)])
    write_config(tmp_path)
    assert_mentions(ramet("check", "net.json", status=2).stderr, fragment)


@pytest.mark.pretrained
@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "google-bert/bert-base-multilingual-cased",
        "FacebookAI/roberta-base",
    ],
)
def test_published_tokenizers(ramet, test_program, tmp_path, name):
    assert_ids_of_transformers(ramet, name, f"hf://{name}")
    tokenizer = AutoTokenizer.from_pretrained(name).backend_tokenizer
    tokenizer.no_truncation()
    tokenizer.no_padding()
    texts = [" ".join(f"{chr(code)} a{chr(code)}" for code in CODES[start::16]) for start in range(16)]
    texts = [PROSE] if "roberta" in name else texts
    expected = [each.ids for each in tokenizer.encode_batch(texts)]
    assert encode(test_program, tmp_path, tokenizer, texts) == expected
