#include <fmt/format.h>
#include <ramet/train/config/options.h>
#include <ramet/train/hugging_face/labels.h>

#include <algorithm>
#include <charconv>
#include <map>

namespace ramet::train::hugging_face {
namespace {

constexpr double kMostLabels = 1 << 20;

/// In the order of `Output::Kind`.
const std::vector<std::string>& problem_types() {
  static const std::vector<std::string> kNames{"regression", "single_label_classification",
                                               "multi_label_classification"};
  return kNames;
}

const Json* stated(const Json& config, std::string_view key) {
  const Json* value = config.find(key);
  return value == nullptr || value->is_null() ? nullptr : value;
}

int64_t count_in(const Json& value) {
  return value::integer({.min = 0, .max = kMostLabels})->resolve(value).integer();
}

std::string name_in(const Json& label) { return label.is_number() ? label.dump() : label.string(); }

std::vector<std::string> names_by_id(const Json& id2label) {
  std::vector<std::string> names(count_in(id2label.replaced_by(id2label.members().size())));
  for (const auto& [key, name] : id2label.members()) {
    size_t id = names.size();
    std::from_chars(key.data(), key.data() + key.size(), id);
    if (id >= names.size() || std::to_string(id) != key)
      name.reject(fmt::format("the ids of {} labels must run from 0 to {}", names.size(), names.size() - 1));
    names[id] = name_in(name);
  }
  return names;
}

Labels labels_of_timm(const Json& config) {
  Labels labels{.size = count_in(config["num_classes"])};
  const Json* names = stated(config, "label_names");
  if (names == nullptr || !names->is_array()) return labels;
  if (std::ssize(names->elements()) != labels.size)
    names->reject(fmt::format("expected {} names", labels.size));
  std::ranges::transform(names->elements(), std::back_inserter(labels.names), name_in);
  return labels;
}

Labels labels_of_transformers(const Json& config, std::string_view class_name) {
  const Json* classes = stated(config, "architectures");
  if (classes != nullptr && std::ranges::count(classes->strings(), class_name) == 0) return {};
  Labels labels;
  if (const Json* id2label = stated(config, "id2label")) {
    labels.names = names_by_id(*id2label);
    labels.size = std::ssize(labels.names);
  } else if (const Json* count = stated(config, "num_labels")) {
    labels.size = count_in(*count);
  } else if (classes != nullptr) {
    labels.size = 2;  // Transformers leaves its default out.
  }
  if (const Json* type = stated(config, "problem_type")) {
    const std::string name = value::choice(problem_types())->resolve(*type).string();
    labels.kind =
        static_cast<Output::Kind>(std::ranges::find(problem_types(), name) - problem_types().begin());
  }
  return labels;
}

}  // namespace

bool Labels::have_meaning() const {
  for (size_t id = 0; id < names.size(); ++id) {
    if (names[id] != std::to_string(id) && names[id] != fmt::format("LABEL_{}", id)) return true;
  }
  return false;
}

bool is_timm_config(const Json& config) {
  return config.has("architecture") && (!config.has("model_type") || config["model_type"] == "timm_wrapper");
}

std::optional<Labels> read_labels(const Json& config, std::string_view class_name) {
  Labels labels =
      is_timm_config(config) ? labels_of_timm(config) : labels_of_transformers(config, class_name);
  return labels.size == 0 ? std::nullopt : std::optional(std::move(labels));
}

void write_labels(const Labels& labels, Json& config) {
  Json::Object id2label;
  std::map<std::string, int64_t> ids;
  for (const std::string& name : labels.names) {
    ids[name] = std::ssize(id2label);
    id2label.push_back({std::to_string(ids[name]), name});
  }
  Json::Object label2id;
  for (const auto& [name, id] : ids) label2id.push_back({name, id});
  config.set("id2label", id2label);
  config.set("label2id", label2id);
  config.set("problem_type",
             problem_types().at(static_cast<size_t>(labels.kind.value_or(Output::Kind::Classes))));
  config.erase("num_labels");
}

}  // namespace ramet::train::hugging_face
