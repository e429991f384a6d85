#include <fmt/format.h>
#include <ramet/cli/profile_report.h>
#include <ramet/cli/text.h>

#include <cmath>

namespace ramet::cli {
namespace {

using train::Cost;
using train::Json;
using train::kPhaseNames;
using Row = std::vector<std::string>;

/// Of the step. Below it, a row of the text is joined to the others.
constexpr double kSmallestShare = 0.003;
/// Forward and backward; the update is not a layer's.
constexpr size_t kPhasesOfALayer = 2;

double giga_per_second(double amount, const Cost& cost) { return amount == 0 ? 0 : amount / cost.ms() / 1e6; }

/// Adds to `json`, with the times of the first `phases` phases.
Json with_figures(Json json, const Cost& cost, size_t phases) {
  json.set("ms", cost.ms());
  for (size_t phase = 0; phase < phases; ++phase)
    json.set(fmt::format("{}_ms", kPhaseNames[phase]), cost.phase_ms[phase]);
  json.set("flops", std::llround(cost.flops));
  json.set("bytes", std::llround(cost.bytes));
  json.set("gflop_per_s", giga_per_second(cost.flops, cost));
  json.set("gb_per_s", giga_per_second(cost.bytes, cost));
  return json;
}

Json list_json(const std::vector<Cost>& costs, const char* detail_key, size_t phases) {
  Json::Array list;
  for (const Cost& cost : costs) {
    list.push_back(with_figures(
        Json::Object{{"name", cost.name}, {detail_key, cost.detail}, {"calls", cost.calls}}, cost, phases));
  }
  return list;
}

std::vector<Cost> with_smallest_joined(const std::vector<Cost>& costs, double smallest_ms) {
  std::vector<Cost> shown;
  Cost rest;
  for (const Cost& cost : costs) {
    if (cost.ms() >= smallest_ms) {
      shown.push_back(cost);
      continue;
    }
    rest.calls += cost.calls;
    for (size_t phase = 0; phase < kPhaseNames.size(); ++phase) rest.phase_ms[phase] += cost.phase_ms[phase];
  }
  if (shown.size() < costs.size()) {
    rest.name = fmt::format("({} smaller)", costs.size() - shown.size());
    shown.push_back(rest);
  }
  return shown;
}

std::string rate_text(double amount, const Cost& cost) {
  return amount == 0 ? "-" : fmt::format("{:.1f}", giga_per_second(amount, cost));
}

/// `header` names the first two columns, and then the phases to show.
std::string list_text(const std::vector<Cost>& costs, Row header, double step_ms,
                      double smallest_share = kSmallestShare) {
  const size_t phases = header.size() - 2;
  header.insert(header.end(), {"ms", "Share", "Calls", "GFLOP/s", "GB/s"});
  std::vector<Row> rows = {header};
  for (const Cost& cost : with_smallest_joined(costs, smallest_share * step_ms)) {
    Row& row = rows.emplace_back(Row{cost.name, cost.detail});
    for (size_t phase = 0; phase < phases; ++phase)
      row.push_back(fmt::format("{:.3f}", cost.phase_ms[phase]));
    row.insert(row.end(),
               {fmt::format("{:.3f}", cost.ms()), fmt::format("{:.1f}%", 100 * cost.ms() / step_ms),
                fmt::format("{:.4g}", cost.calls), rate_text(cost.flops, cost), rate_text(cost.bytes, cost)});
  }
  return "\n" + table_text(rows, 2);
}

}  // namespace

Json profile_json(const train::StepProfile& profile) {
  Json json = with_figures(Json::Object{{"steps", profile.steps}}, profile.total, kPhaseNames.size());
  json.set("ops", list_json(profile.ops, "phase", 0));
  json.set("layers", list_json(profile.layers, "type", kPhasesOfALayer));
  json.set("kernels", list_json(profile.kernels, "sizes", 0));
  json.set("fusions", list_json(profile.fusions, "phase", 0));
  return json;
}

std::string profile_text(const train::StepProfile& profile, Device device) {
  const Cost& total = profile.total;
  std::string phases;
  for (size_t phase = 0; phase < kPhaseNames.size(); ++phase)
    phases += fmt::format("{}{} {:.3f}", phase == 0 ? "" : ", ", kPhaseNames[phase], total.phase_ms[phase]);
  std::string text = fmt::format("Profiled:    {:.3f} ms (mean of {}): {}\n", total.ms(),
                                 with_commas(profile.steps), phases);
  if (device.is_cuda())
    text +=
        "             It waits for the GPU after each kernel and replays no graph, so small kernels look "
        "slow.\n";
  return text + list_text(profile.ops, {"Op", "Phase"}, total.ms()) +
         list_text(profile.layers, {"Layer", "Type", "Forward", "Backward"}, total.ms()) +
         "Layers that run fused count for the first of them, or for their parent.\n" +
         list_text(profile.kernels, {"Kernel", "First operands"}, total.ms()) +
         (profile.fusions.empty()
              ? ""
              : list_text(profile.fusions, {"Fused", "Phase"}, total.ms(), /*smallest_share=*/0));
}

}  // namespace ramet::cli
