"""Trains byte-fallback tokenizers in the forms that Llama 2, Mistral and Gemma are published in."""

import json
from functools import cache

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

from runs import ROOT

MARK = "\u2581"
SPECIAL = ["<unk>", "<s>", "</s>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


@cache
def vocabulary(size: int) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """As SentencePiece's converter does, it lists each way to split a token, in the order of the tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre.Metaspace()
    text = (ROOT / "docs" / "modules.md").read_text() + " été 日本語" * 20
    trainer = trainers.BpeTrainer(vocab_size=size - 262, limit_alphabet=80, show_progress=False)
    tokenizer.train_from_iterator(text.splitlines(), trainer)
    learned = sorted(tokenizer.get_vocab(), key=tokenizer.token_to_id)
    tokens = [*SPECIAL, *BYTES, MARK * 2, MARK * 4, MARK * 3, *learned]
    ids = {token: index for index, token in enumerate(tokens)}
    splits = [(token[:cut], token[cut:]) for token in tokens[259:] for cut in range(1, len(token))]
    return ids, [(left, right) for left, right in splits if left in ids and right in ids]


def train(form: str, size: int = 700, **model) -> Tokenizer:
    """`form` is "old llama", "gemma", or a prepend_scheme with " split" after it or not."""
    ids, merges = vocabulary(size)
    options = {"vocab": ids, "merges": merges, "unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    tokenizer = Tokenizer(models.BPE(**(options | model)))
    steps = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    if form == "old llama":
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend(MARK), normalizers.Replace(" ", MARK)]
        )
    elif form == "gemma":
        tokenizer.normalizer = normalizers.Replace(" ", MARK)
        tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    else:
        scheme, *split = form.split()
        tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme, split=bool(split))
    has_prefix = form.split()[0] not in ["gemma", "never"]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1)] if has_prefix else steps)
    tokenizer.add_special_tokens([AddedToken(token, normalized=False) for token in SPECIAL])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def as_json(tokenizer: Tokenizer) -> dict:
    return json.loads(tokenizer.to_str())
