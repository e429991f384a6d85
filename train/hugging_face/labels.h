#pragma once

// The labels of a classifier, as a config.json of Transformers or of timm states them.

#include <ramet/train/config/json.h>
#include <ramet/train/metric.h>

namespace ramet::train::hugging_face {

/// PEFT has no place for the labels of an adapter's head, so this file has what config.json would say of
/// them.
inline constexpr const char* kAdapterLabelsFile = "labels.json";

struct Labels {
  /// The outputs of the head.
  int64_t size = 0;
  /// One for each output, or none. They need not differ.
  std::vector<std::string> names = {};
  /// Many files leave it open.
  std::optional<Output::Kind> kind = {};

  /// Whether the names say more than LABEL_0 or 0 does.
  bool have_meaning() const;
};

/// Whether a config.json is one of timm, which names an `architecture` in place of a type of model.
bool is_timm_config(const Json& config);

/// Nothing if the folder has no head, or that of another class than `class_name`.
std::optional<Labels> read_labels(const Json& config, std::string_view class_name);

/// Sets `id2label`, `label2id` and `problem_type`. The labels have names and a kind.
void write_labels(const Labels& labels, Json& config);

}  // namespace ramet::train::hugging_face
