#include <fmt/ranges.h>
#include <ramet/cli/run_argument.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/io/files/unfinished.h>
#include <ramet/train/config/sources.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/serving/export.h>
#include <ramet/train/serving/gguf_export.h>
#include <ramet/train/serving/model_folder.h>
#include <ramet/train/serving/onnx_export.h>

#include <algorithm>

namespace ramet::cli {
namespace {

struct Request {
  const train::Checkpoint& checkpoint;
  std::string output;
  std::optional<std::string> dtype_name;
  bool raw = false;

  /// For a format whose `--dtype` is that of a tensor.
  std::optional<DType> dtype() const {
    return dtype_name ? std::optional(parse_dtype(*dtype_name)) : std::nullopt;
  }
};

struct Format {
  std::string name;
  /// Completes "for ...".
  std::string reader;
  Result (*write)(const Request& request);
  std::vector<std::string> dtypes = {"float32", "bfloat16", "float16"};
};

template <auto kExport>
Result write_tensors(const Request& request) {
  const NamedTensors written = kExport(request.checkpoint, request.output, request.dtype());
  int64_t bytes = 0;
  for (const NamedTensor& entry : written) bytes += entry.tensor.nbytes();
  return {Json::Object{{"path", request.output}, {"tensors", written.size()}},
          fmt::format("Wrote {} tensors ({}) to {}\n", written.size(), size_text(bytes), request.output)};
}

Result write_onnx(const Request& request) {
  train::TrainedModel trained(request.checkpoint, {"train.devices=cpu"});
  const OnnxSummary summary =
      (request.raw ? train::export_raw_onnx : train::export_onnx)(trained, request.output, request.dtype());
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

Result write_gguf(const Request& request) {
  const train::GgufSummary summary = train::export_gguf(
      request.checkpoint, request.output, request.dtype_name.value_or(train::gguf_dtypes().front()));
  std::ranges::for_each(summary.warnings, warn);
  int64_t tensors = 0;
  Json types = Json::Object();
  std::vector<std::string> counts;
  for (const auto& [type, count] : summary.types) {
    tensors += count;
    types.set(type, count);
    counts.push_back(fmt::format("{} in {}", count, type));
  }
  return {
      Json::Object{{"path", request.output},
                   {"tensors", tensors},
                   {"types", types},
                   {"chat_template", summary.has_chat_template}},
      fmt::format("Wrote {} tensors ({}) to {}\n  {}; {} chat template\n", tensors, size_text(summary.bytes),
                  request.output, fmt::join(counts, ", "), summary.has_chat_template ? "with the" : "no")};
}

/// The first is the default.
std::vector<Format> formats() {
  return {
      {"safetensors", "PyTorch", write_tensors<train::export_safetensors>},
      {"onnx", "ONNX Runtime", write_onnx},
      {"hf", "Transformers", write_tensors<train::export_hugging_face>},
      {"peft", "LoRA adapters in PEFT", write_tensors<train::export_peft>},
      {"gguf", "llama.cpp", write_gguf, train::gguf_dtypes()},
  };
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

/// Whether `output` is a folder that a model without a run is read from, or is a file of weights there.
bool is_source(const Json& config, const std::filesystem::path& output) {
  std::error_code error;
  const bool is_weights = output.extension() == ".safetensors" && exists(output, error);
  const std::filesystem::path folder = is_weights ? absolute(output).parent_path() : output;
  std::vector<std::filesystem::path> sources;
  train::list_paths(config["init"], sources);
  return std::ranges::any_of(sources, [&](const auto& source) { return equivalent(source, folder, error); });
}

class Export final : public Command {
 public:
  std::string name() const override { return "export"; }
  std::string summary() const override { return "Write a trained model for other tools"; }
  std::string example() const override { return "runs/net --format onnx -o net.onnx"; }

  Arguments arguments() override {
    std::vector<std::string> names;
    std::vector<std::string> uses;
    std::vector<std::string> dtypes;
    for (const Format& format : formats_) {
      names.push_back(format.name);
      uses.push_back(fmt::format("{} for {}", format.name, format.reader));
      std::ranges::copy_if(format.dtypes, std::back_inserter(dtypes),
                           [&](const std::string& dtype) { return std::ranges::count(dtypes, dtype) == 0; });
    }
    return run_.before(
        {{"--format", &format_, fmt::format("By default {}", fmt::join(uses, "; ")), "FORMAT", names},
         {"-o,--output", &output_, "The file or folder to write", "PATH"},
         {"--dtype", &dtype_, "By default as trained, and f16 for gguf", "DTYPE", dtypes},
         {"--raw", &raw_, "For onnx and a table: take its own columns, and give labels or values"},
         {"--weights",
          &weights_,
          "The moving average, or the last step's; by default those that were validated",
          "WHICH",
          {"ema", "raw"}}});
  }

  Result run() override {
    const Format& format = format_ ? *std::ranges::find(formats_, *format_, &Format::name) : formats_.front();
    if (dtype_ && std::ranges::count(format.dtypes, *dtype_) == 0) {
      fail<InputError>("--dtype {}: the format {} takes {}", *dtype_, format.name,
                       fmt::join(format.dtypes, ", "));
    }
    if (raw_ && format.write != write_onnx) fail<InputError>("--raw goes with --format onnx");
    train::Checkpoint checkpoint = run_.open_model();
    if (train::hugging_face::is_model_folder(run_.path())) {
      if (is_source(checkpoint.config, output_))
        fail<InputError>("{}: the export would overwrite its source", output_);
      std::ranges::for_each(train::hugging_face::complete_for_export(checkpoint), warn);
    }
    if (weights_) train::choose_weights(checkpoint, /*averaged=*/weights_ == "ema");
    if (is_data_file(checkpoint.config, output_))
      fail<InputError>("{}: the export would overwrite the run's data", output_);
    io::remove_abandoned_writes(output_);
    Result result = format.write({checkpoint, output_, dtype_, raw_});
    result.text.insert(0, run_.step_line());
    return run_.with_step(result);
  }

 private:
  std::vector<Format> formats_ = formats();
  RunArgument run_;
  std::optional<std::string> format_;
  std::string output_;
  std::optional<std::string> dtype_;
  std::optional<std::string> weights_;
  bool raw_ = false;
};

}  // namespace

std::unique_ptr<Command> export_command() { return std::make_unique<Export>(); }

}  // namespace ramet::cli
