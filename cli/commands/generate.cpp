#include <ramet/cli/arguments.h>
#include <ramet/cli/run_argument.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/models/generation.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/serving/trained_model.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace ramet::cli {
namespace {

constexpr int64_t kDefaultMaxTokens = 200;

/// An empty prompt starts a new text.
std::vector<int64_t> starting_tokens(const data::Tokenizer& tokenizer, std::string_view prompt) {
  std::vector<int64_t> tokens = tokenizer.encode_prompt(prompt);
  if (!tokens.empty()) return tokens;
  if (const std::optional<int64_t> end = tokenizer.end_of_text()) return {*end};
  return tokenizer.encode("\n", /*add_special_tokens=*/false);
}

/// A model that started from other weights knows more positions than this run's samples had.
int64_t known_context(train::TrainedModel& trained) {
  const auto* model = dynamic_cast<const models::LanguageModel*>(&trained.model());
  if (model != nullptr && trained.experiment().config().has("init")) return model->max_positions();
  return trained.experiment().data_info().input_shape.back();
}

class Generate final : public Command {
 public:
  std::string name() const override { return "generate"; }
  std::string summary() const override { return "Continue a text with a trained language model"; }
  std::string example() const override { return R"(runs/gpt --prompt "Once upon" --max-tokens 100)"; }

  Arguments arguments() override {
    return overrides_.after(run_.before(
        {{"--prompt", &prompt_, "The text to continue", "TEXT"},
         {"--max-tokens", &max_tokens_, fmt::format("The most to add; by default {}", kDefaultMaxTokens),
          "N"},
         {"--temperature", &temperature_, "By default 1; lower is safer, and 0 takes the likeliest token",
          "T"},
         {"--top-k", &top_k_, "Draw from the K likeliest tokens only", "K"},
         {"--top-p", &top_p_, "Draw from the likeliest tokens that together have this probability", "P"},
         {"--seed", &seed_, "Makes the text repeatable; by default a new one each time", "S"}}));
  }

  Result run() override {
    const models::SamplingOptions sampling = sampling_options();
    const std::vector<std::string> assignments = overrides_.apply();
    train::TrainedModel trained(run_.open_model(assignments), assignments);
    const std::optional<data::Tokenizer> tokenizer = trained.preprocessing().tokenizer();
    if (!tokenizer) {
      fail<InputError>(
          "{}: generating needs a model that was trained on text, and this one's data.type is {}",
          run_.path(), trained.experiment().config()["data"]["type"].dump());
    }
    const train::ModelFacts& facts = trained.experiment().model_facts();
    if (facts.output_shape.size() != 3 || !facts.features_last) {
      facts.last_layer.reject(
          "to generate, the model must give [N, T, vocabulary], as a last linear layer does");
    }
    const AutocastGuard autocast(trained.experiment().precision() == "bf16");
    if (!as_json) report(run_.step_line());
    return run_.with_step(write(
        trained.model(), *tokenizer, train::hugging_face::end_tokens(trained.preprocessing(), *tokenizer),
        {.sampling = sampling, .context = known_context(trained), .vocab_size = tokenizer->vocab_size()}));
  }

 private:
  models::SamplingOptions sampling_options() const {
    if (!(temperature_ >= 0 && std::isfinite(temperature_)))
      fail<InputError>("--temperature: expected 0 or more, found {}", temperature_);
    if (!(top_p_ > 0 && top_p_ <= 1))
      fail<InputError>("--top-p: expected above 0 and at most 1, found {}", top_p_);
    return {.temperature = temperature_,
            .top_k = top_k_.value_or(0),
            .top_p = top_p_,
            .seed = seed_ ? static_cast<uint64_t>(*seed_) : std::random_device()()};
  }

  std::vector<int64_t> encode_prompt(const data::Tokenizer& tokenizer) const {
    try {
      return tokenizer.encode(prompt_, /*add_special_tokens=*/false);
    } catch (const Error& error) {
      fail<InputError>("--prompt: {}", error.what());
    }
  }

  Result write(nn::Module& model, const data::Tokenizer& tokenizer, const std::vector<int64_t>& ends,
               const models::GenerationOptions& options) {
    const std::vector<int64_t> prompt = encode_prompt(tokenizer);
    models::Generation generation(model, starting_tokens(tokenizer, prompt_), options);
    data::DecodeStream decoder(tokenizer);
    for (const int64_t token : prompt) show(decoder.push(token));
    show(decoder.finish());
    const size_t prompt_size = text_.size();

    std::vector<int64_t> added;
    bool ended = false;
    while (!ended && std::ssize(added) < max_tokens_.value_or(kDefaultMaxTokens)) {
      const int64_t token = generation.next_token();
      ended = std::ranges::count(ends, token) > 0;
      if (!ended) show(decoder.push(added.emplace_back(token)));
    }
    show(decoder.finish());
    return {Json::Object{{"text", text_},
                         {"completion", text_.substr(prompt_size)},
                         {"tokens", Json::array_of(added)},
                         {"stop_reason", ended ? "end_of_text" : "max_tokens"},
                         {"seed", options.sampling.seed}},
            "\n"};
  }

  /// A file or a pipe gets the text as it is.
  void show(std::string piece) {
    text_ += piece;
    if (as_json) return;
    if (isatty(STDOUT_FILENO) != 0) {
      std::erase(piece, '\r');  // It ends the lines of a text from Windows.
      piece = printable(piece);
    }
    RAMET_CHECK(
        std::fwrite(piece.data(), 1, piece.size(), stdout) == piece.size() && std::fflush(stdout) == 0,
        "cannot write to standard output: {}", std::generic_category().message(errno));
  }

  RunArgument run_;
  std::string prompt_;
  std::optional<int64_t> max_tokens_;
  double temperature_ = 1;
  std::optional<int64_t> top_k_;
  double top_p_ = 1;
  std::optional<int64_t> seed_;
  Overrides overrides_;
  std::string text_;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<Generate>(); }

}  // namespace ramet::cli
