#include <ramet/cli/arguments.h>
#include <ramet/cli/generating.h>
#include <ramet/cli/run_argument.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <unistd.h>

#include <iostream>

namespace ramet::cli {
namespace {

/// The user's turns, from standard input. A line that ends with a backslash goes on in the next.
class TurnReader {
 public:
  bool is_terminal() const { return is_terminal_; }
  /// For messages.
  std::string place() const { return fmt::format("line {} of the input", lines_); }

  /// Nothing at the end of the input.
  std::optional<std::string> next() {
    std::optional<std::string> turn;
    for (std::string line; read_line(turn ? "  " : "\n> ", line);) {
      const bool goes_on = line.ends_with('\\');
      if (goes_on) line.back() = '\n';
      turn = turn.value_or("") + line;
      if (!goes_on) break;
    }
    return turn;
  }

 private:
  bool read_line(const char* prompt, std::string& line) {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    if (is_terminal_) report(prompt);
    if (!std::getline(std::cin, line)) return false;
    if (++lines_ == 1 && line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    if (line.ends_with('\r')) line.pop_back();
    return true;
  }

  bool is_terminal_ = isatty(STDIN_FILENO) != 0;
  int64_t lines_ = 0;
};

/// A conversation, and the cache of the model that holds it.
class Dialogue {
 public:
  Dialogue(train::TextModel& model, data::Conversation start, const SamplingArguments& sampling)
      : model_(model),
        sampling_(sampling.options()),
        max_tokens_(sampling.max_tokens()),
        start_(std::move(start)),
        seen_(start_) {
    model.chat_template().check();
  }

  uint64_t seed() const { return sampling_.seed; }
  void reset() { seen_ = start_; }

  /// An error leaves the conversation as it was.
  std::string answer(const data::Message& question, bool is_quiet) {
    data::Conversation asked = seen_;
    asked.messages.push_back(question);
    const std::vector<int64_t> prompt = fitted_prompt(asked);
    train::Completion completion = model_.start_completion(std::ssize(prompt), /*is_chat=*/true, max_tokens_);
    if (asked.messages.size() <= seen_.messages.size())
      report("note: the model's context is full, so it no longer sees the earliest turns\n");
    if (generation_) {
      generation_->restart(prompt);
    } else {
      generation_.emplace(model_.model(), prompt, model_.generation_options(sampling_, max_tokens_));
    }
    std::string text = draw(*generation_, completion, data::DecodeStream(model_.tokenizer()), is_quiet);
    if (!is_quiet) show("\n");
    if (!completion.has_ended()) {
      report(fmt::format(
          "note: the answer was cut short by {}\n",
          std::ssize(completion.tokens()) == max_tokens_ ? "--max-tokens" : "the model's context"));
    }
    asked.messages.push_back(data::Message::of("assistant", text));
    seen_ = std::move(asked);
    return text;
  }

 private:
  /// Drops the earliest questions with their answers, until there is room for another answer.
  std::vector<int64_t> fitted_prompt(data::Conversation& asked) const {
    const int64_t longest = model_.context() - std::min(max_tokens_, model_.context() / 4);
    const auto first = std::ssize(start_.messages);
    for (;; asked.messages.erase(asked.messages.begin() + first, asked.messages.begin() + first + 2)) {
      std::vector<int64_t> prompt = model_.chat_template().prompt_ids(asked);
      if (std::ssize(prompt) <= longest || std::ssize(asked.messages) == first + 1) return prompt;
    }
  }

  train::TextModel& model_;
  models::SamplingOptions sampling_;
  int64_t max_tokens_;
  data::Conversation start_;
  data::Conversation seen_;
  std::optional<models::Generation> generation_;
};

class Chat final : public Command {
 public:
  std::string name() const override { return "chat"; }
  std::string summary() const override { return "Talk with a chat model, a line for each turn"; }
  std::string example() const override { return R"(runs/chat --system "Answer in one sentence.")"; }

  Arguments arguments() override {
    return overrides_.after(run_.before(sampling_.after(chat_.after({}, /*makes_conversation=*/true))));
  }

  Result run() override {
    sampling_.options();  // A bad value shows before the model is loaded.
    const std::vector<std::string> assignments = overrides_.apply();
    train::TextModel model(chat_.applied_to(run_.open_model(assignments)), assignments, run_.path(),
                           sampling_.dtype());
    const auto guards = model.precision_guards();
    Dialogue dialogue(model, chat_.opening(), sampling_);
    TurnReader reader;
    if (!as_json) report(run_.step_line());
    if (reader.is_terminal())
      report("End a line with \\ to go on in the next. /reset starts afresh, and /exit or Ctrl-D leaves.\n");

    Json::Array messages;
    if (chat_.system()) messages.push_back(message_json("system", *chat_.system()));
    for (std::optional<std::string> turn; (turn = reader.next()) && turn != "/exit";) {
      if (turn == "/reset") dialogue.reset();
      if (turn == "/reset" || turn->find_first_not_of(" \t\n") == std::string::npos) continue;
      try {
        const std::string answer = dialogue.answer(data::Message::of("user", *turn), as_json);
        messages.insert(messages.end(), {message_json("user", *turn), message_json("assistant", answer)});
      } catch (const InputError& error) {
        if (!reader.is_terminal()) fail<InputError>("{}: {}", reader.place(), error.what());
        warn(error.what());
      }
    }
    return run_.with_step({Json::Object{{"messages", messages}, {"seed", dialogue.seed()}}, ""});
  }

 private:
  static Json message_json(const char* role, const std::string& content) {
    return Json::Object{{"role", role}, {"content", content}};
  }

  RunArgument run_;
  ChatArguments chat_;
  SamplingArguments sampling_{/*default_max_tokens=*/1024, /*default_temperature=*/0.7};
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> chat_command() { return std::make_unique<Chat>(); }

}  // namespace ramet::cli
