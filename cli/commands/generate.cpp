#include <ramet/cli/arguments.h>
#include <ramet/cli/generating.h>
#include <ramet/cli/run_argument.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>

namespace ramet::cli {
namespace {

class Generate final : public Command {
 public:
  std::string name() const override { return "generate"; }
  std::string summary() const override { return "Continue a text with a trained language model"; }
  std::string example() const override { return R"(runs/gpt --prompt "Once upon" --max-tokens 100)"; }

  Arguments arguments() override {
    const Arguments own{{"--prompt", &prompt_, "The text to continue", "TEXT"},
                        {"--chat", &is_chat_, "Give the prompt as a user's turn, and print only the answer"}};
    return overrides_.after(run_.before(sampling_.after(chat_.after(own, /*makes_conversation=*/true))));
  }

  Result run() override {
    const models::SamplingOptions sampling = sampling_.options();
    if (!is_chat_ && !chat_.are_defaults())
      fail<InputError>("--system and the options of the chat template go with --chat");
    const std::vector<std::string> assignments = overrides_.apply();
    train::TextModel model(chat_.applied_to(run_.open_model(assignments)), assignments, run_.path(),
                           sampling_.dtype());
    const auto guards = model.precision_guards();
    if (!as_json) report(run_.step_line());

    data::DecodeStream decoder(model.tokenizer());
    const std::string start = is_chat_ ? "" : decode_prompt(model.tokenizer(), decoder);
    const std::vector<int64_t> prompt = is_chat_ ? chat_prompt(model) : plain_prompt(model);
    train::Completion completion =
        model.start_completion(std::ssize(prompt), is_chat_, sampling_.max_tokens());
    models::Generation generation(model.model(), prompt,
                                  model.generation_options(sampling, sampling_.max_tokens()));
    if (!as_json) show(start);
    const std::string added = draw(generation, completion, decoder, as_json);
    return run_.with_step({Json::Object{{"text", start + added},
                                        {"completion", added},
                                        {"tokens", Json::array_of(completion.tokens())},
                                        {"stop_reason", completion.stop_reason()},
                                        {"seed", sampling.seed}},
                           "\n"});
  }

 private:
  std::string decode_prompt(const data::Tokenizer& tokenizer, data::DecodeStream& decoder) const {
    std::string text;
    try {
      for (const int64_t token : tokenizer.encode(prompt_, /*add_special_tokens=*/false))
        text += decoder.push(token);
    } catch (const Error& error) {
      fail<InputError>("--prompt: {}", error.what());
    }
    return text + decoder.finish();
  }

  std::vector<int64_t> plain_prompt(const train::TextModel& model) const {
    std::vector<int64_t> ids = model.tokenizer().encode_prompt(prompt_);
    if (model.lacks_chat_markers(ids))
      report("note: the model is for chats, and this prompt is plain text; --chat makes it a user's turn\n");
    return model.starting_tokens(std::move(ids));
  }

  std::vector<int64_t> chat_prompt(const train::TextModel& model) const {
    data::Conversation conversation = chat_.opening();
    conversation.messages.push_back(message_from("--prompt", "user", prompt_));
    return model.chat_template().prompt_ids(conversation);
  }

  RunArgument run_;
  std::string prompt_;
  bool is_chat_ = false;
  ChatArguments chat_;
  SamplingArguments sampling_{/*default_max_tokens=*/200, /*default_temperature=*/1};
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<Generate>(); }

}  // namespace ramet::cli
