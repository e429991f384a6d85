#include <fmt/ranges.h>
#include <ramet/cli/arguments.h>
#include <ramet/cli/run_argument.h>
#include <ramet/cli/text.h>
#include <ramet/io/files/unfinished.h>
#include <ramet/train/serving/prediction.h>

namespace ramet::cli {
namespace {

class Predict final : public Command {
 public:
  std::string name() const override { return "predict"; }
  std::string summary() const override { return "Run a trained model on new data"; }
  std::string example() const override { return "runs/penguins new.csv -o species.csv"; }

  Arguments arguments() override {
    return overrides_.after(run_.before(
        {{"INPUT", &input_, "Like the training data: a table, an image, a folder of images, or an array"},
         {"-o,--output", &output_, "OUT.csv: labels and probabilities, or values; OUT.npy: raw outputs",
          "OUT"}}));
  }

  Result run() override {
    const std::vector<std::string> assignments = overrides_.apply();
    train::TrainedModel trained(run_.open_model(assignments), assignments);
    io::remove_abandoned_writes(output_);
    const auto [samples, paths] = train::predict(trained, input_, output_, warn);
    const std::vector<std::string> files(paths.begin(), paths.end());
    Json json = Json::Object{{"path", files.front()}, {"samples", samples}};
    if (files.size() > 1) json.set("paths", Json::array_of(files));
    return run_.with_step(
        {json, run_.step_line() + fmt::format("Wrote {} prediction{} to {}\n", with_commas(samples),
                                              samples == 1 ? "" : "s", fmt::join(files, ", "))});
  }

 private:
  RunArgument run_;
  std::string input_;
  std::string output_;
  Overrides overrides_;
};

}  // namespace

std::unique_ptr<Command> predict_command() { return std::make_unique<Predict>(); }

}  // namespace ramet::cli
