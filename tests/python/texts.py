"""Makes a small BERT with a WordPiece tokenizer, and tables of texts for it."""

import csv
import json
from collections import Counter
from pathlib import Path

import torch
import transformers
from tokenizers import BertWordPieceTokenizer

from runs import ROOT

ODD_TEXTS = [
    "It's the quick brown fox's idea; THEY'LL say we've $1,234.50 of them, won't they?",
    "Crème brûlée, naïve façade, Øresund, Tiếng Việt, cafe\u0301, \ufb01n, İstanbul, ΟΔΟΣ, Straße",
    "日本語のテキスト。中文字符、한국어 문장 Ελληνικά हिन्दी \U0002b820\U0002b920",
    "😀👍🏽 👨\u200d👩\u200d👧 🇩🇪!! ❤\ufe0f great😀",
    "a\u00a0b\u3000c\u2028d\u0085e\x0bf\x1cg\x00h\ufffdi\u00adj\u200bk\tl\r\nm\ue000n",
    f"{'a' * 100} {'a' * 101} ##ing a##b “quoted” — dash… ¿qué?",
]
PROSE = (ROOT / "docs" / "modules.md").read_text()
WORDS = ["good", "fine", "bad", "poor", "the", "tea", "was", "cake", "is", "very"]


def word_piece(lowercase: bool = True, **options) -> BertWordPieceTokenizer:
    """The library's trainer breaks ties by chance, so the pieces are counted here."""
    blank = BertWordPieceTokenizer(lowercase=lowercase, **options)
    text = blank.normalizer.normalize_str(" ".join([PROSE, *ODD_TEXTS[:3]]))
    words = [word for word, _ in blank.pre_tokenizer.pre_tokenize_str(text)]
    letters = [mark + letter for letter in sorted(set("".join(words))) for mark in ("", "##")]
    pieces = Counter(
        piece for word in words for piece in (word, word[:3], "##" + word[-2:], "##" + word[-3:])
    )
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *WORDS, *dict(pieces.most_common(600))]
    vocab = {token: i for i, token in enumerate(dict.fromkeys(tokens))}
    return BertWordPieceTokenizer(vocab, lowercase=lowercase, **options)


def save_bert(folder: Path, kind=transformers.BertModel, **settings):
    tokenizer = transformers.BertTokenizer(word_piece().get_vocab())
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(vocab_size=len(tokenizer), initializer_range=0.3, **sizes, **settings)
    torch.manual_seed(0)
    model = kind(config).eval()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def write_table(file: Path, header, rows, encoding="utf-8", **form) -> None:
    """As JSON Lines or as CSV, by the file's name."""
    with file.open("w", newline="", encoding=encoding) as out:
        if file.suffix == ".jsonl":
            out.writelines(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows)
        else:
            csv.writer(out, **form).writerows([header, *rows])


def write_config(folder: Path, train="texts.csv", steps=1, sections=None, **data) -> None:
    """net.json, for a tiny encoder that starts afresh with the tokenizer in base/."""
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = {
        "model": {"type": "bert", **sizes},
        "data": {"type": "text_table", "train": train, "target": "label", "tokenizer": "base"} | data,
        "train": {"batch_size": 4, "steps": steps},
        "output": "run",
    }
    (folder / "net.json").write_text(json.dumps(config | (sections or {})))


def samples(ramet, count=10_000, *options) -> list[dict]:
    return ramet.json("check", "net.json", "--samples", count, *options)["samples"]
