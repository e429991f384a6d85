#include <fmt/format.h>
#include <ramet/core/glob.h>
#include <ramet/train/hugging_face/adapter_config.h>

#include <algorithm>
#include <cmath>

namespace ramet::train::hugging_face {
namespace {

/// PEFT's `r` and `lora_alpha`.
constexpr int kDefaultRankAndAlpha = 8;

constexpr std::string_view kKnownKeys[] = {
    // These are read.
    "peft_type", "r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern", "init_lora_weights",
    "ensure_weight_tying", "base_model_name_or_path", "revision",
    // The tensors show what these chose.
    "target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save", "bias",
    "fan_in_fan_out",
    // These do not bear on the outputs, or only with a setting that is refused.
    "task_type", "inference_mode", "auto_mapping", "peft_version", "lora_dropout", "runtime_config",
    "megatron_core", "qalora_group_size", "eva_config", "corda_config", "loftq_config"};
/// The others, such as PiSSA, also change the base model's weights.
constexpr std::string_view kPlainInitialisations[] = {"gaussian", "eva", "orthogonal"};

constexpr const char* kWayOut = "merge the adapter with PEFT's merge_and_unload, and save that model";

bool says_something(const Json& value) {
  return !value.is_null() && value != false && value != Json(Json::Object()) && value != Json(Json::Array());
}

/// A key of `rank_pattern` or `alpha_pattern` is a regular expression, which is mostly just a name.
std::string as_glob(const Json::Member& pattern) {
  std::string_view rest = pattern.key;
  if (rest.starts_with('^')) rest.remove_prefix(1);
  if (rest.ends_with('$')) rest.remove_suffix(1);
  std::string glob;
  while (!rest.empty()) {
    if (rest.starts_with("\\.") || rest.starts_with(".*")) {
      glob += rest[1];
      rest.remove_prefix(2);
      continue;
    }
    if (std::string_view(R"(\^$*+?()[]{}|)").find(rest[0]) != std::string_view::npos) {
      pattern.value.reject(
          R"(of regular expressions, Ramet reads only names with ".", "\.", ".*", "^" and "$"; list the layers)");
    }
    glob += rest[0] == '.' ? '?' : rest[0];
    rest.remove_prefix(1);
  }
  return glob;
}

}  // namespace

AdapterConfig::AdapterConfig(Json contents) : contents_(std::move(contents)) {
  if (const Json& type = contents_["peft_type"]; type != "LORA")
    type.reject(fmt::format("Ramet reads only LORA adapters, and this is {}; {}", type.dump(), kWayOut));
  for (const auto& [key, value] : contents_.members()) {
    const bool is_lacking =
        key == "init_lora_weights"
            ? value.is_string() && std::ranges::count(kPlainInitialisations, value.string()) == 0
            : std::ranges::count(kKnownKeys, key) == 0 && says_something(value);
    if (is_lacking)
      value.reject(fmt::format("Ramet does not implement {} {}; {}", key, value.dump(), kWayOut));
  }
}

bool AdapterConfig::is_set(std::string_view key) const {
  return contents_.has(key) && says_something(contents_[key]);
}

bool AdapterConfig::keeps_ties() const { return is_set("ensure_weight_tying"); }

Json AdapterConfig::for_layer(const std::string& layer, std::string_view key,
                              std::string_view patterns) const {
  if (is_set(patterns)) {
    for (const Json::Member& pattern : contents_[patterns].members()) {
      const std::string glob = as_glob(pattern);
      if (glob_match(glob, layer) || (!pattern.key.starts_with('^') && glob_match("*." + glob, layer)))
        return pattern.value;
    }
  }
  return contents_.has(key) ? contents_[key]
                            : Json(kDefaultRankAndAlpha).relocate(contents_.origin().member(key));
}

double AdapterConfig::scale(const std::string& layer, int64_t rank) const {
  if (const Json stated = for_layer(layer, "r", "rank_pattern"); stated.integer() != rank)
    stated.reject(
        fmt::format("this is {}, but the tensors of {} have the rank {}", stated.dump(), layer, rank));
  const auto size = static_cast<double>(rank);
  return for_layer(layer, "lora_alpha", "alpha_pattern").number() /
         (is_set("use_rslora") ? std::sqrt(size) : size);
}

}  // namespace ramet::train::hugging_face
