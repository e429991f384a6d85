#include <ramet/nn/lora.h>
#include <ramet/train/experiment/lora.h>

namespace ramet::train {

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

void apply_lora(const Json& lora, nn::Module& model) {
  const nn::LoRAOptions options{
      .rank = lora["rank"].integer(), .alpha = lora["alpha"].number(), .dropout = lora["dropout"].number()};
  model.freeze();
  for (const Json& pattern : lora["targets"].as_list())
    blame(pattern, [&] { nn::add_lora(model, pattern.string(), options); });
  for (const Json& pattern : lora["unfreeze"].as_list())
    blame(pattern, [&] { model.unfreeze(pattern.string()); });
}

}  // namespace ramet::train
