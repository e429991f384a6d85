#include <fmt/ranges.h>
#include <ramet/cli/run_argument.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/io/files/unfinished.h>
#include <ramet/train/config/sources.h>
#include <ramet/train/serving/export.h>
#include <ramet/train/serving/onnx_export.h>

#include <algorithm>

namespace ramet::cli {
namespace {

Result onnx_result(const OnnxSummary& summary) {
  Json json = Json::Object{{"path", summary.files.front().string()},
                           {"inputs", Json::array_of(summary.inputs)},
                           {"outputs", Json::array_of(summary.outputs)}};
  std::string text = fmt::format("Wrote {}\n", summary.files.front().string());
  if (summary.files.size() > 1) {
    json.set("external_data", summary.files.back().string());
    text += fmt::format("Wrote its weights to {}\n", summary.files.back().string());
  }
  return {json, text + fmt::format("  {}\n  {}\n", fmt::join(summary.inputs, "\n  "),
                                   fmt::join(summary.outputs, "\n  "))};
}

/// A checkpoint's paths are absolute, which tells them from its other strings.
bool is_data_file(const Json& config, const std::filesystem::path& file) {
  std::error_code error;
  if (!config.has("data") || !std::filesystem::is_regular_file(file, error)) return false;
  std::vector<std::filesystem::path> paths;
  train::list_paths(config["data"], paths);
  return std::ranges::any_of(
      paths, [&](const auto& path) { return path.is_absolute() && equivalent(path, file, error); });
}

class Export final : public Command {
 public:
  std::string name() const override { return "export"; }
  std::string summary() const override { return "Write a trained model for other tools"; }
  std::string example() const override { return "runs/net --format onnx -o net.onnx"; }

  Arguments arguments() override {
    return run_.before(
        {{"--format",
          &format_,
          "By default safetensors; hf is a folder for Transformers",
          "FORMAT",
          {"safetensors", "onnx", "hf"}},
         {"-o,--output", &output_, "The file or folder to write", "PATH"},
         {"--dtype", &dtype_, "By default as trained", "DTYPE", {"float32", "bfloat16", "float16"}},
         {"--weights",
          &weights_,
          "The moving average, or the last step's; by default those that were validated",
          "WHICH",
          {"ema", "raw"}}});
  }

  Result run() override {
    train::Checkpoint checkpoint = run_.open();
    if (weights_) train::choose_weights(checkpoint, /*averaged=*/weights_ == "ema");
    if (is_data_file(checkpoint.config, output_))
      fail<InputError>("{}: the export would overwrite the run's data", output_);
    io::remove_abandoned_writes(output_);
    Result result = write(checkpoint);
    result.text.insert(0, run_.step_line());
    return run_.with_step(result);
  }

 private:
  Result write(const train::Checkpoint& checkpoint) const {
    std::optional<DType> dtype;
    if (dtype_) dtype = parse_dtype(*dtype_);
    if (format_ == "onnx") {
      train::TrainedModel trained(checkpoint, {"train.devices=cpu"});
      return onnx_result(train::export_onnx(trained, output_, dtype));
    }
    const NamedTensors written = format_ == "hf" ? train::export_hugging_face(checkpoint, output_, dtype)
                                                 : train::export_safetensors(checkpoint, output_, dtype);
    int64_t bytes = 0;
    for (const NamedTensor& entry : written) bytes += entry.tensor.nbytes();
    return {Json::Object{{"path", output_}, {"tensors", written.size()}},
            fmt::format("Wrote {} tensors ({}) to {}\n", written.size(), size_text(bytes), output_)};
  }

  RunArgument run_;
  std::optional<std::string> format_;
  std::string output_;
  std::optional<std::string> dtype_;
  std::optional<std::string> weights_;
};

}  // namespace

std::unique_ptr<Command> export_command() { return std::make_unique<Export>(); }

}  // namespace ramet::cli
