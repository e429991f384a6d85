#include <ramet/cli/report/sections.h>
#include <ramet/cli/sweep/summary.h>
#include <ramet/cli/text.h>
#include <ramet/train/sweep/search.h>

#include <algorithm>
#include <cmath>

namespace ramet::cli {
namespace {

using namespace train::sweep;
using Rows = std::vector<std::vector<std::string>>;

/// As many as a page has colours.
constexpr size_t kMostCurves = 8;

/// The monitor comes first.
std::vector<std::string> score_names(const std::vector<Outcome>& ranked, const Plan& plan) {
  std::vector<std::string> names{plan.monitor.name};
  const auto add = [&](const std::string& name) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  };
  add("loss");
  for (const Outcome& outcome : ranked) {
    if (!outcome.is_finished()) continue;
    for (const train::Scores::Entry& score : outcome.results.front().scores.others) add(score.name);
  }
  return names;
}

std::string score_cell(const Outcome& outcome, const std::string& name) {
  const std::optional<double> mean = outcome.mean().find(name);
  if (!mean) return "";
  const auto number = [](double value) { return score_text("", value).substr(1); };
  const std::optional<double> spread = outcome.spread(name);
  return spread && !std::isnan(*mean) ? fmt::format("{} ± {}", number(*mean), number(*spread))
                                      : number(*mean);
}

/// The first names the columns.
Rows ranking_rows(const std::vector<Outcome>& ranked, const Plan& plan) {
  const std::vector<std::string> scores = score_names(ranked, plan);
  Rows rows{{"Rank", "Trial"}};
  for (const auto& [key, value] : ranked.front().trial->values.members()) rows[0].push_back(key);
  rows[0].insert(rows[0].end(), scores.begin(), scores.end());
  rows[0].emplace_back("Step");
  for (const Outcome& outcome : ranked) {
    std::vector<std::string> row{outcome.is_finished() ? std::to_string(rows.size()) : "-",
                                 outcome.trial->name};
    for (const auto& [key, value] : outcome.trial->values.members()) row.push_back(value_text(value));
    if (outcome.is_finished()) {
      for (const std::string& name : scores) row.push_back(score_cell(outcome, name));
      int64_t steps = 0;
      for (const train::Validation& result : outcome.results) steps += result.step;
      row.push_back(with_commas(steps / std::ssize(outcome.results)));
    } else {
      row.emplace_back(outcome.error.empty() ? "unfinished" : "failed");
    }
    row.resize(rows[0].size());
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string heading(const Plan& plan) {
  return fmt::format(
      "Ranked by validation {}{}", plan.monitor.name,
      plan.folds > 0 ? fmt::format(": the mean and the standard deviation of {} folds", plan.folds) : "");
}

std::string failure_text(const Outcome& outcome) {
  return fmt::format("{} failed: {}", outcome.trial->name, outcome.error);
}

Html ranking_section(const std::vector<Outcome>& ranked, const Plan& plan) {
  const Rows rows = ranking_rows(ranked, plan);
  Html head;
  for (const std::string& title : rows.front()) head.add(R"(<th scope="col">{}</th>)", title);
  Html body;
  for (const std::vector<std::string>& row : std::span(rows).subspan(1)) {
    body.add(R"(<tr><th scope="row">{}</th>)", row.front());
    for (const std::string& cell : std::span(row).subspan(1)) body.add("<td>{}</td>", cell);
    body.add("</tr>\n");
  }
  Html section(R"(<h2>{}</h2><div class="card scroll"><table class="list summary">)"
               R"(<thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>)",
               heading(plan), head, body);
  for (const Outcome& outcome : ranked) {
    if (!outcome.error.empty()) section.add(R"(<p class="card warning">{}</p>)", failure_text(outcome));
  }
  return Html("<section>{}</section>\n", section);
}

}  // namespace

std::string ranking_text(const std::vector<Outcome>& ranked, const Plan& plan) {
  std::string text =
      fmt::format("{}\n\n{}", heading(plan),
                  table_text(ranking_rows(ranked, plan), 2 + ranked.front().trial->values.members().size()));
  for (const Outcome& outcome : ranked) {
    if (!outcome.error.empty()) text += fmt::format("\n{}\n", failure_text(outcome));
  }
  return text;
}

Html sweep_page(const std::vector<Outcome>& ranked, const Plan& plan, const SweepFolder& folder) {
  // Several trials are compared on their first fold, and a lone one shows all its folds.
  std::vector<SweepRun> shown;
  for (const Outcome& outcome : ranked) {
    for (const SweepRun& run : runs_of(*outcome.trial, plan.folds)) {
      // A run folder may have been cleared to make room.
      const bool has_log = std::filesystem::exists(folder.path() / run.name() / "metrics.jsonl");
      if (outcome.is_finished() && has_log && (run.fold <= 1 || ranked.size() == 1) &&
          shown.size() < kMostCurves)
        shown.push_back(run);
    }
  }
  std::vector<History> histories;
  for (const SweepRun& run : shown) {
    histories.push_back(read_histories({(folder.path() / run.name()).string()}).front());
    histories.back().name = run.name();
  }
  Html lead = ranking_section(ranked, plan);
  lead.add("<h2>{}</h2>", ranked.size() == 1 ? "Runs"
                          : plan.folds > 0   ? "The best trials, on the first fold"
                                             : "The best trials");
  return report_page(
      histories, fmt::format("A sweep of {} trial{}", ranked.size(), ranked.size() == 1 ? "" : "s"), lead);
}

}  // namespace ramet::cli
