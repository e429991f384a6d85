#include <ramet/core/check.h>
#include <ramet/core/glob.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/train/config/sources.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/hugging_face/tokenizer_settings.h>

#include <algorithm>

namespace ramet::train::hugging_face {
namespace {

namespace fs = std::filesystem;

/// Patterns of the settings that hold ids.
constexpr std::string_view kIdSettings[] = {"*_token_id",       "*_token_ids",   "*_words_ids",
                                            "*suppress_tokens", "sequence_bias", "forced_decoder_ids"};
/// Patterns of the other settings of generating, which older folders have in config.json.
constexpr std::string_view kGenerationSettings[] = {"do_sample",
                                                    "temperature",
                                                    "top_?",
                                                    "min_p",
                                                    "typical_p",
                                                    "*_cutoff",
                                                    "*_penalty",
                                                    "penalty_alpha",
                                                    "m??_length",
                                                    "m??_new_tokens",
                                                    "max_time",
                                                    "stop_strings",
                                                    "num_beam*",
                                                    "early_stopping",
                                                    "*no_repeat_ngram_size",
                                                    "num_return_sequences",
                                                    "remove_invalid_values",
                                                    "renormalize_logits",
                                                    "guidance_scale",
                                                    "token_healing",
                                                    "use_cache",
                                                    "cache_implementation"};

bool fits(const Json::Member& member, std::span<const std::string_view> patterns) {
  return std::ranges::any_of(patterns,
                             [&](std::string_view pattern) { return glob_match(pattern, member.key); });
}

Json without_ids(Json settings) {
  std::erase_if(settings.members(), [](const Json::Member& member) { return fits(member, kIdSettings); });
  return settings;
}

/// A folder's files about text. With no path, it has none.
struct Source {
  fs::path path = {};
  Files files = {};

  static Source read(const fs::path& path) {
    return {path, path.empty() ? Files() : read_settings_files(path)};
  }

  bool has(FileKind kind) const {
    return std::ranges::any_of(files, [&](const auto& file) { return kind_of_file(file.first) == kind; });
  }

  data::Tokenizer tokenizer() const {
    return data::Tokenizer::parse(TokenizerSettings(files, path).tokenizer_json(),
                                  (files.contains(kTokenizerFile) ? path / kTokenizerFile : path).string());
  }

  Json generation() const {
    Json settings = object_in(files, kGenerationFile, path);
    const Json model = object_in(files, kConfigFile, path);
    for (const Json::Member& member : model.members()) {
      const bool applies = files.contains(kGenerationFile)
                               ? member.key == "eos_token_id"
                               : fits(member, kIdSettings) || fits(member, kGenerationSettings);
      if (applies && !member.value.is_null() && !settings.has(member.key))
        settings.set(member.key, member.value);
    }
    return settings;
  }

  /// Whether an id of this folder's settings means the same to `other`. With no tokenizer here, it must.
  bool shares_ids_with(const data::Tokenizer& other) const {
    if (!has(FileKind::Tokenizer)) return true;
    try {
      const data::Tokenizer own = tokenizer();
      for (int64_t id = 0; id < std::min(own.vocab_size(), other.vocab_size()); ++id) {
        if (own.token_bytes(id) != other.token_bytes(id)) return false;
      }
      return true;
    } catch (const InputError&) {
      return false;
    }
  }

  void copy_to(Files& kept, FileKind kind) const {
    std::erase_if(kept, [&](const auto& file) { return kind_of_file(file.first) == kind; });
    std::ranges::copy_if(files, std::inserter(kept, kept.end()),
                         [&](const auto& file) { return kind_of_file(file.first) == kind; });
  }

  void copy_tokenizer_to(Files& kept) const {
    copy_to(kept, FileKind::Tokenizer);
    copy_to(kept, FileKind::Template);
  }
};

/// The settings of `source` that hold for `tokenizer`. To name an ordinary token would make it a special one.
Json tokenizer_settings(const Source& source, const data::Tokenizer& tokenizer) {
  const data::TokenizerParts& parts = data::TokenizerParts::of(tokenizer);
  std::unordered_set<std::string_view> added;
  for (const int32_t id : parts.added_ids) added.insert(parts.spellings[id]);
  const auto is_ordinary = [&](const Json& token) {
    return (token.is_string() || (token.is_object() && token.has("content"))) &&
           !added.contains(content_of(token));
  };
  const auto names_ordinary = [&](const Json::Member& member) {
    return member.key.ends_with("_token") && is_ordinary(member.value);
  };
  Json settings = TokenizerSettings(source.files, source.path).values();
  std::erase_if(settings.members(), names_ordinary);
  for (auto& [key, tokens] : settings.members()) {
    if (key.ends_with("_special_tokens") && tokens.is_array()) std::erase_if(tokens.elements(), is_ordinary);
    if (key.ends_with("_special_tokens") && tokens.is_object())
      std::erase_if(tokens.members(), names_ordinary);
  }
  if (const auto file = source.files.find("chat_template.jinja"); file != source.files.end())
    settings.set("chat_template", file->second);
  return settings;
}

/// Keeps the settings of the model, and of generating. Their ids stay only if `ids_hold`, and those that came
/// with the run's tokenizer take their place.
void keep_model_settings(const Source& model, Json generation, bool ids_hold, Preprocessing& preprocessing) {
  model.copy_to(preprocessing.source_files, FileKind::Settings);
  if (!ids_hold) generation = without_ids(generation);
  if (!ids_hold && model.files.contains(kConfigFile))
    preprocessing.source_files[kConfigFile] =
        without_ids(object_in(model.files, kConfigFile, model.path)).pretty();
  if (const Json* own = preprocessing.values.find(kGenerationKey)) {
    for (const Json::Member& member : own->members()) {
      if (fits(member, kIdSettings)) generation.set(member.key, member.value);
    }
  }
  preprocessing.values.set(kGenerationKey, generation);
}

/// The folder around a file that is its tokenizer.json. That folder may be anything, so its faults are no
/// error.
Source folder_around(const fs::path& file) {
  if (file.filename() != kTokenizerFile) return {};
  try {
    Source source = Source::read(file.parent_path());
    source.generation();
    const TokenizerSettings settings(source.files, source.path);
    return source.files.size() > 1 ? source : Source();
  } catch (const InputError&) {
    return {};
  }
}

void keep_other_files(const fs::path& folder, const Json& config, Preprocessing& preprocessing,
                      std::vector<std::string>& warnings) {
  // Without a model's config.json, the weights may lie in any folder, among files that are not theirs.
  if (!preprocessing.source_files.contains(kConfigFile)) return;
  std::vector<fs::path> own_paths;
  for (const char* key : {"data", "output"}) {
    if (config.has(key)) list_paths(config[key], own_paths);
  }
  preprocessing.source_files.merge(read_other_files(folder, own_paths, warnings));
}

}  // namespace

data::Tokenizer keep_tokenizer(const fs::path& source, const fs::path& model_folder,
                               Preprocessing& preprocessing) {
  if ((source.filename() == kVocabFile && is_there(source.parent_path() / kMergesFile)) ||
      source.filename() == kMergesFile || source.filename() == kPiecesFile)
    fail<InputError>("{}: this is only a part of a tokenizer; name its folder", source.string());
  if (source.filename() == kSentencePieceFile) refuse_sentencepiece(source);
  std::error_code error;
  const bool is_folder = fs::is_directory(source, error);
  const Source own = is_folder ? Source::read(source) : folder_around(source);
  data::Tokenizer tokenizer = is_folder ? own.tokenizer() : data::Tokenizer::load(source);
  preprocessing.set_tokenizer(tokenizer);

  const bool is_one_folder = model_folder.empty() || fs::equivalent(own.path, model_folder, error);
  const Source other = Source::read(is_one_folder ? fs::path() : model_folder);
  const bool ids_hold = is_one_folder || other.shares_ids_with(tokenizer);
  preprocessing.values.set(kGenerationKey, own.generation());
  if (const Source& model = is_one_folder ? own : other; !model_folder.empty())
    keep_model_settings(model, model.generation(), ids_hold, preprocessing);

  const Source& of_text = own.files.size() <= 1 && !is_one_folder && ids_hold ? other : own;
  of_text.copy_tokenizer_to(preprocessing.source_files);
  preprocessing.values.set(kTokenizerConfigKey, tokenizer_settings(of_text, tokenizer));
  return tokenizer;
}

void keep_model_folder(const fs::path& folder, const Json& config, Preprocessing& preprocessing,
                       std::vector<std::string>& warnings) {
  if (!preprocessing.values.has(kGenerationKey)) {
    const char* loss = "an export will lack the settings of init.weights";
    try {
      const Source model = Source::read(folder);
      const bool is_ids = !preprocessing.values.has("tokenizer");
      keep_model_settings(model, model.generation(), /*ids_hold=*/is_ids, preprocessing);
      if (is_ids) model.copy_tokenizer_to(preprocessing.source_files);
      loss = "`generate` will not work on this run, though an export keeps the tokenizer";
      if (is_ids && has_vocabulary(model.files)) keep_tokenizer(folder, folder, preprocessing);
    } catch (const InputError& error) {
      warnings.push_back(fmt::format("{}: {}", loss, error.what()));
    }
  }
  keep_other_files(folder, config, preprocessing, warnings);
}

void keep_folder_without_tokens(const fs::path& folder, const Json& config, Preprocessing& preprocessing,
                                std::vector<std::string>& warnings) {
  Source::read(folder).copy_to(preprocessing.source_files, FileKind::Settings);
  keep_other_files(folder, config, preprocessing, warnings);
}

void keep_earlier_run(const Preprocessing& earlier, Preprocessing& preprocessing) {
  if (!earlier.source_files.contains(kConfigFile) || preprocessing.source_files.contains(kConfigFile)) return;
  const Source model{.files = earlier.source_files};
  const bool ids_hold =
      !earlier.tokenizer_json.empty() && earlier.tokenizer_json == preprocessing.tokenizer_json;
  keep_model_settings(model, earlier.values[kGenerationKey], ids_hold, preprocessing);
  model.copy_to(preprocessing.source_files, FileKind::Other);
}

std::vector<int64_t> end_tokens(const Preprocessing& preprocessing, const data::Tokenizer& tokenizer) {
  const auto setting = [&](const char* file, const char* key) {
    const Json* settings = preprocessing.values.find(file);
    return settings != nullptr && settings->has(key) ? (*settings)[key] : Json();
  };
  std::vector<int64_t> ids;
  const auto add = [&](int64_t id) {
    if (id >= 0 && id < tokenizer.vocab_size() && std::ranges::count(ids, id) == 0) ids.push_back(id);
  };
  if (const Json token = setting(kTokenizerConfigKey, "eos_token"); !token.is_null()) {
    const std::vector<int64_t> spelled = tokenizer.encode(content_of(token), /*add_special_tokens=*/false);
    if (spelled.size() == 1) add(spelled.front());
    // Under `split_special_tokens`, no text spells it.
    const data::TokenizerParts& parts = data::TokenizerParts::of(tokenizer);
    for (const int32_t id : parts.added_ids) {
      if (ids.empty() && parts.spellings[id] == content_of(token)) add(id);
    }
  }
  if (const Json listed = setting(kGenerationKey, "eos_token_id"); !listed.is_null())
    std::ranges::for_each(listed.integers(), add);
  if (ids.empty()) add(tokenizer.end_of_text().value_or(-1));
  return ids;
}

void note_end_token(int64_t id, Preprocessing& preprocessing) {
  Json* generation = preprocessing.values.find(kGenerationKey);
  if (generation == nullptr || !generation->has("eos_token_id") || (*generation)["eos_token_id"].is_null())
    return;
  std::vector<int64_t> ids = (*generation)["eos_token_id"].integers();
  if (std::ranges::count(ids, id) > 0) return;
  ids.insert(ids.begin(), id);
  generation->set("eos_token_id", Json::array_of(ids));
  // With this mark, Transformers 4 would go by config.json.
  generation->erase("_from_model_config");
}

}  // namespace ramet::train::hugging_face
