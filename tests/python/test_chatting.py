"""`chat`, `generate --chat` and `predict` on prompts give what Transformers generates."""

import csv
import json
import os
import pty

import pytest
import transformers

import chats
import hugging_face as hf
from runs import assert_mentions, last

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}:{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)
GREEDY = ("--temperature", 0, "--max-tokens", 5)


def user(text: str) -> dict:
    return {"role": "user", "content": text}


class Judge:
    def __init__(self, folder, positions=128):
        self.model = hf.save_model(folder, "llama", max_position_embeddings=positions)
        (folder / "chat_template.jinja").write_text(TEMPLATE)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def answer(self, messages: list[dict], tokens: int = 5) -> dict:
        inputs = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        ids = self.model.generate(**inputs, max_new_tokens=tokens, do_sample=False)[
            0, inputs.input_ids.shape[1] :
        ]
        return {"role": "assistant", "content": self.tokenizer.decode(ids).removesuffix(hf.STOP)}


@pytest.fixture
def judge(tmp_path) -> Judge:
    return Judge(tmp_path / "base")


def chat(ramet, text: str, *options) -> list[dict]:
    return json.loads(ramet("chat", "base", *GREEDY, *options, "--json", input=text).stdout)["messages"]


def test_generate_answers_one_turn_and_hints_at_it(ramet, judge):
    asked = [{"role": "system", "content": "the count"}, user("the title of")]
    done = ramet(
        "generate", "base", *GREEDY, "--chat", "--system", "the count", "--prompt", "the title of", "--json"
    )
    assert json.loads(done.stdout)["completion"] == judge.answer(asked)["content"]
    assert done.stderr == ""
    assert "--chat" in ramet("generate", "base", *GREEDY, "--prompt", "the title of").stderr
    assert ramet("generate", "base", *GREEDY, "--prompt", f"u:the{hf.STOP}a:").stderr == ""
    assert_mentions(
        ramet("generate", "base", "--chat", "--prompt", "x " * 99, status=2).stderr, "at most 128"
    )


def test_a_model_without_a_template_says_so(ramet, judge, tmp_path):
    (tmp_path / "base/chat_template.jinja").unlink()
    for command in (["chat", "base"], ["generate", "base", "--chat", "--prompt", "the"]):
        assert_mentions(ramet(*command, status=2, input="").stderr, "no chat template", "data.chat_template")


def test_a_template_and_its_variables_can_be_given(ramet, judge, tmp_path):
    other = "{{ opening }}" + TEMPLATE.replace("a:", "the answer:")
    (tmp_path / "other.jinja").write_text(other)
    (tmp_path / "in.json").write_text('{"instruction": "the", "chat_template_kwargs": {"opening": "of 5"}}')
    plain = judge.answer([user("the")])
    judge.tokenizer.chat_template = other.replace("opening", "'of 5'")
    expected = judge.answer([user("the")])
    assert expected != plain

    options = ("--chat-template-file", "other.jinja", "--chat-template-kwargs", '{"opening": "of 5"}')
    assert chat(ramet, "the", *options)[-1] == expected
    found = ramet.json("generate", "base", *GREEDY, "--chat", "--prompt", "the", *options)
    assert found["completion"] == expected["content"]
    ramet("predict", "base", "in.json", "-o", "out.jsonl", *GREEDY, *options[:2])
    assert json.loads((tmp_path / "out.jsonl").read_text())["completion"] == expected["content"]
    assert_mentions(
        ramet("chat", "base", "--chat-template-kwargs", "[1]", input="", status=2).stderr, "an object"
    )


def test_a_chat_remembers_its_turns_until_it_is_reset(ramet, judge):
    expected = []
    for text in ["the count", "of\nthe split", "12"]:
        expected.append(user(text))
        expected.append(judge.answer(expected))
    expected += [user("12"), judge.answer([user("12")])]
    assert expected[-1] != expected[-3]
    assert chat(ramet, "\ufeffthe count\r\n\nof\\\nthe split\n12\n/reset\n12\n/exit\nunseen\n") == expected


def test_a_full_context_loses_the_earliest_turns_but_not_the_system_turn(ramet, tmp_path):
    judge = Judge(tmp_path / "base", positions=40)
    system, long = {"role": "system", "content": "of"}, "x" * 20
    messages = chat(ramet, f"{long}\nthe count\n", "--system", "of")
    assert messages[-1] == judge.answer([system, user("the count")])
    assert_mentions(
        ramet("chat", "base", input=f"the\n{long * 3}\n", status=2).stderr, "line 2", "at most 40"
    )


def test_on_a_terminal_a_bad_turn_does_not_end_the_chat(ramet, judge):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\xff\nthe count\n/exit\n")
    done = ramet("chat", "base", *GREEDY, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert_mentions(done.stderr, "/reset", "UTF-8")
    assert done.stdout == judge.answer([user("the count")])["content"] + "\n"


def test_predict_completes_lines_of_any_form_in_batches(ramet, judge, tmp_path):
    long = [user("the count"), {"role": "assistant", "content": "of 3"}, user("the index of the join")]
    lines = [
        {"id": 2**70, "messages": long},
        {"messages": [user("é"), {"role": "assistant", "content": "the answer, which must not be shown"}]},
        {"prompt": "the title of", "completion": " 7"},
        {"instruction": "the split"},
    ]
    (tmp_path / "in.jsonl").write_text("\n\n".join(map(json.dumps, lines)))
    expected = [
        judge.answer(each)["content"]
        for each in (long, [user("é")], [user("the title of")], [user("the split")])
    ]

    ramet("predict", "base", "in.jsonl", "-o", "out.jsonl", "--max-tokens", 5, "--chat", "--batch-size", 3)
    found = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().split("\n")[:-1]]
    assert [(each["line"], each["input"], each["completion"]) for each in found] == list(
        zip([1, 3, 5, 7], lines, expected, strict=True)
    )

    done = ramet("predict", "base", "in.jsonl", "-o", "out.csv", "--max-tokens", 5)
    assert_mentions(done.stderr, "in.jsonl:5", "--chat", "cut short")
    expected[2] = hf.greedy_text(judge.model, judge.tokenizer, "the title of", 5).removeprefix("the title of")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["completion"].removeprefix("'") for row in csv.DictReader(file)] == expected


def test_a_sampled_prediction_does_not_depend_on_the_batch_size(ramet, judge, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"instruction": "the count"}\n' * 4)
    sampling = ("--temperature", 1, "--seed", 3, "--max-tokens", 6)
    for size in (1, 3):
        ramet("predict", "base", "in.jsonl", "-o", f"{size}.jsonl", *sampling, "--batch-size", size)
    text = (tmp_path / "1.jsonl").read_text()
    assert text == (tmp_path / "3.jsonl").read_text()
    assert len({json.loads(line)["completion"] for line in text.split("\n")[:-1]}) == 4


def test_a_bad_prompt_is_named_and_leaves_no_output(ramet, judge, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"prompt": "the"}\n' + json.dumps({"prompt": "x" * 200}))
    assert_mentions(
        ramet("predict", "base", "in.jsonl", "-o", "out.jsonl", status=2).stderr, "in.jsonl:2", "128"
    )
    assert_mentions(ramet("predict", "base", "in.jsonl", "-o", "out.npy", status=2).stderr, ".jsonl or .csv")
    assert_mentions(ramet("predict", "base", "in.jsonl", "-o", "in.jsonl", status=2).stderr, "overwrite")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["base", "in.jsonl"]


def test_the_config_of_init_trains_and_the_run_needs_no_source(ramet, judge, tmp_path):
    asked = [[user(f"the count of {n}"), {"role": "assistant", "content": "the title"}] for n in range(24)]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps({"messages": each}) + "\n" for each in asked))
    assert_mentions(ramet("init", "chat", "--data", "chats.jsonl", status=2).stderr, "--model")
    (tmp_path / "chat.json").write_text(
        ramet("init", "chat", "--data", "chats.jsonl", "--model", "base").stdout
    )
    ramet("train", "chat.json", "--set", "optimizer.lr=0.02")
    (tmp_path / "base").rename(tmp_path / "gone")

    assert last(tmp_path / "runs/chat").stat().st_size < (tmp_path / "gone/model.safetensors").stat().st_size
    assert judge.answer([user("the count of 77")])["content"] != "the title"
    assert ramet("chat", "runs/chat", "--temperature", 0, input="the count of 77").stdout == "the title\n"
    assert "--chat" in ramet("generate", "runs/chat", "--prompt", "the").stderr
    done = ramet(
        "chat", "runs/chat", "--set", "data.chat_template=gone/chat_template.jinja", input="", status=2
    )
    assert_mentions(done.stderr, "--chat-template-file")


def init_chat(ramet, tmp_path, lines: list[dict], *settings: str, status: int = 0):
    chats.write_lines(tmp_path / "chats.jsonl", lines)
    options = [f"--set={each}" for each in settings]
    return ramet("init", "chat", "--data", "chats.jsonl", "--model", "base", *options, status=status)


def test_init_makes_chats_of_plain_strings_and_predict_follows(ramet, judge, tmp_path):
    marked = init_chat(ramet, tmp_path, [{"prompt": f"u:the{hf.STOP}a:", "completion": "of"}])
    assert "as_chat" not in marked.stdout
    assert "without the chat template" in marked.stderr

    line = {"system": "the", "prompt": "the count of", "completion": "of", "label": False}
    done = init_chat(
        ramet, tmp_path, [line], "train.steps=1", "optimizer.lr=1e-12", "train.frozen_dtype=float32"
    )
    assert_mentions(done.stderr, "sets as_chat", '"label": false')
    assert '"system"' not in done.stderr
    (tmp_path / "chat.json").write_text(done.stdout)
    ramet("train", "chat.json")

    chats.write_lines(tmp_path / "in.jsonl", [line, {"messages": [user("of")], "tools": [{"name": "f"}]}])
    predicted = ramet("predict", "runs/chat", "in.jsonl", "-o", "out.jsonl", *GREEDY)
    assert_mentions(predicted.stderr, "tools that the chat template leaves out", "line 2")
    assert "label" not in predicted.stderr
    first = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    asked = [{"role": "system", "content": "the"}, user("the count of")]
    assert first["completion"] == judge.answer(asked)["content"]


def test_init_takes_the_options_that_its_errors_name(ramet, judge, tmp_path):
    (tmp_path / "base/chat_template.jinja").rename(tmp_path / "own.jinja")
    lines = [{"q": f"the {n}", "completion": "of"} for n in range(24)]
    assert "--set data.prompt_key=" in init_chat(ramet, tmp_path, lines, status=2).stderr
    asked = ["data.prompt_key=q", "data.as_chat=true"]
    assert "--set data.chat_template=" in init_chat(ramet, tmp_path, lines, *asked, status=2).stderr
    assert "--set data.nope" in init_chat(ramet, tmp_path, lines, "data.nope=1", status=2).stderr

    done = init_chat(ramet, tmp_path, lines, *asked, "data.chat_template=own.jinja", "data.validation=null")
    assert json.loads(done.stdout)["data"]["chat_template"] == str(tmp_path / "own.jinja")
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/chat.json").write_text(done.stdout)
    (sample,) = ramet.json("check", "elsewhere/chat.json", "--samples", 1)["samples"]
    chat = [user("the 0"), {"role": "assistant", "content": "of"}]
    assert sample["ids"] == judge.tokenizer.apply_chat_template(chat, return_dict=False)

    other = ramet.json("init", "text", "--set", "optimizer.lr=0.5", "--set", "train.epochs=2")
    assert (other["optimizer"]["lr"], other["train"]["epochs"], "steps" in other["train"]) == (0.5, 2, False)
