#include <ramet/core/glob.h>
#include <ramet/core/message_text.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/model_changes.h>
#include <ramet/train/experiment/run_config.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// Patterns of the options that leave the outputs of a trained model as they are.
constexpr std::string_view kOfTraining[] = {"p",
                                            "*dropout",
                                            "momentum",
                                            "activation_checkpointing",
                                            "initializer_range",
                                            "pad_token_id",
                                            "padding_idx",
                                            "sparse",
                                            "max_position_embeddings"};

void erase_training_options(Json& value) {
  if (value.is_array()) std::ranges::for_each(value.elements(), erase_training_options);
  if (!value.is_object()) return;
  std::erase_if(value.members(), [](const Json::Member& member) {
    return std::ranges::any_of(kOfTraining,
                               [&](std::string_view pattern) { return glob_match(pattern, member.key); });
  });
  for (Json::Member& member : value.members()) erase_training_options(member.value);
}

/// A size that only one side states is inferred on the other, and the tensors show whether it fits.
void erase_inferred_sizes(Json& value, const Json& other) {
  for (size_t i = 0;
       value.is_array() && other.is_array() && i < std::min(value.elements().size(), other.elements().size());
       ++i)
    erase_inferred_sizes(value.elements()[i], other.elements()[i]);
  if (!value.is_object() || !other.is_object()) return;
  std::erase_if(value.members(), [&](const Json::Member& member) {
    return member.value.is_number() && !other.has(member.key);
  });
  for (Json::Member& member : value.members()) {
    if (other.has(member.key)) erase_inferred_sizes(member.value, other[member.key]);
  }
}

std::optional<Json> model_of_weights(const DataContext& context) {
  try {
    const auto models = value::one_of(model_types());
    if (const WarmStart* start = context.warm_start)
      return start->source.config.has("model") ? std::optional(models->resolve(start->source.config["model"]))
                                               : std::nullopt;
    if (context.model_folder.empty()) return std::nullopt;
    return hugging_face::read_architecture(
        models->resolve(Json::Object{{"type", "pretrained"}, {"path", context.model_folder.string()}}));
  } catch (const InputError&) {
    return std::nullopt;  // It is of a type that this program does not have.
  }
}

}  // namespace

void warn_of_other_model(const Json& config, const DataContext& context, std::vector<std::string>& warnings) {
  // Whoever skips tensors means to change the model.
  if (!config.has("init") || !config["init"]["skip"].strings().empty()) return;
  std::optional<Json> before = model_of_weights(context);
  if (!before) return;
  Json now = config["model"];
  erase_training_options(*before);
  erase_training_options(now);
  erase_inferred_sizes(*before, now);
  erase_inferred_sizes(now, *before);
  std::vector<std::string> changes = differences(*before, now, "model");
  // A checkpoint's file has its adapters apart, which a folder would have merged.
  if (const WarmStart* start = context.warm_start; start != nullptr && is_checkpoint_file(start->path) &&
                                                   start->source.config.has("lora") && config.has("lora"))
    std::ranges::copy(
        differences(start->source.config["lora"]["alpha"], config["lora"]["alpha"], "lora.alpha"),
        std::back_inserter(changes));
  if (!changes.empty())
    warnings.push_back("init.weights was trained as another model: " + first_few(changes, "; "));
}

}  // namespace ramet::train
