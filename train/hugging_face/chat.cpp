#include <fmt/format.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/train/hugging_face/chat.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/hugging_face/tokenizer_settings.h>

#include <algorithm>
#include <ctime>

namespace ramet::train::hugging_face {
namespace {

using Strings = std::map<std::string, std::string>;

constexpr const char* kTemplateKey = "chat_template";
constexpr const char* kTemplateFile = "chat_template.jinja";

bool has_string(const Json& object, std::string_view key) {
  return object.is_object() && object.has(key) && object[key].is_string();
}

/// Files of their own come before the settings, which have one template, a list of named ones, or an object
/// of them.
Strings sources_of(const Files& files, const Json& settings) {
  Strings sources;
  for (const auto& [name, content] : files) {
    const std::filesystem::path path = name;
    if (name == kTemplateFile) sources["default"] = content;
    if (kind_of_file(name) == FileKind::Template && path.has_parent_path() && path.extension() == ".jinja")
      sources[path.stem().string()] = content;
  }
  if (!sources.empty() || !settings.has(kTemplateKey)) return sources;
  for (const Json& entry : settings[kTemplateKey].as_list()) {
    if (entry.is_string()) {
      sources["default"] = entry.string();
    } else if (has_string(entry, "name") && has_string(entry, "template")) {
      sources[entry["name"].string()] = entry["template"].string();
    } else if (entry.is_object()) {
      for (const auto& [name, source] : entry.members()) {
        if (source.is_string()) sources[name] = source.string();
      }
    }
  }
  return sources;
}

Strings special_tokens_of(const Json& settings, const data::Tokenizer& tokenizer) {
  Strings tokens;
  // An export names this one too.
  if (const std::optional<int64_t> end = tokenizer.end_of_text(); end && !settings.has("eos_token"))
    tokens["eos_token"] = data::TokenizerParts::of(tokenizer).spellings[*end];
  for (const Json* object : {&settings, settings.find("extra_special_tokens")}) {
    if (object == nullptr || !object->is_object()) continue;
    for (const auto& [key, token] : object->members()) {
      if (key.ends_with("_token") && (token.is_string() || has_string(token, "content")))
        tokens[key] = content_of(token);
    }
  }
  return tokens;
}

Json& object_at(Json& values, const char* key) {
  return values.has(key) ? values[key] : values.set(key, Json::Object());
}

}  // namespace

std::optional<data::ChatTemplate> chat_template(const Preprocessing& preprocessing,
                                                const data::Tokenizer& tokenizer) {
  const Json& values = preprocessing.values;
  const Json settings = values.has(kTokenizerConfigKey) ? values[kTokenizerConfigKey] : Json(Json::Object());
  Strings sources = sources_of(preprocessing.source_files, settings);
  if (sources.empty()) return std::nullopt;
  return data::ChatTemplate(
      {.sources = std::move(sources),
       .special_tokens = special_tokens_of(settings, tokenizer),
       .end_tokens = end_tokens(preprocessing, tokenizer),
       .date = parse_date(values.has(kChatDateKey) ? values[kChatDateKey] : Json(today()))},
      tokenizer);
}

void keep_chat_template(const std::string& source, Preprocessing& preprocessing) {
  object_at(preprocessing.values, kTokenizerConfigKey).set(kTemplateKey, source);
  Files& files = preprocessing.source_files;
  std::erase_if(files, [](const auto& file) { return kind_of_file(file.first) == FileKind::Template; });
  if (!files.empty()) files[kTemplateFile] = source;
  // Some tools read only this file.
  if (Json settings = object_in(files, kTokenizerConfigFile, {}); settings.has(kTemplateKey)) {
    settings.set(kTemplateKey, source);
    files[kTokenizerConfigFile] = settings.pretty();
  }
}

void note_end_of_turn(const data::ChatTemplate& chat_template, Preprocessing& preprocessing) {
  const std::optional<int64_t> end = chat_template.end_of_turn();
  if (!end) return;
  Json& generation = object_at(preprocessing.values, kGenerationKey);
  const Json* stated = generation.find("eos_token_id");
  std::vector<int64_t> ids =
      stated != nullptr && !stated->is_null() ? stated->integers() : chat_template.end_tokens();
  if (stated != nullptr && !stated->is_null() && std::ranges::count(ids, *end) > 0) return;
  // It comes last, since the first ends plain completions, also after a resume.
  std::erase(ids, *end);
  ids.push_back(*end);
  generation.set("eos_token_id", Json::array_of(ids));
  generation.erase("_from_model_config");
}

std::chrono::sys_days parse_date(const Json& text) {
  using namespace std::chrono;
  const std::string& stated = text.string();
  std::string shape = stated;
  std::ranges::replace_if(shape, [](char c) { return c >= '0' && c <= '9'; }, '0');
  if (shape == "0000-00-00") {
    const auto number_at = [&](size_t start) { return std::stoi(stated.substr(start)); };
    if (const year_month_day date = year(number_at(0)) / number_at(5) / number_at(8); date.ok()) return date;
  }
  text.reject_as_not("a date such as \"2025-06-30\"");
}

std::string today() {
  const std::time_t now = std::time(nullptr);
  std::tm fields{};
  localtime_r(&now, &fields);
  return fmt::format("{:04}-{:02}-{:02}", fields.tm_year + 1900, fields.tm_mon + 1, fields.tm_mday);
}

}  // namespace ramet::train::hugging_face
