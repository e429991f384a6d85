"""Which chat template a run takes, and what it keeps of it."""

import datetime
import json
import shutil

import pytest
import torch
from transformers import AutoTokenizer

import chats
import hugging_face as hf
from chats import ANSWER, CLOSE, CONVERSATIONS, PLAIN, QUESTION, expected, ids_and_masks, set_up
from runs import assert_mentions, last
from test_chat_data import TOOLS, WITH_CALL, as_lines, check, plain, samples


def test_templates_by_name_in_the_settings_and_in_files(ramet, tmp_path):
    lines = [{"messages": WITH_CALL, "tools": TOOLS}, {"messages": CONVERSATIONS[0]}]
    right = [expected(chats.REWRITING, WITH_CALL, tools=TOOLS), expected(PLAIN, CONVERSATIONS[0])]
    set_up(tmp_path, lines, template=None)
    assert_mentions(ramet("check", "net.json", status=2).stderr, "chats.jsonl:1", "data.chat_template")
    named = {"tool_use": chats.untagged(chats.REWRITING), "default": chats.untagged(PLAIN)}
    settings = tmp_path / "base" / "tokenizer_config.json"
    hf.edit_json(settings, chat_template=[{"name": name, "template": text} for name, text in named.items()])
    assert samples(ramet) == right
    AutoTokenizer.from_pretrained(tmp_path / "base").save_pretrained(tmp_path / "base")
    hf.edit_json(settings, chat_template="{% include 'outdated' %}")
    assert samples(ramet) == right


def test_a_template_that_is_at_fault_stops_only_chats(ramet, tmp_path):
    set_up(tmp_path, [{"prompt": "a", "completion": "b"}], "\n{% include 'other' %}")
    assert samples(ramet) == [plain("a", "b")]
    chats.write_lines(tmp_path / "chats.jsonl", as_lines(CONVERSATIONS))
    assert_mentions(ramet("check", "net.json", status=2).stderr, "chat template, line 2", '"include"')


def test_a_run_keeps_its_own_template_and_its_end_token(ramet, tmp_path):
    set_up(
        tmp_path, as_lines(CONVERSATIONS), template=None, chat_template="own.jinja", validation="chats.jsonl"
    )
    hf.edit_json(tmp_path / "base" / "tokenizer_config.json", chat_template="the folder's")
    (tmp_path / "own.jinja").write_text(chats.untagged(PLAIN), encoding="utf-8-sig")
    ramet("train", "net.json")
    (tmp_path / "own.jinja").write_text(chats.untagged(chats.BRACKETS))
    assert "checkpoint's template" in ramet("train", "net.json", "--resume", "--set", "train.steps=3").stderr
    (tmp_path / "own.jinja").unlink()
    shutil.rmtree(tmp_path / "base")

    ramet("export", "run", "--format", "hf", "-o", "out")
    tokenizer, model = AutoTokenizer.from_pretrained(tmp_path / "out"), hf.load_model(tmp_path / "out")
    assert tokenizer.chat_template == chats.untagged(PLAIN)
    assert "the folder's" not in (tmp_path / "out" / "tokenizer_config.json").read_text()
    assert tokenizer.convert_ids_to_tokens(model.generation_config.eos_token_id) == ["</s>", CLOSE]

    total = count = 0
    for sample in [expected(PLAIN, messages) for messages in CONVERSATIONS]:
        ids, scored = torch.tensor([sample["ids"]]), torch.tensor([sample["scored"]])
        total += sum(sample["scored"]) * model(ids, labels=ids.where(scored, -100)).loss.item()
        count += sum(sample["scored"])
    assert ramet.json("eval", "run")["loss"] == pytest.approx(total / count, abs=1e-5)


def test_a_later_run_warns_of_an_edited_template_and_of_plain_strings(ramet, tmp_path):
    set_up(tmp_path, as_lines(CONVERSATIONS))
    ramet("train", "net.json")
    config = json.loads((tmp_path / "net.json").read_text())
    del config["data"]["tokenizer"]
    (tmp_path / "next.json").write_text(json.dumps(config | {"init": {"weights": "run"}, "output": "next"}))
    assert "template" not in ramet("train", "next.json").stderr

    (tmp_path / "base" / "chat_template.jinja").write_text(chats.untagged(chats.INDEXED))
    for name in ["net.json", "next.json"]:
        resumed = ramet("train", name, "--resume", "--set", "train.steps=3")
        assert_mentions(resumed.stderr, "checkpoint's chat template", str(tmp_path / "base"))
    assert_mentions(ramet("check", "next.json").stderr, "checkpoint's chat template", "data.tokenizer")
    found = ramet.json("check", "next.json", "--samples", 1, "--set", "data.tokenizer=base")
    assert ids_and_masks(found["samples"]) == [expected(chats.INDEXED, CONVERSATIONS[0])]
    assert found["warnings"] == []

    chats.write_lines(tmp_path / "chats.jsonl", [{"prompt": QUESTION, "completion": ANSWER}])
    assert_mentions(ramet("check", "next.json").stderr, "data.as_chat", "init.weights was trained on chats")


def test_a_run_keeps_its_date(ramet, tmp_path, monkeypatch):
    form = "%d %b %Y, %A %-d %B %j %%"
    set_up(tmp_path, as_lines(CONVERSATIONS), f"{{{{ strftime_now('{form}') }}}}{PLAIN}")
    assert check(ramet, "chat_date=2024-02-09")["samples"][0]["text"].startswith(
        datetime.date(2024, 2, 9).strftime(form)
    )
    assert_mentions(
        ramet("check", "net.json", "--set=data.chat_date=2023-02-29", status=2).stderr, "data.chat_date"
    )

    # These two time zones are never on the same day.
    monkeypatch.setenv("TZ", "WEST12")
    assert "data.chat_date" in ramet("train", "net.json").stderr
    kept = json.loads(last(tmp_path / "run", "state.json").read_text())["preprocessing"]["chat_date"]
    monkeypatch.setenv("TZ", "EAST-13")
    assert check(ramet)["preprocessing"]["chat_date"] > kept
    resume = ["train", "net.json", "--resume", "--set"]
    assert "chat_date" not in ramet(*resume, "train.steps=3").stderr
    ramet(*resume, "train.steps=4", "--set", f"data.chat_date={kept}")
    assert "has changed" in ramet(*resume, "data.chat_date=2024-02-09", status=2).stderr
