// Reads the `tokenizer.json` of Hugging Face's `tokenizers`. Whatever would change the ids is either
// implemented or refused.

#include <ramet/core/check.h>
#include <ramet/data/tokenizer/byte_spellings.h>
#include <ramet/data/tokenizer/file_json.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/io/text/json_limits.h>

namespace ramet::data {

namespace {

using namespace tokenizer_file;

constexpr size_t kMostSteps = 64;
constexpr size_t kMostFramingIds = 1000;
constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// ASCII's, which has symbols such as $ among it, and Unicode's.
constexpr std::string_view kPunctuation = R"([!-/:-@\[-`{-~\p{P}])";

[[noreturn]] void refuse(std::string_view setting, const Json& value) {
  fail<InputError>("{} is {}, which is not supported; Ramet reads byte-level BPE tokenizers", setting,
                   value.is_primitive() ? value.dump() : value.type_name());
}

void require_off(const Json& object, std::string_view place, const char* key) {
  const Json& value = member(object, key);
  if (value.is_null() || value == false || value == 0 || value == "") return;  // NOLINT(readability-*)
  refuse(fmt::format("{}.{}", place, key), value);
}

/// The steps of a stage, which is null, one step, or a "Sequence" that has them under `key`.
std::vector<const Json*> steps_of(const Json& stage, const char* key) {
  std::vector<const Json*> steps;
  for (std::vector<const Json*> waiting{&stage}; !waiting.empty();) {
    const Json& step = *waiting.back();
    waiting.pop_back();
    if (member(step, "type") == "Sequence") {
      const auto& inner = step.at(key).get_ref<const Json::array_t&>();
      for (size_t i = inner.size(); i-- > 0;) waiting.push_back(&inner[i]);
    } else if (!step.is_null()) {
      steps.push_back(&step);
    }
  }
  if (steps.size() > kMostSteps)
    fail<InputError>("there are {} {}; the limit is {}", steps.size(), key, kMostSteps);
  return steps;
}

void set_token(TokenizerParts& parts, size_t id, const std::string& bytes) {
  if (id >= parts.tokens.size()) parts.tokens.resize(id + 1);
  parts.tokens[id] = bytes;
}

void read_normalizer(const Json& stage, TokenizerParts& parts) {
  using enum io::NormalForm;
  for (const Json* step : steps_of(stage, "normalizers")) {
    const Json& type = step->at("type");
    if (type != "NFC" && type != "NFD" && type != "NFKC" && type != "NFKD") refuse("normalizer.type", type);
    parts.normal_forms.push_back(type == "NFC" ? Nfc : type == "NFD" ? Nfd : type == "NFKC" ? Nfkc : Nfkd);
  }
}

Splitter::Behavior behavior_of(const Json& step) {
  using enum Splitter::Behavior;
  const Json& name = member(step, "behavior");
  if (name.is_null() || name == "Isolated") return Isolated;
  if (name == "Removed") return Removed;
  if (name == "Contiguous") return Contiguous;
  if (name == "MergedWithPrevious") return MergedWithPrevious;
  if (name == "MergedWithNext") return MergedWithNext;
  fail<InputError>("pre_tokenizer.behavior is {}, which `tokenizers` does not have", name.dump());
}

Splitter read_splitter(const Json& step, int revision) {
  const Json& type = step.at("type");
  if (type == "Digits") return {Pattern(step.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)")};
  if (type == "Punctuation") return {Pattern(kPunctuation), behavior_of(step)};
  if (type != "Split") refuse("pre_tokenizer.type", type);
  const Splitter::Behavior behavior = behavior_of(step);
  const Json& pattern = step.at("pattern");
  const bool is_regex = pattern.contains("Regex");
  using enum Pattern::Syntax;
  return {Pattern(pattern.at(is_regex ? "Regex" : "String").get<std::string>(), !is_regex       ? Literal
                                                                                : revision == 1 ? Perl
                                                                                                : Oniguruma),
          behavior, step.value("invert", false)};
}

void read_pre_tokenizer(const Json& stage, TokenizerParts& parts) {
  const std::vector<const Json*> steps = steps_of(stage, "pretokenizers");
  if (steps.empty()) refuse("pre_tokenizer", stage);
  int byte_levels = 0;
  for (const Json* step : steps) {
    if (step->at("type") == "ByteLevel") {
      ++byte_levels;
      parts.add_prefix_space = step->value("add_prefix_space", true);
      if (step->value("use_regex", true)) parts.words = Splitter{Pattern(kGpt2Words)};
    } else {
      (byte_levels == 0 ? parts.splitters : parts.spelled_splitters)
          .push_back(read_splitter(*step, parts.revision));
    }
  }
  if (byte_levels != 1)
    fail<InputError>(R"(pre_tokenizer has {} steps "ByteLevel"; Ramet reads those with one)", byte_levels);
}

void check_model(const Json& model) {
  const Json& type = member(model, "type");
  if (type != "BPE" && (!type.is_null() || !model.contains("merges"))) refuse("model.type", type);
  for (const char* key : {"byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    require_off(model, "model", key);
  }
  if (!member(model, "unk_token").is_null()) require_off(model, "model", "fuse_unk");
}

/// A merge is ["a", "b"], or in older files "a b".
std::pair<std::string, std::string> merged_pair(const Json& merge) {
  if (!merge.is_string()) return {merge.at(0).get<std::string>(), merge.at(1).get<std::string>()};
  const auto& text = merge.get_ref<const std::string&>();
  const size_t space = text.find(' ');
  return {text.substr(0, space), space == std::string::npos ? "" : text.substr(space + 1)};
}

void read_model(const Json& model, TokenizerParts& parts) {
  const auto& spelled = model.at("vocab").get_ref<const Json::object_t&>();
  if (spelled.empty()) fail<InputError>("model.vocab is empty");
  const auto known_id = [&](const std::string& token) {
    const auto found = spelled.find(token);
    if (found == spelled.end()) fail<InputError>("the token {:?} is used, but is not in model.vocab", token);
    return id_of(found->second);
  };
  std::unordered_map<std::string, int32_t> vocabulary;
  for (const auto& [token, id] : spelled) {
    const std::optional<std::string> bytes = spelled_bytes(token);
    set_token(parts, id_of(id), bytes.value_or(token));
    if (bytes) vocabulary[*bytes] = id_of(id);
  }
  const Json& unknown = member(model, "unk_token");
  Bpe& bpe = parts.bpe.emplace(
      std::move(vocabulary),
      Bpe::Options{.unknown = unknown.is_null() ? Bpe::kNone : known_id(unknown.get<std::string>()),
                   .whole_words = model.value("ignore_merges", false)});
  for (const Json& merge : model.at("merges")) {
    const auto [left, right] = merged_pair(merge);
    bpe.add_merge(known_id(left), known_id(right), known_id(left + right));
  }
}

void read_added_token(const Json& entry, TokenizerParts& parts) {
  require_off(entry, "added_tokens", "single_word");
  const auto& content = entry.at("content").get_ref<const std::string&>();
  if (content.empty()) return;
  const int32_t id = id_of(entry.at("id"));
  set_token(parts, id, content);
  parts.added_ids.insert(id);
  const bool normalized = entry.value("normalized", false);
  (normalized ? parts.normalized_tokens : parts.verbatim_tokens)
      .add({normalized ? parts.normalize(content) : content, id, entry.value("lstrip", false),
            entry.value("rstrip", false), entry.value(kSplitKey, false)});
  const bool ends_text = content == "<|endoftext|>" || content == "<|end_of_text|>" || content == "</s>";
  if (ends_text && !parts.end_of_text) parts.end_of_text = id;
}

void read_post_processor(const Json& step, TokenizerParts& parts) {
  const auto known_id = [&](const Json& id) {
    if (id_of(id) >= std::ssize(parts.tokens))
      fail<InputError>("post_processor adds the unknown id {}", id_of(id));
    return id_of(id);
  };
  const Json& type = step.at("type");
  std::vector<int64_t> before;
  if (type == "RobertaProcessing") {
    before.push_back(known_id(step.at("cls").at(1)));
    parts.suffix.push_back(known_id(step.at("sep").at(1)));
  } else if (type == "TemplateProcessing") {
    std::vector<int64_t>* side = &before;
    for (const Json& item : step.at("single")) {
      if (item.contains("Sequence")) {
        side = &parts.suffix;
        continue;
      }
      const auto name = item.at("SpecialToken").at("id").get<std::string>();
      for (const Json& id : step.at("special_tokens").at(name).at("ids")) side->push_back(known_id(id));
      if (side->size() > kMostFramingIds)
        fail<InputError>("post_processor adds more than {} ids, which is the limit", kMostFramingIds);
    }
  } else if (type != "ByteLevel") {
    refuse("post_processor.type", type);
  }
  parts.prefix.insert(parts.prefix.begin(), before.begin(), before.end());
}

// "truncation" and "padding" shape batches, not ids, and are left to the caller, as Transformers leaves them.
TokenizerParts read_parts(const Json& file, int revision) {
  TokenizerParts parts;
  parts.revision = revision;
  check_model(file.at("model"));
  read_normalizer(member(file, "normalizer"), parts);
  read_pre_tokenizer(member(file, "pre_tokenizer"), parts);
  read_model(file["model"], parts);
  const Json& stated = member(file, "added_tokens");
  const Json added = revision == 1 ? stated : numbered_tokens(stated, file["model"]["vocab"]);
  for (const Json& entry : added) read_added_token(entry, parts);
  for (const Json* step : steps_of(member(file, "post_processor"), "processors")) {
    read_post_processor(*step, parts);
  }
  for (const Json* step : steps_of(member(file, "decoder"), "decoders")) {
    if (step->at("type") != "ByteLevel") refuse("decoder.type", step->at("type"));
  }
  return parts;
}

}  // namespace

void check_tokenizer_limits(std::string_view json, std::string_view name) {
  constexpr io::JsonLimits kLimits{.bytes = kLargestTokenizerFile, .values = 8'000'000};
  if (const std::optional<std::string> problem = io::exceeded_limit(json, kLimits))
    fail<InputError>("{}: {}", name, *problem);
}

TokenizerParts parse_tokenizer_json(std::string json, std::string_view name, int revision) {
  TokenizerParts parts =
      naming_file(name, "tokenizer.json", [&] { return read_parts(Json::parse(json), revision); });
  parts.json = std::move(json);
  return parts;
}

}  // namespace ramet::data
