#include <ramet/core/glob.h>
#include <ramet/core/message_text.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/architectures/pretrained.h>
#include <ramet/train/config/find_option.h>
#include <ramet/train/experiment/model_changes.h>
#include <ramet/train/experiment/run_config.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// The names that decide for an option that leaves `training_only` unset. Users' types rely on them.
constexpr std::string_view kTrainingOnlyNames[] = {"p",
                                                   "*dropout",
                                                   "momentum",
                                                   "activation_checkpointing",
                                                   "initializer_range",
                                                   "pad_token_id",
                                                   "padding_idx",
                                                   "sparse",
                                                   "max_position_embeddings"};

bool is_training_only(const std::string& name, const Option* option) {
  if (option != nullptr && option->training_only) return *option->training_only;
  return std::ranges::any_of(kTrainingOnlyNames,
                             [&](std::string_view pattern) { return glob_match(pattern, name); });
}

/// `type` is null within a value whose type does not declare its options.
void erase_training_options(Json& value, const ValueType* type) {
  if (value.is_array()) {
    for (Json& element : value.elements()) erase_training_options(element, type);
  }
  if (!value.is_object()) return;
  const Options* options = type == nullptr ? nullptr : type->options_of(value);
  const auto option_of = [options](const Json::Member& member) {
    return options == nullptr ? nullptr : find_option(*options, member.key);
  };
  std::erase_if(value.members(),
                [&](const Json::Member& member) { return is_training_only(member.key, option_of(member)); });
  for (Json::Member& member : value.members()) {
    const Option* option = option_of(member);
    erase_training_options(member.value, option == nullptr ? nullptr : option->type.get());
  }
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

Json model_in(const std::filesystem::path& folder) {
  return read_pretrained(
      value::one_of(model_types())->resolve(Json::Object{{"type", kPretrained}, {"path", folder.string()}}));
}

std::optional<Json> model_of_weights(const DataContext& context) {
  try {
    const auto models = value::one_of(model_types());
    if (const WarmStart* start = context.warm_start)
      return start->source.config.has("model") ? std::optional(models->resolve(start->source.config["model"]))
                                               : std::nullopt;
    if (context.model_folder.empty()) return std::nullopt;
    return model_in(context.model_folder);
  } catch (const InputError&) {
    return std::nullopt;  // It is of a type that this program does not have.
  }
}

std::vector<std::string> changes_between(Json before, Json now) {
  const ValueTypePtr models = value::one_of(model_types());
  erase_training_options(before, models.get());
  erase_training_options(now, models.get());
  erase_inferred_sizes(before, now);
  erase_inferred_sizes(now, before);
  return differences(before, now, "model");
}

}  // namespace

std::vector<std::string> changes_from_folder(const std::filesystem::path& folder, const Json& model) {
  // What there is to say about reading the folder was said when the run began.
  const WarningCollector unheard;
  try {
    return changes_between(model_in(folder), model);
  } catch (const InputError& problem) {
    return {problem.what()};
  }
}

void warn_of_other_model(const Json& config, const DataContext& context, std::vector<std::string>& warnings) {
  // Whoever skips tensors means to change the model.
  if (!config.has("init") || !config["init"]["skip"].strings().empty()) return;
  std::optional<Json> before = model_of_weights(context);
  if (!before) return;
  std::vector<std::string> changes = changes_between(*before, config["model"]);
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
