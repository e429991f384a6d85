#pragma once

#include <ramet/train/architectures/decoder.h>

namespace ramet::train {

/// What Qwen2 and Qwen3 have in common.
inline DecoderFamily qwen_family(std::string model_type, std::string class_name, std::string help) {
  const auto configure = [](const Json& model, models::LlamaOptions& options) {
    const int64_t first_sliding = model["max_window_layers"].integer();
    options.full_attention_layers =
        layers_where(options, [&](int64_t layer) { return layer < first_sliding; });
  };
  const auto read = [](ConfigReader& file, Json& model) {
    read_switched_window(file, model, 4096);
    const Json first_sliding = file.take("max_window_layers", 28);
    if (model.has("sliding_window")) model.set("max_window_layers", first_sliding);
  };
  return {
      .model_type = std::move(model_type),
      .class_name = std::move(class_name),
      .help = std::move(help),
      .lacks = {"mlp_bias"},
      .defaults = {{"intermediate_size", 22016}},
      .options = window_options("all but the first `max_window_layers`") +
                 Options{{"max_window_layers", value::integer(kAtLeastZero), 0,
                          "The first so many layers do not slide."}},
      .configure = configure,
      .file_defaults = {.vocab_size = 151936, .max_position_embeddings = 32768, .num_key_value_heads = 32},
      .read = read,
      .write = write_switched_window};
}

}  // namespace ramet::train
