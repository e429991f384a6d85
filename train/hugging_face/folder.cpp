#include <ramet/core/check.h>
#include <ramet/io/arrays/array_views.h>
#include <ramet/train/hugging_face/folder.h>

#include <algorithm>
#include <map>

namespace ramet::train::hugging_face {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPickleFiles[] = {"pytorch_model.bin", "pytorch_model.bin.index.json"};

fs::path shard_path(const fs::path& index, const Json& name) {
  const fs::path file = name.string();
  if (file != file.filename() || name.string().find('\0') != std::string::npos)
    name.reject_as_not("the name of a file in the index's own folder");
  fs::path shard = index.parent_path() / file;
  if (is_there(shard) && !stays_with(shard, index))
    name.reject(fmt::format("{} leads out of the index's folder", name.dump()));
  return shard;
}

NamedTensors view_tensors(const fs::path& file) {
  return io::view_safetensors(io::InputFile(file, io::Access::Mapped)).tensors;
}

NamedTensors read_shards(const fs::path& index) {
  const Json contents = Json::load(index);
  const Json& places = contents["weight_map"];
  std::map<std::string, NamedTensors> shards;
  for (const auto& [name, file] : places.members()) {
    const auto [shard, is_new] = shards.try_emplace(file.string());
    if (is_new) shard->second = view_tensors(shard_path(fs::absolute(index), file));
    if (std::ranges::count(shard->second, name, &NamedTensor::name) == 0)
      file.reject(fmt::format("{} does not hold this tensor", file.dump()));
  }
  NamedTensors tensors;
  for (const auto& [file, held] : shards) {
    std::ranges::copy_if(held, std::back_inserter(tensors), [&](const NamedTensor& entry) {
      const Json* listed = places.find(entry.name);
      return listed == nullptr || listed->string() == file;
    });
  }
  return tensors;
}

fs::path weights_in(const fs::path& folder) {
  for (const char* name : {kWeightsFile, kIndexFile}) {
    if (is_there(folder / name)) return folder / name;
  }
  if (is_adapter_folder(folder)) {
    fail<InputError>(
        "{}: this is only an adapter; give it as init.adapter, and its base model as init.weights",
        folder.string());
  }
  for (const char* name : kPickleFiles) {
    if (!is_there(folder / name)) continue;
    fail<InputError>(
        "{}: the weights are a Python pickle, which Ramet never loads; convert them with Transformers: "
        "AutoModelForCausalLM.from_pretrained(FOLDER).save_pretrained(FOLDER)",
        (folder / name).string());
  }
  fail<InputError>("{}: the folder has neither {} nor {}", folder.string(), kWeightsFile, kIndexFile);
}

}  // namespace

bool has_model_files(const fs::path& path) {
  const auto holds = [&](const char* name) { return is_there(path / name); };
  return holds(kConfigFile) || holds(kWeightsFile) || holds(kIndexFile) || holds(kAdapterConfigFile) ||
         std::ranges::any_of(kPickleFiles, holds);
}

bool is_adapter_folder(const fs::path& path) {
  return is_there(path / kAdapterConfigFile) && !is_there(path / kWeightsFile) &&
         !is_there(path / kIndexFile);
}

NamedTensors read_tensors(const fs::path& source) {
  std::error_code error;
  const fs::path file = fs::is_directory(source, error) ? weights_in(source) : source;
  return file.extension() == ".json" ? read_shards(file) : view_tensors(file);
}

}  // namespace ramet::train::hugging_face
