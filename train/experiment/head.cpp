#include <fmt/ranges.h>
#include <ramet/core/glob.h>
#include <ramet/core/message_text.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/nn/detail/tree.h>
#include <ramet/train/architectures/classifier.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/head.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/hub/model_path.h>
#include <ramet/train/hugging_face/files.h>
#include <ramet/train/run/folder_kind.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;
using hugging_face::Labels;
using Kind = Output::Kind;
using Names = std::vector<std::string>;

bool fits_any(const Names& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return glob_match(pattern, name); });
}

/// The config.json in `folder`, if that is one for `model`, and `model` has a head.
std::optional<Json> classifier_config(const Json& model, const fs::path& folder) {
  const TransformersForm* form = hugging_face::form_of(model);
  if (form == nullptr || !form->head || folder.empty() ||
      !hugging_face::is_there(folder / hugging_face::kConfigFile))
    return std::nullopt;
  Json file = Json::load(folder / hugging_face::kConfigFile);
  const bool fits =
      file.is_object() &&
      (hugging_face::is_timm_config(file) ? !form->timm_models.empty()
                                          : file.has("model_type") && file["model_type"] == form->model_type);
  return fits ? std::optional(std::move(file)) : std::nullopt;
}

std::optional<Labels> labels_of_adapter(const Json& adapter) {
  const fs::path file = hub::folder_of(adapter, hub::Need::Settings) / hugging_face::kAdapterLabelsFile;
  return hugging_face::is_there(file) ? hugging_face::read_labels(Json::load(file), "") : std::nullopt;
}

Kind kind_of_targets(const data::DatasetInfo& data) {
  if (data.classes > 0 && data.target_shape.product() == 1) return Kind::Classes;
  return data.classes > 0 ? Kind::YesOrNo : Kind::Values;
}

std::string lower_case(std::string text) {
  for (char& letter : text)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return text;
}

/// The `known` names, with each of `classes` in the place of the one that it equals but for case. Nothing if
/// one of them has no such place, or several.
std::optional<Names> placed_among(Names known, const Names& classes) {
  std::multimap<std::string, size_t> places;
  for (size_t id = 0; id < known.size(); ++id) places.emplace(lower_case(known[id]), id);
  for (const std::string& name : classes) {
    const std::string key = lower_case(name);
    if (places.count(key) != 1) return std::nullopt;
    known[places.extract(key).mapped()] = name;
  }
  return known;
}

void warn_of_ids(const Labels& labels, std::vector<std::string>& warnings) {
  Names meanings;
  for (const std::string& name : labels.names)
    meanings.push_back(fmt::format("{} is {}", meanings.size(), Json(name).dump()));
  warnings.push_back(
      fmt::format("the head of init.weights stays, and the data's classes are taken for its ids: {}; "
                  "init.skip can leave it out",
                  first_few(meanings, ", ")));
}

/// A head that does not name the `target` was most likely trained on numbers near 1, and a usual rate would
/// never take it far from those.
void warn_of_scale(const Labels& labels, const Json& target, std::vector<std::string>& warnings) {
  constexpr double kFar = 10;
  const double mean = target["mean"].number();
  const double spread = target["std"].number();
  const bool names_it = target.has("name") && labels.names == Names{target["name"].string()};
  if (names_it || std::hypot(mean, spread) <= kFar) return;
  warnings.push_back(
      fmt::format("the head of init.weights stays, so the target (mean {:.3g}, std {:.3g}) is not "
                  "standardised; if that head gives another scale, name it in init.skip",
                  mean, spread));
}

/// What the run calls the outputs of a head with these `labels`, or nothing if they do not fit its data.
std::optional<Names> names_under_head(const Labels& labels, const Names& classes, int64_t outputs, Kind kind,
                                      std::vector<std::string>& warnings) {
  if (labels.kind && labels.kind != kind) return std::nullopt;
  const bool is_as_large = labels.size == outputs;
  if (classes.empty()) {
    if (!is_as_large) return std::nullopt;
    return labels.have_meaning() && kind != Kind::Values && outputs > 1 ? labels.names : Names();
  }
  if (is_as_large && classes == labels.names) return classes;
  if (std::optional<Names> names = placed_among(labels.names, classes);
      names && (is_as_large || kind == Kind::Classes)) {
    if (!is_as_large) {
      warnings.push_back(
          fmt::format("the data has {} of the {} labels of init.weights, so its head stays and "
                      "predicts them all; init.skip can leave it out",
                      classes.size(), labels.size));
    }
    return names;
  }
  if (!is_as_large) return std::nullopt;
  Names numbers(classes.size());
  for (size_t id = 0; id < numbers.size(); ++id) numbers[id] = std::to_string(id);
  if (std::optional<Names> names = placed_among(numbers, classes)) {
    if (labels.have_meaning()) warn_of_ids(labels, warnings);
    return names;
  }
  if (labels.have_meaning()) return std::nullopt;
  warnings.push_back(
      fmt::format("the head of init.weights does not name its {} labels, and is taken to have "
                  "the data's in their order; init.skip can leave it out",
                  labels.size));
  return classes;
}

/// The tensors of `model` that fit `skip`, but for adapters, which no folder has.
void warn_of_changes(const nn::Module& model, const Names& skip, const Names& unused) {
  Names fresh;
  bool is_frozen = false;
  for (const nn::MemberTensor& member : nn::tensors_of(model)) {
    if (member.role != nn::Visitor::Role::Parameter || !fits_any(skip, member.name) ||
        glob_match("*.adapter.*", member.name))
      continue;
    fresh.push_back(member.name);
    is_frozen |= !member.tensor.requires_grad();
  }
  Names parts;
  if (!fresh.empty())
    parts.push_back(
        fmt::format("starting afresh{}: {}", is_frozen ? ", though frozen" : "", first_few(fresh, ", ")));
  if (!unused.empty()) parts.push_back("unused: " + first_few(unused, ", "));
  if (!parts.empty()) warn_once("init.weights", fmt::format("init.weights: {}", fmt::join(parts, "; ")));
}

}  // namespace

std::optional<Labels> labels_of_folder(const Json& model, const fs::path& folder) {
  const std::optional<Json> file = classifier_config(model, folder);
  return file ? hugging_face::read_labels(*file, hugging_face::form_of(model)->class_name) : std::nullopt;
}

std::optional<Preprocessing> settle_head(Json& config, const fs::path& folder, const data::DatasetInfo& data,
                                         const Preprocessing& fitted, std::optional<Kind> kind,
                                         std::vector<std::string>& warnings) {
  const Json& model = config["model"];
  if (!classifier_config(model, folder)) return std::nullopt;
  const HeadForm& head = *hugging_face::form_of(model)->head;
  Json& skip = config["init"]["skip"];
  if (fits_any(skip.strings(), head.last_layer + ".weight")) return std::nullopt;

  const Json* adapter = config["init"].find("adapter");
  const std::optional<Labels> labels =
      adapter != nullptr ? labels_of_adapter(*adapter) : labels_of_folder(model, folder);
  // An adapter may bring a head without naming its labels, and then loading checks its shape.
  if (adapter != nullptr && !labels) return std::nullopt;
  const Json* size = model.find(head.size_option);
  if (labels && (size == nullptr || *size == labels->size)) {
    const std::optional<Names> names = names_under_head(*labels, fitted.classes(), head_size(data),
                                                        kind.value_or(kind_of_targets(data)), warnings);
    if (names && *names != fitted.classes()) {
      Preprocessing renamed = fitted;
      renamed.values.set("classes", Json::array_of(*names));
      return renamed;
    }
    // The head gives the target in its own unit, so a scale that was fitted to the data would not suit it.
    if (const Json* target = fitted.values.find("target");
        names && target != nullptr && target->has("mean")) {
      warn_of_scale(*labels, *target, warnings);
      Preprocessing unscaled = fitted;
      unscaled.values["target"].set("mean", 0.0);
      unscaled.values["target"].set("std", 1.0);
      return unscaled;
    }
    // Whoever states the head's own size means to keep it.
    if (names || size != nullptr) return std::nullopt;
  }
  Json::Array patterns = skip.as_list();
  patterns.emplace_back(head.last_layer + ".*");
  skip = skip.replaced_by(patterns);
  return std::nullopt;
}

std::vector<std::string> remove_spare_tensors(const Json& model, NamedTensors& weights) {
  const TransformersForm& form = *hugging_face::form_of(model);
  const bool has_head = !gives_embeddings(model);
  const auto is_in_body = [&](const NamedTensor& entry) { return entry.name.starts_with(form.body_prefix); };
  const bool has_body = std::ranges::any_of(weights, is_in_body);
  const Names own = has_head ? form.head->patterns() : Names();
  Names spare;
  std::erase_if(weights, [&](const NamedTensor& entry) {
    const bool is_of_other_head = has_body && !is_in_body(entry) && !fits_any(own, entry.name);
    if (!is_of_other_head && !(has_head && fits_any(form.head->spare_tensors, entry.name))) return false;
    spare.push_back(entry.name);
    return true;
  });
  return spare;
}

std::vector<std::string> sort_out_weights(const Json& config, const nn::Module& model,
                                          NamedTensors& weights) {
  Names skip = config["init"]["skip"].strings();
  const fs::path folder =
      hugging_face::folder_of_weights(hub::folder_of(config["init"]["weights"], hub::Need::Settings));
  if (!classifier_config(config["model"], folder)) return skip;
  const TransformersForm& form = *hugging_face::form_of(config["model"]);
  const Names unused = remove_spare_tensors(config["model"], weights);
  weights = under_names_of(model, std::move(weights));
  for (const std::string& layer : form.head->other_layers) {
    if (std::ranges::none_of(weights,
                             [&](const NamedTensor& entry) { return entry.name == layer + ".weight"; }))
      skip.push_back(layer + ".*");
  }
  warn_of_changes(model, skip, unused);
  return skip;
}

}  // namespace ramet::train
