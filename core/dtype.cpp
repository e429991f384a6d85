#include <fmt/ranges.h>
#include <ramet/core/check.h>

#include <algorithm>
#include <array>
#include <ostream>

namespace ramet {
namespace {

constexpr std::array<std::string_view, 8> kNames = {"bool",    "uint8",    "int32",   "int64",
                                                    "float16", "bfloat16", "float32", "float64"};

}  // namespace

std::string_view dtype_name(DType dtype) { return kNames[static_cast<size_t>(dtype)]; }

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end())
    fail<InputError>("\"{}\" is not a dtype; use one of {}", name, fmt::join(kNames, ", "));
  return static_cast<DType>(found - kNames.begin());
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << dtype_name(dtype); }

}  // namespace ramet
