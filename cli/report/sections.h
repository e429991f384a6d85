#pragma once

// The parts of a report. Each is empty if it has nothing to show.

#include <ramet/cli/report/history.h>
#include <ramet/cli/report/html.h>

#include <span>

namespace ramet::cli {

/// What belongs to run number N has the class "runN", which gives it a colour.
inline Html run_label(std::span<const History> runs, size_t run) {
  return Html(R"(<span class="label run{}">{}</span>)", run, runs[run].name);
}

/// A chart for each metric, the learning rate and the throughput.
Html charts(std::span<const History> runs);
/// ROC curves, and predicted values against true ones.
Html prediction_plots(std::span<const History> runs);
Html confusion_matrices(std::span<const History> runs);
/// The settings that differ, and each config in full.
Html configs(std::span<const History> runs);

/// The whole document.
Html report_page(std::span<const History> runs);
/// The same under another title, with `lead` above the runs.
Html report_page(std::span<const History> runs, const std::string& title, const Html& lead);

}  // namespace ramet::cli
