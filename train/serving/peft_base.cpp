#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/glob.h>
#include <ramet/core/message_text.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/io/arrays/tensor_pieces.h>
#include <ramet/nn/detail/tree.h>
#include <ramet/train/experiment/model_changes.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/hub/cache.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/serving/peft_base.h>

namespace ramet::train::hugging_face {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTopic = "base model";

/// Whether loading `stored` would give `held`. A merged adapter can be smaller than the rounding of
/// `frozen_dtype`, so no tolerance would tell the two apart: `stored` is rounded again instead.
bool loads_as(const Tensor& stored, const Tensor& held) {
  if (stored.sizes() != held.sizes()) return false;
  Tensor loaded = stored;
  if (is_compressed(held) && compressed_matrix(held)->format != Compression::None) {
    loaded = copy_as_held(held, held.options());
    io::copy_in_pieces(loaded, stored);
  }
  const std::vector<Tensor> theirs = io::pieces_of(loaded);
  const std::vector<Tensor> ours = io::pieces_of(held);
  for (size_t i = 0; i < ours.size(); ++i) {
    if (!(decompressed(theirs[i]).to(held.dtype()) == decompressed(ours[i])).all().item<bool>()) return false;
  }
  io::release_pages(stored);
  io::release_pages(held);
  return true;
}

/// How the weights in `folder` differ from the run's frozen ones, if they do.
std::optional<std::string> change_of_weights(const fs::path& folder, const Checkpoint& checkpoint,
                                             const nn::Module& model, const std::set<const void*>& own) {
  std::map<std::string, Tensor> stored;
  try {
    for (const auto& [name, tensor] : under_names_of(model, read_tensors(folder))) stored[name] = tensor;
  } catch (const InputError& problem) {
    return problem.what();
  }
  std::map<std::string, Tensor> held;
  for (const auto& [name, tensor] : checkpoint.model) held[name] = tensor;
  // A file may have a tied tensor under any of its names.
  std::map<const void*, std::string> missing;
  std::set<const void*> found;
  for (const nn::MemberTensor& member : nn::tensors_of(model, nn::Listing::EveryName)) {
    const void* id = member.tensor.id();
    if (member.role != nn::Visitor::Role::Parameter || own.contains(id) || !held.contains(member.name) ||
        glob_match("*.adapter.lora_?", member.name))
      continue;
    if (!stored.contains(member.name)) {
      if (!found.contains(id)) missing.emplace(id, member.name);
      continue;
    }
    if (!loads_as(stored.at(member.name), held.at(member.name))) return member.name + " differs";
    found.insert(id);
    missing.erase(id);
  }
  for (const auto& [name, tensor] : model.named_parameters()) {
    if (missing.contains(tensor.id())) return name + " is missing";
  }
  return std::nullopt;
}

}  // namespace

PeftBase find_peft_base(const Checkpoint& checkpoint, const Json& config, const nn::Module& model,
                        const std::set<const void*>& own) {
  const std::string weights = config.has("init") ? config["init"]["weights"].string() : "";
  // A folder that is gone, or on another machine, is still the best name that there is.
  const fs::path folder = is_there(weights) ? folder_of_weights(weights) : fs::path(weights);
  if (folder.empty()) {
    warn_once(
        kTopic,
        fmt::format("the adapter names no base model, since the run began with {} and not with a Hugging "
                    "Face folder; it fits only those weights, which --format hf includes",
                    weights.empty() ? "random weights" : weights));
    return {};
  }
  PeftBase base{.config = object_in(checkpoint.preprocessing.source_files, kConfigFile, {})};
  // A commit on the hub never changes.
  if (const std::optional<hub::Address> address =
          hub::is_address(weights) ? hub::Address::parse(weights) : hub::address_of_snapshot(folder)) {
    base.name = address->repository;
    base.revision = address->revision;
    return base;
  }
  if (is_there(folder)) {
    if (const std::optional<std::string> change = change_of_weights(folder, checkpoint, model, own)) {
      warn_once(kTopic,
                fmt::format("the adapter names no base model, since {} has changed after the run loaded "
                            "it ({}); it fits only the earlier weights, which --format hf includes",
                            folder.string(), *change));
      return base;
    }
    if (const std::vector<std::string> changes = changes_from_folder(folder, config["model"]);
        !changes.empty()) {
      warn_once(kTopic,
                fmt::format("PEFT will give other outputs than the run, whose model is not that of {}: "
                            "{}; --format hf writes the model as it was trained",
                            (folder / kConfigFile).string(), first_few(changes, "; ")));
    }
    // It may have been saved again in another form, such as without its vision tower.
    if (is_there(folder / kConfigFile)) base.config = Json::load(folder / kConfigFile);
  }
  base.name = folder.string();
  return base;
}

}  // namespace ramet::train::hugging_face
