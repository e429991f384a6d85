#include <ramet/data/tokenizer/assembly.h>
#include <ramet/data/tokenizer/stages_json.h>
#include <ramet/io/text/text.h>

namespace ramet::data {

namespace {

using namespace tokenizer_file;

constexpr size_t kMostMerges = 1'000'000;

Json byte_level(bool add_prefix_space, bool use_regex) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", add_prefix_space},
          {"trim_offsets", true},
          {"use_regex", use_regex}};
}

Json replace(const char* from, const char* to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

std::string read_lines(std::string_view bytes, std::string_view name) {
  if (bytes.size() > kLargestTokenizerFile)
    fail<InputError>("{}: it has {} bytes; the limit is {} MiB", name, bytes.size(),
                     kLargestTokenizerFile >> 20);
  return io::TextDecoder(bytes, std::string(name)).read_all();
}

Json read_merges(std::string_view bytes, std::string_view name, const Json& vocab) {
  const std::string text = read_lines(bytes, name);
  Json merges = Json::array();
  for (size_t start = 0, number = 1; start < text.size(); ++number) {
    const std::string line = text.substr(start, text.find('\n', start) - start);
    start += line.size() + 1;
    if (line.empty() || line.starts_with("#version")) continue;
    const size_t space = line.find(' ');
    if (space == std::string::npos || space != line.rfind(' '))
      fail<InputError>("{}:{}: expected two tokens with one space between them", name, number);
    const std::string left = line.substr(0, space);
    const std::string right = line.substr(space + 1);
    for (const std::string& token : {left, right, left + right}) {
      if (!vocab.contains(token))
        fail<InputError>("{}:{}: the token {:?} is not in the vocabulary", name, number, token);
    }
    if (merges.size() == kMostMerges)
      fail<InputError>("{}: there are more than {} merges, which is the limit", name, kMostMerges);
    merges.push_back(line);
  }
  return merges;
}

Json entry_of(const TokenizerChanges::Token& token) {
  return {{"content", token.content}, {"single_word", token.single_word}, {"lstrip", token.lstrip},
          {"rstrip", token.rstrip},   {"normalized", token.normalized},   {"special", token.special}};
}

/// Whether `stated` is that "BertProcessing" or "RobertaProcessing", or a template that does the same.
bool frames_alike(const Json& stated, const Json& processor) {
  if (member(stated, "type") != "TemplateProcessing") {
    return std::ranges::all_of(std::array{"type", "cls", "sep"},
                               [&](const char* key) { return member(stated, key) == processor[key]; });
  }
  Json steps = Json::array();
  for (const char* form : {"single", "pair"}) {
    for (const Json& item : member(stated, form)) {
      const bool is_text = item.contains("Sequence");
      const Json& piece = item.at(is_text ? "Sequence" : "SpecialToken");
      const Json& name = piece.at("id");
      steps.push_back(is_text ? name : stated.at("special_tokens").at(name.get<std::string>()).at("ids"));
      steps.push_back(member(piece, "type_id"));
    }
  }
  const Json cls = Json::array({processor["cls"][1]});
  const Json sep = Json::array({processor["sep"][1]});
  return processor["type"] == "BertProcessing" &&
         steps == Json::array({cls, 0, "A", 0, sep, 0, cls, 0, "A", 0, sep, 0, "B", 1, sep, 1});
}

/// Changes a file, and notes whether that can change any id.
class Editor {
 public:
  explicit Editor(Json file) : file_(std::move(file)), vocab_(file_.at("model").at("vocab")) {}

  std::optional<std::string> result() const { return changed_ ? std::optional(file_.dump()) : std::nullopt; }

  /// Any other model stays as it is, for its reader to refuse.
  bool is_known() const {
    return vocab_.is_object() && (file_["model"].contains("merges") || is_word_piece(file_["model"]));
  }

  void set_stages(const TokenizerChanges::Stages& stages) {
    if (stages.spaces == TokenizerChanges::Stages::Spaces::None) return set_bert_stages(stages);
    const bool of_bytes = stages.spaces == TokenizerChanges::Stages::Spaces::Byte;
    of_bytes ? set_byte_stages(stages) : set_fallback_stages(stages);
    Json& model = file_["model"];
    set(model, "unk_token", stages.unknown ? Json(*stages.unknown) : Json());
    set(model, "dropout", nullptr);
    if (model.value("ignore_merges", false)) set(model, "ignore_merges", false);
  }

  void add_tokens(const TokenizerChanges& changes) {
    const Json own = numbered_tokens(member(file_, "added_tokens"), vocab_);
    std::map<int64_t, Json> by_id;
    for (const auto& [id, token] : changes.added) by_id[id] = entry_of(token);
    if (changes.adds_own_tokens) {
      for (const Json& token : member(file_, "added_tokens")) by_id[id_of(token.at("id"))] = token;
    }
    Json tokens = changes.stages ? Json::array() : own;
    for (const auto& [id, token] : by_id) tokens.push_back(token);
    std::unordered_set<std::string> contents;
    std::unordered_set<std::string> special;
    for (const Json& token : tokens) {
      contents.insert(token.at("content").get<std::string>());
      if (token.value("special", false)) special.insert(token["content"].get<std::string>());
    }
    for (const TokenizerChanges::Token& token : changes.special) {
      special.insert(token.content);
      if (changes.stages && changes.stages->plain_special_tokens) {
        tokens.push_back(entry_of({.content = token.content}));
      } else if (!contents.contains(token.content)) {
        tokens.push_back(entry_of(token));
      }
    }

    size_t limit = std::max<size_t>(changes.embeddings.value_or(kMostTokens), vocab_.size());
    // The small Gemma 3 models come with a token for images, and have no embedding for it.
    const bool is_gemma =
        changes.stages && changes.stages->spaces == TokenizerChanges::Stages::Spaces::Replaced;
    for (const Json& token : is_gemma ? Json::array() : own)
      limit = std::max(limit, token["id"].get<size_t>() + 1);
    Json kept = Json::array();
    for (Json& token : numbered_tokens(tokens, vocab_)) {
      if (changes.split_special_tokens && special.contains(token["content"].get<std::string>()))
        token[kSplitKey] = true;
      if (token["id"].get<size_t>() < limit) kept.push_back(std::move(token));
    }
    if (effects_of(kept) != effects_of(own)) set(file_, "added_tokens", kept);
    added_ = std::move(kept);
  }

  void set_frame(const TokenizerChanges::Frame& frame) {
    const Json& stated = member(file_, "post_processor");
    const Json& type = member(stated, "type");
    if (!frame.start && !frame.end) {
      if (type != "ByteLevel") set(file_, "post_processor", nullptr);
      return;
    }
    if (frame.processor != nullptr && frame.start && frame.end)
      return set_cls_and_sep(frame.processor, *frame.start, *frame.end);
    if (type == "RobertaProcessing" && frame.start && frame.end &&
        stated.at("cls").at(1) == id_for(*frame.start) && stated.at("sep").at(1) == id_for(*frame.end)) {
      return;
    }
    Json processor{{"type", "TemplateProcessing"}};
    const auto add_special = [&](const std::optional<std::string>& token, const char* form) {
      if (!token) return;
      processor[form].push_back({{"SpecialToken", {{"id", *token}, {"type_id", 0}}}});
      processor["special_tokens"][*token] = {
          {"id", *token}, {"ids", Json::array({id_for(*token)})}, {"tokens", Json::array({*token})}};
    };
    for (const auto& [form, sequence] : {std::pair{"single", "A"}, {"pair", "A"}, {"pair", "B"}}) {
      add_special(frame.start, form);
      processor[form].push_back({{"Sequence", {{"id", sequence}, {"type_id", 0}}}});
      add_special(frame.end, form);
    }
    set(file_, "post_processor", processor);
  }

 private:
  void set_cls_and_sep(const char* type, const std::string& cls, const std::string& sep) {
    Json processor{
        {"type", type}, {"cls", Json::array({cls, id_for(cls)})}, {"sep", Json::array({sep, id_for(sep)})}};
    if (frames_alike(member(file_, "post_processor"), processor)) return;
    if (processor["type"] == "RobertaProcessing")
      processor.update({{"trim_offsets", true}, {"add_prefix_space", false}});
    set(file_, "post_processor", processor);
  }

  void set_bert_stages(const TokenizerChanges::Stages& stages) {
    set(file_, "normalizer",
        {{"type", "BertNormalizer"},
         {"clean_text", true},
         {"handle_chinese_chars", stages.handle_chinese_chars},
         {"strip_accents", stages.strip_accents ? Json(*stages.strip_accents) : Json()},
         {"lowercase", stages.lowercase}});
    set(file_, "pre_tokenizer", {{"type", "BertPreTokenizer"}});
    set(file_, "decoder", {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}});
    Json& model = file_["model"];
    if (stages.unknown) set(model, "unk_token", *stages.unknown);
    set(model, "continuing_subword_prefix", "##");
    set(model, "max_input_chars_per_word", WordPiece::Options().longest_word);
  }

  void set_byte_stages(const TokenizerChanges::Stages& stages) {
    set(file_, "normalizer", stages.nfc ? Json{{"type", "NFC"}} : Json());
    Json steps = byte_level(stages.add_prefix_space, /*use_regex=*/stages.words.empty());
    if (!stages.words.empty()) {
      const Json words{{"type", "Split"},
                       {"pattern", {{"Regex", stages.words}}},
                       {"behavior", "Isolated"},
                       {"invert", false}};
      steps = {{"type", "Sequence"}, {"pretokenizers", Json::array({words, steps})}};
    }
    if (essence_of(member(file_, "pre_tokenizer")) != essence_of(steps)) set(file_, "pre_tokenizer", steps);
  }

  void set_fallback_stages(const TokenizerChanges::Stages& stages) {
    constexpr const char* kMark = "\u2581";
    Json decoders = Json::array({replace(kMark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}});
    if (stages.spaces == TokenizerChanges::Stages::Spaces::Replaced) {
      set(file_, "normalizer", replace(" ", kMark));
      set(file_, "pre_tokenizer",
          {{"type", "Split"},
           {"pattern", {{"String", " "}}},
           {"behavior", "MergedWithPrevious"},
           {"invert", false}});
    } else {
      const char* scheme = !stages.add_prefix_space ? "never" : stages.legacy ? "always" : "first";
      set(file_, "normalizer", nullptr);
      set(file_, "pre_tokenizer",
          {{"type", "Metaspace"}, {"replacement", kMark}, {"prepend_scheme", scheme}, {"split", false}});
      if (stages.add_prefix_space)
        decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
    }
    set(file_, "decoder", {{"type", "Sequence"}, {"decoders", decoders}});
    for (const char* key : {"byte_fallback", "fuse_unk"}) set(file_["model"], key, true);
  }

  void set(Json& object, const char* key, const Json& value) {
    if (member(object, key) == value) return;
    object[key] = value;
    changed_ = true;
  }

  Json id_for(const std::string& content) const {
    for (const Json& token : added_) {
      if (token["content"] == content) return token["id"];
    }
    fail<InputError>("the token {:?} is to frame each text, but the model has no embedding for it", content);
  }

  /// A pre-tokenizer with its defaults, and without what bears only on offsets.
  static Json essence_of(Json stage) {
    if (member(stage, "type") == "ByteLevel")
      return byte_level(stage.value("add_prefix_space", true), stage.value("use_regex", true));
    if (member(stage, "type") != "Sequence") return stage;
    for (Json& step : stage.at("pretokenizers")) step = essence_of(step);
    return stage;
  }

  /// What each added token does to a text.
  static std::map<std::string, Json> effects_of(const Json& tokens) {
    std::map<std::string, Json> effects;
    for (const Json& token : tokens) {
      Json& effect = effects[token["content"].get<std::string>()] = Json::array({token["id"]});
      for (const char* key : {"single_word", "lstrip", "rstrip", "normalized", kSplitKey})
        effect.push_back(token.value(key, false));
    }
    return effects;
  }

  Json file_;
  const Json& vocab_;
  Json added_;
  bool changed_ = false;
};

}  // namespace

std::string tokenizer_json_from_merges(std::string_view vocab, std::string_view vocab_name,
                                       std::string_view merges, std::string_view merges_name) {
  check_tokenizer_limits(vocab, vocab_name);
  Json model{{"type", "BPE"}};
  model["vocab"] = naming_file(vocab_name, "vocab.json", [&] {
    Json tokens = Json::parse(vocab);
    if (!tokens.is_object() || tokens.empty())
      fail<InputError>("expected an object with the id of each token");
    for (const Json& id : tokens) id_of(id);
    return tokens;
  });
  model["merges"] = read_merges(merges, merges_name, model["vocab"]);
  const Json bytes = byte_level(/*add_prefix_space=*/false, /*use_regex=*/true);
  return Json{{"version", "1.0"},
              {"added_tokens", Json::array()},
              {"pre_tokenizer", bytes},
              {"decoder", bytes},
              {"model", std::move(model)}}
      .dump();
}

// Transformers gives each line an id, and keeps the spaces in it.
std::string tokenizer_json_from_pieces(std::string_view vocab, std::string_view name) {
  const std::string text = read_lines(vocab, name);
  Json ids = Json::object();
  for (size_t start = 0, id = 0; start < text.size(); ++id) {
    if (id == kMostTokens)
      fail<InputError>("{}: there are more than {} tokens, which is the limit", name, id);
    const std::string token = text.substr(start, text.find('\n', start) - start);
    start += token.size() + 1;
    ids[token] = id;
  }
  if (ids.empty()) fail<InputError>("{}: the file is empty", name);
  return Json{{"version", "1.0"},
              {"added_tokens", Json::array()},
              {"model", {{"type", "WordPiece"}, {"vocab", std::move(ids)}}}}
      .dump();
}

bool mentions_word_piece(std::string_view json) {
  return json.find(R"("max_input_chars_per_word")") != std::string_view::npos;
}

// Inside a string these quotes would be escaped, so only a step can match.
bool mentions_byte_level(std::string_view json) {
  constexpr std::string_view kType = R"("ByteLevel")";
  for (size_t at = json.find(kType); at != std::string_view::npos; at = json.find(kType, at + 1)) {
    const size_t key_end = json.substr(0, at).find_last_not_of(" \t\r\n:");
    if (json.substr(0, key_end + 1).ends_with(R"("type")")) return true;
  }
  return false;
}

std::string changed_tokenizer_json(std::string json, std::string_view name, const TokenizerChanges& changes) {
  check_tokenizer_limits(json, name);
  std::optional<std::string> changed =
      naming_file(name, "tokenizer.json", [&]() -> std::optional<std::string> {
        Editor editor(Json::parse(json));
        if (!editor.is_known()) return std::nullopt;
        if (changes.stages) editor.set_stages(*changes.stages);
        editor.add_tokens(changes);
        if (changes.frame) editor.set_frame(*changes.frame);
        return editor.result();
      });
  return changed ? std::move(*changed) : std::move(json);
}

}  // namespace ramet::data
