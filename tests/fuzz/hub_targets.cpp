// No target makes a request, or touches a cache.

#include <ramet/core/check.h>
#include <ramet/train/hub/address.h>
#include <ramet/train/hub/listing.h>
#include <ramet/train/hugging_face/adapter_config.h>
#include <ramet/train/hugging_face/image_processor.h>
#include <ramet/train/hugging_face/labels.h>
#include <ramet/train/hugging_face/sentence_model.h>

#include "fuzz/targets.h"
#include "support/temp_folder.h"

namespace ramet::fuzz {
namespace {

using train::Json;
namespace hub = train::hub;

std::vector<std::string> listing_seeds() {
  const auto entry = [](const char* path, const std::string& more = {}) {
    return fmt::format(R"({{"type": "file", "path": "{}", "size": 7, "oid": "{:a<40}"{}}})", path, "", more);
  };
  const std::string lfs = fmt::format(R"(, "lfs": {{"oid": "{0:b<64}"}}, "xetHash": "{0:c<64}")", "");
  return {"hf://org/name@refs/pr/1",
          fmt::format(R"([{{"type": "directory"}}, {}, {}, {}])", entry("config.json"),
                      entry("1_Pooling/config.json"), entry("model.safetensors", lfs))};
}

void check_stays_within(const std::string& name) {
  RAMET_CHECK((std::filesystem::path("/cache") / name).lexically_normal() == "/cache/" + name,
              "{:?} is no plain path", name);
}

/// An address, or a page of a listing.
void read_listing(std::string_view bytes) {
  if (hub::is_address(bytes)) {
    const hub::Address address = hub::Address::parse(bytes);
    check_stays_within(address.repository);
    return check_stays_within(address.revision);
  }
  hub::Listing listing;
  hub::add_page(Json::parse(bytes), listing);
  const Json stored = hub::to_cache_form(listing);
  RAMET_CHECK(hub::to_cache_form(hub::from_cache_form(stored)) == stored, "it does not read back as stored");
  for (const auto& [name, file] : listing) {
    check_stays_within(name);
    check_stays_within(file.blob_name());
  }
  hub::files_beside_weights(listing);
  hub::weight_files(listing);
}

std::vector<std::string> adapter_seeds() {
  return {R"({"peft_type": "LORA", "r": 2, "lora_alpha": 16, "use_rslora": true, "use_dora": false,
"rank_pattern": {"q_proj": 4}, "alpha_pattern": {"^model\\.layers.*v_proj$": 1}, "init_lora_weights": "eva",
"base_model_name_or_path": "org/name", "revision": null})"};
}

void read_adapter(std::string_view bytes) {
  const train::hugging_face::AdapterConfig config(Json::parse(bytes));
  config.base_model();
  config.base_revision();
  config.scale("model.layers.0.self_attn.q_proj", 4);
}

std::vector<std::string> classifier_seeds() {
  return {
      R"({"architectures": ["Net"], "id2label": {"1": "b", "0": "a"}, "problem_type": "regression",
"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 9}, "crop_size": [8, 7], "resample": 2,
"rescale_factor": 0.5, "image_mean": [1, 2, 3], "image_std": 2})",
      R"({"num_labels": 3, "feature_extractor_type": "ConvNextFeatureExtractor", "size": 8, "crop_pct": 0.9})",
      R"({"architecture": "resnet18", "num_classes": 2, "label_names": ["a", 7], "pretrained_cfg":
{"input_size": [1, 8, 9], "crop_pct": 0.9, "crop_mode": "squash", "mean": [0.5], "std": [0.5]}})"};
}

void read_classifier(std::string_view bytes) {
  using namespace train::hugging_face;
  Json file = Json::parse(bytes);
  Json section = Json::Object{{"size", Json::Array{5, 16384}}};
  default_to_image_options(
      is_timm_config(file) ? read_timm_transform(file) : read_image_processor(file, "ViTImageProcessor"),
      section);
  if (const std::optional<Labels> labels = read_labels(file, "Net")) write_labels(*labels, file);
}

std::vector<std::string> sentence_seeds() {
  const auto folder = [](const char* others) {
    return fmt::format(R"([[{{"path": "", "type": "sentence_transformers.models.Transformer"}},
{{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}},
{{"path": "2_Normalize", "type": "sentence_transformers.models.Normalize"}}], {}])",
                       others);
  };
  return {folder(R"({"pooling_mode_cls_token": true}, {"max_seq_length": 9, "do_lower_case": true}, {}, {})"),
          folder(R"({"pooling_mode": ["mean", "max"], "include_prompt": true}, {"unpad_inputs": false},
{"prompts": {"q": "query: "}, "default_prompt_name": "q"}, {"model_max_length": 1e30})")};
}

/// A list of the files' contents.
void read_sentence_model(std::string_view bytes) {
  using namespace train::hugging_face;
  static const testing::TempFolder folder;
  std::filesystem::create_directory(folder / "1_Pooling");
  const Json::Array contents = Json::parse(bytes).elements();
  Files files;
  for (const char* name : {"modules.json", "1_Pooling/config.json", "sentence_bert_config.json",
                           "config_sentence_transformers.json", kTokenizerConfigFile}) {
    const Json content = files.size() < contents.size() ? contents[files.size()] : Json();
    folder.write(name, files[name] = content.dump());
  }
  Json model = Json::Object();
  Json data = Json::Object{{"context", longest_text(folder.path(), /*for_embeddings=*/true).value_or(1)}};
  default_to_sentence_modules(folder.path(), model, data);
  write_sentence_modules(model, 8, data, files);
}

}  // namespace

const Target kHubListing{"hub_listing", listing_seeds, read_listing};
const Target kAdapterConfig{"adapter_config", adapter_seeds, read_adapter};
const Target kSentenceModel{"sentence_model", sentence_seeds, read_sentence_model};
const Target kClassifierFolder{"classifier_folder", classifier_seeds, read_classifier};

}  // namespace ramet::fuzz
