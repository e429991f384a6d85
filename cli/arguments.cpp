#include <ramet/cli/arguments.h>
#include <ramet/core/check.h>
#include <ramet/core/threads.h>
#include <ramet/train/experiment/devices.h>

namespace ramet::cli {
namespace {

constexpr int64_t kMostThreads = 1024;

}  // namespace

Arguments Overrides::after(Arguments own) {
  own.push_back(
      {"--set", &assignments_, "Change a config key, as in optimizer.lr=1e-3; may repeat", "KEY=VALUE"});
  own.push_back(
      {"--devices", &devices_, "Where to compute: auto, cpu, cuda:0, cuda:0-7, cpu:0,cpu:1", "LIST"});
  own.push_back({"--threads", &threads_, "CPU threads; by default one for each available core", "N"});
  return own;
}

std::vector<std::string> Overrides::apply() const {
  if (threads_) {
    if (*threads_ < 1 || *threads_ > kMostThreads) {
      fail<InputError>("--threads: expected 1 to {}, found {}", kMostThreads, *threads_);
    }
    set_num_threads(static_cast<int>(*threads_));
  }
  std::vector<std::string> assignments = assignments_;
  if (devices_) {
    try {
      train::select_devices(*devices_);
    } catch (const InputError& error) {
      fail<InputError>("--devices: {}", error.what());
    }
    assignments.push_back("train.devices=" + Json(*devices_).dump());
  }
  return assignments;
}

void assign_columns(std::string_view key, const std::vector<std::string>& columns,
                    std::vector<std::string>& assignments) {
  if (columns.empty()) return;
  const Json value = columns.size() == 1 ? Json(columns.front()) : Json::array_of(columns);
  assignments.push_back(fmt::format("data.{}={}", key, value.dump()));
}

Argument text_argument(std::vector<std::string>& columns) {
  return {"--text", &columns, "The column with the texts; twice for a pair", "COLUMN"};
}

Argument config_argument(std::string& path) { return {"CONFIG", &path, "A JSON config file"}; }

}  // namespace ramet::cli
