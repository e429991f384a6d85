#include <ramet/cli/command.h>
#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/threads.h>
#include <ramet/train/devices.h>

namespace ramet::cli {
namespace {

class Devices final : public Command {
 public:
  std::string name() const override { return "devices"; }
  std::string summary() const override { return "List the devices that can compute"; }
  std::string example() const override { return "--json"; }

  Result run() override {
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
      devices.push_back(std::move(entry));
    }
    Json json = Json::Object{{"devices", devices}, {"cuda_built", cuda::is_built()}};
    if (!cuda::is_available()) {
      json.set("cuda_unavailable", cuda::unavailable_reason());
      text += fmt::format("No GPU: {}\n", cuda::unavailable_reason());
    }
    return {json, text};
  }
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<Devices>(); }

}  // namespace ramet::cli
