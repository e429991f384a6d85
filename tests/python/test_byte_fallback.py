"""Byte-fallback tokenizers give the ids and the text of `tokenizers`, and of Transformers."""

import json
import random

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

import hugging_face as hf
from byte_fallback import BYTES, MARK, as_json, train, vocabulary
from runs import assert_mentions, last
from test_tokenizer import PROSE, TEXTS, assert_counted_in_little_memory, ids, tokenize  # noqa: F401

# ruff: noqa: F811

PARTS = [
    *"ab é日🦉\n\t",
    "  ",
    MARK,
    " the",
    "of",
    "12",
    "<s>",
    "</s>",
    "<0x41>",
    "<mask>",
    "<new>",
    "<n",
    "\ufb01",
]
FORMS = ["old llama", "gemma", "first", "always", "never", "first split", "always split", "never split"]


def unusual(name: str) -> Tokenizer:
    partial = {token: index for token, index in vocabulary(700)[0].items() if token != "<0xF0>"}
    partial["<gap>"] = 3 + 0xF0
    model = {
        "some bytes": {"vocab": partial},
        "no bytes": {"byte_fallback": False},
        "unfused": {"byte_fallback": False, "fuse_unk": False},
        "whole words": {"ignore_merges": True},
    }
    tokenizer = train("first split", **model.get(name, {}))
    if name == "no bytes":
        tokenizer.decoder = decoders.Metaspace()
    if name == "unfused":
        tokenizer.decoder = decoders.Sequence(
            [decoders.ByteFallback(), decoders.Metaspace(prepend_scheme="never")]
        )
    if name == "more steps":
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]
        )
        tokenizer.pre_tokenizer = pre.Sequence([pre.Digits(True), tokenizer.pre_tokenizer, pre.Punctuation()])
        tokenizer.decoder = decoders.Sequence(
            [decoders.ByteFallback(), decoders.Metaspace(), decoders.Fuse()]
        )
    return tokenizer


@pytest.mark.parametrize("name", [*FORMS, "some bytes", "no bytes", "unfused", "whole words", "more steps"])
def test_ids_and_text_are_equal(tokenize, tmp_path, name):
    tokenizer = train(name) if name in FORMS else unusual(name)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, rstrip=True, normalized=False)])
    tokenizer.add_tokens([AddedToken("<new>", normalized=True), AddedToken("<n", normalized=False)])
    rng = random.Random(0)
    texts = [*TEXTS, PROSE, "🦉é" * 900, *("".join(rng.choices(PARTS, k=count % 12)) for count in range(100))]
    for index, text in enumerate(texts):
        (tmp_path / str(index)).write_bytes(text.encode())
    for text, line in zip(texts, tokenize(tokenizer, "encode", *range(len(texts))), strict=True):
        assert ids(line) == tokenizer.encode(text).ids, repr(text)

    size = tokenizer.get_vocab_size()
    mixed = tokenizer.encode("".join(texts[-100:])).ids + rng.choices(range(size + 5), k=500)
    for start in [[MARK, f"{MARK}the"], [MARK * 2], ["<0x20>", "<0x20>"], BYTES[0xE2:0xE3], ["<s>", MARK]]:
        sequence = [size + 1, *map(tokenizer.token_to_id, start), *mixed]
        whole, *pieces = (bytes.fromhex(line).decode() for line in tokenize(tokenizer, "decode", *sequence))
        assert whole == "".join(pieces) == tokenizer.decode(sequence, skip_special_tokens=False)


def test_metaspace_in_the_older_spelling(tokenize, tmp_path):
    (tmp_path / "text").write_text("the</s>of  the")
    file = as_json(train("first"))
    for spaced, form in [(True, "always split"), (False, "never split")]:
        file["pre_tokenizer"] = {"type": "Metaspace", "replacement": MARK, "add_prefix_space": spaced}
        assert ids(tokenize(file, "encode", "text")[0]) == train(form).encode("the</s>of  the").ids


@pytest.mark.parametrize("form", ["old llama", "always"])
def test_a_corpus_read_in_pieces_has_the_ids_of_the_whole(tokenize, tmp_path, form):
    text = "日本語のテキスト</s>\nof\n中文\n" * 30_000
    (tmp_path / "corpus").write_text(text)
    assert ids(tokenize(train(form), "corpus", "corpus")[0]) == train(form).encode(text).ids


def test_a_long_text_that_is_one_word_needs_little_memory(test_program, tmp_path):
    unit = "".join(random.Random(0).choices("theofé🦉", k=700))
    assert_counted_in_little_memory(test_program, tmp_path, train("first"), unit, 4000)


def sequence_of(key: str, *steps: dict) -> dict:
    return {"type": "Sequence", key: list(steps)}


DOUBLING = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}


@pytest.mark.parametrize(
    ("section", "stage", "fragment"),
    [
        ("normalizer", {"type": "Precompiled"}, 'normalizer.type is "Precompiled"'),
        ("normalizer", sequence_of("normalizers", *[DOUBLING] * 60), "more than 32 times"),
        ("pre_tokenizer", {"type": "Metaspace", "replacement": "ab"}, "not one character"),
        (
            "pre_tokenizer",
            {"type": "Metaspace", "replacement": "_", "prepend_scheme": "last"},
            "prepend_scheme",
        ),
        ("decoder", None, "decoder is null"),
        ("decoder", STRIP, 'decoder.type is "Strip"'),
        ("decoder", sequence_of("decoders", {"type": "Fuse"}, STRIP | {"stop": 1}), "decoder.stop"),
        ("decoder", DOUBLING, "decoder.content"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tokenize, tmp_path, section, stage, fragment):
    (tmp_path / "text").write_text("a")
    assert_mentions(
        tokenize(as_json(train("first")) | {section: stage}, "encode", "text", status=2), fragment
    )


TEXT = "the title</s>of  12 <s> the<pad>été 🦉\n<mask>"
LLAMA = {"tokenizer_class": "LlamaTokenizer"}
# The form of tokenizer.json, tokenizer_config.json, and the type of the model.
FOLDERS = {
    "llama 2": ("old llama", LLAMA | {"legacy": False, "add_bos_token": True}, "llama"),
    "legacy": ("first", LLAMA | {"legacy": True, "add_prefix_space": None, "pad_token": "<pad>"}, "llama"),
    "no space": ("old llama", LLAMA | {"add_prefix_space": False, "add_bos_token": False}, "llama"),
    "no class": ("old llama", {}, "llama"),
    "mistral": ("first", LLAMA | {"legacy": True, "add_prefix_space": False}, "mistral"),
    "gemma": ("first", {"bos_token": "<s>", "eos_token": "</s>"}, "gemma3_text"),
}


def write_folder(folder, form: str, settings: dict, model_type: str) -> None:
    folder.mkdir()
    train(form).save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))


@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder_and_its_export_agree_with_transformers(ramet, test_program, tmp_path, name):
    write_folder(tmp_path / "base", *FOLDERS[name])
    theirs = AutoTokenizer.from_pretrained(tmp_path / "base")
    expected = theirs.encode(TEXT)
    assert hf.our_ids(ramet, test_program, TEXT) == expected
    decoded = test_program("tokenize")("decode", last(tmp_path / "run", "tokenizer.json"), *expected[1:])
    assert bytes.fromhex(decoded.stdout.split()[0]).decode() == theirs.decode(expected[1:])
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert AutoTokenizer.from_pretrained(tmp_path / "out").encode(TEXT) == expected


def save_llama(folder, form: str):
    model = hf.save_model(folder, "llama", vocab_size=train(form).get_vocab_size())
    train(form).save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')
    return model


@pytest.mark.parametrize("form", ["old llama", "first"])
def test_a_completion_continues_its_prompt(ramet, tmp_path, form):
    """The loss is that of the two texts tokenised as one, on the second's tokens and the end."""
    model = save_llama(tmp_path / "base", form)
    tokenizer = train(form)
    for number, (prompt, completion) in enumerate(
        [("the title\n", "of"), ("the", " of"), ("the<s>", "of the")]
    ):
        (tmp_path / "lines.jsonl").write_text(json.dumps({"prompt": prompt, "completion": completion}))
        data = {"type": "jsonl", "train": "lines.jsonl", "validation": "lines.jsonl", "context": 32}
        hf.write_tuning_config(
            tmp_path, data=data, train={"batch_size": 1, "steps": 0}, output=f"run{number}"
        )
        ramet("train", "net.json")
        whole = hf.torch.tensor([[*tokenizer.encode(prompt + completion).ids, 2]])
        targets = whole.clone()
        targets[0, : len(tokenizer.encode(prompt))] = -100
        expected = model(whole, labels=targets).loss.item()
        assert ramet.json("eval", f"run{number}")["loss"] == pytest.approx(expected, abs=1e-4)


def test_generated_text_keeps_the_space_after_its_prompt(ramet, tmp_path):
    save_llama(tmp_path / "base", "first")
    tokenizer = train("first")
    completions = []
    # A fifth of the tokens start with a space, and which they are changes with the text that trains them.
    for seed in range(60):
        result = ramet.json("generate", "base", "--prompt", "the title", "--max-tokens", 3, "--seed", seed)
        expected = tokenizer.decode(tokenizer.encode("the title").ids[1:] + result["tokens"], False)
        assert result["text"] == expected == "the title" + result["completion"]
        completions.append(result["completion"])
    assert any(text.startswith(" ") for text in completions)


def test_a_folder_with_only_a_sentencepiece_file_is_told_what_to_do(ramet, tmp_path):
    save_llama(tmp_path / "base", "first")
    (tmp_path / "base" / "tokenizer.json").unlink()
    (tmp_path / "base" / "tokenizer.model").write_bytes(b"\n\x0e\n\x05<unk>")
    (tmp_path / "text.txt").write_text(PROSE)
    hf.write_tuning_config(tmp_path, data={"type": "text", "train": "text.txt", "context": 8})
    for arguments in [
        ["generate", "base", "--prompt", "the"],
        ["check", "net.json"],
        ["check", "net.json", "--set", "data.tokenizer=base/tokenizer.model"],
    ]:
        assert_mentions(ramet(*arguments, status=2).stderr, "tokenizer.model", "save_pretrained")
