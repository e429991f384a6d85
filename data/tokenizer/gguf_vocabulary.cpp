#include <fmt/ranges.h>
#include <ramet/data/tokenizer/assembly.h>
#include <ramet/data/tokenizer/gguf_vocabulary.h>
#include <ramet/data/tokenizer/stages_json.h>

namespace ramet::data {
namespace {

using namespace tokenizer_file;

enum TokenType : uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

constexpr const char* kMark = "\u2581";

/// A way to split text that is built into llama.cpp.
struct KnownSplitting {
  const char* name;
  /// The pattern of a step before "ByteLevel", if there is one.
  std::string_view pattern;
  bool has_gpt2_words = false;
  bool ignores_merges = false;
  /// Whether llama.cpp only comes close to the pattern, since it knows the case of ASCII letters alone.
  bool is_approximate = false;
};

constexpr std::string_view kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kEachDigit = R"(\p{N})";

constexpr KnownSplitting kSplittings[] = {
    {.name = "gpt-2", .pattern = "", .has_gpt2_words = true},
    {.name = "smollm", .pattern = kEachDigit, .has_gpt2_words = true},
    {.name = "qwen2", .pattern = kQwenWords},
    {.name = "llama-bpe", .pattern = kLlama3Words, .ignores_merges = true},
    {.name = "smaug-bpe", .pattern = kLlama3Words},
    {.name = "tekken", .pattern = kTekkenWords, .ignores_merges = true, .is_approximate = true}};

[[noreturn]] void refuse_stage(std::string_view stage, const Json& value, std::string_view known) {
  constexpr size_t kLongestQuote = 400;
  fail<InputError>("llama.cpp would tokenise differently: it {}, and this tokenizer's {} is {}", known, stage,
                   io::to_valid_utf8(value.dump().substr(0, kLongestQuote)));
}

/// The pattern whose matches a step isolates. Null for a step that does anything else.
Json isolated_by(const Json& step) {
  if (member(step, "type") == "Digits" && member(step, "individual_digits") == true) return kEachDigit;
  const bool isolates = member(step, "type") == "Split" && member(step, "behavior") == "Isolated" &&
                        member(step, "invert") != true;
  return isolates ? member(step["pattern"], "Regex") : Json();
}

class Translator {
 public:
  Translator(const Tokenizer& tokenizer, std::vector<std::string>& warnings)
      : parts_(TokenizerParts::of(tokenizer)),
        file_(parts_.bpe ? Json::parse(parts_.json) : Json()),
        model_(member(file_, "model")),
        warnings_(warnings) {}

  io::GgufMetadata translate(int64_t embeddings) {
    if (parts_.word_piece)
      fail<InputError>("the tokenizer is a WordPiece one, and Ramet writes only BPE to GGUF");
    if (std::ssize(parts_.tokens) > embeddings) {
      fail<InputError>("the tokenizer has {} tokens, and the model only {} embeddings", parts_.tokens.size(),
                       embeddings);
    }
    list_tokens(embeddings);
    parts_.decoder ? describe_fallback() : describe_byte_level();
    set("tokens", std::move(tokens_));
    set("token_type", std::move(types_));
    return std::move(keys_);
  }

 private:
  void set(std::string_view key, io::GgufValue value) {
    keys_[fmt::format("tokenizer.ggml.{}", key)] = std::move(value);
  }

  int32_t known_id(const std::string& token) const {
    const auto found = ids_.find(token);
    if (found == ids_.end()) fail<InputError>("the token {:?} shares its id with another", token);
    return found->second;
  }

  void list_tokens(int64_t embeddings) {
    tokens_ = parts_.spellings;
    tokens_.resize(embeddings);
    for (int32_t id = 0; id < embeddings; ++id) {
      const bool is_unused = tokens_[id].empty();
      if (is_unused) tokens_[id] = fmt::format("[PAD{}]", id);
      types_.push_back(is_unused ? Unused : parts_.decoder && byte_of_token(tokens_[id]) ? Byte : Normal);
      if (!ids_.emplace(tokens_[id], id).second)
        fail<InputError>("llama.cpp takes no vocabulary that has a token twice, as this has {:?}",
                         tokens_[id]);
    }
    std::vector<std::string> unheeded;
    for (const Json& token : member(file_, "added_tokens")) {
      const auto& content = token["content"].get_ref<const std::string&>();
      const auto found = ids_.find(content);
      if (found == ids_.end() || types_[found->second] == Byte) continue;
      // llama.cpp would print the marks of a user-defined token, such as one of Gemma's runs of spaces.
      const bool has_marks = parts_.decoder && content.find(kMark) != std::string::npos;
      types_[found->second] = token.value("special", false) ? Control : has_marks ? Normal : UserDefined;
      if (token.value("lstrip", false) || token.value("rstrip", false) ||
          (parts_.decoder && parts_.decoder->normalized.contains(content)))
        unheeded.push_back(content);
    }
    if (unheeded.empty()) return;
    warnings_.push_back(fmt::format(
        "llama.cpp gives other ids for the text around {:?}{}, since it does not heed an added token's "
        "lstrip, "
        "rstrip or normalized",
        unheeded.front(), unheeded.size() > 1 ? fmt::format(" and {} more", unheeded.size() - 1) : ""));
  }

  const KnownSplitting& find_splitting() const {
    const Json& stage = member(file_, "pre_tokenizer");
    const std::vector<const Json*> steps = steps_of(stage, "pretokenizers");
    const bool is_usual = steps.size() <= 2 && parts_.spelled_splitters.empty() && !parts_.add_prefix_space;
    const Json pattern = steps.size() == 2 ? isolated_by(*steps.front()) : Json("");
    const bool ignores_merges = member(model_, "ignore_merges") == true;
    for (const KnownSplitting& known : kSplittings) {
      if (is_usual && pattern == known.pattern && parts_.words.has_value() == known.has_gpt2_words &&
          ignores_merges == known.ignores_merges)
        return known;
    }
    refuse_stage(ignores_merges ? "pre_tokenizer, with ignore_merges," : "pre_tokenizer", stage,
                 "splits text only as GPT-2, SmolLM2, Qwen, Llama 3 and Mistral's Tekken do");
  }

  void describe_byte_level() {
    // Most text is in NFC as it comes.
    for (const Json* step : steps_of(member(file_, "normalizer"), "normalizers")) {
      if ((*step)["type"] != "NFC") refuse_stage("normalizer", *step, "does not normalize text");
    }
    std::vector<std::string> merges;
    for (const Json& merge : member(model_, "merges")) {
      const auto [left, right] = merged_pair(merge);
      merges.push_back(fmt::format("{} {}", left, right));
    }
    const bool splitting_matters = !merges.empty() || parts_.add_prefix_space;
    const KnownSplitting& splitting = splitting_matters ? find_splitting() : kSplittings[0];
    if (splitting.is_approximate)
      warnings_.emplace_back(
          "llama.cpp may split words outside ASCII in other places than this tokenizer does");
    set("model", std::string("gpt2"));
    set("pre", std::string(splitting.name));
    set("merges", std::move(merges));
  }

  /// Returns whether a text gets a space before it.
  bool check_spaces() {
    const Json marks{{"type", "Replace"}, {"pattern", {{"String", " "}}}, {"content", kMark}};
    bool prepends = false;
    bool replaces = false;
    for (const Json* step : steps_of(member(file_, "normalizer"), "normalizers")) {
      if (!prepends && *step == Json{{"type", "Prepend"}, {"prepend", kMark}}) {
        prepends = true;
      } else if (*step == marks) {
        replaces = true;
      } else {
        refuse_stage("normalizer", *step, "does not normalize text");
      }
    }
    const Json& stage = member(file_, "pre_tokenizer");
    const bool has_metaspace = parts_.metaspace && parts_.metaspace->mark == kMark;
    const bool is_known = std::ranges::all_of(steps_of(stage, "pretokenizers"), [&](const Json* step) {
      const bool finds_nothing =
          replaces && member(*step, "pattern") == marks["pattern"] && member(*step, "invert") != true;
      return finds_nothing || (has_metaspace && member(*step, "type") == "Metaspace");
    });
    if (!is_known || (!replaces && !has_metaspace))
      refuse_stage("pre_tokenizer", stage, "marks each space with U+2581 and does not split text");
    if (prepends || !has_metaspace || parts_.metaspace->scheme == Metaspace::Scheme::Never) return prepends;
    warnings_.emplace_back(
        parts_.metaspace->scheme == Metaspace::Scheme::First
            ? "llama.cpp adds a space after each special token, and this tokenizer only at the start of a "
              "text; for chats that start with a special token, run it with --override-kv "
              "tokenizer.ggml.add_space_prefix=bool:false"
            : "llama.cpp adds a space at the start of a text and after each special token even where there "
              "is one, and this tokenizer does not");
    return true;
  }

  /// llama.cpp joins the two neighbours that make the token of the highest score, as SentencePiece does. That
  /// is the order of the merges if a token scores by its first one.
  std::vector<float> scores_from_merges() {
    const auto& merges = model_["merges"].get_ref<const Json::array_t&>();
    const float unmerged = -static_cast<float>(merges.size());
    const bool splits_at_marks = parts_.metaspace && !parts_.spelled_splitters.empty();
    std::vector<float> scores(tokens_.size(), unmerged);
    std::unordered_set<uint64_t> listed;  // A token's id, and the place where it is joined.
    for (size_t rank = 0; rank < merges.size(); ++rank) {
      const auto [left, right] = merged_pair(merges[rank]);
      if (splits_at_marks && right.starts_with(kMark))
        refuse_stage("pre_tokenizer", file_["pre_tokenizer"], "merges across spaces");
      const int32_t id = known_id(left + right);
      scores[id] = std::max(scores[id], -static_cast<float>(rank));
      listed.insert(uint64_t{left.size()} << 32 | id);
    }
    for (size_t id = 0; id < tokens_.size(); ++id) {
      const std::string_view token = tokens_[id];
      for (size_t cut = 1; cut < token.size() && types_[id] == Normal; ++cut) {
        if (listed.contains(uint64_t{cut} << 32 | id) || !ids_.contains(token.substr(0, cut)) ||
            !ids_.contains(token.substr(cut)))
          continue;
        warnings_.push_back(fmt::format(
            "llama.cpp may give other ids for some words: it joins any two tokens that make a third, such as "
            "{:?} and {:?}, which are not among this tokenizer's merges",
            token.substr(0, cut), token.substr(cut)));
        return scores;
      }
    }
    return scores;
  }

  void describe_fallback() {
    for (const auto& [key, value] : {std::pair{"byte_fallback", true}, {"ignore_merges", false}}) {
      if ((member(model_, key) == true) != value)
        refuse_stage(key, member(model_, key), "merges each word, and spells an unknown character in bytes");
    }
    for (int byte = 0; byte < 256; ++byte) {
      if (!ids_.contains(byte_token(byte)) && !ids_.contains(std::string(1, static_cast<char>(byte))))
        fail<InputError>("llama.cpp needs a token for each byte, and the tokenizer has no {}",
                         byte_token(byte));
    }
    if (const Json& unknown = member(model_, "unk_token"); !unknown.is_null()) {
      const int32_t id = known_id(unknown.get_ref<const std::string&>());
      set("unknown_token_id", static_cast<uint32_t>(id));
      if (types_[id] == Control) types_[id] = Unknown;
    }
    set("model", std::string("llama"));
    set("pre", std::string("default"));
    set("add_space_prefix", check_spaces());
    set("scores", scores_from_merges());
  }

  const TokenizerParts& parts_;
  /// Null for the tokenizer of plain bytes.
  const Json file_;
  const Json& model_;
  std::vector<std::string>& warnings_;

  std::vector<std::string> tokens_;
  std::vector<int32_t> types_;
  std::unordered_map<std::string_view, int32_t> ids_;
  io::GgufMetadata keys_;
};

}  // namespace

io::GgufMetadata gguf_vocabulary(const Tokenizer& tokenizer, int64_t embeddings,
                                 std::vector<std::string>& warnings) {
  return naming_file("tokenizer.json", "tokenizer.json",
                     [&] { return Translator(tokenizer, warnings).translate(embeddings); });
}

}  // namespace ramet::data
