"""The Jinja engine writes what jinja2 writes as Transformers sets it up, and fails where that fails."""

import json
import random

import pytest
from transformers.utils.chat_template_utils import _compile_jinja_template

from runs import assert_mentions

VARIABLES = {
    "messages": [
        {"role": "system", "content": " Be brief.\n"},
        {"role": "user", "content": 'Grüße, "O\'Hara"\t日本 🦉\x7f\u00a0\u2028'},
        {
            "role": "assistant",
            "content": None,
            "calls": [{"function": {"name": "f", "items": {"b": 1, "a": []}}}],
        },
        {"role": "user", "content": "<think>\nhm\n</think>\n\nso"},
    ],
    "numbers": [3, -7, 2.5, 1e16, 1e15, 1e-5, -0.0, 0.1, True, 2**64 + 1, 2**63],
    "table": {"b": 2, "A": None, "c": {"d": [1, "x\\y"], "e": {}}},
    "text": "  one two\tthree-four\n\nfive  ",
    "nothing": None,
}

EXPRESSIONS = r"""
messages ¦ numbers ¦ table ¦ (1,) ¦ () ¦ 1, 'a' ¦ [missing] ¦ {'a': {'b': 1}, 'a': 2, 3: none} ¦ 'a' "b"
1_000 ¦ 1.5e3 ¦ '\n\t\\ \' \x41 \u00e9 \U0001F989 \101 \q' ¦ "}} %}" ¦ messages.1.role
messages[-1]['role'] ¦ messages[9] ¦ messages[9].role ¦ -7 // 2 ¦ -7 % 3 ¦ 7 % -3 ¦ 7 / 2 ¦ 7.5 // -2
-7.5 % 2 ¦ 2 ** 3 ** 2 ¦ 2 ** -1 ¦ -2 ** 2 ¦ 1 / 0 ¦ true + true ¦ 'ab' * 2 ¦ 2 * [0] ¦ [1] + [2] ¦ 'a' + 1
'a' + nothing ¦ 'a' + missing ¦ 'a' ~ 1 ~ nothing ~ missing ¦ 1 + 2 ~ 3 ¦ 'a' + text | trim + 'b' ¦ -1 | abs
1 < 2 < 2 ¦ 1 == 1.0 == true ¦ [1, 2] < [1, 3] ¦ 'a' < 1 ¦ 'é' > 'z' ¦ (1,) == [1] ¦ missing == missing
table == {'c': table.c, 'A': none, 'b': 2} ¦ 'wo' in text ¦ 'b' not in table ¦ 1 in text ¦ 'a' in missing
'a' in nothing ¦ missing in [1] ¦ not 1 == 2 ¦ 0 or '' or 'x' ¦ 1 and [] ¦ 'a' if nothing
1 if 0 else 2 if 0 else 3 ¦ (1 == 1) != (2 % 2 == 0) ¦ text[2:5] ¦ messages[1].content[::-1]
messages[1].content[3] ¦ numbers[7:1:-2] ¦ numbers[-99:2] ¦ numbers[::0] ¦ text[:-1] ¦ messages[1:][:1]
nothing[1:] ¦ nothing.a ¦ nothing[0] ¦ missing.a ¦ missing[0] ¦ table.z.y ¦ missing() ¦ text.role is defined
messages[2].calls[0].function['items'] ¦ table.items is defined ¦ table['keys'] is callable
numbers.append(1) ¦ table.pop('b') ¦ text.strip() ¦ text.lstrip(' o') ¦ text.rstrip('e ') ¦ text.split()
text.split(none, 1) ¦ text.split('\n') ¦ text.split('') ¦ text.rsplit(' ', 3) ¦ text.rsplit(maxsplit=1)
text.splitlines() ¦ 'a\r\nb\x0b'.splitlines(true) ¦ text.title() ¦ text | title
messages[3].content.split('</think>')[0].rstrip('\n').split('<think>')[-1] ¦ text.startswith(('x', ' '))
text.endswith('e') ¦ 'Grüße ΟΔΟΣ'.upper() ¦ 'Grüße ΟΔΟΣ'.lower() ¦ 'éA b' | capitalize
text.replace('e', '', 2) ¦ 'ab'.replace('', '-') ¦ text | replace(' ', 1) ¦ 'éaba'.find('a')
'éaba'.rfind('a') ¦ text.find('z') ¦ text.count('e') ¦ '-'.join(['a', 'b']) ¦ '-'.join([1])
'aba'.removeprefix('a') ¦ 'aba'.removesuffix('ba') ¦ table.get('z') ¦ table.get('A', 1) ¦ table.get('z', 1)
table.items() | list ¦ table.keys() | join(',') ¦ table.values() | first ¦ table | items | list
missing | items | list ¦ table.keys()[0] ¦ numbers.index(2.5) ¦ numbers.count(1) ¦ range(3) | list
range(5, -1, -2) | list ¦ range(4)[1] ¦ dict(a=1) ¦ dict(table, b=0) ¦ messages | tojson ¦ numbers | tojson
table | tojson(indent=4) ¦ table | tojson(indent=0) ¦ {1: 2, none: 3} | tojson
table | tojson(sort_keys=true, separators=(',', ':')) ¦ messages | tojson(ensure_ascii=true)
missing | tojson ¦ '\b<&' | tojson ¦ messages | selectattr('role', 'equalto', 'user') | list | length
messages | rejectattr('content') | map(attribute='role') | list
messages | selectattr('calls', 'defined') | map(attribute='calls.0.function.name') | join
messages | map(attribute='z', default=1) | sum ¦ messages | selectattr('role', 'in', ['system']) | first
numbers | select('>', 2) | list ¦ [0, 1, ''] | reject | list ¦ [] | select | length
'y' if [] | select else 'n' ¦ nothing | map('trim') | list ¦ [' a'] | map('replace', 'a', 'b') | list
messages | join('/', attribute='role') ¦ ['b', 'A', 'a'] | sort ¦ ['b', 'A', 'a'] | sort(reverse=true)
['b', 'A', 'a'] | unique | list ¦ table | dictsort ¦ numbers[:3] | max ¦ ['b', 'A'] | min ¦ [] | first
text | last ¦ text | reverse ¦ [1, 2] | reverse | list ¦ missing | length ¦ nothing | length
messages[1].content | count ¦ missing | default('a') ¦ nothing | d(1) ¦ '' | default(1, true)
nothing | trim ¦ missing | trim ¦ table | string ¦ 'é' | list ¦ text | indent(2)
text | indent('>', true, true) ¦ ' 12 ' | int ¦ '2.9' | int ¦ -2.9 | int ¦ 'x' | int(4) ¦ nothing | int
'1e3' | float ¦ 2 | float ¦ '<' | safe ¦ '"<' + '&' | safe + "'" ¦ 3 is odd ¦ 3 is even ¦ 6 is divisibleby 3
6 is not divisibleby(4) ¦ 1 is in [1] ¦ 0 is sameas false ¦ not nothing is none
"""
TESTS = (
    "defined undefined none string mapping sequence iterable number integer float boolean true false callable"
)

STATEMENTS = [
    "{% for m in messages %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.length }}"
    "{{ loop.first, loop.last, loop.previtem, loop.nextitem is defined, loop.cycle('a', 'b') }}{% endfor %}",
    "{% for k, v in table.items() if k != 'A' %}{{ k }}={{ v }}{{ ',' if not loop.last }}{% endfor %}",
    "{% for a, (b, c) in [[1, 'xy']] %}{{ c }}{% endfor %}{% set a, b = 1, 2 %}{{ b }}",
    "{% for a, b in [[1]] %}{% endfor %}",
    "{% for x in missing %}a{% else %}b{% endfor %}{% for x in [1] %}{% break %}{% else %}c{% endfor %}",
    "{% for x in nothing %}{% endfor %}",
    "{% for x in range(9) %}{% if x is odd %}{% continue %}{% elif x > 5 %}{% break %}"
    "{% endif %}{{ x }}{% endfor %}",
    "{% for a in 'xy' %}{% for b in table %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}{{ a }}",
    "{% set n = 0 %}{% for x in [1, 2] %}{{ n }}{% set n = n + x %}{{ n }}{% endfor %}{{ n }}",
    "{% if true %}{% set messages = messages[1:] %}{% endif %}{{ messages | length }}",
    "{% set ns = namespace(n=0) %}{% for x in [1, 2] %}{% set ns.n = ns.n + x %}{% endfor %}"
    "{{ ns.n }}{{ ns['n'] }}",
    "{% set ns = namespace() %}{% for x in range(5) if not ns.done %}{{ x }}"
    "{% set ns.done = x > 1 %}{% endfor %}",
    "{% set table.b = 1 %}",
    "{% set odd = [1, 2, 3] | select('odd') %}{{ odd | list }}{{ odd | list }}",
    "{% set x | trim | upper %} a{{ 1 }} {% set y = 1 %}{% endset %}{{ x }}{{ y }}"
    "{% filter upper %}b{% endfilter %}",
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a, b, c, late }}{% endmacro %}{% set late = 1 %}"
    "{{ m(1) + m(c=2, a=3) }}",
    "{% macro m(a) %}[{{ a }}{{ x }}]{% endmacro %}{% for x in [1] %}{{ m() }}{% endfor %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro deep(v) %}{% if v is mapping %}({% for k in v %}{{ deep(v[k]) }}{% endfor %}){% else %}{{ v }}"
    "{% endif %}{% endmacro %}{{ deep(table) | trim }}",
    "a{% generation %}b{% set x = 1 %}{% endgeneration %}{{ x }}",
    "{% raw %}\n{{ a }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "a\r\nb\rc{{ 'd\r\ne' }}\n\n",
    "{ {{ {'a': {'b': 1}}}} } {",
    "{% if true: %}a{% else %}{{ 1 | unheard_of }}{% endif %}",
    *[
        "{{",
        "{{ }}",
        "{{ 'a }}",
        "{# a",
        "{% if 1 %}",
        "{% endif %}",
        "{% break %}",
        "{{ (1 }}",
        "{{ a b }}",
        "{{ $ }}",
    ],
]


@pytest.fixture
def render(test_program, tmp_path):
    def run(*templates: str) -> list[dict]:
        lines = [json.dumps({"template": template, "variables": VARIABLES}) for template in templates]
        (tmp_path / "cases.jsonl").write_text("\n".join(lines))
        return [json.loads(line) for line in test_program("render")("cases.jsonl").stdout.splitlines()]

    return run


def assert_as_jinja2(render, templates: list[str]) -> None:
    def expected(template: str) -> str | None:
        try:
            return _compile_jinja_template(template).render(**VARIABLES)
        except Exception:  # Python's own errors come through too.
            return None

    results = zip(templates, render(*templates), map(expected, templates), strict=True)
    assert [
        (template, ours, theirs) for template, ours, theirs in results if ours.get("text") != theirs
    ] == []


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_expressions(render):
    expressions = [each for line in EXPRESSIONS.strip().splitlines() for each in line.split(" ¦ ")]
    values = (
        "[missing, nothing, text, table, messages, 1, 1.0, true, false, 0, numbers[-1], range(1), {}.keys()]"
    )
    tests = [f"{{% for v in {values} %}}{{{{ v is {test} }}}}{{% endfor %}}" for test in TESTS.split()]
    assert_as_jinja2(render, [*(f"{{{{ {each} }}}}" for each in expressions), *tests])


def test_statements(render):
    assert_as_jinja2(render, STATEMENTS)


def test_white_space_around_tags(render):
    rng = random.Random(0)

    def piece() -> str:
        before, after = rng.choices(["", "", "-", "+"], k=2)
        tags = [
            f"{{%{before} set a = 1 {after}%}}",
            f"{{#{before} c {after}#}}",
            f"{{{{{before} 1 {after.strip('+')}}}}}",
        ]
        return rng.choice([*tags, "\n", "\n", " ", "\t", "\u00a0", "x"])

    assert_as_jinja2(render, ["".join(piece() for _ in range(7)) for _ in range(400)])


def test_what_is_lacking_is_refused_by_name_with_its_line(render):
    lacking = {
        "{% include 'other' %}": '"include"',
        "{% call m() %}{% endcall %}": '"call"',
        "{% for x in [] recursive %}{% endfor %}": "recursive",
        "{{ text | wordwrap }}": '"wordwrap"',
        "{{ text is escaped }}": '"escaped"',
        "{{ text.zfill(3) }}": '"zfill"',
        "{{ '%d' % 1 }}": "with %",
        "{{ range(*[1]) }}": "with *",
        "{{ cycler(1) }}": '"cycler"',
        "{{ 2 ** 64 }}": "64 bits",
        "{{ table.keys() }}": "printing",
        "{% set ns = namespace() %}{% set ns.own = ns %}": "namespace",
    }
    for result, name in zip(
        render(*(f"{{# a\n#}}\n{each}\nb" for each in lacking)), lacking.values(), strict=True
    ):
        assert_mentions(result["error"], "line 3", name, "not supported")


def test_nothing_loops_or_grows_without_bound(render):
    def repeated(start: str, step: str, end: str = "") -> str:
        loop = f"{{% for _ in range(200) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
        return f"{{% set ns = namespace(x={start}) %}}{loop}{end}"

    unbounded = {
        "{% for a in range(999) %}{% for b in range(99999) %}{% break %}{% endfor %}{% endfor %}": "steps",
        "{{ range(10 ** 9) }}": "100,000",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}": "levels deep",
        repeated("'a'", "ns.x + ns.x"): "16 MiB",
        repeated("[1]", "ns.x + ns.x"): "steps",
        repeated("1", "[ns.x]"): "levels deep",
        repeated("1", "[ns.x, ns.x] if loop.index < 60 else ns.x", "{{ ns.x }}"): "steps",
        "{{ ('a' * 1000) * 10 ** 15 }}": "16 MiB",
        "{{ " + "(" * 5000 + " }}": "levels deep",
        "{{ 1" + " + 1" * 5000 + " }}": "400",
        "{% if 1 %}" * 5000: "levels deep",
        "a" * (2**20 + 1): "1 MiB",
    }
    for result, limit in zip(render(*unbounded), unbounded.values(), strict=True):
        assert_mentions(result["error"], limit, "limit")
