#include <ramet/core/check.h>
#include <ramet/io/files.h>
#include <ramet/io/safetensors.h>
#include <ramet/train/checkpoint.h>
#include <ramet/train/hugging_face/folder.h>

#include <algorithm>
#include <map>

namespace ramet::train::hugging_face {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIndexFile = "model.safetensors.index.json";
constexpr const char* kPickleFiles[] = {"pytorch_model.bin", "pytorch_model.bin.index.json"};

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

fs::path real_folder_of(const fs::path& file) {
  std::error_code error;
  return fs::weakly_canonical(file, error).parent_path();
}

fs::path shard_path(const fs::path& index, const Json& name) {
  const fs::path file = name.string();
  if (file != file.filename() || name.string().find('\0') != std::string::npos)
    name.reject_as_not("the name of a file in the index's own folder");
  fs::path shard = index.parent_path() / file;
  // In the hub's cache, the index and the shards are all links into one other folder.
  const fs::path home = real_folder_of(shard);
  if (is_there(shard) && home != real_folder_of(index) && home != fs::canonical(index.parent_path()))
    name.reject(fmt::format("{} leads out of the index's folder", name.dump()));
  return shard;
}

NamedTensors read_shards(const fs::path& index) {
  const Json contents = Json::load(index);
  const Json& places = contents["weight_map"];
  std::map<std::string, NamedTensors> shards;
  for (const auto& [name, file] : places.members()) {
    const auto [shard, is_new] = shards.try_emplace(file.string());
    if (is_new) shard->second = io::read_safetensors(shard_path(fs::absolute(index), file)).tensors;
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
  for (const char* name : kPickleFiles) {
    if (!is_there(folder / name)) continue;
    fail<InputError>(
        "{}: the weights are a Python pickle, which Ramet never loads; convert them with Transformers: "
        "AutoModelForCausalLM.from_pretrained(FOLDER).save_pretrained(FOLDER)",
        (folder / name).string());
  }
  fail<InputError>("{}: the folder has neither {} nor {}", folder.string(), kWeightsFile, kIndexFile);
}

Json object_in(const fs::path& file) { return is_there(file) ? Json::load(file) : Json(Json::Object()); }

void keep_tokenizer_settings(const fs::path& folder, Preprocessing& preprocessing) {
  Json tokenizer = object_in(folder / kTokenizerConfigFile);
  const Json special_tokens = object_in(folder / "special_tokens_map.json");
  for (const auto& [role, token] : special_tokens.members()) {
    if (!tokenizer.has(role)) tokenizer.set(role, token.is_object() ? token["content"] : token);
  }
  tokenizer.erase("added_tokens_decoder");  // A long copy of what tokenizer.json says.
  if (const fs::path file = folder / "chat_template.jinja"; is_there(file))
    tokenizer.set("chat_template", io::read_file(file));
  preprocessing.values.set(kTokenizerConfigKey, tokenizer);

  Json generation = object_in(folder / kGenerationFile);
  const Json model = object_in(folder / kConfigFile);
  for (const char* key : {"bos_token_id", "eos_token_id"}) {
    if (!generation.has(key) && model.has(key)) generation.set(key, model[key]);
  }
  preprocessing.values.set(kGenerationKey, generation);
}

}  // namespace

bool is_model_folder(const fs::path& path) {
  if (is_checkpoint(path) || is_there(path / "checkpoints")) return false;
  const auto holds = [&](const char* name) { return is_there(path / name); };
  return holds(kConfigFile) || holds(kWeightsFile) || holds(kIndexFile) ||
         std::ranges::any_of(kPickleFiles, holds);
}

NamedTensors read_tensors(const fs::path& source) {
  std::error_code error;
  const fs::path file = fs::is_directory(source, error) ? weights_in(source) : source;
  return file.extension() == ".json" ? read_shards(file) : io::read_safetensors(file).tensors;
}

data::Tokenizer keep_tokenizer(const fs::path& source, Preprocessing& preprocessing) {
  std::error_code error;
  const bool is_folder = fs::is_directory(source, error);
  data::Tokenizer tokenizer = data::Tokenizer::load(is_folder ? source / kTokenizerFile : source);
  if (is_folder) keep_tokenizer_settings(source, preprocessing);
  preprocessing.set_tokenizer(tokenizer);
  return tokenizer;
}

std::vector<int64_t> end_tokens(const Preprocessing& preprocessing, const data::Tokenizer& tokenizer) {
  const auto setting = [&](const char* file, const char* key) {
    const Json* settings = preprocessing.values.find(file);
    return settings != nullptr && settings->has(key) ? (*settings)[key] : Json();
  };
  std::vector<int64_t> ids;
  const auto add = [&](int64_t id) {
    if (id >= 0 && id < tokenizer.vocab_size() && std::ranges::count(ids, id) == 0) ids.push_back(id);
  };
  if (const Json token = setting(kTokenizerConfigKey, "eos_token"); !token.is_null()) {
    const std::vector<int64_t> spelled = tokenizer.encode(
        (token.is_object() ? token["content"] : token).string(), /*add_special_tokens=*/false);
    if (spelled.size() == 1) add(spelled.front());
  }
  if (const Json listed = setting(kGenerationKey, "eos_token_id"); !listed.is_null())
    std::ranges::for_each(listed.integers(), add);
  if (ids.empty()) add(tokenizer.end_of_text().value_or(-1));
  return ids;
}

}  // namespace ramet::train::hugging_face
