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
/// Spelling a word takes time in the square of its length.
constexpr size_t kLongestWord = 1000;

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
  if (is_word_piece(model)) {
    if (is_byte_level(file))
      fail<InputError>(R"(model.type is "WordPiece", which is not supported after "ByteLevel")");
    return;
  }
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
  if (is_word_piece(model)) {
    const Json& longest = model.at("max_input_chars_per_word");
    if (!longest.is_number_unsigned() || longest > kLongestWord)
      fail<InputError>("model.max_input_chars_per_word is not a whole number up to {}", kLongestWord);
    WordPiece& pieces = parts.word_piece.emplace(
        WordPiece::Options{known_id(unknown.get<std::string>()), longest.get<size_t>(),
                           model.at("continuing_subword_prefix").get<std::string>()});
    for (const auto& [token, id] : ids) pieces.add(token, id);
    return;
  }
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

int32_t framing_id(const Json& id, const TokenizerParts& parts) {
  if (id_of(id) >= std::ssize(parts.tokens))
    fail<InputError>("post_processor adds the unknown id {}", id_of(id));
  return id_of(id);
}

/// `form` is "single" or "pair".
std::vector<PairPiece> read_template(const Json& step, const char* form, const TokenizerParts& parts) {
  std::vector<PairPiece> pieces;
  for (const Json& item : step.at(form)) {
    const bool is_text = item.contains("Sequence");
    const Json& piece = item.at(is_text ? "Sequence" : "SpecialToken");
    const int32_t type = member(piece, "type_id").is_null() ? 0 : id_of(piece["type_id"]);
    if (is_text) {
      pieces.push_back({member(piece, "id") == "B" ? PairPiece::kSecond : PairPiece::kFirst, type});
      continue;
    }
    for (const Json& id : step.at("special_tokens").at(piece.at("id").get<std::string>()).at("ids"))
      pieces.push_back({framing_id(id, parts), type});
    if (pieces.size() > kMostFramingIds)
      fail<InputError>("post_processor adds more than {} ids, which is the limit", kMostFramingIds);
  }
  return pieces;
}

/// Most tokenizers never see a pair, so a faulty template for those is no reason to refuse one.
std::vector<PairPiece> read_pair_template(const Json& step, const TokenizerParts& parts) {
  try {
    std::vector<PairPiece> pieces = read_template(step, "pair", parts);
    const auto has_once = [&](int32_t text) { return std::ranges::count(pieces, text, &PairPiece::id) == 1; };
    return has_once(PairPiece::kFirst) && has_once(PairPiece::kSecond) ? pieces : std::vector<PairPiece>();
  } catch (const Json::exception&) {
    return {};
  } catch (const InputError&) {
    return {};
  }
}

void read_post_processor(const Json& step, TokenizerParts& parts) {
  constexpr int32_t kFirst = PairPiece::kFirst;
  constexpr int32_t kSecond = PairPiece::kSecond;
  const Json& type = step.at("type");
  if (type == "ByteLevel") return;
  const bool is_framed_already = !parts.prefix.empty() || !parts.suffix.empty();
  std::vector<PairPiece> single;
  if (type == "TemplateProcessing") {
    single = read_template(step, "single", parts);
    parts.pair = read_pair_template(step, parts);
  } else if (type == "RobertaProcessing" || type == "BertProcessing") {
    const int32_t cls = framing_id(step.at("cls").at(1), parts);
    const int32_t sep = framing_id(step.at("sep").at(1), parts);
    single = {{cls}, {kFirst}, {sep}};
    parts.pair = {{cls}, {kFirst}, {sep}, {kSecond, 1}, {sep, 1}};
    if (type == "RobertaProcessing") parts.pair = {{cls}, {kFirst}, {sep}, {sep}, {kSecond}, {sep}};
  } else {
    refuse("post_processor.type", type);
  }
  if (is_framed_already) parts.pair.clear();
  std::vector<int64_t> before;
  for (std::vector<int64_t>* side = &before; const PairPiece& piece : single) {
    if (piece.id >= 0) side->push_back(piece.id);
    if (piece.id < 0) side = &parts.suffix;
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
