#include <ramet/data/tokenizer/bert_characters.h>
#include <ramet/data/tokenizer/stages_json.h>

namespace ramet::data::tokenizer_file {

namespace {

constexpr size_t kMostSteps = 64;
constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// ASCII's, which has symbols such as $ among it, and Unicode's.
constexpr std::string_view kPunctuation = R"([!-/:-@\[-`{-~\p{P}])";

Pattern pattern_of(const Json& step, int revision) {
  using enum Pattern::Syntax;
  const Json& pattern = step.at("pattern");
  if (!pattern.contains("Regex")) return Pattern(pattern.at("String").get<std::string>(), Literal);
  return Pattern(pattern["Regex"].get<std::string>(), revision == 1 ? Perl : Oniguruma);
}

Normalizer read_normalizer(const Json& step, int revision) {
  using enum io::NormalForm;
  const Json& type = step.at("type");
  if (type == "Prepend") return Prepend{step.at("prepend").get<std::string>()};
  if (type == "Replace") return Replace{pattern_of(step, revision), step.at("content").get<std::string>()};
  if (type == "BertNormalizer") {
    const bool lowercase = step.at("lowercase").get<bool>();
    const Json& strips = member(step, "strip_accents");
    return BertNormalizer{step.at("clean_text").get<bool>(), step.at("handle_chinese_chars").get<bool>(),
                          strips.is_null() ? lowercase : strips.get<bool>(), lowercase};
  }
  if (type != "NFC" && type != "NFD" && type != "NFKC" && type != "NFKD") refuse("normalizer.type", type);
  return type == "NFC" ? Nfc : type == "NFD" ? Nfd : type == "NFKC" ? Nfkc : Nfkd;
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
  return {pattern_of(step, revision), behavior, step.value("invert", false)};
}

std::string character_at(const Json& step, std::string_view stage, const char* key) {
  auto text = step.at(key).get<std::string>();
  if (text.empty() || io::first_character(text).size != text.size())
    fail<InputError>("{}.{} is {:?}, which is not one character", stage, key, text);
  return text;
}

/// Older files have only "add_prefix_space".
Metaspace read_metaspace(const Json& step, std::string_view stage) {
  using enum Metaspace::Scheme;
  std::string mark = character_at(step, stage, "replacement");
  const Json& scheme = member(step, "prepend_scheme");
  if (scheme == "never" || member(step, "add_prefix_space") == false) return {std::move(mark), Never};
  if (!scheme.is_null() && scheme != "always" && scheme != "first")
    refuse(fmt::format("{}.prepend_scheme", stage), scheme);
  return {std::move(mark), scheme == "first" ? First : Always};
}

void read_pre_tokenizer(const Json& stage, TokenizerParts& parts) {
  int spelling_steps = 0;
  for (const Json* step : steps_of(stage, "pretokenizers")) {
    std::vector<Splitter>& splitters = spelling_steps == 0 ? parts.splitters : parts.spelled_splitters;
    if (step->at("type") == "ByteLevel") {
      ++spelling_steps;
      parts.add_prefix_space = step->value("add_prefix_space", true);
      if (step->value("use_regex", true)) parts.words = Splitter{Pattern(kGpt2Words)};
    } else if (step->at("type") == "Metaspace") {
      ++spelling_steps;
      parts.metaspace = read_metaspace(*step, "pre_tokenizer");
      if (member(*step, "split") == false) continue;
      parts.spelled_splitters.push_back(
          {Pattern(parts.metaspace->mark, Pattern::Syntax::Literal), Splitter::Behavior::MergedWithNext});
    } else if (step->at("type") == "BertPreTokenizer") {
      splitters.push_back({Pattern(bert::is_space), Splitter::Behavior::Removed});
      splitters.push_back({Pattern(bert::is_punctuation)});
    } else {
      splitters.push_back(read_splitter(*step, parts.revision));
    }
  }
  if (spelling_steps > 1) {
    fail<InputError>(R"(pre_tokenizer has {} steps "ByteLevel" or "Metaspace"; Ramet reads those with one)",
                     spelling_steps);
  }
}

Decoder::Replacement read_replacement(const Json& step) {
  if (step["type"] == "Metaspace") {
    const auto [mark, scheme] = read_metaspace(step, "decoder");
    return {.from = mark, .to = " ", .drops_in_first = scheme != Metaspace::Scheme::Never};
  }
  const Json& pattern = step.at("pattern");
  if (pattern.contains("Regex")) refuse("decoder.pattern.Regex", pattern["Regex"]);
  Decoder::Replacement replacement{pattern.at("String").get<std::string>(),
                                   step.at("content").get<std::string>()};
  if (replacement.from.empty()) refuse("decoder.pattern.String", "");
  if (replacement.to.size() > replacement.from.size())
    fail<InputError>("decoder.content is longer than its pattern, which is not supported");
  return replacement;
}

/// Without a decoder, `tokenizers` puts a space between any two tokens.
Decoder read_word_piece_decoder(const Json& step) {
  if (step.is_null()) return {.continuing_prefix = " "};
  Decoder decoder{.continuing_prefix = step.at("prefix").get<std::string>()};
  if (member(step, "cleanup") == false) return decoder;
  decoder.replacements = {{" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
                          {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
                          {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
  return decoder;
}

Decoder read_decoder(const Json& stage) {
  if (stage.is_null()) refuse("decoder", stage);
  Decoder decoder;
  bool is_fused = false;
  for (const Json* step : steps_of(stage, "decoders")) {
    const Json& type = step->at("type");
    if (type == "Fuse") {
      is_fused = true;
    } else if (type == "ByteFallback" && !is_fused) {
      decoder.byte_fallback = true;
    } else if ((type == "Replace" || type == "Metaspace") && !is_fused) {
      decoder.replacements.emplace_back(read_replacement(*step)).sees_bytes = decoder.byte_fallback;
    } else if (type == "Strip" && is_fused && decoder.stripped.empty()) {
      if (step->at("stop") != 0) refuse("decoder.stop", step->at("stop"));
      if (step->at("start") == 0) continue;
      if (step->at("start") != 1) refuse("decoder.start", step->at("start"));
      decoder.stripped = character_at(*step, "decoder", "content");
    } else {
      fail<InputError>(
          R"(decoder.type is {}, which is not supported there; without the pre-tokenizer )"
          R"("ByteLevel", Ramet reads Replace, Metaspace and ByteFallback, then Fuse, then Strip)",
          type.dump());
    }
  }
  return decoder;
}

}  // namespace

void refuse(std::string_view setting, const Json& value) {
  fail<InputError>(
      "{} is {}, which is not supported; Ramet reads WordPiece, and byte-level and byte-fallback BPE",
      setting, value.is_primitive() ? value.dump() : value.type_name());
}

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

bool is_byte_level(const Json& file) {
  return std::ranges::any_of(steps_of(member(file, "pre_tokenizer"), "pretokenizers"),
                             [](const Json* step) { return member(*step, "type") == "ByteLevel"; });
}

// The oldest files do not state the type.
bool is_word_piece(const Json& model) {
  const Json& type = member(model, "type");
  return type.is_null() ? model.contains("max_input_chars_per_word") : type == "WordPiece";
}

void read_stages(const Json& file, TokenizerParts& parts) {
  for (const Json* step : steps_of(member(file, "normalizer"), "normalizers"))
    parts.normalizers.push_back(read_normalizer(*step, parts.revision));
  read_pre_tokenizer(member(file, "pre_tokenizer"), parts);
  if (!is_byte_level(file)) {
    const Json& stage = member(file, "decoder");
    const bool joins_pieces =
        is_word_piece(file.at("model")) && (stage.is_null() || member(stage, "type") == "WordPiece");
    parts.decoder = joins_pieces ? read_word_piece_decoder(stage) : read_decoder(stage);
    return;
  }
  for (const Json* step : steps_of(member(file, "decoder"), "decoders")) {
    if (step->at("type") != "ByteLevel") refuse("decoder.type", step->at("type"));
  }
}

}  // namespace ramet::data::tokenizer_file
