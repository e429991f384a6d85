#include <fmt/format.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/architectures/classifier.h>
#include <ramet/train/architectures/pretrained.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/hugging_face/image_processor.h>
#include <ramet/train/hugging_face/labels.h>
#include <ramet/train/hugging_face/sentence_model.h>
#include <ramet/train/serving/classifier_export.h>

#include <algorithm>

namespace ramet::train::hugging_face {
namespace {

Labels labels_of(const Output& output, const Preprocessing& preprocessing) {
  Labels labels{.size = output.shape.product(), .names = output.class_names, .kind = output.kind};
  if (labels.size == 1 && output.kind == Output::Kind::Classes) {
    // A lone logit says whether the second class holds.
    labels.names = {output.class_names.back()};
    labels.kind = Output::Kind::YesOrNo;
  }
  if (labels.names.empty() && output.kind == Output::Kind::YesOrNo) labels.names = preprocessing.classes();
  if (labels.names.empty() && !output.value_name.empty()) labels.names = {output.value_name};
  if (std::ssize(labels.names) == labels.size) return labels;
  labels.names.clear();
  for (int64_t id = 0; id < labels.size; ++id) labels.names.push_back("LABEL_" + std::to_string(id));
  return labels;
}

bool prepares_images_as(const Json& section, const Files& files, const TransformersForm& form) {
  if (!files.contains(kImageProcessorFile)) return false;
  try {
    Json options = read_image_processor(object_in(files, kImageProcessorFile, {}), form.image_processor);
    options.erase("round_pixels");
    return std::ranges::all_of(options.members(), [&](const Json::Member& option) {
      return section.has(option.key) && section[option.key] == option.value;
    });
  } catch (const InputError&) {
    return false;
  }
}

/// The folder is that of the encoder alone, with the files of sentence-transformers.
void describe_embeddings(const Experiment& experiment, const TransformersForm& form, Json& config,
                         Files& files, NamedTensors& weights) {
  for (const char* key : {"id2label", "label2id", "problem_type", "num_labels"}) config.erase(key);
  weights = without_blank_pooler(std::move(weights));
  for (NamedTensor& entry : weights) entry.name.erase(0, form.body_prefix.size());
  describe_pooling(experiment, files);
}

}  // namespace

void warn_of_changed_texts(const Json& section, std::string_view reader) {
  for (const char* key : {"prompt", "lowercase"}) {
    if (section.has(key) && section[key] != false && section[key] != "")
      warn_once(key, fmt::format("{} has no place for the run's data.{}, so apply that to each text yourself",
                                 reader, key));
  }
}

void restore_unit(const Output& output, const std::string& layer, NamedTensors& weights) {
  if (output.mean == 0 && output.std == 1) return;
  for (auto& [name, tensor] : weights) {
    if (name == layer + ".weight") tensor = tensor * output.std;
    if (name == layer + ".bias") tensor = tensor * output.std + output.mean;
  }
}

void describe_images(const Json& section, const TransformersForm& form, Files& files) {
  if (resizes_images(section) && section.has("round_crop") && section["round_crop"].boolean())
    warn_once("round_crop", "Transformers places the crop of an image up to a pixel from where timm does");
  if (!resizes_images(section) || prepares_images_as(section, files, form)) return;
  files[kImageProcessorFile] = write_image_processor(section).pretty();
  if (const std::vector<int64_t> size = section["size"].integers();
      !section.has("resize") && size.front() != size.back()) {
    warn_once(kImageProcessorFile,
              "Transformers cannot fit an image to a size that is not square as the run "
              "did, and will show less of it; train with data.resize");
  }
}

void describe_labels(const Experiment& experiment, Files& files) {
  Json labels = Json::Object();
  write_labels(labels_of(experiment.outputs().front(), experiment.preprocessing()), labels);
  files[kAdapterLabelsFile] = labels.pretty();
}

void describe_pooling(const Experiment& experiment, Files& files) {
  const Json& model = experiment.config()["model"];
  write_sentence_modules(model, experiment.model_facts().output_shape.back() / std::ssize(pooling_of(model)),
                         experiment.config()["data"], files);
}

void describe_classifier(const Checkpoint& checkpoint, const TransformersForm& form, Json& config,
                         Files& files, NamedTensors& weights) {
  const Experiment experiment =
      Experiment::without_data(resolve_config(checkpoint.config, {"train.devices=cpu"}), checkpoint);
  const Json& model = experiment.config()["model"];
  if (gives_embeddings(model)) return describe_embeddings(experiment, form, config, files, weights);
  if (encodes_texts(form)) {
    // With these, sentence-transformers would pass over the head.
    erase_sentence_modules(files);
    warn_of_changed_texts(experiment.config()["data"], "Transformers");
  }
  const Output& output = experiment.outputs().front();
  write_labels(labels_of(output, checkpoint.preprocessing), config);
  restore_unit(output, form.head->last_layer, weights);
  if (form.head->convert) form.head->convert(model, experiment.inputs().front().shape, config, weights);
  if (!form.image_processor.empty()) describe_images(experiment.config()["data"], form, files);
}

}  // namespace ramet::train::hugging_face
