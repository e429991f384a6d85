#include <fmt/ranges.h>
#include <ramet/cli/command.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/kernels/library_report.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/core/threads.h>
#include <ramet/train/experiment/devices.h>
#include <ramet/train/measure/device_check/device_check.h>

#include <chrono>
#include <cmath>

namespace ramet::cli {
namespace {

/// Adds the libraries and the fast paths to a device's entry, and returns them as indented lines.
std::string describe_libraries(Device device, Json& entry) {
  const kernels::LibraryReport report = kernels::library_report(device);
  Json versions = Json::Object();
  std::vector<std::string> named;
  for (const auto& [name, version] : report.libraries) {
    versions.set(name, version.empty() ? Json() : Json(version));
    named.push_back(version.empty() ? "no " + name : fmt::format("{} {}", name, version));
  }
  std::string text = fmt::format("  {}\n", fmt::join(named, ", "));
  Json paths = Json::Object();
  for (const auto& [name, available, detail] : report.fast_paths) {
    paths.set(name, Json::Object{{"available", available}, {"detail", detail}});
    text += fmt::format("  {}: {}{}{}\n", name, available ? "yes" : "no", detail.empty() ? "" : ", ", detail);
  }
  entry.set("libraries", versions);
  entry.set("fast_paths", paths);
  return text;
}

Result list_devices() {
  Json::Array devices;
  std::string text;
  for (const Device device : train::available_devices()) {
    const bool bfloat16 = has_fast_bfloat16(device);
    Json entry =
        Json::Object{{"name", device.str()}, {"description", describe(device)}, {"fast_bf16", bfloat16}};
    text += fmt::format("{}: {}, ", device, describe(device));
    if (device.is_cpu()) {
      entry.set("threads", get_num_threads(device));
      text += fmt::format("threads: {}, ", get_num_threads(device));
    }
    text += fmt::format("bf16 in hardware: {}\n", bfloat16 ? "yes" : "no");
    text += describe_libraries(device, entry);
    devices.push_back(std::move(entry));
  }
  Json json = Json::Object{{"devices", devices}, {"cuda_built", cuda::is_built()}};
  if (!cuda::is_available()) {
    json.set("cuda_unavailable", cuda::unavailable_reason());
    text += fmt::format("No GPU: {}\n", cuda::unavailable_reason());
  }
  return {json, text};
}

/// The widths are fixed, since rows are printed as they come: after a hang, the last one shows where it was.
constexpr std::string_view kRow = "{:<26} {:<5} {:<19} {:<9} {:>8} {:>8} {:>9} {:<9} {}\n";

std::string row_text(const train::Finding& row) {
  const auto brief = [](double number) { return number == 0 ? "0" : fmt::format("{:.1e}", number); };
  return fmt::format(kRow, row.check, row.precision, row.size, row.device, brief(row.error),
                     brief(row.tolerance), fmt::format("{:.{}f}", row.speed, row.speed < 100 ? 2 : 0),
                     row.unit,
                     row.passed()          ? "ok"
                     : row.problem.empty() ? "FAILED"
                                           : "FAILED: " + row.problem);
}

Json row_json(const train::Finding& row) {
  Json json = Json::Object{{"check", row.check},
                           {"precision", row.precision},
                           {"size", row.size},
                           {"device", row.device},
                           {"error", std::isfinite(row.error) ? Json(row.error) : Json()},
                           {"tolerance", row.tolerance},
                           {"speed", row.speed},
                           {"unit", row.unit},
                           {"passed", row.passed()}};
  if (!row.problem.empty()) json.set("problem", row.problem);
  return json;
}

class Devices final : public Command {
 public:
  std::string name() const override { return "devices"; }
  std::string summary() const override { return "List the devices that can compute, or check them"; }
  std::string example() const override { return "--check"; }
  Arguments arguments() override {
    return {{"--check", &check_,
             "Compare each GPU with the CPU, or else the CPU with float64; status 1 if anything fails"}};
  }

  Result run() override { return check_ ? check(list_devices()) : list_devices(); }

 private:
  void show(const std::string& text) const {
    if (as_json) return;
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  }

  Result check(Result result) const {
    const auto start = std::chrono::steady_clock::now();
    show(fmt::format("ramet {}\n{}", RAMET_VERSION, result.text));
    const WarningCollector warnings;
    const train::DeviceCheck check = train::DeviceCheck::of_this_machine();
    show(fmt::format("\nErrors are relative to the CPU in {}. Ops run forward and backward.\n",
                     check.reference_precision()));
    const bool small = check.size == train::CheckSize::Small;
    if (small)
      show("The sizes are small, since a first product failed or was far too slow for a real GPU.\n");
    show(fmt::format(kRow, "check", "", "size", "device", "error", "limit", "speed", "", "result"));
    Json::Array rows;
    int failures = 0;
    check.run([&](const train::Finding& row) {
      show(row_text(row));
      rows.push_back(row_json(row));
      failures += row.passed() ? 0 : 1;
    });
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

    result.text = "\n";
    for (const std::string& warning : warnings.messages())
      result.text += fmt::format("warning: {}\n", warning);
    result.text += failures == 0
                       ? fmt::format("All {} checks passed in {}.\n", rows.size(), duration_text(seconds))
                       : fmt::format("{} of {} checks FAILED.\n", failures, rows.size());
    result.json.set("checks", rows);
    result.json.set("small_sizes", small);
    result.json.set("warnings", Json::array_of(warnings.messages()));
    result.json.set("passed", failures == 0);
    result.status = failures == 0 ? 0 : 1;
    return result;
  }

  bool check_ = false;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<Devices>(); }

}  // namespace ramet::cli
