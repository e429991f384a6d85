#pragma once

// First configs for a user's data. Each says on standard error what it decided.

#include <ramet/train/config/json.h>

#include <optional>

namespace ramet::cli {

using DataPath = std::optional<std::filesystem::path>;

/// The options of `ramet init`. Paths are absolute, so that they hold wherever the config is saved.
struct TemplateRequest {
  /// Without it, the config trains on synthetic data.
  DataPath data;
  /// A folder, or hf://ORG/NAME.
  std::optional<std::string> model;
  std::optional<std::string> target;
  /// When false, whether a table has a header is worked out.
  bool has_header = false;
  /// An empty one is worked out.
  std::string encoding;
  /// A table of the images' labels, or a folder of their masks.
  DataPath labels;
  DataPath masks;
  /// Those of `--set`. The command applies them to the finished config, so a template only has to heed them.
  std::vector<std::string> assignments;
  /// The columns of texts.
  std::vector<std::string> texts;
};

/// What a template's `config` comes to with the `assignments`.
train::Json resolve_template(train::Json config, const std::vector<std::string>& assignments);
/// What `--set` gives for an option; null if it gives nothing.
train::Json stated_value(const TemplateRequest& request, std::string_view section, std::string_view key);

train::Json table_template(const TemplateRequest& request);
train::Json series_template(const TemplateRequest& request);
train::Json image_template(const TemplateRequest& request);
train::Json text_template(const TemplateRequest& request);
train::Json chat_template(const TemplateRequest& request);
train::Json classify_template(const TemplateRequest& request);
train::Json embed_template(const TemplateRequest& request);

}  // namespace ramet::cli
