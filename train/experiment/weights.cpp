#include <ramet/core/glob.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/run/loading.h>
#include <ramet/train/run/saved_checkpoints.h>
#include <ramet/train/serving/trained_model.h>

#include <algorithm>
#include <set>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string, std::less<>>;

/// What `torch.compile` and `DistributedDataParallel` put before every name.
constexpr std::string_view kWrapperPrefixes[] = {"_orig_mod.", "module.", "_orig_mod."};
/// Either all of those that fit a pattern are in a file, or none is.
constexpr const char* kOptional[] = {"*.adapter.lora_?", "*.num_batches_tracked"};

/// How Transformers' files may differ from a model. A model of any type may hold a part of a known one, so
/// the habits of all architectures apply.
struct FileHabits {
  std::vector<std::string> body_prefixes;
  std::vector<std::string> constants;

  FileHabits() {
    for (const Architecture* architecture : hugging_face::known_architectures()) {
      const TransformersForm& form = *architecture->transformers;
      body_prefixes.push_back(form.body_prefix);
      constants.insert(constants.end(), form.saved_constants.begin(), form.saved_constants.end());
    }
  }
};

std::string name_in_model(const std::string& stored, const Names& known, const FileHabits& habits) {
  std::string name = stored;
  for (const std::string_view prefix : kWrapperPrefixes) {
    if (!known.contains(name) && name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  if (known.contains(name)) return name;
  for (const std::string& prefix : habits.body_prefixes) {
    if (known.contains(prefix + name)) return prefix + name;
  }
  return name;
}

}  // namespace

NamedTensors plain_weights(const Checkpoint& checkpoint) {
  if (!checkpoint.config.has("lora")) return checkpoint.weights();
  return TrainedModel(checkpoint, {"train.devices=cpu"}).model().state_dict();
}

NamedTensors read_weights(const fs::path& source) {
  std::error_code error;
  if (fs::is_directory(follow_link_file(source), error) && !hugging_face::is_model_folder(source))
    return plain_weights(open_checkpoint(source));
  return hugging_face::read_tensors(source);
}

void load_weights(nn::Module& model, NamedTensors weights, std::vector<std::string> skip) {
  const FileHabits habits;
  Names known;
  for (const NamedTensor& entry : model.state_dict()) known.insert(entry.name);
  for (NamedTensor& entry : weights) entry.name = name_in_model(entry.name, known, habits);
  std::erase_if(weights, [&](const NamedTensor& entry) {
    return !known.contains(entry.name) &&
           std::ranges::any_of(habits.constants,
                               [&](const std::string& pattern) { return glob_match(pattern, entry.name); });
  });
  for (const char* pattern : kOptional) {
    if (std::ranges::none_of(weights,
                             [&](const NamedTensor& entry) { return glob_match(pattern, entry.name); }))
      skip.emplace_back(pattern);
  }
  load_in_pieces(model, std::move(weights), {.skip = std::move(skip)});
}

}  // namespace ramet::train
