#include <ramet/core/check.h>
#include <ramet/data/tokenizer/gguf_vocabulary.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/train/hugging_face/chat.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/hugging_face/tokenizer_settings.h>
#include <ramet/train/serving/gguf_text.h>

namespace ramet::train {
namespace {

/// llama.cpp stops at these whatever the file says.
constexpr std::string_view kKnownEnds[] = {"<|eot_id|>",    "<|eom_id|>",    "<|im_end|>",     "<|end|>",
                                           "<end_of_turn>", "<|endoftext|>", "<|end_of_text|>"};

Json tokenizer_setting(const Preprocessing& preprocessing, const char* key) {
  const Json* settings = preprocessing.values.find(hugging_face::kTokenizerConfigKey);
  return settings != nullptr && settings->has(key) ? (*settings)[key] : Json();
}

void set_id(io::GgufMetadata& keys, std::string_view role, int64_t id) {
  keys[fmt::format("tokenizer.ggml.{}_token_id", role)] = static_cast<uint32_t>(id);
}

/// Without an end token, llama.cpp would stop at an id of its own choice. No text has the byte 0xFF.
int64_t stand_in_end(const data::TokenizerParts& parts) {
  const auto found = std::ranges::find(parts.tokens, "\xFF");
  if (found == parts.tokens.end())
    fail<InputError>("llama.cpp needs an end token, and the tokenizer has none");
  return found - parts.tokens.begin();
}

/// llama.cpp has three keys for them. The first is also what a template gets as `eos_token`.
void add_ends(const std::vector<int64_t>& ends, const data::TokenizerParts& parts, io::GgufMetadata& keys,
              std::vector<std::string>& warnings) {
  set_id(keys, "eos", ends.front());
  keys["tokenizer.ggml.eos_token_ids"] = std::vector<int32_t>(ends.begin(), ends.end());
  std::vector<std::string_view> free_roles{"eom", "eot"};
  for (const int64_t id : std::span(ends).subspan(1)) {
    if (std::ranges::count(kKnownEnds, parts.spellings[id]) > 0) continue;
    if (free_roles.empty()) {
      warnings.push_back(fmt::format("llama.cpp will not stop at {:?}, since it takes only three end tokens",
                                     parts.spellings[id]));
      continue;
    }
    set_id(keys, free_roles.back(), id);
    free_roles.pop_back();
  }
}

void add_other_tokens(const Preprocessing& preprocessing, const data::TokenizerParts& parts,
                      io::GgufMetadata& keys) {
  for (const auto& [setting, role] :
       {std::pair{"bos_token", "bos"}, {"pad_token", "padding"}, {"unk_token", "unknown"}}) {
    const Json token = tokenizer_setting(preprocessing, setting);
    if (token.is_null()) continue;
    const auto found = std::ranges::find(parts.spellings, hugging_face::content_of(token));
    if (found != parts.spellings.end()) set_id(keys, role, found - parts.spellings.begin());
  }
  if (parts.prefix.size() > 1) {
    fail<InputError>(
        "llama.cpp starts a text with at most one token, and the tokenizer's post_processor adds {}",
        parts.prefix.size());
  }
  if (!parts.prefix.empty()) set_id(keys, "bos", parts.prefix.front());
  keys["tokenizer.ggml.add_bos_token"] = !parts.prefix.empty();
  keys["tokenizer.ggml.add_eos_token"] = false;  // A prompt is to be continued.
}

/// A folder may have several, by name. llama.cpp takes "tool_use" for a chat with tools.
void add_chat_templates(const std::map<std::string, std::string>& named, io::GgufMetadata& keys) {
  std::vector<std::string> others;
  for (const auto& [name, source] : named) {
    if (name != "default") others.push_back(name);
    keys[name == "default" ? kGgufTemplateKey : fmt::format("{}.{}", kGgufTemplateKey, name)] = source;
  }
  if (!others.empty()) keys["tokenizer.chat_templates"] = others;
}

}  // namespace

io::GgufMetadata gguf_text_keys(const Preprocessing& preprocessing, int64_t embeddings,
                                std::vector<std::string>& warnings) {
  const std::optional<data::Tokenizer> tokenizer = preprocessing.tokenizer();
  if (!tokenizer) fail<InputError>("the format gguf needs a tokenizer, and this run has none");
  io::GgufMetadata keys = data::gguf_vocabulary(*tokenizer, embeddings, warnings);
  const data::TokenizerParts& parts = data::TokenizerParts::of(*tokenizer);
  std::vector<int64_t> ends = hugging_face::end_tokens(preprocessing, *tokenizer);
  if (const std::optional<data::ChatTemplate> chat = hugging_face::chat_template(preprocessing, *tokenizer)) {
    add_chat_templates(chat->sources(), keys);
    const std::optional<int64_t> end = chat->end_of_turn();
    // It comes early, so that it is among those that llama.cpp takes.
    if (end && std::ranges::count(ends, *end) == 0) ends.insert(ends.begin() + (ends.empty() ? 0 : 1), *end);
  }
  if (ends.empty()) ends.push_back(stand_in_end(parts));
  add_ends(ends, parts, keys, warnings);
  set_id(keys, "bos", ends.front());  // Unless the tokenizer names one.
  add_other_tokens(preprocessing, parts, keys);
  return keys;
}

}  // namespace ramet::train
