// Fine-tuning a pretrained model on a folder of images.

#include <ramet/cli/templates/image_data.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/experiment.h>

#include <algorithm>

namespace ramet::cli {
namespace {

using train::Json;

/// With fewer images, the early layers have little to gain, and leaving them out halves the work.
constexpr int64_t kEnoughForAllLayers = 2'000;
/// The least share of the body's parameters that trains.
constexpr double kTunedShare = 0.3;
constexpr double kLeastHeadRate = 2e-3;

/// Patterns for the first of `layers`, whose last one is the head.
Json::Array early_layers(std::vector<train::LayerSummary> layers) {
  layers.pop_back();
  int64_t all = 0;
  for (const train::LayerSummary& layer : layers) all += layer.parameters;
  for (int64_t tuned = 0; static_cast<double>(tuned) < kTunedShare * static_cast<double>(all);
       layers.pop_back())
    tuned += layers.back().parameters;
  Json::Array patterns;
  for (const train::LayerSummary& layer : layers) {
    if (layer.parameters > 0) patterns.emplace_back(layer.name + ".*");
  }
  return patterns;
}

void set_schedule(Json& config, int64_t images) {
  constexpr int64_t kFewestSteps = 60;
  const int64_t batch_size = images < kEnoughForAllLayers ? 16 : 32;
  const int64_t per_epoch = (images + batch_size - 1) / batch_size;
  const int64_t epochs = std::clamp<int64_t>((kFewestSteps + per_epoch - 1) / per_epoch, 3, 20);
  config.set("schedule", Json::Object{{"type", "cosine"},
                                      {"warmup_steps", std::min<int64_t>(epochs * per_epoch / 10, 500)}});
  config.set("train", Json::Object{{"batch_size", batch_size},
                                   {"epochs", epochs},
                                   {"accumulation_steps", "auto"},
                                   {"precision", "auto"},
                                   {"clip_grad_norm", 1},
                                   {"log_every", 10}});
}

}  // namespace

Json pretrained_image_config(const TemplateRequest& request, Json data, const ImageData& found) {
  const std::string& model = request.model.value();
  // The model's folder states these.
  for (const char* key : {"size", "normalize", "round_pixels"}) data.erase(key);
  Json config =
      Json::Object{{"model", Json::Object{{"type", "pretrained"}, {"path", model}}}, {"data", data}};
  const Json first = resolve_template(config, data_assignments(request));
  const train::TransformersForm& form = *train::hugging_face::form_of(first["model"]);
  if (form.image_processor.empty() || !form.head)
    fail<InputError>("--model: {} is a {} model, which classifies no images", model, form.model_type);

  const train::Experiment experiment(first);
  // A head of a thousand labels may happen to have the data's few, and would otherwise stay.
  const bool is_new = !experiment.config()["init"]["skip"].strings().empty() ||
                      experiment.model_facts().output_shape.back() != found.outputs;
  if (is_new) config.set("init", Json::Object{{"skip", form.head->last_layer + ".*"}});
  const int64_t images = experiment.data().train->size();
  const Dims& sample = experiment.data_info().input_shape;
  const Json::Array frozen =
      images < kEnoughForAllLayers ? early_layers(experiment.model_facts().layers) : Json::Array();
  report(fmt::format("{} images to train on, {}, to be seen at {} x {} pixels.\n{} head trains with {}.\n",
                     with_commas(images), targets_text(found), sample[2], sample[1],
                     is_new ? "A new" : "The model's own",
                     frozen.empty() ? "all layers" : "the last layers; remove `freeze` to train all"));
  if (!frozen.empty()) config.set("freeze", frozen);
  const Json head = Json::Object{{"match", Json::array_of(form.head->patterns())},
                                 {"lr", std::max(kLeastHeadRate, 10 * form.head->body_lr)}};
  config.set("optimizer",
             Json::Object{{"type", "adamw"}, {"lr", form.head->body_lr}, {"groups", Json::Array{head}}});
  set_schedule(config, images);
  return config;
}

}  // namespace ramet::cli
