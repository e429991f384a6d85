"""Chat templates, conversations and folders for tests. Transformers says what their ids and masks should be.

A template has « and » around what the loss should cover. Ramet gets it without them, and Transformers with
`generation` tags in their place.
"""

import json
from functools import cache
from pathlib import Path

import transformers
from tokenizers import AddedToken, ByteLevelBPETokenizer, Tokenizer, normalizers

import byte_fallback

OPEN, CLOSE, RESULT, CALL = "<|open|>", "<|close|>", "<|user|>", "<call>"

PLAIN = (
    "{{ bos_token }}{% for m in messages %}<|open|>{{ m.role + '\\n' }}"
    "{% if m.role == 'assistant' %}«{{ m.content }}<|close|>»{% else %}{{ m.content }}<|close|>{% endif %}"
    "{{ '\\n' }}{% endfor %}{% if add_generation_prompt %}<|open|>{{ 'assistant\\n' }}{% endif %}"
)
# It has tools, and keeps a thought only in the last turn.
REWRITING = """\
{% macro called(calls) %}
    {% for call in calls | map(attribute='function') %}
        {{- '<call>' ~ {'name': call.name, 'with': call.arguments} | tojson }}
    {%- endfor %}
{% endmacro %}
{% if tools %}<|open|>tools {{ tools | tojson(indent=1) }}<|close|>{% endif %}
{% for m in messages %}
    {{- '<|open|>' + m.role + '\\n' }}
    {%- if m.role != 'assistant' %}
        {{- m.content }}<|close|>
    {%- else %}
        {% set thought = m.content.split('</think>')[:-1] | join | replace('<think>', '') %}
        {% if loop.last and no_thought %}<think></think>{% endif %}
        {{- '' }}«{{ '<think>' + thought + '</think>' if loop.last and not no_thought }}
        {{- m.content.split('</think>')[-1] + called(m.tool_calls) }}<|close|>»
    {%- endif %}
    {{- '\\n' }}
{%- endfor %}
{% if add_generation_prompt %}{{ '<|open|>assistant\\n' ~ ('<think></think>' if no_thought) }}{% endif %}
"""
# It has no header for an answer, moves the system's text, and minds the order of the roles.
BRACKETS = (
    "{% set system = messages[0].content if messages[0].role == 'system' %}{{ bos_token }}"
    "{% for m in messages | rejectattr('role', 'eq', 'system') %}"
    "{% if m.role != loop.cycle('user', 'assistant') %}{{ raise_exception('take turns, please') }}{% endif %}"
    "{% if m.role == 'user' %}[Q] {{ system if loop.first }}{{ m.content | trim }} [/Q]"
    "{% else %}« {{ m.content | trim }} {{ eos_token }}»{% endif %}{% endfor %}"
)
# It goes by index, makes a special token of a role, and writes an end token in the place of the last header.
INDEXED = (
    "{% for i in range(messages | length) %}{{ '<|' + messages[i].role + '|>' }}:"
    "{% if messages[i].role == 'assistant' %}«{{ messages[i].content ~ '.' }}<|close|>»"
    "{% else %}{{ messages[i].content }}<|close|>{% endif %}{% endfor %}"
    "{{ '<|assistant|>:' if add_generation_prompt else eos_token }}"
)

QUESTION, ANSWER = "the title of 12?", "upper of 3"


def turns(*texts: str, system: str | None = None) -> list[dict]:
    messages = [
        {"role": ["user", "assistant"][index % 2], "content": text} for index, text in enumerate(texts)
    ]
    return ([{"role": "system", "content": system}] if system else []) + messages


CONVERSATIONS = [
    turns(QUESTION, ANSWER),
    turns("e\u0301 and 日本?", "\nyes 🦉 e\u0301\n", " again ", "the end", system="Be brief."),
    turns("same", "same", "same", "same", "unanswered"),
    turns("why", "<think>first</think>so <call>", "then", "<think>second</think>thus"),
]


def untagged(template: str) -> str:
    return template.replace("«", "").replace("»", "")


def tagged(template: str) -> str:
    return template.replace("«", "{%+ generation +%}").replace("»", "{%+ endgeneration +%}")


@cache
def tokenizer(kind: str = "byte level"):
    """`kind` may also be a form of byte_fallback.py. Its end of a turn is not its `eos_token`."""
    if kind == "byte level":
        bpe = ByteLevelBPETokenizer()
        text = [" ".join(dir(str)), "assistant\n\n user:. the"] * 3
        bpe.train_from_iterator(text, 330, special_tokens=["<s>", "</s>"], show_progress=False)
        inner = Tokenizer.from_str(bpe.to_str())
        inner.normalizer = normalizers.NFC()
    else:
        inner = byte_fallback.train(kind)
    inner.add_special_tokens([AddedToken(token, normalized=False) for token in [OPEN, CLOSE, RESULT]])
    inner.add_tokens([AddedToken(token, normalized=False) for token in [CALL, "<think>", "</think>"]])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<s>", eos_token="</s>")


def expected(template: str, messages: list[dict], kind: str = "byte level", **options) -> dict:
    found = tokenizer(kind).apply_chat_template(
        messages,
        chat_template=tagged(template),
        return_dict=True,
        return_assistant_tokens_mask=True,
        **options,
    )
    return {"ids": found["input_ids"], "scored": [bool(flag) for flag in found["assistant_masks"]]}


def write_lines(file: Path, lines: list[dict]) -> None:
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))


def set_up(
    folder: Path, lines: list[dict], template: str | None = PLAIN, kind: str = "byte level", **data
) -> None:
    """Writes net.json for a small model of its own, chats.jsonl, and the tokenizer's folder base/."""
    tokenizer(kind).save_pretrained(folder / "base")
    if template is not None:
        (folder / "base" / "chat_template.jinja").write_text(untagged(template))
    write_lines(folder / "chats.jsonl", lines)
    config = {
        "model": {"type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 8, "n_positions": 512},
        "data": {"type": "jsonl", "train": "chats.jsonl", "tokenizer": "base"} | data,
        "train": {"batch_size": 2, "steps": 2},
        "output": "run",
    }
    (folder / "net.json").write_text(json.dumps(config))


def ids_and_masks(samples: list[dict]) -> list[dict]:
    return [{"ids": sample["ids"], "scored": sample["scored"]} for sample in samples]
