#include <ramet/core/guards.h>

namespace ramet {
namespace {

constinit thread_local bool grad_enabled = true;
constinit thread_local bool autocast_enabled = false;
constinit thread_local Device factory_device = kCPU;

}  // namespace

bool is_grad_enabled() { return grad_enabled; }
bool is_autocast_enabled() { return autocast_enabled; }
Device default_device() { return factory_device; }

GradModeGuard::GradModeGuard(bool enabled) : ScopedValue(grad_enabled, enabled) {}
AutocastGuard::AutocastGuard(bool enabled) : ScopedValue(autocast_enabled, enabled) {}
DeviceGuard::DeviceGuard(Device device) : ScopedValue(factory_device, device) {}

}  // namespace ramet
