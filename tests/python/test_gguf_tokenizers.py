"""llama.cpp gives a tokenizer's ids from a GGUF export, and stops and chats as the folder says."""

import json
import re

import pytest
import torch
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

import byte_fallback
import hugging_face as hf
import llama_cpp
from byte_fallback import MARK
from runs import assert_mentions
from test_gguf import PROMPT, export, save, shown
from test_tokenizer import LLAMA_3_WORDS, PLAIN_BYTES, PROSE, TEXTS

TEXT = PROSE[:3000] + "".join(TEXTS[1:6]) + "a  b   c    d      e\n\n<new> of<new>the</s>of</s> the"
CAPITALS, SMALL = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN_WORDS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{CAPITALS}*{SMALL}+|[^\r\n\p{{L}}\p{{N}}]?{CAPITALS}+{SMALL}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GPT2_BYTES = pre.ByteLevel(add_prefix_space=False)


def by_pattern(pattern: str) -> list:
    return [pre.Split(Regex(pattern), "isolated"), PLAIN_BYTES]


# The steps of the pre-tokenizer, and `ignore_merges`.
SPLITTINGS = {
    "gpt-2": ([GPT2_BYTES], False),
    "smollm": ([pre.Digits(individual_digits=True), GPT2_BYTES], False),
    "qwen2": (by_pattern(LLAMA_3_WORDS.replace("{1,3}", "")), False),
    "llama-bpe": (by_pattern(LLAMA_3_WORDS), True),
    "smaug-bpe": (by_pattern(LLAMA_3_WORDS), False),
    "tekken": (by_pattern(TEKKEN_WORDS), True),
}


def byte_level(steps: list, ignore_merges: bool = False) -> Tokenizer:
    """Trained without any split, it has merges across the places where one could be missed."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = PLAIN_BYTES, decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=900, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([TEXT[i : i + 3] for i in range(2700, len(TEXT))], trainer)
    tokenizer.pre_tokenizer = pre.Sequence(steps)
    tokenizer.add_special_tokens(["</s>"])
    return tokenizer


@pytest.fixture
def export_with(ramet, tmp_path):
    save(tmp_path / "base", "llama", vocab_size=1000, hidden_size=8)

    def run(tokenizer: Tokenizer, status=0) -> str:
        tokenizer.save(str(tmp_path / "base" / "tokenizer.json"))
        (tmp_path / "base" / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')
        return export(ramet, status=status).stderr

    return run


@pytest.mark.parametrize("name", [*SPLITTINGS, "old llama", "gemma", "never"])
def test_ids_are_equal(export_with, tmp_path, name):
    tokenizer = byte_level(*SPLITTINGS[name]) if name in SPLITTINGS else byte_fallback.train(name)
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in ["<new>", "\n\n"]])
    warning = export_with(tokenizer)
    assert "outside ASCII" in warning if name == "tekken" else not warning
    text = TEXT.encode("ascii", "ignore").decode() if warning else TEXT
    assert llama_cpp.ids(tmp_path / "out.gguf", text) == tokenizer.encode(text).ids
    assert llama_cpp.keys(tmp_path / "out.gguf")["tokenizer.ggml.pre"] in [name, "default"]


def test_a_run_of_spaces_that_is_an_added_token_prints_as_spaces(export_with, tmp_path):
    tokenizer = byte_fallback.train("gemma")
    tokenizer.add_tokens([AddedToken(MARK * 2, normalized=False)])
    export_with(tokenizer)
    shown = llama_cpp.run("llama-tokenize", "-m", tmp_path / "out.gguf", "-p", "\n  \n", "--log-disable")
    assert b"259 -> '  '" in shown


def test_without_its_space_llama_cpp_gives_the_ids_of_a_chat(export_with, tmp_path):
    tokenizer, chat = byte_fallback.train("first"), "<s>the title</s> of</s>the"
    setting = export_with(tokenizer).split()[-1]
    options = ["-no-cnv", "--override-kv", setting, "--verbose-prompt", "--log-file", tmp_path / "log"]
    llama_cpp.completion(tmp_path / "out.gguf", chat, 1, *options)
    theirs = re.findall(rb"(\d+) -> '", (tmp_path / "log").read_bytes())
    assert list(map(int, theirs)) == tokenizer.encode(chat).ids


def test_a_tokenizer_that_llama_cpp_follows_on_most_texts_gets_a_warning(export_with):
    assert_mentions(export_with(byte_fallback.train("always")), "warning", "even where there is one")
    fewer = [pair for pair in byte_fallback.vocabulary(700)[1] if pair != (MARK, MARK * 3)]
    assert_mentions(export_with(byte_fallback.train("gemma", merges=fewer)), "warning", f'"{MARK * 3}"')
    tokenizer = byte_level([GPT2_BYTES])
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True)])
    assert_mentions(export_with(tokenizer), "warning", "<mask>", "lstrip")


def test_a_tokenizer_that_llama_cpp_lacks_is_refused(export_with):
    normalizing = byte_level([GPT2_BYTES])
    normalizing.normalizer = normalizers.NFKC()
    splitting = byte_fallback.train("gemma")
    splitting.pre_tokenizer = pre.Digits()
    for tokenizer, fragment in [
        (byte_level(by_pattern(r"\p{L}+")), r"\\p{L}+"),
        (byte_level([pre.ByteLevel(add_prefix_space=True)]), '"add_prefix_space":true'),
        (byte_level([GPT2_BYTES, pre.Digits(individual_digits=True)]), "Digits"),
        (byte_level([GPT2_BYTES], ignore_merges=True), "ignore_merges"),
        (normalizing, "NFKC"),
        (splitting, "Digits"),
        (byte_fallback.train("first split"), "merges across spaces"),
        (byte_fallback.train("first", byte_fallback=False), "byte_fallback"),
    ]:
        assert_mentions(export_with(tokenizer, status=2), "llama.cpp", fragment)


def test_llama_cpp_stops_at_each_end_token(ramet, tmp_path):
    save(tmp_path / "base", "llama")
    tokens = ramet.json("generate", "base", "--prompt", PROMPT, "--max-tokens", 4, "--temperature", 0)[
        "tokens"
    ]
    expected = shown(tokens, hf.small_tokenizer())
    for ends in [[tokens[-1], 0, 298, 299], [0, 299, tokens[-1]]]:
        hf.edit_json(tmp_path / "base" / "generation_config.json", eos_token_id=ends)
        assert ("will not stop" in export(ramet).stderr) == (len(ends) == 4)
        assert llama_cpp.completion(tmp_path / "out.gguf", PROMPT, 12) == expected + llama_cpp.STOPPED


def test_the_token_that_ends_a_turn_is_an_end_token(ramet, tmp_path):
    save(tmp_path / "base", "llama")
    template = "{% for m in messages %}{{ m.role }}: {{ m.content + bos_token }}{% endfor %}"
    (tmp_path / "base" / "chat_template.jinja").write_text(template)
    export(ramet)
    keys = llama_cpp.keys(tmp_path / "out.gguf")
    ids = [keys[f"tokenizer.ggml.{role}_token_id"] for role in ["eos", "eot"]]
    assert hf.small_tokenizer().convert_ids_to_tokens(ids) == [hf.STOP, hf.BEGIN]


@torch.no_grad()
def test_llama_cpp_chats_by_the_folders_template(ramet, tmp_path):
    model = save(tmp_path / "base", "llama")
    template = "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content + eos_token }}{% endfor %}of"
    (tmp_path / "base" / "chat_template.jinja").write_text(template)
    (tmp_path / "base" / "additional_chat_templates").mkdir()
    (tmp_path / "base" / "additional_chat_templates" / "tool_use.jinja").write_text("tools")
    export(ramet)
    assert llama_cpp.keys(tmp_path / "out.gguf")["tokenizer.chat_template.tool_use"] == "tools"
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "base")
    inputs = tokenizer.apply_chat_template([{"role": "user", "content": "the title"}], return_tensors="pt")
    reply = model.generate(**inputs, max_new_tokens=8, do_sample=False)[0, inputs.input_ids.shape[1] :]
    theirs = llama_cpp.completion(tmp_path / "out.gguf", "the title", 8, "--jinja", "--single-turn")
    assert theirs == shown(reply, tokenizer)


def test_gemmas_token_for_images_needs_no_embedding(ramet, tmp_path):
    save(tmp_path / "base", "gemma3_text", "gemma")
    tokenizer = byte_fallback.train("gemma")
    tokenizer.add_special_tokens(["<image_soft_token>"])
    tokenizer.save(str(tmp_path / "base" / "tokenizer.json"))
    settings = {"tokenizer_class": "GemmaTokenizer", "image_token": "<image_soft_token>", "eos_token": "</s>"}
    (tmp_path / "base" / "tokenizer_config.json").write_text(json.dumps(settings))
    (tmp_path / "text.txt").write_text(PROMPT)
    hf.write_tuning_config(tmp_path, data={"type": "text", "train": "text.txt", "context": 2})
    ramet("train", "net.json")
    export(ramet, "run")
    assert llama_cpp.ids(tmp_path / "out.gguf", PROMPT) == tokenizer.encode(PROMPT).ids
