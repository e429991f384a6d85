#include <ramet/cli/command.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/io/arrays/array_views.h>
#include <ramet/train/hub/hub.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/run/saved_checkpoints.h>

namespace ramet::cli {
namespace {

namespace fs = std::filesystem;

Result list_tensors(const NamedTensors& tensors) {
  Json::Array list;
  std::vector<std::vector<std::string>> rows{{"Tensor", "Type", "Shape", "Elements"}};
  int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    const CompressedMatrix* compressed = compressed_matrix(tensor);
    const std::string dtype(compressed != nullptr ? compression_name(compressed->format)
                                                  : dtype_name(tensor.dtype()));
    list.emplace_back(
        Json::Object{{"name", name}, {"dtype", dtype}, {"shape", Json::array_of(tensor.sizes())}});
    rows.push_back({name, dtype, tensor.sizes().str(), with_commas(tensor.numel())});
    bytes += held_bytes(tensor);
  }
  return {Json::Object{{"tensors", list}},
          fmt::format("{}\n{} tensors, {}\n", table_text(rows), tensors.size(), size_text(bytes))};
}

Result inspect_checkpoint(const fs::path& run) {
  const train::Checkpoint checkpoint = train::open_checkpoint(run, {.warn = warn});
  const fs::path& folder = checkpoint.folder;
  Result result = list_tensors(checkpoint.model);
  result.json.set("checkpoint", folder.string());
  result.json.set("step", checkpoint.state.step);
  result.json.set("metrics", checkpoint.state.to_json()["metrics"]);
  result.text += fmt::format("Checkpoint: {} (checksums verified)\nStep: {}\n{}", folder.string(),
                             checkpoint.state.step, scores_text(checkpoint.state));
  return result;
}

Result inspect_file(const fs::path& file) {
  if (train::is_checkpoint_file(file)) {
    const fs::path folder = fs::canonical(file).parent_path();
    if (file.extension() == ".json") return inspect_checkpoint(folder);
    train::read_checkpoint(folder);  // Its checksum lies there.
  }
  const io::Safetensors contents = io::view_safetensors(io::InputFile(file, io::Access::Mapped));
  Result result = list_tensors(contents.tensors);
  Json& metadata = result.json.set("metadata", Json::Object());
  for (const auto& [key, value] : contents.metadata) metadata.set(key, value);
  if (!contents.metadata.empty()) result.text += fmt::format("Metadata: {}\n", metadata.dump());
  return result;
}

Result inspect_model(const fs::path& folder) {
  using namespace train::hugging_face;
  return list_tensors(read_tensors(is_adapter_folder(folder) ? folder / kAdapterWeightsFile : folder));
}

class Inspect final : public Command {
 public:
  std::string name() const override { return "inspect"; }
  std::string summary() const override { return "List tensors, step and metrics; verify checksums"; }
  std::string example() const override { return "runs/net"; }
  Arguments arguments() override {
    return {{"PATH", &path_, "The folder of a run, a checkpoint or a model, or a safetensors file"}};
  }

  Result run() override {
    if (train::hugging_face::is_model_folder(path_)) return inspect_model(train::hub::local_path(path_));
    std::error_code error;
    return fs::is_directory(train::follow_link_file(path_), error) ? inspect_checkpoint(path_)
                                                                   : inspect_file(path_);
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace ramet::cli
