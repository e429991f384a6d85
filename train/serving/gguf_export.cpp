#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/train/architectures/gguf.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/serving/gguf_export.h>
#include <ramet/train/serving/gguf_text.h>

#include <algorithm>
#include <ranges>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

#define RAMET_ENTRY(name) {#name, name##_gguf},
const std::map<std::string_view, GgufForm*> kForms{RAMET_GGUF_ARCHITECTURES(RAMET_ENTRY)};
#undef RAMET_ENTRY

constexpr std::pair<std::string_view, const io::GgufType*> kTypes[] = {
    {"f16", &io::kGgufF16},       {"bf16", &io::kGgufBF16},  {"f32", &io::kGgufF32},
    {"q8_0", &io::kGgufQ8_0},     {"q4_0", &io::kGgufQ4_0},  {"float16", &io::kGgufF16},
    {"bfloat16", &io::kGgufBF16}, {"float32", &io::kGgufF32}};

GgufForm& form_of(const Json& model) {
  const std::string& type = model["type"].string();
  if (const auto found = kForms.find(type); found != kForms.end()) return *found->second;
  fail<InputError>("the format gguf takes a model of the type {}, and this one is a {}",
                   fmt::join(std::views::keys(kForms), ", "), type);
}

void check_gguf_replaceable(const Checkpoint& checkpoint, const fs::path& file) {
  if (is_needed_by_checkpoint(file))
    fail<InputError>("{}: the export would overwrite a part of a checkpoint", file.string());
  std::error_code error;
  const Json* init = checkpoint.config.find("init");
  if (init != nullptr && file.extension() != ".gguf" && fs::is_regular_file(file, error) &&
      fs::equivalent(fs::absolute(file).parent_path(), (*init)["weights"].string(), error))
    fail<InputError>("{}: the export would overwrite a file of the model's folder", file.string());
}

/// As in llama.cpp's tools: its kernels take vectors and positions only in float32, the head suffers most
/// from four bits, and rows that are no whole number of blocks stay in float16.
void choose_types(GgufModel& model, const io::GgufType& wanted) {
  const bool is_tied = std::ranges::count(model.tensors, kGgufHead, &io::GgufTensor::name) == 0;
  std::vector<const io::GgufTensor*> unfit;
  for (io::GgufTensor& tensor : model.tensors) {
    if (tensor.values.dim() == 1 || tensor.name == kGgufPositions) continue;
    const bool is_head = tensor.name == (is_tied ? kGgufEmbedding : kGgufHead);
    tensor.type = is_head && &wanted == &io::kGgufQ4_0 ? &io::kGgufQ8_0 : &wanted;
    if (tensor.values.size(-1) % tensor.type->block_values == 0) continue;
    tensor.type = &io::kGgufF16;
    unfit.push_back(&tensor);
  }
  if (unfit.empty()) return;
  model.warnings.push_back(fmt::format(
      "{} tensors are in f16, since {} needs rows of a multiple of {} values; {} has {}", unfit.size(),
      wanted.name, wanted.block_values, unfit.front()->name, unfit.front()->values.size(-1)));
}

}  // namespace

std::vector<std::string> gguf_dtypes() {
  std::vector<std::string> names;
  for (const auto& [name, type] : kTypes) names.emplace_back(name);
  return names;
}

GgufSummary export_gguf(const Checkpoint& checkpoint, const fs::path& file, std::string_view dtype) {
  const auto* named = std::ranges::find(kTypes, dtype, [](const auto& entry) { return entry.first; });
  RAMET_CHECK(named != std::end(kTypes), "GGUF has no type {}", dtype);
  GgufForm& form = form_of(checkpoint.config["model"]);
  check_gguf_replaceable(checkpoint, file);

  const Experiment experiment =
      Experiment::without_data(resolve_config(checkpoint.config, {"train.devices=cpu"}), checkpoint);
  const ModulePtr layout = experiment.make_model(kMeta);
  GgufSource source{experiment.config()["model"], *layout};
  for (const auto& [name, tensor] : weights_with_updates(checkpoint)) source.weights.emplace(name, tensor);
  GgufModel model = form(source);
  choose_types(model, *named->second);

  io::GgufMetadata metadata =
      gguf_text_keys(checkpoint.preprocessing, experiment.model_facts().vocab_size.value(), model.warnings);
  metadata["general.architecture"] = model.architecture;
  metadata["general.file_type"] = named->second->file_type;
  metadata["general.quantization_version"] = uint32_t{2};
  for (const auto& [key, value] : model.settings) metadata[model.architecture + '.' + key] = value;

  GgufSummary summary{.bytes = io::write_gguf(file, metadata, model.tensors),
                      .has_chat_template = metadata.contains(kGgufTemplateKey),
                      .warnings = model.warnings};
  for (const io::GgufTensor& tensor : model.tensors) ++summary.types[std::string(tensor.type->name)];
  return summary;
}

}  // namespace ramet::train
