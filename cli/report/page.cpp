#include <ramet/cli/report/axis.h>
#include <ramet/cli/report/sections.h>
#include <ramet/cli/report/style.h>
#include <ramet/cli/text.h>

#include <cmath>
#include <set>

namespace ramet::cli {
namespace {

using Cell = std::optional<std::string>;

struct Column {
  std::string title;
  std::function<Cell(const History&)> cell;
};

std::string number_text(double score) {
  const bool ordinary = score == 0 || (std::abs(score) >= 1e-3 && std::abs(score) < 1e4);
  return ordinary ? fmt::format("{:.4f}", score) : compact_number(score, 4);
}

Cell last_score(const Curves& curves, const std::string& key) {
  return curves.contains(key) ? Cell(number_text(curves.at(key).last().value)) : std::nullopt;
}

Cell best_score(const History& run) {
  if (!run.best) return std::nullopt;
  const std::string name = run.monitor.name_in(run.best->scores);
  const std::optional<double> score = run.best->scores.find(name);
  const std::string text =
      fmt::format("{} at {}", score ? number_text(*score) : "–", with_commas(run.best->step));
  return run.monitor.name.empty() ? text : name + ' ' + text;
}

Cell throughput(const History& run) {
  if (!run.samples_per_s) return std::nullopt;
  const double rate = *run.samples_per_s;
  return rate < 100 ? compact_number(rate, 3) : with_commas(std::llround(rate));
}

Cell duration(const History& run) {
  if (!run.seconds) return std::nullopt;
  return *run.seconds < 60 ? fmt::format("{:.1f} s", *run.seconds) : duration_text(*run.seconds);
}

/// A row for each run. A column that no run fills is left out.
Html summary(std::span<const History> runs) {
  std::vector<Column> columns{
      {"Steps", [](const History& run) { return Cell(with_commas(run.step)); }},
      {"Training loss", [](const History& run) { return last_score(run.training, "loss"); }},
      {"Validation loss", [](const History& run) { return last_score(run.validation, "loss"); }},
  };
  std::set<std::string> metrics;
  for (const History& run : runs) {
    for (const auto& [key, curve] : run.validation) metrics.insert(key);
  }
  metrics.erase("loss");
  for (const std::string& key : metrics)
    columns.push_back(
        {"Validation " + key, [key](const History& run) { return last_score(run.validation, key); }});
  columns.insert(columns.end(),
                 {{"Best, at step", best_score}, {"Samples/s", throughput}, {"Time", duration}});
  std::erase_if(columns, [&](const Column& column) {
    return std::ranges::none_of(runs, [&](const History& run) { return column.cell(run).has_value(); });
  });
  Html head;
  for (const Column& column : columns) head.add(R"(<th scope="col">{}</th>)", column.title);
  Html rows;
  for (size_t run = 0; run < runs.size(); ++run) {
    rows.add(R"(<tr id="run{}"><th scope="row">{}</th>)", run, run_label(runs, run));
    for (const Column& column : columns) rows.add("<td>{}</td>", column.cell(runs[run]).value_or("–"));
    rows.add("</tr>\n");
  }
  return Html(R"(<div class="card scroll"><table class="list summary">)"
              R"(<thead><tr><th scope="col">Run</th>{}</tr></thead><tbody>{}</tbody></table></div>)",
              head, rows);
}

/// Each run's colour, and the fading of the other curves while the pointer is on its row.
Html run_styles(size_t runs) {
  Html css;
  for (size_t run = 0; run < runs; ++run) {
    css.add(
        ".run{0} {{ --run: var(--colour{1}); }}\n"
        "main:has(#run{0}:hover) .series:not(.run{0}) {{ opacity: .12; }}\n",
        run, run % kRunColours);
  }
  return css;
}

Html section(const char* title, const char* layout, const Html& content) {
  if (content.empty()) return {};
  return Html("<section><h2>{}</h2><div class=\"{}\">\n{}</div></section>\n", title, layout, content);
}

}  // namespace

Html report_page(std::span<const History> runs) {
  return report_page(runs,
                     runs.size() == 1 ? runs.front().name : fmt::format("{} runs compared", runs.size()), {});
}

Html report_page(std::span<const History> runs, const std::string& title, const Html& lead) {
  Html body("<header><h1>{}</h1><small>Ramet {}</small></header>\n{}{}\n", title, RAMET_VERSION, lead,
            summary(runs));
  for (const History& run : runs) {
    for (const std::string& warning : run.warnings) body.add(R"(<p class="card warning">{}</p>)", warning);
  }
  const Html curves = charts(runs);
  if (curves.empty()) body.add(R"(<p class="card">No metrics have been logged yet.</p>)");
  body.add(R"(<div class="grid">{}</div>)", curves);
  body.add("{}", section("Predictions", "grid", prediction_plots(runs)));
  body.add("{}", section("Confusion", "grid", confusion_matrices(runs)));
  body.add("{}", section("Config", "stack", configs(runs)));
  return Html(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} · Ramet</title>
<style>{}{}</style>
</head>
<body><main>
{}</main></body>
</html>
)",
              title, Html::literal(kStyleSheet), run_styles(runs.size()), body);
}

}  // namespace ramet::cli
