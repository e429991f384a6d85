#pragma once

#include <ramet/core/runtime/quantized_rows.h>
#include <ramet/data/chat/samples.h>
#include <ramet/models/generation.h>
#include <ramet/train/serving/trained_model.h>

namespace ramet::train {

/// The tokens that a model adds to one prompt.
class Completion {
 public:
  /// `limit` says in a word or two what sets `most_tokens`.
  Completion(std::vector<int64_t> ends, int64_t most_tokens, const char* limit)
      : ends_(std::move(ends)), most_tokens_(most_tokens), stop_reason_(limit) {}

  bool wants_more() const { return !has_ended_ && std::ssize(tokens_) < most_tokens_; }
  /// Returns whether the token belongs to the text, which an end token does not.
  bool take(int64_t token);

  const std::vector<int64_t>& tokens() const { return tokens_; }
  bool has_ended() const { return has_ended_; }
  const char* stop_reason() const { return has_ended_ ? "end_of_text" : stop_reason_; }

 private:
  std::vector<int64_t> ends_;
  int64_t most_tokens_;
  const char* stop_reason_;
  std::vector<int64_t> tokens_;
  bool has_ended_ = false;
};

/// A trained model that writes text, with its tokenizer and its chat template.
class TextModel {
 public:
  /// Throws an `InputError` for any other model. Messages call it `name`. `dtype` says how to hold its
  /// matrices, in the words of `train.frozen_dtype`.
  TextModel(const Checkpoint& checkpoint, const std::vector<std::string>& assignments, std::string name,
            const std::optional<std::string>& dtype);

  nn::Module& model() { return trained_.model(); }
  /// Generating takes place while these live.
  std::pair<AutocastGuard, QuantizedRowsGuard> precision_guards() const {
    return {std::piecewise_construct, std::tuple(trained_.experiment().precision() == "bf16"),
            std::tuple(is_quantized_)};
  }
  const data::Tokenizer& tokenizer() const { return lines_.tokenizer; }
  const data::LineOptions& line_options() const { return lines_; }
  /// The most tokens that the model can see.
  int64_t context() const { return context_; }
  models::GenerationOptions generation_options(const models::SamplingOptions& sampling,
                                               int64_t max_tokens) const;

  /// Throws if there is none.
  const data::ChatTemplate& chat_template() const;
  /// Whether these ids of a plain prompt go to a model that was trained on chats, and have none of its
  /// markers.
  bool lacks_chat_markers(std::span<const int64_t> prompt) const;
  /// `ids`, or what starts a new text if there are none.
  std::vector<int64_t> starting_tokens(std::vector<int64_t> ids) const;

  /// Throws unless the model can see all of a prompt.
  void require_room(int64_t prompt_size) const;
  /// A plain text may outgrow the context. An answer in a chat ends there, since it would lose its question.
  Completion start_completion(int64_t prompt_size, bool is_chat, int64_t max_tokens) const;

 private:
  std::string name_;
  TrainedModel trained_;
  data::LineOptions lines_;
  int64_t context_;
  bool is_chat_model_;
  bool is_quantized_;
};

}  // namespace ramet::train
