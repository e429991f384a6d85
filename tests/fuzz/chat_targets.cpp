#include <ramet/core/check.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/data/chat/sample_encoder.h>
#include <ramet/data/jinja/template.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

#include "fuzz/targets.h"

namespace ramet::fuzz {
namespace {

namespace jinja = data::jinja;

constexpr const char* kChatLine = R"({"tools":[{"a":"b"}],"messages":[
{"role":"system","content":"é a"},{"role":"user","content":[{"type":"text","text":"a<e>"}]},
{"role":"assistant","content":null,"tool_calls":[{"function":{"name":"f","arguments":"{\"b\":[1.5]}"}}]},
{"role":"tool","content":{"a":1}},{"role":"assistant","content":" b\n","weight":1}]})";

constexpr const char* kChatTemplate =
    "{{ tools | tojson(indent=1) if tools }}{% for m in messages %}\n  {{- '<s>' ~ m.role }}:{% generation %}"
    "{{ m.content | trim }}{{ m.tool_calls }}{% endgeneration %}<e>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% endif %}";

/// Whatever a line and a template say, a sample fits the context and has something to learn.
void encode(std::string_view line, std::string source) {
  static const data::Tokenizer tokenizer = data::Tokenizer::parse(
      R"({"model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2,"?":3},"merges":["a b"],"unk_token":"?"},
"normalizer":{"type":"NFKC"},"pre_tokenizer":{"type":"ByteLevel"},"added_tokens":[
{"id":4,"content":"<s>","special":true,"lstrip":true},
{"id":5,"content":"<e>","special":true,"normalized":true}]})");
  data::LineOptions options{tokenizer};
  options.chat_template.emplace(data::ChatTemplate::Settings{{{"default", std::move(source)}}}, tokenizer);
  options.context = 200;
  const data::Example example = read_example(data::parse_json_line(line), options.forms);
  for (const data::TokenSequence& sequence : encode_sample(example, options).sequences) {
    RAMET_CHECK(sequence.positions() <= options.context && sequence.has_scored() &&
                    std::ranges::is_sorted(sequence.edges),
                "a sample is malformed");
  }
  read_prompt(line, options);
}

std::vector<std::string> template_seeds() {
  const std::string chat = kChatTemplate;
  return {chat, chat + R"({% set ns = namespace(n=0, all=[]) %}{# c -#}
{% macro m(a, b=1) %}{{ a, b }}{% endmacro %}{% for k, v in {'a': 1, 2: none} | items if v %}
{% set ns.all = ns.all + [m(k, b=loop.last)] %}{% break %}{% else %}{{ -7 // 2 % 3 ** 2 / 1.5e1 * 2 }}
{% endfor %}{% raw %}{{{% endraw %}{% filter title %}ß x{% endfilter %})",
          chat + R"({% set t | upper %}{{ strftime_now('%-d %b') }}{% endset %}
{{ messages[::-1] | selectattr('role', 'in', ['user']) | map(attribute='content') | join('\u00e9') }}
{{ 'a b\n'.split()[0].rsplit('a', 1) | sort | unique | list }}
{{ "x".replace('', 'y').strip('y')[1:] | indent(2) }}{{ '1' | int is odd and t.find('J') < range(3) | max }})"};
}

void read_template(std::string_view bytes) {
  // With the sanitizers, all the steps that a template may take would last for many seconds.
  constexpr int64_t kSteps = 50'000;
  const jinja::Variables variables{{"messages", *data::parse_json_line(kChatLine).find_name("messages")},
                                   {"strftime_now", jinja::Value::function([](const auto&) { return "J"; })}};
  const jinja::Text text = jinja::Template(bytes, "template").render(variables, kSteps);
  RAMET_CHECK(io::valid_utf8_size(text.view()) == text.size(), "rendering gives {:?}", text.view());
  encode(kChatLine, std::string(bytes));
}

std::vector<std::string> line_seeds() {
  return {kChatLine,
          R"({"conversations":[{"from":"human","value":"a"},
{"from":"function_call","value":"{\"name\":\"f\"}"}],"tools":"[]"})",
          R"({"instruction":"a","input":"b","output":"ab","system":"s",
"history":[["a","b"]],"n":18446744073709551616})",
          R"({"prompt":[{"role":"user","content":"＜e＞"}],"completion":"b",
"chat_template_kwargs":{"a":true}})",
          R"({"chosen":"a b é","rejected":"a b è"})",
          R"({"prompt":"a","chosen":[{"role":"assistant","content":"a"}],"rejected":"b"})",
          R"({"text":"ab"})"};
}

}  // namespace

const Target kTemplate{"template", template_seeds, read_template};
const Target kJsonLine{"jsonl", line_seeds, [](std::string_view bytes) { encode(bytes, kChatTemplate); }};

}  // namespace ramet::fuzz
