#include <ramet/train/sweep/ranking.h>

#include <algorithm>
#include <cmath>

namespace ramet::train::sweep {
namespace {

double mean_of(const std::vector<Validation>& results, const std::string& score) {
  double sum = 0;
  for (const Validation& result : results) sum += result.scores.find(score).value_or(NAN);
  return sum / static_cast<double>(results.size());
}

void add_scores(Json& json, const Outcome& outcome, const Plan& plan, const SweepFolder& folder) {
  const Scores mean = outcome.mean();
  json.set("score", mean.find(plan.monitor.name).value_or(NAN));
  json.set("std", outcome.spread(plan.monitor.name).value_or(NAN));
  json.set("metrics", mean.to_json());
  Json::Array runs;
  for (auto result = outcome.results.begin(); const SweepRun& run : runs_of(*outcome.trial, plan.folds)) {
    runs.emplace_back(Json::Object{{"path", (folder.path() / run.name()).string()},
                                   {"step", result->step},
                                   {"metrics", result->scores.to_json()}});
    ++result;
  }
  json.set("runs", runs);
}

}  // namespace

Scores Outcome::mean() const {
  Scores mean{.loss = mean_of(results, "loss"), .others = results.front().scores.others};
  for (auto& [name, value] : mean.others) value = mean_of(results, name);
  for (const Validation& result : results) mean.samples += result.scores.samples;
  return mean;
}

std::optional<double> Outcome::spread(const std::string& score) const {
  if (results.size() < 2) return std::nullopt;
  const double mean = mean_of(results, score);
  double squares = 0;
  for (const Validation& result : results)
    squares += std::pow(result.scores.find(score).value_or(NAN) - mean, 2);
  return std::sqrt(squares / static_cast<double>(results.size() - 1));
}

void rank(std::vector<Outcome>& outcomes, const Monitor& monitor) {
  std::ranges::stable_sort(outcomes, [&](const Outcome& a, const Outcome& b) {
    return a.is_finished() && (!b.is_finished() || monitor.prefers(a.mean(), b.mean()));
  });
}

Json results_json(const std::vector<Outcome>& ranked, const Plan& plan, const SweepFolder& folder) {
  Json::Array trials;
  for (const Outcome& outcome : ranked) {
    const char* status = outcome.is_finished() ? "finished" : outcome.error.empty() ? "unfinished" : "failed";
    Json& json =
        trials.emplace_back(Json::Object{{"rank", outcome.is_finished() ? Json(trials.size() + 1) : Json()},
                                         {"name", outcome.trial->name},
                                         {"values", outcome.trial->values},
                                         {"status", status}});
    if (outcome.is_finished()) add_scores(json, outcome, plan, folder);
    if (!outcome.error.empty()) json.set("error", outcome.error);
  }
  return Json::Object{{"monitor", plan.monitor.name},
                      {"higher_is_better", plan.monitor.direction == Direction::HigherIsBetter},
                      {"folds", plan.folds > 0 ? Json(plan.folds) : Json()},
                      {"trials", trials}};
}

}  // namespace ramet::train::sweep
