#include <cxxabi.h>
#include <ramet/core/check.h>

#include <cstdlib>
#include <memory>

namespace ramet {

fmt::appender TextFormatter::format(Device device, fmt::format_context& context) const {
  return formatter::format(device.str(), context);
}

fmt::appender TextFormatter::format(const Dims& dims, fmt::format_context& context) const {
  return formatter::format(dims.str(), context);
}

fmt::appender TextFormatter::format(DType dtype, fmt::format_context& context) const {
  return formatter::format(dtype_name(dtype), context);
}

std::string class_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : type.name();
}

}  // namespace ramet
