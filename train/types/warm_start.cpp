#include <ramet/core/check.h>
#include <ramet/core/glob.h>
#include <ramet/data/table/cells.h>
#include <ramet/io/arrays/array_views.h>
#include <ramet/io/files/input_file.h>
#include <ramet/train/config/find_option.h>
#include <ramet/train/hub/model_path.h>
#include <ramet/train/hugging_face/tokenizer_settings.h>
#include <ramet/train/run/export_metadata.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/run/saved_checkpoints.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/warm_start.h>

#include <algorithm>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

bool declares(const Json& section, std::string_view option) {
  const Options& options = data_types().types()[data_types().index_of(section["type"])].options;
  return find_option(options, option) != nullptr;
}

/// A default has the origin of what it follows from: `init`, or a `pretrained` model's path.
bool has_default_tokenizer(const Json& section) {
  return section.has("tokenizer") && !section["tokenizer"].origin().path.ends_with("tokenizer");
}

/// A checkpoint's file lists its tensors in the model's order, so its matrices begin and end the network.
void find_new_layers(const NamedTensors& tensors, const std::vector<std::string>& skip, WarmStart& start) {
  std::vector<std::string> matrices;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.dim() >= 2 && !glob_match("*.adapter.*", name)) matrices.push_back(name);
  }
  for (const std::string& pattern : skip) {
    start.new_inputs |= !matrices.empty() && glob_match(pattern, matrices.front());
    // A pattern that fits no stored tensor is for a layer that was added on top.
    start.new_outputs |= (!matrices.empty() && glob_match(pattern, matrices.back())) ||
                         std::ranges::none_of(tensors, [&](const NamedTensor& entry) {
                           return glob_match(pattern, entry.name);
                         });
  }
}

io::Safetensors view(const fs::path& file) {
  return io::view_safetensors(io::InputFile(file, io::Access::Mapped));
}

/// `file` holds the weights, and lies in the checkpoint's folder.
WarmStart from_checkpoint(const std::string& path, const fs::path& file,
                          const std::vector<std::string>& skip) {
  WarmStart start{.source = read_checkpoint_state(file.parent_path()), .path = path};
  start.was_trained = may_be_trained(start.source);
  if (!skip.empty()) find_new_layers(read_weights_file(file), skip, start);
  return start;
}

std::optional<WarmStart> from_export(const std::string& path, const std::vector<std::string>& skip) {
  // A pipe can be read only once.
  if (std::error_code error; !fs::is_regular_file(path, error)) return std::nullopt;
  io::Safetensors file;
  try {
    file = view(path);
  } catch (const InputError&) {
    return std::nullopt;  // It may be an index of shards. Loading the weights reports any fault.
  }
  const std::optional<ExportedData> data = read_safetensors_metadata(file.metadata, path);
  if (!data) return std::nullopt;
  WarmStart start{.source = {.config = Json::Object{{"data", data->section}},
                             .data = Json::Object(),
                             .preprocessing = data->fitted},
                  .path = path};
  find_new_layers(file.tensors, skip, start);
  return start;
}

void inherit_normalize(Json& section, const WarmStart& start, std::vector<std::string>& warnings) {
  const Json& original = start.source.config["data"];
  if (!declares(section, "normalize")) return;
  const Json before = original.has("normalize") ? original["normalize"] : Json();
  if (!section.has("normalize")) {
    if (!before.is_null()) section.set("normalize", before);
  } else if (section["normalize"] != before) {
    warnings.push_back(fmt::format("data.normalize is {}, but {} was trained with {}",
                                   section["normalize"].dump(), start.key,
                                   before.is_null() ? "none" : before.dump()));
  }
}

/// These options have defaults, so the weights cannot bring their own.
void warn_of_other_layout(const Json& section, const WarmStart& start, std::vector<std::string>& warnings) {
  const Json& original = start.source.config["data"];
  for (const char* key : {"size", "channels", "resize", "interpolation"}) {
    if (!section.has(key) || !original.has(key) || section[key] == "auto" || original[key] == "auto")
      continue;
    if (section[key] == original[key]) continue;
    warnings.push_back(fmt::format("data.{} is {}, but {} was trained with {}", key, section[key].dump(),
                                   start.key, original[key].dump()));
  }
}

/// The Hugging Face folder that `init.weights` names or lies in, if it has a tokenizer.
std::optional<fs::path> folder_with_tokenizer(const Json& option) {
  const fs::path weights = hub::folder_of(option, hub::Need::Settings);
  std::error_code error;
  const fs::path folder = fs::is_directory(weights, error) ? weights : weights.parent_path();
  // One that cannot be read counts too, so that the run says so instead of training on bytes.
  const bool fits = fs::exists(folder / hugging_face::kConfigFile, error) &&
                    (hugging_face::has_vocabulary_in(folder) ||
                     fs::exists(folder / hugging_face::kSentencePieceFile, error));
  if (!fits) return std::nullopt;
  return hub::is_address(option.string()) ? fs::path(option.string()) : folder;
}

}  // namespace

std::string WarmStart::new_layer_hint(std::string_view layer) const {
  return gives_weights() ? fmt::format("; to train a new {} layer, name its tensors in init.skip", layer)
                         : "";
}

bool WarmStart::keeps_all_of(const Json& section) const {
  return !new_inputs && !new_outputs && section["type"] == source.config["data"]["type"];
}

bool WarmStart::encodes_inputs_as(const Preprocessing& preprocessing) const {
  const Json* before = source.preprocessing.values.find("features");
  const Json* now = preprocessing.values.find("features");
  return (before == nullptr || now == nullptr || *before == *now) &&
         source.preprocessing.tokenizer_json == preprocessing.tokenizer_json;
}

std::optional<WarmStart> find_warm_start(const Json& config, std::vector<std::string>& warnings) {
  const Json* init = config.find("init");
  if (init == nullptr) return std::nullopt;
  const Json& weights = (*init)["weights"];
  const std::string& path = weights.string();
  const std::vector<std::string> skip = (*init)["skip"].strings();
  if (std::error_code error; fs::is_directory(follow_link_file(path), error)) {
    if (hugging_face::is_model_folder(path)) return std::nullopt;
    return blame(weights, [&] {
      return from_checkpoint(path, find_checkpoint(path) / hugging_face::kWeightsFile, skip);
    });
  }
  if (!is_checkpoint_file(path)) return from_export(path, skip);
  try {
    WarmStart start = from_checkpoint(path, fs::canonical(path), skip);
    if (!has_its_checksum(fs::canonical(path)))
      warnings.push_back(fmt::format("init.weights: {} is damaged, or was edited after it was saved", path));
    return start;
  } catch (const InputError& problem) {
    warnings.push_back(fmt::format("init.weights: fitting the data anew, because {}", problem.what()));
    return std::nullopt;
  }
}

void warn_of_new_encoding(const Json& config, const WarmStart* start, const Preprocessing& fitted,
                          std::vector<std::string>& warnings) {
  if (!config.has("init") || !fitted.values.has("features")) return;
  if (std::error_code error; !fs::exists(config["init"]["weights"].string(), error)) return;
  if (start != nullptr && (start->new_inputs || start->source.preprocessing.values.has("features"))) return;
  warnings.emplace_back(
      "init.weights does not say how its inputs were encoded, so the table's columns are fitted anew and may "
      "not suit it; a run folder or its export does say");
}

void inherit_data_options(Json& config, const std::optional<WarmStart>& start, std::string_view key,
                          std::vector<std::string>& warnings) {
  if (!config.has("init") || (start && start->new_inputs)) return;
  Json& section = config["data"];
  const Json& init = config["init"];
  if (start) {
    inherit_normalize(section, *start, warnings);
    warn_of_other_layout(section, *start, warnings);
    if (has_default_tokenizer(section) && start->source.preprocessing.values.has("tokenizer")) {
      const bool is_bytes = start->source.preprocessing.tokenizer_json.empty();
      section.set("tokenizer", is_bytes ? init["weights"].replaced_by(kByteTokenizer) : init["weights"]);
    }
    return;
  }
  if (!section.has("tokenizer") || section["tokenizer"] != kByteTokenizer) return;
  const std::optional<fs::path> folder = folder_with_tokenizer(init["weights"]);
  if (!folder || !init["skip"].strings().empty()) return;
  if (has_default_tokenizer(section)) {
    section.set("tokenizer", init["weights"].replaced_by(folder->string()));
  } else {
    warnings.push_back(
        fmt::format("data.tokenizer: bytes is not the tokenizer of {}; leave it out to take that one", key));
  }
}

void restore_data_options(Json& config, const Checkpoint& saved) {
  const Json& original = saved.config["data"];
  Json& section = config["data"];
  if (section["type"] != original["type"]) return;
  if (!section.has("normalize") && original.has("normalize")) section.set("normalize", original["normalize"]);
  if (has_default_tokenizer(section) && original.has("tokenizer"))
    section.set("tokenizer", original["tokenizer"]);
}

std::vector<std::string> warm_start_classes(const WarmStart& start, const std::vector<std::string>& known,
                                            const std::vector<std::string>& found,
                                            std::vector<std::string>& warnings) {
  std::vector<std::string> added;
  std::ranges::copy_if(found, std::back_inserter(added),
                       [&](const std::string& name) { return std::ranges::count(known, name) == 0; });
  if (added.empty()) return known;
  if (start.gives_weights() && added.size() == found.size() && found.size() == known.size()) {
    warnings.push_back(
        fmt::format("all classes are new, such as {}, so the last layer of init.weights starts with the "
                    "wrong meaning; init.skip can leave it out",
                    data::in_quotes(added.front())));
    return found;
  }
  fail<InputError>("{} has no output for the class {}{}{}", start.key, data::in_quotes(added.front()),
                   added.size() > 1 ? fmt::format(" and {} more", added.size() - 1) : "",
                   start.new_layer_hint("last"));
}

}  // namespace ramet::train
