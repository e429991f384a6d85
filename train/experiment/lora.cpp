#include <ramet/core/glob.h>
#include <ramet/nn/lora.h>
#include <ramet/train/architectures/classifier.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/lora.h>

namespace ramet::train {
namespace {

/// The head of an encoder trains whole and has no adapters, as PEFT expects of a classifier.
std::vector<std::string> whole_head(const Json& model) {
  const TransformersForm* form = hugging_face::form_of(model);
  if (form == nullptr || !encodes_texts(*form) || gives_embeddings(model)) return {};
  return form->head->patterns();
}

}  // namespace

Options lora_options() {
  using namespace value;
  return {{"targets", one_or_list(string(), {.min = 1}), "*",
           "Patterns of the linear layers to adapt: their names, or the ends of them, such as `q_proj`."},
          {"rank", integer({.min = 1, .max = 65536}), 8, "The rank of each update."},
          {"alpha", number(kAboveZero), 8, "The update is scaled by `alpha / rank`."},
          {"dropout", number(kZeroToOne), 0, "On an adapter's input."},
          {"unfreeze", one_or_list(string()), Json::Array(),
           "Patterns of parameter names that train beside the adapters, such as a new head."}};
}

std::vector<std::string> trained_beside_adapters(const Json& config) {
  std::vector<std::string> patterns = whole_head(config["model"]);
  std::ranges::copy(config["lora"]["unfreeze"].strings(), std::back_inserter(patterns));
  return patterns;
}

void apply_lora(const Json& config, nn::Module& model) {
  const Json& lora = config["lora"];
  const nn::LoRAOptions options{
      .rank = lora["rank"].integer(), .alpha = lora["alpha"].number(), .dropout = lora["dropout"].number()};
  model.freeze();
  for (const Json& pattern : lora["targets"].as_list())
    blame(pattern, [&] { nn::add_lora(model, pattern.string(), options); });
  for (const std::string& pattern : whole_head(config["model"])) {
    for (const auto& [name, module] : model.named_modules()) {
      auto* layer = dynamic_cast<nn::Linear*>(module);
      if (layer == nullptr || !glob_match(pattern, name + ".weight")) continue;
      layer->adapter = nullptr;
      break;  // The list still has that adapter.
    }
    model.unfreeze(pattern);
  }
  for (const Json& pattern : lora["unfreeze"].as_list())
    blame(pattern, [&] { model.unfreeze(pattern.string()); });
}

}  // namespace ramet::train
