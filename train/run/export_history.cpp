#include <fmt/ranges.h>
#include <ramet/io/arrays/array_views.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/run/export_history.h>
#include <ramet/train/run/export_metadata.h>
#include <ramet/train/run/sample_record.h>

#include <set>
#include <sstream>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;
using DataTypes = std::set<std::string>;

/// Its value is the types, with commas between them.
constexpr const char* kTrainedOnKey = "trained_on";
/// Stands for the data of a folder that was exported before that key existed.
constexpr const char* kAnyType = "*";

DataTypes stated_types(const fs::path& source) {
  using namespace hugging_face;
  std::error_code error;
  const fs::path file = is_adapter_folder(source)         ? source / kAdapterWeightsFile
                        : fs::is_directory(source, error) ? source / kWeightsFile
                                                          : source;
  // A pipe can be read only once.
  if (!fs::is_regular_file(file, error)) return {};
  try {
    const io::Metadata metadata = io::view_safetensors(io::InputFile(file, io::Access::Mapped)).metadata;
    if (const std::optional<ExportedData> data = read_safetensors_metadata(metadata, file.string()))
      return {data->section["type"].string()};
    if (!metadata.contains(kChecksumsKey)) return {};
    if (!metadata.contains(kTrainedOnKey)) return {kAnyType};
    DataTypes types;
    std::istringstream list(metadata.at(kTrainedOnKey));
    for (std::string type; std::getline(list, type, ',');) types.insert(type);
    return types;
  } catch (const InputError&) {
    return {};  // It may be an index of shards. Loading the weights reports any fault.
  }
}

/// A run of no steps only converts its initial weights, though those may be an earlier run's.
bool has_seen_samples(const Checkpoint& checkpoint) {
  const SampleRecord* record = checkpoint.samples.get();
  return checkpoint.state.step > 0 ||
         (record != nullptr &&
          (record->in_doubt || !record->trained.keys.empty() || !record->trained_text.hashes.keys.empty()));
}

}  // namespace

io::Metadata training_history(const Checkpoint& checkpoint) {
  DataTypes types;
  if (has_seen_samples(checkpoint)) types.insert(checkpoint.config["data"]["type"].string());
  for (const fs::path& source : initial_sources(checkpoint.config)) types.merge(stated_types(source));
  return {{kTrainedOnKey, fmt::format("{}", fmt::join(types, ","))}};
}

bool is_export_trained_on(const fs::path& source, const std::string& type) {
  const DataTypes types = stated_types(source);
  return types.contains(type) || types.contains(kAnyType);
}

std::vector<fs::path> initial_sources(const Json& config) {
  std::vector<fs::path> sources;
  for (const char* key : {"weights", "adapter"}) {
    if (config.has("init") && config["init"].has(key)) sources.emplace_back(config["init"][key].string());
  }
  return sources;
}

}  // namespace ramet::train
