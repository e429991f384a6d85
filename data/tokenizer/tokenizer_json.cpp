// Reads the `tokenizer.json` of Hugging Face's `tokenizers`. Whatever would change the ids is either
// implemented or refused.

#include <ramet/core/check.h>
#include <ramet/data/tokenizer/byte_spellings.h>
#include <ramet/data/tokenizer/stages_json.h>
#include <ramet/io/text/json_limits.h>

namespace ramet::data {

namespace {

using namespace tokenizer_file;

constexpr size_t kMostFramingIds = 1000;

void require_off(const Json& object, std::string_view place, const char* key) {
  const Json& value = member(object, key);
  if (value.is_null() || value == false || value == 0 || value == "") return;  // NOLINT(readability-*)
  refuse(fmt::format("{}.{}", place, key), value);
}

void set_token(TokenizerParts& parts, size_t id, const std::string& spelling, std::string bytes) {
  if (id >= parts.tokens.size()) {
    parts.tokens.resize(id + 1);
    parts.spellings.resize(id + 1);
  }
  parts.tokens[id] = std::move(bytes);
  parts.spellings[id] = spelling;
}

void check_model(const Json& file) {
  const Json& model = file.at("model");
  const Json& type = member(model, "type");
  if (type != "BPE" && (!type.is_null() || !model.contains("merges"))) refuse("model.type", type);
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"})
    require_off(model, "model", key);
  if (!is_byte_level(file)) return;
  require_off(model, "model", "byte_fallback");
  if (!member(model, "unk_token").is_null()) require_off(model, "model", "fuse_unk");
}

void read_model(const Json& model, TokenizerParts& parts) {
  const auto& spelled = model.at("vocab").get_ref<const Json::object_t&>();
  if (spelled.empty()) fail<InputError>("model.vocab is empty");
  std::unordered_map<std::string_view, int32_t> ids(spelled.size());
  std::unordered_map<std::string, int32_t> vocabulary(spelled.size());
  for (const auto& [token, stated] : spelled) {
    const int32_t id = ids[token] = id_of(stated);
    const std::optional<std::string> bytes = parts.decoder ? token : spelled_bytes(token);
    set_token(parts, id, token, parts.decoder ? parts.decoder->bytes_of(token) : bytes.value_or(token));
    if (bytes) vocabulary[*bytes] = id;
  }
  const auto known_id = [&](const std::string& token) {
    const auto found = ids.find(token);
    if (found == ids.end()) fail<InputError>("the token {:?} is used, but is not in model.vocab", token);
    return found->second;
  };
  const Json& unknown = member(model, "unk_token");
  Bpe& bpe = parts.bpe.emplace(
      std::move(vocabulary),
      Bpe::Options{.unknown = unknown.is_null() ? Bpe::kNone : known_id(unknown.get<std::string>()),
                   .whole_words = model.value("ignore_merges", false),
                   .of_characters = parts.decoder.has_value(),
                   .byte_fallback = member(model, "byte_fallback") == true,
                   .fuse_unknown = member(model, "fuse_unk") == true});
  bpe.reserve_merges(model.at("merges").size());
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
  const bool normalized = entry.value("normalized", false);
  std::string text = normalized ? parts.normalize(content) : content;
  if (text.empty()) fail<InputError>("the normalizer leaves nothing of the added token {:?}", content);
  set_token(parts, id, content, parts.decoder ? parts.decoder->bytes_of(content) : content);
  parts.added_ids.insert(id);
  if (member(entry, "special") == true) parts.special_ids.insert(id);
  if (parts.decoder && text != content) parts.decoder->normalized[content] = text;
  (normalized ? parts.normalized_tokens : parts.verbatim_tokens)
      .add({std::move(text), id, entry.value("lstrip", false), entry.value("rstrip", false),
            entry.value(kSplitKey, false)});
  // "<eos>" is Gemma's. In a byte-level vocabulary, it would change the corpora of released runs.
  const bool ends_text = content == "<|endoftext|>" || content == "<|end_of_text|>" || content == "</s>" ||
                         (content == "<eos>" && parts.decoder);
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
  check_model(file);
  read_stages(file, parts);
  read_model(file["model"], parts);
  const Json& stated = member(file, "added_tokens");
  const Json added = revision == 1 ? stated : numbered_tokens(stated, file["model"]["vocab"]);
  for (const Json& entry : added) read_added_token(entry, parts);
  for (const Json* step : steps_of(member(file, "post_processor"), "processors")) {
    read_post_processor(*step, parts);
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
