#include <fmt/ranges.h>
#include <ramet/core/dims.h>
#include <ramet/core/error.h>

#include <algorithm>
#include <ostream>

namespace ramet {

Dims Dims::filled(size_t count, int64_t value) {
  Dims dims;
  while (dims.size() < count) dims.push_back(value);
  return dims;
}

void Dims::insert(size_t position, int64_t value) {
  push_back(value);
  std::rotate(begin() + position, end() - 1, end());
}

void Dims::erase(size_t position) {
  std::copy(begin() + position + 1, end(), begin() + position);
  --size_;
}

Dims Dims::slice(size_t first, size_t last) const {
  Dims part;
  for (size_t i = first; i < std::min(last, size_); ++i) part.push_back(values_[i]);
  return part;
}

int64_t Dims::product() const {
  if (std::find(begin(), end(), 0) != end()) return 0;
  int64_t result = 1;
  for (const int64_t value : *this) {
    if (__builtin_mul_overflow(result, value, &result)) {
      throw Error(fmt::format("the sizes {} hold more than 2^63 elements", str()));
    }
  }
  return result;
}

std::string Dims::str() const { return fmt::format("[{}]", fmt::join(begin(), end(), ", ")); }

void Dims::throw_too_many() { throw Error(fmt::format("a tensor has at most {} dimensions", kCapacity)); }

std::ostream& operator<<(std::ostream& out, const Dims& dims) { return out << dims.str(); }

}  // namespace ramet
