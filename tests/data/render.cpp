// Lets other programs judge the Jinja engine. Each line of FILE has a "template" and its "variables". For
// each, it prints an object with the "text" or the "error".
//   render FILE

#include <fmt/format.h>
#include <ramet/core/error.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/data/jinja/printing.h>
#include <ramet/data/jinja/template.h>

int main(int argc, char** argv) {
  using namespace ramet::data;
  if (argc != 2) return 1;
  const JsonLines lines(argv[1], "");
  std::vector<jinja::Members> results(lines.size());
  lines.for_each([&](size_t index, const jinja::Value& line) {
    jinja::Variables variables;
    for (const auto& [name, value] : line.find_name("variables")->members())
      variables.emplace_back(name.string(), value);
    try {
      results[index] = {
          {"text", jinja::Template(line.find_name("template")->string(), "it").render(variables)}};
    } catch (const ramet::InputError& error) {
      results[index] = {{"error", error.what()}};
    }
  });
  for (const jinja::Members& result : results)
    fmt::print("{}\n", to_json(jinja::Value::dict(result), {.ensure_ascii = true}).view());
}
