#include <ramet/cli/command.h>
#include <ramet/core/check.h>
#include <ramet/core/threads.h>
#include <ramet/train/devices.h>

namespace ramet::cli {
namespace {

class Devices final : public Command {
 public:
  std::string name() const override { return "devices"; }
  std::string summary() const override { return "List the devices that can compute"; }

  Result run() override {
    Json::Array devices;
    std::string text;
    for (const Device device : train::available_devices()) {
      const bool bfloat16 = has_fast_bfloat16(device);
      devices.emplace_back(Json::Object{{"name", device.str()},
                                        {"description", describe(device)},
                                        {"threads", get_num_threads(device)},
                                        {"fast_bf16", bfloat16}});
      text += fmt::format("{}: {}, threads: {}, bf16 in hardware: {}\n", device, describe(device),
                          get_num_threads(device), bfloat16 ? "yes" : "no");
    }
    if (!train::kCudaBuilt) text += "This build has no CUDA back end.\n";
    return {Json::Object{{"devices", devices}, {"cuda_built", train::kCudaBuilt}}, text};
  }
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<Devices>(); }

}  // namespace ramet::cli
