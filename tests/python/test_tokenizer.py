"""Token ids and decoded text equal those of the `tokenizers` package."""

import json
import random
import resource
import string

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

from runs import ROOT, assert_mentions

TEXTS = [
    "",
    "It's the quick brown fox's idea; THEY'LL say we've 1234567 of them, won't they?",
    "def f(x):\n\tif x >= 0x1F:  # note\r\n        return {'a': [1, 2.5e-3]}\n\n\n",
    "Crème brûlée, naïve façade, Øresund, Tiếng Việt, cafe\u0301, \ufb01n, x² ½ \u0663\u0664",
    "日本語のテキスト。中文字符、한국어 문장 Ελληνικά हिन्दी",
    "😀👍🏽 👨\u200d👩\u200d👧 🇩🇪!! ❤\ufe0f",
    "  a   b \n \n\t\t c\u00a0\u00a0d\u3000e\u2028f\u0085g \u180e\u180e h\x0b\x0c\x1c\x00 " + " " * 300,
    "one<|endoftext|>two <|endoftext|> <|end three  <mask>  four<mask><mask>é! e\u0301!",
    "a" * 5000,
]
LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
STYLES = ["gpt2", "smollm", "llama3", "roberta", "partial alphabet"]
PROSE = (ROOT / "docs" / "modules.md").read_text()


def train(style: str) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=style == "llama3"))
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=style == "roberta")
    if style == "smollm":
        tokenizer.pre_tokenizer = pre.Sequence([pre.Digits(individual_digits=True), tokenizer.pre_tokenizer])
    if style == "llama3":
        tokenizer.normalizer = normalizers.NFC()
        words = pre.Split(Regex(LLAMA_3_WORDS), "isolated")
        as_bytes = pre.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre.Sequence([words, as_bytes])
        begin = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), begin])
    if style == "roberta":
        tokenizer.normalizer = normalizers.Sequence([normalizers.NFKD(), normalizers.NFKC()])
        tokenizer.post_processor = processors.RobertaProcessing(("<|endoftext|>", 0), ("<s>", 1))
    partial = style == "partial alphabet"
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<|endoftext|>", "<s>"],
        initial_alphabet=[] if partial else pre.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([PROSE, *([] if partial else TEXTS * 3)], trainer)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, rstrip=style == "roberta")])
    tokenizer.add_tokens(["<|end", "日本", "e\u0301!"])
    return tokenizer


@pytest.fixture
def tokenize(test_program, tmp_path):
    def run(tokenizer: Tokenizer | dict, mode: str, *arguments, status=0):
        text = json.dumps(tokenizer) if isinstance(tokenizer, dict) else tokenizer.to_str()
        (tmp_path / "tokenizer.json").write_text(text)
        done = test_program("tokenize")(mode, "tokenizer.json", *arguments, status=status)
        return done.stderr if status else done.stdout.splitlines()

    return run


def ids(line: str) -> list[int]:
    return [int(word) for word in line.split()]


@pytest.mark.parametrize("style", STYLES)
def test_ids_are_equal(tokenize, tmp_path, style):
    tokenizer = train(style)
    rng = random.Random(0)
    characters = "".join(TEXTS[:-1]).replace(" " * 300, "")
    texts = [*TEXTS, PROSE, *("".join(rng.choices(characters, k=60)) for _ in range(100))]
    for index, text in enumerate(texts):
        (tmp_path / str(index)).write_bytes(text.encode())
    lines = tokenize(tokenizer, "encode", *range(len(texts)))
    for text, line in zip(texts, lines, strict=True):
        assert ids(line) == tokenizer.encode(text).ids, repr(text)


BEHAVIORS = ["isolated", "removed", "contiguous", "merged_with_previous", "merged_with_next"]
PATTERNS = [
    *(Regex(each) for each in [r"\p{N}{1,3}+", r"[\p{L}&&[^a-f]]+", r"\h+", r"e*", r"(?=\p{Lu})", r"^.|.$"]),
    *(Regex(each) for each in [r"\w+|\s+\S?", r"\p{L}+s|[a-z]*\d*", r"(\p{L}+|\d)e|[]a]+|\p{L}+?", ""]),
    Regex(LLAMA_3_WORDS),
    " ",
    ".",
]
PLAIN_BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)


def pre_tokenizers():
    for pattern in PATTERNS:
        yield [pre.Split(pattern, "isolated"), PLAIN_BYTES]
    for behavior in BEHAVIORS:
        yield [pre.Punctuation(behavior), pre.ByteLevel(add_prefix_space=True)]
        for pattern in [Regex(r"[aeiou]|\d*"), Regex(r"\p{L}+|\s"), " "]:
            yield from ([pre.Split(pattern, behavior, invert), PLAIN_BYTES] for invert in [False, True])
    # As in Falcon, where the later steps take the spelling of some bytes for digits.
    yield [
        pre.Punctuation("contiguous"),
        pre.ByteLevel(),
        pre.Digits(),
        pre.Split(Regex("[0-9]{3}"), "isolated"),
    ]


def test_every_pattern_and_behavior_splits_alike(tokenize, tmp_path):
    text = "".join(TEXTS[1:-1]) + string.punctuation + " 12345678 «abcdef» ¿SomeCamelCase?? 1.5e3"
    (tmp_path / "text").write_bytes(text.encode())
    # Trained without any split, it has merges across each place where one could be missed.
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = PLAIN_BYTES
    pairs = [text[i : i + 2] for i in range(len(text))]
    trainer = trainers.BpeTrainer(initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(pairs, trainer)
    for steps in pre_tokenizers():
        tokenizer.pre_tokenizer = pre.Sequence(steps)
        assert ids(tokenize(tokenizer, "encode", "text")[0]) == tokenizer.encode(text).ids, steps


def test_added_tokens_are_numbered_whatever_ids_they_state(tokenize, tmp_path):
    file = json.loads(train("gpt2").to_str())
    file["added_tokens"][-1]["id"] += 50
    file["added_tokens"][0]["id"] = 7
    (tmp_path / "text").write_text(TEXTS[7])
    expected = Tokenizer.from_str(json.dumps(file)).encode(TEXTS[7]).ids
    assert ids(tokenize(file, "encode", "text")[0]) == expected


def merging(merges: list[tuple[str, str]]) -> Tokenizer:
    tokens = dict.fromkeys([*"abc", *(token for pair in merges for token in [*pair, "".join(pair)])])
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False)
    return tokenizer


def test_a_long_word_has_the_same_ids_whatever_the_order_of_merges(tokenize, tmp_path):
    rng = random.Random(0)
    for _ in range(10):
        tokens, merges = list("abc"), []
        while len(merges) < 60:
            pair = rng.choice(tokens[:12]), rng.choice(tokens)
            if "".join(pair) not in tokens:
                tokens.append("".join(pair))
                merges.append(pair)
        rng.shuffle(merges)
        word = "".join(rng.choices([*tokens, "x"], k=5000)) + "a" * 3001 + "x" * 3000 + "ab" * 2000
        (tmp_path / "word").write_text(word)
        assert ids(tokenize(merging(merges), "encode", "word")[0]) == merging(merges).encode(word).ids


def test_a_merge_may_depend_on_a_letter_far_ahead(tokenize, tmp_path):
    """Each merge takes in the run from its end, so no part of the word is settled before the last letter."""
    tokenizer = merging([("a", "a" * count + "b") for count in range(1500)])
    word = "c" * 2000 + "a" * 1600 + "b"
    (tmp_path / "word").write_text(word)
    assert ids(tokenize(tokenizer, "encode", "word")[0]) == tokenizer.encode(word).ids


def assert_counted_in_little_memory(test_program, folder, tokenizer, unit: str, repeats: int) -> None:
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "corpus").write_text(unit * repeats)
    cap = 150 << 20
    done = test_program("tokenize")(
        "count",
        "tokenizer.json",
        "corpus",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
    )
    two, three = (len(tokenizer.encode(unit * count)) for count in [2, 3])
    assert int(done.stdout) == two + (repeats - 2) * (three - two)


@pytest.mark.parametrize("style", ["gpt2", "llama3"])
def test_ten_megabytes_without_a_space_need_little_memory(test_program, tmp_path, style):
    unit = "".join(random.Random(0).choices(string.ascii_lowercase, k=1000))
    assert_counted_in_little_memory(test_program, tmp_path, train(style), unit, 10_000)


def test_merges_in_the_older_spelling(tokenize, tmp_path):
    tokenizer = train("gpt2")
    older = json.loads(tokenizer.to_str())
    older["model"]["merges"] = [" ".join(pair) for pair in older["model"]["merges"]]
    (tmp_path / "text").write_text(PROSE)
    assert ids(tokenize(older, "encode", "text")[0]) == tokenizer.encode(PROSE).ids


def test_a_stream_gives_whole_characters_that_add_up_to_the_text(tokenize):
    tokenizer = train("gpt2")
    noise = random.Random(0).choices(range(900), k=2000)
    sequence = [*tokenizer.encode("🦉 ἄλφα<|endoftext|>").ids, *noise, *tokenizer.encode("🦉").ids[:-1]]
    whole, *pieces = (bytes.fromhex(line).decode() for line in tokenize(tokenizer, "decode", *sequence))
    assert whole == "".join(pieces) == tokenizer.decode(sequence, skip_special_tokens=False)
    assert pieces[0] == "" and pieces[-1] == "\ufffd"


@pytest.mark.parametrize(
    ("style", "line"),
    [
        ("gpt2", "\n".join(TEXTS[1:6]).replace("\r", "")),
        ("llama3", "日本語のテキスト。\n\n中文字符、\n"),
        ("roberta", "日本語のテキスト。\n中文字符、\n"),
        ("roberta", "日本語のテキスト中文字符日本語のテキスト中文字符<mask>\nx\n。a<|end y"),
    ],
    ids=["words", "no spaces", "a space before the text", "added tokens at the cuts"],
)
def test_a_corpus_read_in_pieces_has_the_ids_of_the_whole(tokenize, tmp_path, style, line):
    tokenizer = train(style)
    text = line * (1_200_000 // len(line.encode()))
    (tmp_path / "corpus").write_text(text)
    assert ids(tokenize(tokenizer, "corpus", "corpus")[0]) == tokenizer.encode(text).ids


def test_a_folder_is_its_visible_files_in_order_however_they_were_saved(tokenize, tmp_path):
    tokenizer = train("llama3")
    folder = tmp_path / "books"
    (folder / "b").mkdir(parents=True)
    (folder / "a.txt").write_bytes("déjà\r\nvu\r".encode("utf-16"))
    (folder / "b" / "inner.txt").write_bytes("naïve €".encode("cp1252"))
    (folder / "c.txt").write_bytes("last".encode("utf-8-sig"))
    (folder / ".DS_Store").write_bytes(bytes(8))
    first, second, third = (tokenizer.encode(text).ids for text in ["déjà\nvu\n", "naïve €", "last"])
    assert ids(tokenize(tokenizer, "corpus", folder)[0]) == [*first, 0, *second, 0, *third]


def test_a_corpus_gets_no_special_token_that_it_has(tokenize, tmp_path):
    (tmp_path / "books").mkdir()
    texts = ["<s>one<|endoftext|>\n", "two", "<|endoftext|>three"]
    for index, text in enumerate(texts):
        (tmp_path / "books" / str(index)).write_text(text)
    for style, joined in [
        ("gpt2", "<s>one<|endoftext|>\ntwo<|endoftext|>three"),
        ("llama3", "<s>one<|endoftext|>\n<s>two<s><|endoftext|>three"),
        ("roberta", "<s>one<|endoftext|>\n<s>two<|endoftext|><s><|endoftext|>three<|endoftext|>"),
    ]:
        expected = train(style).encode(joined, add_special_tokens=False).ids
        assert ids(tokenize(train(style), "corpus", "books")[0]) == expected, style


def test_the_cache_is_reused_and_mended(tokenize, tmp_path, cache):
    tokenizer = train("gpt2")
    (tmp_path / "corpus").write_text(PROSE)
    expected = tokenize(tokenizer, "corpus", "corpus")
    (entry,) = cache.iterdir()
    written = entry.stat().st_ino
    (tmp_path / "corpus").rename(tmp_path / "moved")
    assert tokenize(tokenizer, "corpus", "moved") == expected and entry.stat().st_ino == written

    entry.write_bytes(b"\x07" + entry.read_bytes()[1:])
    assert tokenize(tokenizer, "corpus", "moved") == expected
    (tmp_path / "moved").write_text(PROSE.swapcase())
    assert ids(tokenize(tokenizer, "corpus", "moved")[0]) == tokenizer.encode(PROSE.swapcase()).ids


def test_a_cache_that_cannot_be_written_is_done_without(tokenize, tmp_path, monkeypatch):
    tokenizer = train("gpt2")
    (tmp_path / "corpus").write_text(PROSE)
    monkeypatch.setenv("RAMET_CACHE", str(tmp_path / "corpus" / "below a file"))
    assert ids(tokenize(tokenizer, "corpus", "corpus")[0]) == tokenizer.encode(PROSE).ids


@pytest.mark.parametrize(
    ("section", "change", "fragment"),
    [
        ("model", {"type": "Unigram"}, 'model.type is "Unigram"'),
        ("model", {"byte_fallback": True}, "model.byte_fallback"),
        ("model", {"dropout": 0.1}, "model.dropout"),
        ("model", {"merges": ["a nonsense"]}, "nonsense"),
        ("model", {"vocab": {"a": 2**40}}, "not a whole number below"),
        ("model", {"vocab": 3}, "not a tokenizer.json"),
        ("normalizer", {"type": "Lowercase"}, 'normalizer.type is "Lowercase"'),
        ("pre_tokenizer", {"type": "Whitespace"}, 'pre_tokenizer.type is "Whitespace"'),
        ("pre_tokenizer", {"type": "Digits"}, "ByteLevel"),
        ("pre_tokenizer", {"type": "Split", "behavior": "Halved"}, "pre_tokenizer.behavior"),
        ("pre_tokenizer", {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "("}}, "pattern"),
        ("post_processor", {"type": "Shuffling"}, "post_processor.type"),
        ("decoder", {"type": "WordPiece"}, "decoder.type"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tokenize, section, change, fragment):
    file = json.loads(train("gpt2").to_str())
    file[section] = {**(file[section] or {}), **change}
    assert_mentions(tokenize(file, "decode", 1, status=2), "tokenizer.json: ", fragment)


@pytest.mark.parametrize(
    ("content", "fragment"),
    [("é é\né\n".encode() + b"\xff", "line 3"), (b"one\n\0", "line 2"), (b"BZh91AY&SY", "bzip2")],
)
def test_a_corpus_that_is_not_text_is_refused(tokenize, tmp_path, cache, content, fragment):
    (tmp_path / "corpus").write_bytes(content)
    assert_mentions(tokenize(train("gpt2"), "corpus", "corpus", status=2), "corpus: not a text", fragment)
    assert not list(cache.iterdir())
