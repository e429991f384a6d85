#include <fmt/ranges.h>
#include <ramet/core/check.h>

#include <algorithm>
#include <ostream>
#include <ranges>

namespace ramet {
namespace {

using NamedDType = std::pair<DType, std::string_view>;
constexpr NamedDType kNames[] = {{kBool, "bool"},       {kUInt8, "uint8"},     {kInt32, "int32"},
                                 {kInt64, "int64"},     {kFloat16, "float16"}, {kBFloat16, "bfloat16"},
                                 {kFloat32, "float32"}, {kFloat64, "float64"}};

}  // namespace

std::string_view dtype_name(DType dtype) {
  return std::ranges::find(kNames, dtype, &NamedDType::first)->second;
}

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name, &NamedDType::second);
  if (found == std::end(kNames))
    fail<InputError>("\"{}\" is not a dtype; use one of {}", name,
                     fmt::join(kNames | std::views::values, ", "));
  return found->first;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << dtype_name(dtype); }

}  // namespace ramet
