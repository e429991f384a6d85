#include <ramet/core/check.h>
#include <ramet/train/hugging_face/tokenizer_settings.h>
#include <ramet/train/preprocessing.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_set>

namespace ramet::train::hugging_face {
namespace {

using Token = data::TokenizerChanges::Token;
using Spaces = data::TokenizerChanges::Stages::Spaces;

constexpr const char* kExtra = "extra_special_tokens";
/// The name of `kExtra` before Transformers 5.
constexpr const char* kAdditional = "additional_special_tokens";

/// In the order in which their tokens are added.
constexpr std::array<std::string_view, 7> kRoles{"bos_token", "eos_token", "unk_token", "sep_token",
                                                 "pad_token", "cls_token", "mask_token"};

/// A class that builds its own stages around a vocabulary. Any other class reads tokenizer.json as it stands.
struct TokenizerClass {
  enum class Frame : uint8_t { OfFile, OfSettings, ClsAndSep };

  std::string_view name;
  /// The types of model that have this class unless their folder names another, with a space on each side.
  std::string_view model_types;
  /// By role; null for none.
  std::array<const char*, kRoles.size()> default_tokens;
  data::TokenizerChanges::Stages stages = {};
  Frame frame = Frame::OfFile;
};

constexpr const char* kEnd = "<|endoftext|>";
constexpr std::array<const char*, kRoles.size()> kBertTokens{nullptr, nullptr, "[UNK]", "[SEP]",
                                                             "[PAD]", "[CLS]", "[MASK]"};
const TokenizerClass kClasses[] = {
    {"GPT2Tokenizer", " gpt2 gpt_neo gptj opt phi codegen starcoder2 dbrx ", {kEnd, kEnd, kEnd}},
    {"GPTNeoXTokenizer",
     " gpt_neox mpt olmo olmoe mamba mamba2 falcon_mamba rwkv xlstm ",
     {kEnd, kEnd, kEnd, nullptr, "<|padding|>"},
     {.nfc = true},
     TokenizerClass::Frame::OfSettings},
    {"Qwen2Tokenizer",
     " qwen2 qwen2_moe qwen3 qwen3_moe ",
     {nullptr, kEnd, kEnd, nullptr, kEnd},
     {.nfc = true, .words = data::kQwenWords, .plain_special_tokens = true}},
    {"RobertaTokenizer",
     " roberta bart longformer ",
     {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"},
     {},
     TokenizerClass::Frame::ClsAndSep},
    {"LlamaTokenizer", "", {"<s>", "</s>", "<unk>"}, {.spaces = Spaces::Metaspace, .add_prefix_space = true}},
    {"GemmaTokenizer",
     " gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text ",
     {"<bos>", "<eos>", "<unk>", nullptr, "<pad>", nullptr, "<mask>"},
     {.spaces = Spaces::Replaced}},
    {"BertTokenizer",
     " bert electra convbert ernie ",
     kBertTokens,
     {.spaces = Spaces::None},
     TokenizerClass::Frame::ClsAndSep},
    {"DistilBertTokenizer",
     " distilbert ",
     kBertTokens,
     {.spaces = Spaces::None},
     TokenizerClass::Frame::ClsAndSep}};

/// For these types of model, Transformers passes over the class that a folder names.
constexpr std::string_view kTypesThatDecide =
    " qwen2 modernbert modernbert-decoder phi3 phimoe nemotron smolvlm mistral ministral mixtral ";

/// Null if it is absent.
Json setting(const Json& object, std::string_view key) { return object.has(key) ? object[key] : Json(); }

bool flag(const Json& object, std::string_view key, bool fallback = false) {
  const Json value = setting(object, key);
  return value.is_null() ? fallback : value.boolean();
}

Token token_of(const Json& stated, bool special) {
  if (!stated.is_object()) return {.content = stated.string(), .special = special, .normalized = !special};
  special = special || flag(stated, "special");
  return {.content = content_of(stated),
          .special = special,
          .normalized = flag(stated, "normalized", !special),
          .lstrip = flag(stated, "lstrip"),
          .rstrip = flag(stated, "rstrip"),
          .single_word = flag(stated, "single_word")};
}

/// The form that tokenizer_config.json needs for a token of special_tokens_map.json.
Json with_type(Json token) {
  if (token.is_object() && token.has("content")) token.set("__type", "AddedToken");
  if (token.is_array()) std::ranges::transform(token.elements(), token.elements().begin(), with_type);
  return token;
}

/// Null for a class that reads tokenizer.json as it stands.
const TokenizerClass* class_of(const Json& named, const Json& model_type) {
  const std::string type = model_type.is_null() ? "?" : fmt::format(" {} ", model_type.string());
  const bool type_decides = named.is_null() || kTypesThatDecide.find(type) != std::string_view::npos;
  const auto* found = std::ranges::find_if(kClasses, [&](const TokenizerClass& each) {
    if (type_decides) return each.model_types.find(type) != std::string_view::npos;
    return named.string() == each.name || named.string() == fmt::format("{}Fast", each.name);
  });
  return found == std::end(kClasses) ? nullptr : found;
}

bool has_merges(const Files& files) { return files.contains(kVocabFile) && files.contains(kMergesFile); }

/// That of the folder's vocabulary, where `Metaspace` stands for `Replaced` too.
Spaces spaces_of(const Files& files) {
  const auto file = files.find(kTokenizerFile);
  if (file == files.end())
    return files.contains(kPiecesFile) && !has_merges(files) ? Spaces::None : Spaces::Byte;
  if (data::mentions_byte_level(file->second)) return Spaces::Byte;
  return data::mentions_word_piece(file->second) ? Spaces::None : Spaces::Metaspace;
}

}  // namespace

const std::string& content_of(const Json& token) {
  return (token.is_object() ? token["content"] : token).string();
}

void refuse_sentencepiece(const std::filesystem::path& file) {
  fail<InputError>(
      "{}: Ramet does not read SentencePiece's files, but the {} that Transformers makes of them: "
      "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER), with sentencepiece and protobuf "
      "installed",
      file.string(), kTokenizerFile);
}

TokenizerSettings::TokenizerSettings(const Files& files, std::filesystem::path folder)
    : files_(files), folder_(std::move(folder)), values_(object_in(files, kTokenizerConfigFile, folder_)) {
  if (const Json versions = setting(values_, "fast_tokenizer_files"); !versions.is_null())
    versions.reject("this setting is not supported; name the file itself as data.tokenizer");
  const Json extra = setting(values_, kExtra);
  if (values_.has(kAdditional) &&
      (extra.is_null() || extra == Json(Json::Array()) || extra == Json(Json::Object())))
    values_.erase(kExtra);
  // Newer folders have all in tokenizer_config.json, and then the two older files do not count.
  changes_.adds_own_tokens = !values_.has("added_tokens_decoder");
  if (changes_.adds_own_tokens) read_special_tokens_map();
  read_class();
  list_special_tokens();
  read_added_tokens();
  changes_.split_special_tokens = flag(values_, "split_special_tokens");
}

void TokenizerSettings::read_special_tokens_map() {
  const Json map = object_in(files_, "special_tokens_map.json", folder_);
  for (const auto& [role, stated] : map.members()) {
    const Json listed = setting(values_, values_.has(kAdditional) ? kAdditional : kExtra);
    if (role == kAdditional && listed.is_array()) continue;
    Json token = with_type(stated);
    if (role == kExtra && token.is_array() && listed.is_array())
      token.elements().insert(token.elements().begin(), listed.elements().begin(), listed.elements().end());
    values_.set(role, std::move(token));
  }
}

void TokenizerSettings::read_class() {
  const Json model = object_in(files_, kConfigFile, folder_);
  if (const Json size = setting(model, "vocab_size"); size.is_number()) changes_.embeddings = size.integer();
  const Json named = setting(setting(values_, kClassKey).is_null() ? model : values_, kClassKey);
  const TokenizerClass* found = class_of(named, setting(model, "model_type"));
  const bool is_in_one_file = files_.contains(kTokenizerFile);
  // A class makes no sense of another kind of vocabulary, so such a file is read as it stands.
  const Spaces spaces = spaces_of(files_);
  if (found != nullptr &&
      spaces != (found->stages.spaces == Spaces::Replaced ? Spaces::Metaspace : found->stages.spaces))
    found = nullptr;
  if (found == nullptr && !is_in_one_file && has_vocabulary(files_)) {
    if (!named.is_null()) {
      named.reject(
          fmt::format("Ramet does not know how {} splits text; save the tokenizer again with Transformers, "
                      "which writes a tokenizer.json",
                      named.dump()));
    }
    found = class_of(spaces == Spaces::None ? "BertTokenizer" : "GPT2Tokenizer", {});
  }
  values_.set(kClassKey, found == nullptr ? kPlainClass : found->name);
  if (found == nullptr) return;

  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (found->default_tokens[role] != nullptr && !values_.has(kRoles[role]))
      values_.set(kRoles[role], found->default_tokens[role]);
  }
  changes_.stages = found->stages;
  changes_.stages->add_prefix_space = flag(values_, "add_prefix_space", found->stages.add_prefix_space);
  changes_.stages->legacy = found->stages.spaces == Spaces::Metaspace && flag(values_, "legacy");
  const auto token = [&](const char* role, bool is_wanted) -> std::optional<std::string> {
    if (!is_wanted || setting(values_, role).is_null()) return std::nullopt;
    return content_of(values_[role]);
  };
  changes_.stages->unknown =
      token("unk_token", found->stages.spaces == Spaces::Replaced || spaces == Spaces::None);
  if (spaces == Spaces::None) {
    changes_.stages->lowercase = flag(values_, "do_lower_case", true);
    changes_.stages->handle_chinese_chars = flag(values_, "tokenize_chinese_chars", true);
    if (const Json strips = setting(values_, "strip_accents"); !strips.is_null())
      changes_.stages->strip_accents = strips.boolean();
  }
  if (found->frame == TokenizerClass::Frame::ClsAndSep) {
    changes_.frame = {token("cls_token", true), token("sep_token", true),
                      spaces == Spaces::None ? "BertProcessing" : "RobertaProcessing"};
  } else if (found->frame == TokenizerClass::Frame::OfSettings || !is_in_one_file) {
    // Beside a tokenizer.json, Transformers drops these two settings.
    changes_.frame = {token("bos_token", !is_in_one_file && flag(values_, "add_bos_token")),
                      token("eos_token", !is_in_one_file && flag(values_, "add_eos_token"))};
  }
}

void TokenizerSettings::list_special_tokens() {
  const auto add = [&](const Json& token) {
    if (!token.is_null()) changes_.special.push_back(token_of(token, /*special=*/true));
  };
  for (const std::string_view role : kRoles) add(setting(values_, role));
  for (const auto& [key, value] : values_.members()) {
    const bool is_token = value.is_string() || (value.is_object() && value.has("content"));
    if (key.ends_with("_token") && is_token && std::ranges::count(kRoles, key) == 0) add(value);
  }
  const Json extra = setting(values_, kExtra);
  if (extra.is_object()) {
    for (const auto& [role, token] : extra.members()) add(token);
  }
  const Json listed = extra.is_array() ? extra : setting(values_, kAdditional);
  std::ranges::for_each(listed.as_list(), add);
}

void TokenizerSettings::read_added_tokens() {
  if (changes_.adds_own_tokens) {
    const Json ids = object_in(files_, "added_tokens.json", folder_);
    std::unordered_set<std::string_view> special;
    for (const Token& token : changes_.special) special.insert(token.content);
    for (const auto& [content, id] : ids.members())
      changes_.added[id.integer()] = token_of(content, special.contains(content));
    return;
  }
  for (const auto& [key, token] : values_["added_tokens_decoder"].members()) {
    int64_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) token.reject("the key is not a token's id");
    changes_.added[id] = token_of(token, /*special=*/false);
  }
  values_.erase("added_tokens_decoder");
}

std::string TokenizerSettings::tokenizer_json() const {
  const auto path = [&](const char* name) { return (folder_ / name).string(); };
  if (!has_vocabulary(files_)) {
    if (files_.contains(kSentencePieceFile)) refuse_sentencepiece(folder_ / kSentencePieceFile);
    fail<InputError>(
        "{}: the folder has no {}, and no {} with a {}; Ramet reads a tokenizer from those, or from a {}",
        folder_.string(), kTokenizerFile, kVocabFile, kMergesFile, kPiecesFile);
  }
  if (files_.contains(kTokenizerFile))
    return data::changed_tokenizer_json(files_.at(kTokenizerFile), path(kTokenizerFile), changes_);
  if (!has_merges(files_)) {
    return data::changed_tokenizer_json(
        data::tokenizer_json_from_pieces(files_.at(kPiecesFile), path(kPiecesFile)), path(kPiecesFile),
        changes_);
  }
  return data::changed_tokenizer_json(
      data::tokenizer_json_from_merges(files_.at(kVocabFile), path(kVocabFile), files_.at(kMergesFile),
                                       path(kMergesFile)),
      path(kVocabFile), changes_);
}

}  // namespace ramet::train::hugging_face
