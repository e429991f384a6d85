#include <ramet/core/check.h>
#include <ramet/train/run/scores.h>

#include <algorithm>
#include <cmath>

namespace ramet::train {
namespace {

constexpr std::string_view kReserved[] = {"step",    "split",           "epoch",         "lr",
                                          "loss",    "samples",         "samples_per_s", "best_step",
                                          "classes", "confusion_matrix"};

/// JSON has null in place of what is not finite.
double number_or_nan(const Json& value) { return value.is_null() ? NAN : value.number(); }

Json entries_json(const std::vector<ScoreSums::Entry>& entries) {
  Json json = Json::Object();
  for (const auto& [name, sums] : entries) json.set(name, Json::array_of(sums));
  return json;
}

std::vector<ScoreSums::Entry> read_entries(const Json& json) {
  std::vector<ScoreSums::Entry> entries;
  for (const auto& [name, sums] : json.members()) {
    entries.push_back({name, {}});
    std::ranges::transform(sums.elements(), std::back_inserter(entries.back().sums), number_or_nan);
  }
  return entries;
}

}  // namespace

std::optional<double> Scores::find(std::string_view name) const {
  if (name == "loss") return loss;
  const auto found = std::ranges::find(others, name, &Entry::name);
  return found == others.end() ? std::nullopt : std::optional(found->value);
}

Scores Scores::without(std::string_view name) const {
  Scores rest = *this;
  std::erase_if(rest.others, [&](const Entry& entry) { return entry.name == name; });
  return rest;
}

Json Scores::to_json() const {
  Json json = Json::Object{{"loss", loss}};
  for (const auto& [name, value] : others) json.set(name, value);
  json.set("samples", samples);
  return json;
}

Scores Scores::from_json(const Json& json) {
  Scores scores{.loss = json["loss"].number(), .samples = json["samples"].integer()};
  for (const auto& [name, value] : json.members()) {
    if (std::ranges::count(kReserved, name) == 0) scores.others.push_back({name, number_or_nan(value)});
  }
  return scores;
}

void check_score_name(const std::string& name) {
  RAMET_CHECK(!name.empty() && std::ranges::count(kReserved, name) == 0,
              "\"{}\" cannot name a metric or a mean, since the log has another use for it", name);
}

std::string Monitor::name_in(const Scores& scores) const {
  if (!name.empty()) return name;
  return scores.find(kAccuracy) ? kAccuracy : "loss";
}

double Monitor::merit(const Scores& scores) const {
  const double value = scores.find(name_in(scores)).value_or(NAN);
  if (std::isnan(value)) return -HUGE_VAL;
  const bool rises =
      name.empty() ? scores.find(kAccuracy).has_value() : direction == Direction::HigherIsBetter;
  return rises ? value : -value;
}

bool Monitor::prefers(const Scores& a, const Scores& b) const {
  return merit(a) != merit(b) ? merit(a) > merit(b) : a.loss < b.loss;
}

std::vector<std::string> undefined_scores(const Scores& scores, const Monitor& monitor) {
  std::vector<std::string> warnings;
  for (const auto& [name, value] : scores.others) {
    if (!std::isnan(value)) continue;
    warnings.push_back(fmt::format(
        "the validation data does not define {}, as when it lacks a class or has too few samples{}", name,
        name == monitor.name ? "; the loss picks the best checkpoint, and nothing stops early" : ""));
  }
  return warnings;
}

Json ScoreSums::to_json() const {
  // Every reader of format 1 needs the accuracy's sums under these names.
  const auto accuracy = std::ranges::find(means, kAccuracy, &Entry::name);
  const auto count = [&](size_t index) {
    return accuracy == means.end() ? 0 : std::llround(accuracy->sums[index]);
  };
  return Json::Object{{"loss", loss},
                      {"loss_weight", loss_weight},
                      {"correct", count(0)},
                      {"predictions", count(1)},
                      {"samples", samples},
                      {"batches", batches},
                      {"means", entries_json(means)},
                      {"terms", entries_json(terms)}};
}

ScoreSums ScoreSums::from_json(const Json& json) {
  ScoreSums sums{.loss = json["loss"].number(),
                 .loss_weight = json["loss_weight"].number(),
                 .samples = json["samples"].integer(),
                 .batches = json["batches"].integer(),
                 .finite_batches = json["batches"].integer()};
  if (json.has("means")) {
    sums.means = read_entries(json["means"]);
    sums.terms = read_entries(json["terms"]);
  } else if (json["predictions"].integer() > 0) {
    sums.means.push_back({kAccuracy, {json["correct"].number(), json["predictions"].number()}});
  }
  for (const Entry& mean : sums.means) {
    if (mean.sums.size() != 2) json["means"][mean.name].reject_as_not("a sum and a count");
  }
  return sums;
}

}  // namespace ramet::train
