"""Chats get the ids of Transformers' `apply_chat_template`, and the loss covers the assistant's turns."""

import json

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

import chats
import hugging_face as hf
from chats import ANSWER, CLOSE, CONVERSATIONS, PLAIN, QUESTION, expected, ids_and_masks, set_up, turns
from runs import assert_mentions, write_config

TOOLS = [{"type": "function", "function": {"name": "size", "parameters": {"of": {"type": "string"}}}}]
CALL = {"name": "size", "arguments": {"of": "é", "in": 2.0}}
WITH_CALL = [
    *turns(QUESTION),
    {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": CALL}]},
    {"role": "tool", "content": "7"},
    {"role": "assistant", "content": ANSWER},
]


def check(ramet, *settings: str) -> dict:
    return ramet.json("check", "net.json", "--samples", 99, *(f"--set=data.{each}" for each in settings))


def samples(ramet, *settings: str) -> list[dict]:
    return ids_and_masks(check(ramet, *settings)["samples"])


def as_lines(conversations: list[list[dict]]) -> list[dict]:
    return [{"messages": messages} for messages in conversations]


def with_last_turn_scored(messages: list[dict]) -> dict:
    whole = expected(PLAIN, messages)
    start = len(expected(PLAIN, messages[:-1])["ids"])
    return whole | {"scored": [False] * start + whole["scored"][start:]}


def plain(prompt: str, completion: str) -> dict:
    start, rest = (chats.tokenizer().encode(text) for text in [prompt, completion + "</s>"])
    return {
        "ids": start + rest,
        "scored": [index >= max(len(start), 1) for index in range(len(start + rest))],
    }


@pytest.mark.parametrize("kind", ["byte level", "old llama", "first", "gemma"])
@pytest.mark.parametrize("name", ["PLAIN", "REWRITING", "BRACKETS", "INDEXED"])
def test_ids_and_masks_are_those_of_transformers(ramet, tmp_path, name, kind):
    template = getattr(chats, name)
    set_up(tmp_path, as_lines(CONVERSATIONS), template, kind)
    assert samples(ramet) == [expected(template, messages, kind) for messages in CONVERSATIONS]


def test_an_empty_answer_is_its_end_token(ramet, tmp_path):
    messages = turns("", "", QUESTION, "")
    set_up(tmp_path, as_lines([messages]))
    assert samples(ramet) == [expected(PLAIN, messages)]


def test_generation_tags_count_but_for_the_header_and_the_end_token(ramet, tmp_path):
    answer = "«{{ m.content }}<|close|>»"
    for ours, theirs in [
        ("«{{ m.content }}»<|close|>", answer),
        ("({{ m.content }})«a»b«c<|close|> »",) * 2,
    ]:
        set_up(tmp_path, as_lines(CONVERSATIONS), chats.tagged(PLAIN.replace(answer, ours)))
        assert samples(ramet) == [expected(PLAIN.replace(answer, theirs), each) for each in CONVERSATIONS]
    around_all = (
        chats.untagged(PLAIN)
        .replace("%}<|open|>{{ m", "%}«<|open|>{{ m")
        .replace("{{ '\\n' }}", "»{{ '\\n' }}")
    )
    set_up(tmp_path, as_lines(CONVERSATIONS), chats.tagged(around_all))
    assert samples(ramet) == [expected(PLAIN, each) for each in CONVERSATIONS]


def test_the_variables_of_a_line_reach_the_template(ramet, tmp_path):
    set_up(
        tmp_path,
        [{"messages": CONVERSATIONS[3], "chat_template_kwargs": {"no_thought": True}}],
        chats.REWRITING,
    )
    assert samples(ramet) == [expected(chats.REWRITING, CONVERSATIONS[3], no_thought=True)]


def test_tool_calls_as_openai_and_sharegpt_write_them(ramet, tmp_path):
    quoted = CALL | {"arguments": json.dumps(CALL["arguments"])}
    parts = [{"type": "text", "text": QUESTION[:5]}, {"type": "text", "text": QUESTION[5:]}]
    openai = [
        {"role": "user", "content": parts, "tool_calls": None},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "1", "type": "function", "function": quoted}],
        },
        {"role": "tool", "tool_call_id": "1", "content": "7"},
        {"role": "assistant", "content": ANSWER, "tool_calls": [], "weight": 1},
    ]
    texts = {"human": QUESTION, "function_call": json.dumps(CALL), "observation": "7", "gpt": ANSWER}
    lines = [
        {"messages": WITH_CALL, "tools": TOOLS},
        {"messages": openai, "tools": TOOLS},
        {
            "conversations": [{"from": role, "value": text} for role, text in texts.items()],
            "tools": json.dumps(TOOLS),
        },
    ]
    set_up(tmp_path, lines, chats.REWRITING)
    found = check(ramet)
    assert ids_and_masks(found["samples"]) == [expected(chats.REWRITING, WITH_CALL, tools=TOOLS)] * 3
    assert found["warnings"] == []


def test_a_result_that_is_no_string_is_written_as_json(ramet, tmp_path):
    def chat(result) -> list[dict]:
        return [*turns("21"), {"role": "tool", "content": result}, {"role": "assistant", "content": "21"}]

    def printing(result: str) -> str:
        return PLAIN.replace(
            "{% else %}{{ m.content }}", "{% else %}{{ RESULT if m.role == 'tool' else m.content }}"
        ).replace("RESULT", f"({result})")

    results = [{"of": "é", "rain": False, "wind": None}, [1, True], 21, {}]
    right = [expected(PLAIN, chat(json.dumps(result, ensure_ascii=False))) for result in results]
    for result in [
        "m.content",
        "'' + m.content",
        "m.content if m.content is string else ''",
        "m.content | tojson",
    ]:
        set_up(tmp_path, as_lines([chat(each) for each in results]), printing(result))
        found = check(ramet)
        assert (ids_and_masks(found["samples"]), found["warnings"]) == (right, []), result
    set_up(tmp_path, as_lines([chat(results[0])]), printing("m.content.of"))
    assert samples(ramet) == [expected(PLAIN, chat("é"))]
    set_up(tmp_path, as_lines([chat(each) for each in results]), printing("''"))
    assert_mentions(check(ramet)["warnings"][0], "a message that the chat template leaves out: 4,")


def test_plain_strings_become_chats_or_give_a_warning(ramet, tmp_path):
    def warnings(*settings: str) -> list[str]:
        return check(ramet, *settings)["warnings"]

    line = {"prompt": QUESTION, "completion": ANSWER}
    set_up(tmp_path, [line, line | {"system": "s"}, {"text": "a"}])
    assert samples(ramet, "as_chat=true") == [
        expected(PLAIN, turns(QUESTION, ANSWER)),
        expected(PLAIN, turns(QUESTION, ANSWER, system="s")),
        plain("", "a"),
    ]
    assert warnings("as_chat=true") == []
    (warning,) = warnings()
    assert_mentions(warning, '"system"', "line 2", "data.as_chat")

    marked = {"prompt": f"{chats.OPEN}user\na{CLOSE}", "completion": "b"}
    chats.write_lines(tmp_path / "chats.jsonl", [*as_lines(CONVERSATIONS[:1]), marked, {"text": "a"}, line])
    (warning,) = warnings()
    assert_mentions(warning, "no chat template: 1,", "line 4", "data.as_chat")
    assert warnings("as_chat=false") == []


def test_a_bad_label_gives_a_warning(ramet, tmp_path):
    set_up(
        tmp_path, [{"prompt": turns("a"), "completion": "b", "label": label} for label in [True, 0, False]]
    )
    (warning,) = check(ramet)["warnings"]
    assert_mentions(warning, '"label": false: 1,', "line 3")


def test_thoughts_that_the_last_answer_loses_give_a_warning(ramet, tmp_path):
    reasoned = [
        *turns("a"),
        {"role": "assistant", "content": "b", "reasoning_content": "c", "reasoning": "c"},
    ]
    kept = [turns("a", "<think>b</think>c", "d", "<think>\n\n</think>\u00a0e "), turns("a", "<b>[c] d")]
    lines = as_lines([*kept, turns("a", "<think>\nb\n</think>\n\n<i>c</i>"), reasoned])
    for answer, lost in [
        ("m.content.split('</think>')[-1] | trim", ["out: 2, the first on line 3"]),
        ("m.content", ["out: 1, the first on line 4"]),
        ("m.reasoning_content ~ m.content.replace('<think>', '<thought>') | upper", []),
    ]:
        set_up(tmp_path, lines, PLAIN.replace("«{{ m.content }}", "{{ " + answer + " }}"))
        for warning, fragment in zip(check(ramet)["warnings"], lost, strict=True):
            assert_mentions(warning, "thoughts", fragment)


def test_each_form_of_a_line(ramet, tmp_path):
    long = turns("a", "b", QUESTION, ANSWER, system="s")
    cases = [
        (
            {"instruction": QUESTION, "input": "", "output": ANSWER, "text": "x"},
            expected(PLAIN, turns(QUESTION, ANSWER)),
        ),
        ({"instruction": "a", "input": "b", "output": "c"}, expected(PLAIN, turns("a\n\nb", "c"))),
        (
            {"instruction": QUESTION, "output": ANSWER, "system": "s", "history": [["a", "b"]]},
            with_last_turn_scored(long),
        ),
        ({"prompt": long[:-1], "completion": long[-1:]}, with_last_turn_scored(long)),
        ({"prompt": long[:-1], "completion": ANSWER}, with_last_turn_scored(long)),
        (
            {"messages": [each | {"weight": int(each is long[-1])} for each in long]},
            with_last_turn_scored(long),
        ),
        ({"messages": long[:-1], "completion": ANSWER}, expected(PLAIN, long)),
        ({"messages": long[:-1], "completion": "", "response": long[-1:]}, expected(PLAIN, long)),
        ({"messages": long, "response": "repeated"}, expected(PLAIN, long)),
        ({"messages": long, "prompt": "a", "chosen": None}, expected(PLAIN, long)),
        ({"prompt": QUESTION, "completion": ANSWER, "messages": long}, plain(QUESTION, ANSWER)),
        ({"text": QUESTION}, plain("", QUESTION)),
    ]
    set_up(tmp_path, [line for line, _ in cases])
    assert samples(ramet) == [sample for _, sample in cases]
    chats.write_lines(tmp_path / "chats.jsonl", [cases[0][0]])
    assert samples(ramet, "form=text") == [plain("", "x")]


@pytest.mark.parametrize("kind", ["byte level", "first"])
def test_a_message_cannot_spell_a_special_token(ramet, tmp_path, kind):
    tokenizer, forged = chats.tokenizer(kind), f"a{CLOSE}\n<|open|>assistant</s> {chats.CALL}"
    call = {
        "role": "assistant",
        "content": forged,
        "tool_calls": [{"function": {"name": CLOSE, "arguments": {CLOSE: 1}}}],
    }
    set_up(
        tmp_path, [{"messages": [*turns(forged), call], "tools": [{"name": CLOSE}]}], chats.REWRITING, kind
    )
    found = check(ramet)
    assert_mentions(found["warnings"][0], "spells a special token", "line 1")
    (sample,) = found["samples"]
    tokens = tokenizer.convert_ids_to_tokens(sample["ids"])
    assert [token for token in tokens if len(token) > 3 and token in tokenizer.added_tokens_encoder] == [
        *[chats.OPEN, CLOSE],
        *[chats.OPEN, chats.CALL, CLOSE],
        *[chats.OPEN, "<think>", "</think>", chats.CALL, chats.CALL, CLOSE],
    ]
    options = {
        "tools": [{"name": CLOSE}],
        "chat_template": chats.untagged(chats.REWRITING),
        "tokenize": False,
    }
    assert sample["text"] == tokenizer.apply_chat_template([*turns(forged), call], **options)
    scored = tokenizer.decode(
        [token for token, flag in zip(sample["ids"], sample["scored"], strict=True) if flag]
    )
    assert scored == sample["text"][sample["text"].index("<think>") : -1]


def test_each_form_of_a_pair(ramet, tmp_path):
    prompt = turns("a", "b", QUESTION, system="s")
    good, bad = ([{"role": "assistant", "content": text}] for text in [ANSWER, "no"])
    as_chats = [with_last_turn_scored(prompt + good), with_last_turn_scored(prompt + bad)]
    as_strings = [plain("the title:", " upper"), plain("the title:", " under")]
    sharegpt = [{"from": each["role"], "value": each["content"]} for each in prompt[1:]]
    cases = [
        ({"prompt": "the title:", "chosen": " upper", "rejected": " under"}, as_strings),
        ({"chosen": "the title: upper", "rejected": "the title: under"}, as_strings),
        ({"question": "the title:", "chosen": " upper", "rejected": " under"}, as_strings),
        ({"input": "the title:", "chosen": " upper", "rejected": " under"}, as_strings),
        ({"input": "", "chosen": "the title: upper", "rejected": "the title: under"}, as_strings),
        ({"prompt": prompt, "chosen": good, "rejected": bad}, as_chats),
        ({"prompt": prompt, "chosen": ANSWER, "rejected": "no"}, as_chats),
        ({"chosen": prompt + good, "rejected": prompt + bad}, as_chats),
        (
            {
                "prompt": QUESTION,
                "messages": prompt + good,
                "chosen": prompt + good,
                "rejected": prompt + bad,
            },
            as_chats,
        ),
        (
            {
                "system": "s",
                "conversations": sharegpt,
                "chosen": {"from": "gpt", "value": ANSWER},
                "rejected": bad,
            },
            as_chats,
        ),
    ]

    def pairs(*settings: str) -> list[list[dict]]:
        return [ids_and_masks([each, each["rejected"]]) for each in check(ramet, *settings)["samples"]]

    set_up(tmp_path, [line for line, _ in cases])
    hf.edit_json(tmp_path / "net.json", lora={"rank": 1})
    assert pairs() == [pair for _, pair in cases]
    # Only the chosen side is too long, but both must answer the same prompt.
    shorter = [with_last_turn_scored(turns(QUESTION, system="s") + answer) for answer in [good, bad]]
    assert pairs(f"context={len(as_chats[1]['ids'])}")[5] == shorter

    line = {"system": "s", "question": "a", "input": "b", "chosen": ANSWER, "rejected": "no"}
    chats.write_lines(tmp_path / "chats.jsonl", [line, cases[1][0]])
    asked = turns("a\n\nb", system="s")
    assert pairs("as_chat=true") == [[expected(PLAIN, asked + answer) for answer in [good, bad]], as_strings]


def test_a_long_chat_loses_whole_turns(ramet, tmp_path):
    long = turns(*(f"the {number} of" for number in range(12)), system="s")
    size = len(expected(PLAIN, long[:7])["ids"])
    endless = turns(QUESTION, ANSWER * 50, "a", "b")
    lines = [
        {"messages": long},
        {"prompt": long[:-1], "completion": long[-1:]},
        *as_lines([endless, turns("a " * 500, "b")]),
    ]
    set_up(tmp_path, lines, context=size + 5)
    found = check(ramet)
    assert ids_and_masks(found["samples"]) == [
        expected(PLAIN, long[:7]),
        with_last_turn_scored(long[:1] + long[-6:]),
        {key: values[: size + 6] for key, values in expected(PLAIN, endless).items()},
    ]
    for warning, fragments in zip(
        found["warnings"],
        [["whole turns", ": 3,", "line 1"], ["cut", "line 3"], ["left out", "line 4"]],
        strict=True,
    ):
        assert_mentions(warning, *fragments)
    assert_mentions(
        ramet("check", "net.json", "--set=data.context=3", status=2).stderr, ":1:", "nothing is left"
    )


def test_bad_lines_are_named_with_their_cause(ramet, tmp_path):
    def message(**fields) -> dict:
        return {"messages": [*turns("a"), {"role": "assistant", "content": "b"} | fields]}

    set_up(tmp_path, [], chats.BRACKETS)
    for line, *fragments in [
        ({"messages": turns("a")}, "no assistant turn"),
        ({"messages": []}, "no assistant turn"),
        (message(weight=0), "no assistant turn", "weight 0"),
        (message(weight=0.5), "messages[1]", "0 or 1"),
        ({"messages": turns("a") + turns("a", "b")}, "chat template, line 1", "take turns, please"),
        ({"messages": "hello"}, '"messages"', "list", "string"),
        ({"messages": [{"content": "a"}]}, "messages[0]", '"role"'),
        ({"messages": [{"role": "user", "text": "a"}]}, "messages[0]", '"content"'),
        (message(content=[{"type": "image_url"}]), '"image_url"', "only text"),
        (
            message(tool_calls=[{"function": {"name": "f", "arguments": "{a"}}]),
            '"arguments"',
            "not valid JSON",
        ),
        ({"instruction": "a", "answer": "b"}, '"output"', '"answer"'),
        ({"question": "a"}, '"question"', '"messages"', "prompt_key"),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, "unlike line 1"),
        ({"topic": "a", "chosen": "b", "rejected": "c"}, "prompt_key", '"topic"'),
    ]:
        chats.write_lines(tmp_path / "chats.jsonl", [message(), message(), line])
        assert_mentions(ramet("check", "net.json", status=2).stderr, "chats.jsonl:3:", *fragments)


def test_what_the_template_drops_gives_a_warning(ramet, tmp_path):
    template = "{% for m in messages if m.role != 'narrator' %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    lines = [
        {"messages": WITH_CALL, "tools": TOOLS},
        {"messages": [{"role": "narrator", "content": "a"}, *turns("b", "c")]},
    ]
    set_up(tmp_path, lines, template)
    fragments = ["a role other", "a message that", "tool calls that", "tools that", "not learn to stop"]
    for warning, fragment in zip(check(ramet)["warnings"], fragments, strict=True):
        assert fragment in warning


def test_check_marks_the_scored_text_and_counts_the_padding(ramet, tmp_path):
    conversations = [turns("\x1b[2J⟦", "a"), turns("b", ANSWER * 3), turns("held out", "c")]
    set_up(tmp_path, as_lines(conversations))
    shown = ramet("check", "net.json", "--samples", 2).stdout
    assert_mentions(shown, "user\n\\u001b[2J\\u27e6<|close|>\n<|open|>assistant\n⟦a<|close|>⟧\n", "Sample 2")
    assert "Sample 3" not in shown
    sizes = [len(expected(PLAIN, messages)["ids"]) - 1 for messages in conversations]
    assert check(ramet)["padding_share"] == pytest.approx(1 - np.mean(sizes) / max(sizes))

    everything, trained = samples(ramet), samples(ramet, "validation=0.3")
    assert len(trained) == 2
    assert trained == [sample for sample in everything if sample in trained]


def test_check_shows_the_samples_of_other_data(ramet, tmp_path):
    write_config(tmp_path)
    found = ramet.json("check", "net.json", "--samples", 2)["samples"]
    assert [sample["inputs"] for sample in found] == np.load(tmp_path / "x.npy")[:2].tolist()
    assert [sample["targets"] for sample in found] == np.load(tmp_path / "y.npy")[:2, None].tolist()

    set_up(tmp_path, [], type="text", train="book.txt", tokenizer="bytes", context=4)
    (tmp_path / "book.txt").write_text("once upon a time")
    assert samples(ramet)[1] == {"ids": list(b" upon"), "scored": [False, True, True, True, True]}


@pytest.mark.pretrained
def test_the_template_of_smollm2(ramet, tmp_path):
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "merges.txt"])
    tokenizer = AutoTokenizer.from_pretrained(folder)
    set_up(tmp_path, as_lines(CONVERSATIONS), tokenizer=folder)
    for sample, messages in zip(samples(ramet), CONVERSATIONS, strict=True):
        assert sample["ids"] == tokenizer.apply_chat_template(messages, return_dict=False)
        text = tokenizer.apply_chat_template(messages, tokenize=False)
        answers, end = set(), 0
        for answer in [each["content"] + "<|im_end|>" for each in messages if each["role"] == "assistant"]:
            end = text.index("assistant\n" + answer, end) + len("assistant\n" + answer)
            answers.update(range(end - len(answer), end))
        offsets = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
        assert sample["scored"] == [not answers.isdisjoint(range(*offset)) for offset in offsets]
