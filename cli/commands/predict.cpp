#include <fmt/ranges.h>
#include <ramet/cli/arguments.h>
#include <ramet/cli/generating.h>
#include <ramet/cli/progress_bar.h>
#include <ramet/cli/run_argument.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/io/files/unfinished.h>
#include <ramet/train/serving/completions.h>
#include <ramet/train/serving/file_format.h>
#include <ramet/train/serving/prediction.h>
#include <ramet/train/serving/text_output.h>
#include <ramet/train/types/row_keys.h>

#include <utility>

namespace ramet::cli {
namespace {

constexpr int64_t kBatchSize = 16;

class Predict final : public Command {
 public:
  std::string name() const override { return "predict"; }
  std::string summary() const override { return "Run a trained model on new data"; }
  std::string example() const override { return "runs/penguins new.csv -o species.csv"; }

  Arguments arguments() override {
    const Arguments own{
        {"INPUT", &input_,
         "Like the training data: a table, texts in a table, an image, a folder of images, an array, or "
         "prompts "
         "in a .jsonl file"},
        {"-o,--output", &stated_output_,
         "OUT.csv: labels and probabilities, values or completions; OUT.npy: raw outputs or embeddings; "
         "OUT.jsonl: completions; a folder: masks. By default, or with -, standard output",
         "OUT"},
        {"--keep", &kept_, "A column to copy from a table to the output, such as an id; may repeat",
         "COLUMN"},
        text_argument(texts_),
        {"--chat", &as_chat_, "Give each plain prompt as a user's turn"},
        {"--batch-size", &batch_size_,
         fmt::format("How many prompts to go on with at once; by default {}", kBatchSize), "N"}};
    return overrides_.after(run_.before(sampling_.after(chat_.after(own, /*makes_conversation=*/false))));
  }

  Result run() override {
    output_ = stated_output_.value_or(train::kStandardOutput);
    const bool prints = output_ == train::kStandardOutput;
    if (prints && as_json)
      fail<InputError>("--json needs --output, since the predictions would share its place");
    std::vector<std::string> assignments = overrides_.apply();
    assign_columns("text", texts_, assignments);
    const auto [samples, paths] = predict(assignments);
    if (prints) {
      report(run_.step_line());
      return {};
    }
    const std::vector<std::string> files(paths.begin(), paths.end());
    Json json = Json::Object{{"path", files.front()}, {"samples", samples}};
    if (files.size() > 1) json.set("paths", Json::array_of(files));
    return run_.with_step(
        {json, run_.step_line() + fmt::format("Wrote {} prediction{} to {}\n", with_commas(samples),
                                              samples == 1 ? "" : "s", fmt::join(files, ", "))});
  }

 private:
  train::WrittenPredictions predict(std::vector<std::string> assignments) {
    std::optional<train::Checkpoint> checkpoint = run_.open_model(assignments);
    if (!texts_.empty() && !checkpoint->config["data"].has("text"))
      fail<InputError>("--text goes with an encoder of texts, such as BERT");
    check_kept(checkpoint->config["data"]);
    assign_columns("keep", kept_, assignments);
    if (output_ != train::kStandardOutput) io::remove_abandoned_writes(output_);
    if (train::takes_prompts(*checkpoint, input_)) {
      train::TextModel model(chat_.applied_to(*std::exchange(checkpoint, {})), assignments, run_.path(),
                             sampling_.dtype());
      return complete(model);
    }
    if (as_chat_ || batch_size_ || !sampling_.are_defaults() || !chat_.are_defaults())
      fail<InputError>("the options of generating go with a language model, and prompts in a .jsonl file");
    train::TrainedModel trained(*std::exchange(checkpoint, {}), assignments);
    return train::predict(trained, input_, output_, warn);
  }

  void check_kept(const Json& data) const {
    if (kept_.empty()) return;
    if (!train::can_keep_columns(data))
      fail<InputError>("--keep goes with a model that was trained on a table");
    if (train::format_of(output_) == ".npy") fail<InputError>("--keep: an array has no columns; write .csv");
  }

  train::WrittenPredictions complete(train::TextModel& model) const {
    if (batch_size_ == 0) fail<InputError>("--batch-size: expected at least 1, found 0");
    const auto show_progress = [](int64_t done, int64_t all) {
      if (!can_redraw()) return;
      const std::string count = fmt::format("{} of {} prompts", with_commas(done), with_commas(all));
      report(done == all ? "" : bar_line(static_cast<double>(done) / static_cast<double>(all), count),
             kClearLine);
    };
    return {train::write_completions(model, input_, output_,
                                     {.sampling = sampling_.options(),
                                      .max_tokens = sampling_.max_tokens(),
                                      .batch_size = batch_size_.value_or(kBatchSize),
                                      .as_chat = as_chat_,
                                      .warn = warn,
                                      .on_progress = show_progress}),
            {output_}};
  }

  RunArgument run_;
  std::string input_;
  std::optional<std::string> stated_output_;
  std::string output_;
  std::vector<std::string> kept_;
  std::vector<std::string> texts_;
  bool as_chat_ = false;
  ChatArguments chat_;
  std::optional<int64_t> batch_size_;
  SamplingArguments sampling_{/*default_max_tokens=*/512, /*default_temperature=*/0};
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> predict_command() { return std::make_unique<Predict>(); }

}  // namespace ramet::cli
