"""The `jsonl` data type scores completions alone, as Transformers does with labels of -100."""

import json

import pytest
import torch
from safetensors.numpy import load_file
from transformers import AutoTokenizer

import hugging_face as hf
from runs import assert_mentions, last, layer, linear, metrics
from user_data import write_net

PAIRS = [
    ("the title of 12:", " upper"),
    ("", "no prompt"),
    ('é "日本"\n', "😀\u2028\tok"),
    ("nothing follows", ""),
    ("a", " rather longer completion than any"),
]


def lines(pairs=PAIRS, keys=("prompt", "completion"), **options) -> str:
    return "".join(json.dumps(dict(zip(keys, pair, strict=True), id=1), **options) + "\n" for pair in pairs)


@pytest.fixture
def model(tmp_path):
    (tmp_path / "pairs.jsonl").write_text(lines())
    data = {"type": "jsonl", "train": "pairs.jsonl", "validation": "pairs.jsonl"}
    hf.write_tuning_config(tmp_path, data=data, train={"batch_size": 2, "steps": 0})
    return hf.save_model(tmp_path / "base", "llama")


def expected_loss(model, end=(2,), context=100) -> float:
    tokenizer, total, count = hf.small_tokenizer(), 0, 0
    for prompt, completion in PAIRS:
        start, rest = (
            tokenizer.encode(prompt),
            [*tokenizer.encode(completion, add_special_tokens=False), *end],
        )
        ids, labels = (
            torch.tensor([each[: context + 1]]) for each in [start + rest, [-100] * len(start) + rest]
        )
        if scored := (labels != -100).sum().item():
            total, count = total + scored * model(ids, labels=labels).loss.item(), count + scored
    return pytest.approx(total / count, abs=1e-5)


def scored(ramet, name, *settings):
    done = ramet(
        "train", "net.json", "--json", "--output", name, *(f"--set=data.{each}" for each in settings)
    )
    return json.loads(done.stdout)["metrics"]["validation"]["loss"], done.stderr


def test_the_loss_is_that_of_the_completions(ramet, model):
    assert scored(ramet, "whole")[0] == expected_loss(model)
    assert ramet.json("eval", "whole")["loss"] == expected_loss(model)

    loss, log = scored(ramet, "open", "append_eos=false")
    assert loss == expected_loss(model, end=())
    assert_mentions(log, "left out", "line 4")

    loss, log = scored(ramet, "short", "context=10")
    assert loss == expected_loss(model, context=10)
    assert_mentions(log, "cut to the context of 10 tokens")

    sizes = ramet.json("check", "net.json", "--set", "data.validation=0.4")
    assert (sizes["train_samples"], sizes["validation_samples"]) == (3, 2)


def loss_of_whole(model, tokenizer, prompt: str, whole: str):
    """Both texts have their special tokens written out."""
    start, ids = (tokenizer.encode(text, add_special_tokens=False) for text in [prompt, whole])
    assert ids[: len(start)] == start
    labels = [-100] * len(start) + ids[len(start) :]
    return pytest.approx(model(torch.tensor([ids]), labels=torch.tensor([labels])).loss.item(), abs=1e-5)


def test_a_special_token_that_the_text_has_is_not_added_again(ramet, tmp_path, model):
    tokenizer, prompt = hf.small_tokenizer(), f"{hf.BEGIN}the title"
    for completion in [f" of{hf.STOP}", f" of{hf.STOP}\n"]:
        (tmp_path / "pairs.jsonl").write_text(lines([(prompt, completion)]))
        loss = scored(ramet, str(len(completion)))[0]
        assert loss == loss_of_whole(model, tokenizer, prompt, prompt + completion)
    expected = hf.BEGIN + hf.greedy_text(model, tokenizer, "the title", 12)
    assert hf.our_greedy_text(ramet, "base", prompt, 12) == expected


def test_no_space_comes_between_a_prompt_and_its_completion(ramet, tmp_path, model):
    spacing = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    hf.edit_json(tmp_path / "base" / "tokenizer.json", pre_tokenizer=spacing)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "base")
    assert tokenizer.decode(tokenizer.encode("the")) == f"{hf.BEGIN} the"
    for name, prompt in enumerate(["title:", f"title{hf.END}"]):
        (tmp_path / "pairs.jsonl").write_text(lines([(prompt, "the")]))
        start = hf.BEGIN + prompt
        assert scored(ramet, name)[0] == loss_of_whole(model, tokenizer, start, f"{start}the{hf.STOP}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_other_keys_reads_the_same(ramet, tmp_path, model, encoding):
    text = lines(keys=("q", "a"), ensure_ascii=False).replace("\n", "\r\n \r\n").rstrip()
    (tmp_path / "pairs.jsonl").write_bytes(text.encode(encoding))
    assert scored(ramet, "run", "prompt_key=q", "completion_key=a")[0] == expected_loss(model)


def test_bad_lines_are_named(ramet, tmp_path, model):
    assert_mentions(
        ramet(
            "check", "net.json", "--set", "loss.type=cross_entropy", "--set", "loss.ignore_index=0", status=2
        ).stderr,
        "-100",
    )
    for text, fragments in [
        (lines() + '{"prompt": "a", "completion": "b', ["pairs.jsonl:6", "not valid JSON"]),
        ('\n{"prompt": "a", "answer": "b"}', ["pairs.jsonl:2", '"completion"', "completion_key", '"answer"']),
        ('{"prompt": "a", "completion": 4}', ["pairs.jsonl:1", "string", "number"]),
        ('[{"prompt": "a", "completion": "b"}]', ["pairs.jsonl:1", "array", "each line"]),
        ("", ["pairs.jsonl", "no sample"]),
    ]:
        (tmp_path / "pairs.jsonl").write_text(text)
        assert_mentions(ramet("check", "net.json", status=2).stderr, *fragments)


def test_exact_match_is_the_share_that_greedy_decoding_gets_right(ramet, tmp_path, model):
    tokenizer = hf.small_tokenizer()
    pairs, right = [], 0
    for number in range(150):
        prompt = f"the {number} of"
        start = tokenizer.encode(prompt)
        ids = list(start)
        for _ in range(1 + number % 3):
            ids.append(model(torch.tensor([ids])).logits[0, -1].argmax().item())
        # Random weights often choose bytes that spell no text, and those completions are wrong too.
        completion = tokenizer.decode(ids[len(start) :]) + ("!" if number % 5 == 0 else "")
        stored = start + tokenizer.encode(completion, add_special_tokens=False)
        likeliest = model(torch.tensor([stored])).logits[0].argmax(1).tolist()
        right += likeliest[len(start) - 1 : -1] == stored[len(start) :]
        pairs.append((prompt, completion))
    assert 10 < right < 140
    (tmp_path / "pairs.jsonl").write_text(lines(pairs))
    ramet("train", "net.json", "--set", "data.append_eos=false", "--set", "train.batch_size=150")
    assert metrics(tmp_path / "run", "validation")[0]["exact_match"] == right / 150
    replicas = ["--devices", "cpu:0,cpu:1", "--set", "train.batch_size=16"]
    assert_mentions(ramet("eval", "run", *replicas).stdout, f"exact_match {right / 150:.4f}")


def test_one_wrong_token_spoils_a_match(ramet, tmp_path):
    # Every prompt ends alike, so a model of pairs of bytes can only learn the commonest first letter.
    (tmp_path / "t.jsonl").write_text(lines([(f"{n}:", "ab" if n % 4 else "cb") for n in range(40)]))
    write_net(
        tmp_path,
        {"type": "jsonl", "train": "t.jsonl", "validation": "t.jsonl"},
        [layer("embedding", embedding_dim=8), linear(256)],
        optimizer={"lr": 0.05},
        train={"batch_size": 40, "steps": 40, "eval_every": 40},
    )
    score = ramet.json("train", "net.json")["metrics"]["validation"]
    assert (score["accuracy"], score["exact_match"]) == (0.875, 0.75)


def test_pairs_of_strings_keep_the_hashes_that_earlier_checkpoints_have(ramet, tmp_path):
    (tmp_path / "t.jsonl").write_text(lines([("ab", "cd"), ("", "é and more"), ("x", "y")]))
    layers = [layer("embedding", embedding_dim=2), linear(256)]
    write_net(tmp_path, {"type": "jsonl", "train": "t.jsonl", "context": 6}, layers, train={"steps": 1})
    ramet("train", "net.json")
    state = json.loads(last(tmp_path / "run", "state.json").read_text())
    assert state["data"]["train"]["fingerprint"] == "4eea44e26dae0cdd"
    keys = load_file(last(tmp_path / "run", "samples.safetensors"))["trained.keys"]
    assert keys.tolist() == [856090014302246082, 2521344877184390338, -1378823907032394558]
