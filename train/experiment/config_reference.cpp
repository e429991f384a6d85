#include <fmt/ranges.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/task.h>
#include <ramet/train/types.h>

namespace ramet::train {
namespace {

constexpr std::string_view kIntroduction = R"(# Config reference

<!-- Generated from the option declarations: build/bin/ramet schema --markdown > docs/config.md -->

One JSON file describes a run. `ramet check CONFIG` validates it, and `ramet schema` prints its JSON Schema for
editors.

```jsonc
{
  "model": {"type": "sequential", "layers": [
    {"type": "flatten"}, {"type": "linear", "out_features": 128}, {"type": "relu"},
    {"type": "linear", "out_features": 10}]},
  "data": {"type": "npy", "train": {"inputs": "x.npy", "targets": "y.npy"}, "validation": 0.1},
  "optimizer": {"type": "adamw", "lr": 0.003, "groups": [{"match": "*.bias", "weight_decay": 0}]},
  "train": {"batch_size": 128, "epochs": 3}
}
```

## Rules

- The file may have comments and trailing commas, and be in UTF-8, UTF-16 or Windows-1252. An unknown or repeated
  key is an error.
- `extends` merges objects key by key; lists and other values replace. `--set KEY=VALUE` comes last and replaces the
  value at `KEY`. `null` puts an option back to its default.
- Where `extends` or `--set` changes a `type`, the inherited options that the new type also has are kept and the
  others are dropped.
- Input paths are relative to the file that states them; `output` and paths on the command line, to the working
  folder.
- Input sizes come from the data. If stated, they are checked.
- Tensors have the names of the same model's PyTorch `state_dict`, such as `0.weight`; `ramet check` lists the
  layers by name. In a pattern, `*` stands for any text. In `freeze` and `groups`, a pattern that matches nothing is
  an error.
)";

std::string default_text(const Option& option) {
  if (!option.default_value) return "required";
  const Json& value = *option.default_value;
  return value.is_null() || value == Json(Json::Object()) ? "" : fmt::format("`{}`", value.dump());
}

std::string rows(const Options& options, const std::string& prefix) {
  std::string text;
  for (const Option& option : options) {
    if (option.help.empty()) continue;  // It repeats another option.
    const std::string name = prefix + option.name;
    text += fmt::format("| `{}` | {} | {} | {} |\n", name, option.type->description(), default_text(option),
                        option.help);
    if (const Options* nested = option.type->nested_options()) text += rows(*nested, name + ".");
  }
  return text;
}

std::string table(const Options& options) {
  if (options.empty()) return "";
  return "\n| Key | Takes | Default | Meaning |\n|---|---|---|---|\n" + rows(options, "");
}

std::string section(const Catalog& catalog) {
  std::string text = fmt::format("\n## Types of {}\n", catalog.family());
  for (const TypeDeclaration& type : catalog.types()) {
    text += fmt::format("\n### `{}`\n\n{}", type.name, type.help);
    if (type.name == catalog.default_type()) text += " This is the default.";
    if (!type.aliases.empty()) text += fmt::format(" Also spelt `{}`.", fmt::join(type.aliases, "` or `"));
    text += "\n" + table(type.options);
  }
  return text;
}

}  // namespace

std::string config_reference() {
  std::string text = fmt::format("{}\n## Top level\n{}", kIntroduction, table(run_options()));
  for (const Catalog* catalog : std::initializer_list<const Catalog*>{
           &model_types(), &layer_types(), &data_types(), &task_types(), &loss_types(), &metric_types(),
           &optimizer_types(), &schedule_types()})
    text += section(*catalog);
  return text;
}

}  // namespace ramet::train
