#include <ramet/train/run/export_metadata.h>

namespace ramet::train {
namespace {

constexpr const char* kOptions[] = {"type",      "size",      "grayscale",      "round_pixels",  "channels",
                                    "normalize", "context",   "resize",         "interpolation", "round_crop",
                                    "prompt",    "lowercase", "truncation_side"};
constexpr const char* kPreprocessingKey = "preprocessing";
constexpr const char* kClassesKey = "classes";
constexpr const char* kProducerKey = "producer";
constexpr const char* kProducer = "ramet";

}  // namespace

io::Metadata export_metadata(const Json& section, const Preprocessing& fitted) {
  Json preprocessing = Json::Object();
  for (const char* option : kOptions) {
    if (section.has(option)) preprocessing.set(option, section[option]);
  }
  for (const auto& [key, value] : fitted.values.members()) {
    if (key != kClassesKey && key != kImageRevisionKey) preprocessing.set(key, value);
  }
  io::Metadata metadata{{kPreprocessingKey, preprocessing.dump()}};
  if (fitted.values.has(kClassesKey)) metadata[kClassesKey] = fitted.values[kClassesKey].dump();
  if (!fitted.tokenizer_json.empty()) metadata[kTokenizerFile] = fitted.tokenizer_json;
  return metadata;
}

io::Metadata safetensors_metadata(const Json& section, const Preprocessing& fitted) {
  io::Metadata metadata = export_metadata(section, fitted);
  metadata.insert({{"format", "pt"}, {kProducerKey, kProducer}});
  return metadata;
}

std::optional<ExportedData> read_safetensors_metadata(const io::Metadata& metadata, const std::string& file) {
  if (!metadata.contains(kPreprocessingKey) || !metadata.contains(kProducerKey) ||
      metadata.at(kProducerKey) != kProducer)
    return std::nullopt;
  const auto parse = [&](const char* key) {
    return Json::parse(metadata.at(key), {.file = file, .path = key});
  };
  ExportedData data{.fitted = {.values = parse(kPreprocessingKey)}};
  Json& values = data.fitted.values;
  data.section = Json::Object{{"type", values["type"]}};
  for (const char* option : kOptions) {
    if (values.has(option)) data.section.set(option, values[option]);
    values.erase(option);
  }
  if (metadata.contains(kClassesKey)) values.set(kClassesKey, parse(kClassesKey));
  if (metadata.contains(kTokenizerFile)) data.fitted.tokenizer_json = metadata.at(kTokenizerFile);
  return data;
}

}  // namespace ramet::train
