#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>

namespace ramet {
namespace {

using detail::NestedList;

/// The sizes that the first entry of each level claims.
Dims claimed_sizes(const NestedList& values) {
  Dims sizes;
  for (const NestedList* list = &values; !list->number; list = list->items.data()) {
    RAMET_CHECK(sizes.size() < Dims::kCapacity, "tensor: the lists are nested more than {} deep",
                Dims::kCapacity);
    sizes.push_back(std::ssize(list->items));
    if (list->items.empty()) break;
  }
  return sizes;
}

std::string entry_text(std::optional<int64_t> length) {
  return length ? fmt::format("a list of {}", *length) : "a number";
}

void collect_numbers(const NestedList& entry, const Dims& sizes, Dims& place, std::vector<Scalar>& numbers) {
  using Length = std::optional<int64_t>;
  const Length expected = place.size() < sizes.size() ? Length(sizes[place.size()]) : std::nullopt;
  const Length found = entry.number ? std::nullopt : Length(std::ssize(entry.items));
  RAMET_CHECK(found == expected, "tensor: the lists are ragged: entry {} is {}, but entry {} is {}", place,
              entry_text(found), Dims::filled(place.size(), 0), entry_text(expected));
  if (entry.number) return numbers.push_back(*entry.number);
  place.push_back(0);
  for (const NestedList& item : entry.items) {
    collect_numbers(item, sizes, place, numbers);
    ++place.back();
  }
  place.erase(place.size() - 1);
}

template <class Wide>
Tensor tensor_of_numbers(const std::vector<Scalar>& numbers, const Dims& sizes, DType dtype,
                         const TensorOptions& options) {
  std::vector<Wide> wide;
  wide.reserve(numbers.size());
  for (const Scalar number : numbers) wide.push_back(number.to<Wide>());
  return detail::tensor_from(from_blob(wide.data(), sizes, dtype_of<Wide>()),
                             options.has_dtype() ? options.dtype() : dtype, options);
}

}  // namespace

Tensor tensor(const NestedList& values, const TensorOptions& options) {
  const Dims sizes = claimed_sizes(values);
  Dims place;
  std::vector<Scalar> numbers;
  collect_numbers(values, sizes, place, numbers);
  DType kind = numbers.empty() ? kFloat64 : kBool;
  for (const Scalar number : numbers) kind = promote_types(kind, number.dtype());
  return kind == kFloat64 ? tensor_of_numbers<double>(numbers, sizes, kFloat32, options)
                          : tensor_of_numbers<int64_t>(numbers, sizes, kind, options);
}

}  // namespace ramet
