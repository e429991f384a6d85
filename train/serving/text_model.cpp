#include <ramet/core/check.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/serving/text_model.h>
#include <ramet/train/serving/text_weights.h>
#include <ramet/train/tasks/encoded_texts.h>
#include <ramet/train/types/data_jsonl.h>

#include <algorithm>

namespace ramet::train {
namespace {

data::LineOptions checked_line_options(const TrainedModel& trained, const std::string& name) {
  const Json& section = trained.experiment().config()["data"];
  const std::optional<data::Tokenizer> tokenizer = trained.preprocessing().tokenizer();
  if (!tokenizer) {
    fail<InputError>("{}: generating needs a model that was trained on text, and this one's data.type is {}",
                     name, section["type"].dump());
  }
  const ModelFacts& facts = trained.experiment().model_facts();
  if (is_text_encoder(*trained.shared_model()))
    fail<InputError>("{}: an encoder does not generate text; `ramet predict` gives its labels or embeddings",
                     name);
  if (facts.output_shape.size() != 3 || !facts.features_last)
    facts.last_layer.reject(
        "to generate, the model must give [N, T, vocabulary], as a last linear layer does");
  return line_options(section, trained.preprocessing(), *tokenizer);
}

/// A model that started from other weights knows more positions than this run's samples had.
int64_t known_context(TrainedModel& trained) {
  const auto* model = dynamic_cast<const models::LanguageModel*>(&trained.model());
  if (model != nullptr && trained.experiment().config().has("init")) return model->max_positions();
  return trained.experiment().data_info().input_shape.back();
}

}  // namespace

bool Completion::take(int64_t token) {
  has_ended_ = std::ranges::count(ends_, token) > 0;
  if (!has_ended_) tokens_.push_back(token);
  return !has_ended_;
}

TextModel::TextModel(const Checkpoint& checkpoint, const std::vector<std::string>& assignments,
                     std::string name, const std::optional<std::string>& dtype)
    : name_(std::move(name)),
      trained_(load_for_generating(checkpoint, assignments, dtype)),
      lines_(checked_line_options(trained_, name_)),
      context_(known_context(trained_)),
      is_chat_model_(lines_.chat_template &&
                     (checkpoint.state.step == 0 || checkpoint.preprocessing.values.has(kHasChatsKey))),
      is_quantized_(dtype == "int8" || dtype == "int4") {
  const auto option = [](const Json& config, const char* key) {
    return config["data"].has(key) ? config["data"][key] : Json();
  };
  for (const char* key : {"chat_template", "chat_date"}) {
    const Json stated = option(trained_.experiment().config(), key);
    if (stated != option(checkpoint.config, key))
      stated.reject("a trained model keeps this as it was; --chat-template-file gives it another template");
  }
}

models::GenerationOptions TextModel::generation_options(const models::SamplingOptions& sampling,
                                                        int64_t max_tokens) const {
  // A far higher limit only means that the user wants none.
  constexpr int64_t kMostExpected = 4096;
  return {.sampling = sampling,
          .context = context_,
          .vocab_size = tokenizer().vocab_size(),
          .expected_tokens = std::min(max_tokens, kMostExpected)};
}

const data::ChatTemplate& TextModel::chat_template() const {
  if (!lines_.chat_template) {
    fail<InputError>(
        "{}: the model has no chat template; take its instruction-tuned version, give one with "
        "--chat-template-file, or train it on chats with data.chat_template",
        name_);
  }
  return *lines_.chat_template;
}

bool TextModel::lacks_chat_markers(std::span<const int64_t> prompt) const {
  const auto& markers = data::TokenizerParts::of(tokenizer()).added_ids;
  return is_chat_model_ && std::ranges::none_of(prompt, [&](int64_t id) {
           return markers.contains(static_cast<int32_t>(id)) &&
                  std::ranges::count(tokenizer().prefix(), id) == 0;
         });
}

std::vector<int64_t> TextModel::starting_tokens(std::vector<int64_t> ids) const {
  if (!ids.empty()) return ids;
  if (const std::optional<int64_t> end = tokenizer().end_of_text()) return {*end};
  return tokenizer().encode("\n", /*add_special_tokens=*/false);
}

void TextModel::require_room(int64_t prompt_size) const {
  if (prompt_size > context_)
    fail<InputError>("the prompt has {} tokens, and the model sees at most {}", prompt_size, context_);
}

Completion TextModel::start_completion(int64_t prompt_size, bool is_chat, int64_t max_tokens) const {
  if (!is_chat)
    return {hugging_face::end_tokens(trained_.preprocessing(), tokenizer()), max_tokens, "max_tokens"};
  require_room(prompt_size);
  const int64_t room = context_ + 1 - prompt_size;
  return {chat_template().end_tokens(), std::min(max_tokens, room),
          room < max_tokens ? "context" : "max_tokens"};
}

}  // namespace ramet::train
