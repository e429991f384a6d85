#pragma once

// What `generate`, `chat` and `predict` share where a model writes text.

#include <ramet/cli/command.h>
#include <ramet/train/serving/text_model.h>

namespace ramet::cli {

/// `--max-tokens`, `--temperature`, `--top-k`, `--top-p`, `--seed` and `--dtype`.
class SamplingArguments {
 public:
  SamplingArguments(int64_t default_max_tokens, double default_temperature)
      : default_max_tokens_(default_max_tokens),
        default_temperature_(default_temperature),
        temperature_(default_temperature) {}

  /// These after a command's own.
  Arguments after(Arguments own);
  /// Checks the values. Without `--seed`, it draws one.
  models::SamplingOptions options() const;
  int64_t max_tokens() const { return max_tokens_.value_or(default_max_tokens_); }
  const std::optional<std::string>& dtype() const { return dtype_; }
  bool are_defaults() const;

 private:
  int64_t default_max_tokens_;
  double default_temperature_;
  std::optional<int64_t> max_tokens_;
  double temperature_;
  std::optional<int64_t> top_k_;
  double top_p_ = 1;
  std::optional<int64_t> seed_;
  std::optional<std::string> dtype_;
};

/// Writes a model's text to standard output at once. A file or a pipe gets it as it is.
void show(std::string text);

/// Draws all of `completion`, and returns its text. Unless `is_quiet`, it shows each piece as it comes.
std::string draw(models::Generation& generation, train::Completion& completion, data::DecodeStream decoder,
                 bool is_quiet);

/// `--chat-template-file`, and for a command that makes its own conversation `--system` and
/// `--chat-template-kwargs`.
class ChatArguments {
 public:
  /// These after a command's own.
  Arguments after(Arguments own, bool makes_conversation);
  bool are_defaults() const { return !template_file_ && !system_ && !variables_; }
  const std::optional<std::string>& system() const { return system_; }

  /// `checkpoint`, with the given template in place of its own.
  train::Checkpoint applied_to(train::Checkpoint checkpoint) const;
  /// All that comes before the user's first turn.
  data::Conversation opening() const;

 private:
  std::optional<std::string> template_file_;
  std::optional<std::string> system_;
  std::optional<std::string> variables_;
};

/// A message whose text is that of `option`, which an error names.
data::Message message_from(std::string_view option, std::string_view role, std::string_view text);

}  // namespace ramet::cli
