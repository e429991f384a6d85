// Times the clone of a model with 100 million parameters beside a plain copy of its bytes into new memory,
// both on one thread. It needs 1.2 GB.

#include <fmt/format.h>
#include <ramet/ramet.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>

using namespace ramet;

namespace {

constexpr int kLayers = 100;
constexpr int64_t kWidth = 1000;
constexpr int kRounds = 5;
constexpr size_t kHugePage = size_t{2} << 20;

/// Milliseconds, without the release of the copy.
template <class Copy>
double time_of(const Copy& make_copy) {
  const auto start = std::chrono::steady_clock::now();
  const auto copy = make_copy();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

std::shared_ptr<void> plain_copy(const Tensor& source, bool huge_pages) {
  const size_t bytes = (source.nbytes() + kHugePage - 1) / kHugePage * kHugePage;
  std::shared_ptr<void> block(std::aligned_alloc(kHugePage, bytes), std::free);
  if (!block) throw std::bad_alloc();
  if (huge_pages) madvise(block.get(), bytes, MADV_HUGEPAGE);
  std::memcpy(block.get(), source.data_ptr(), source.nbytes());
  return block;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

int main() {
  set_num_threads(1);
  const nn::Linear layer(kWidth, kWidth, {.bias = false});
  nn::Sequential model;
  for (int i = 0; i < kLayers; ++i) model.push_back(layer.clone());
  const Tensor same_bytes = ones({kLayers, kWidth, kWidth});

  const Device target("cpu:1");
  std::vector<double> clones;
  std::vector<double> copies;
  std::vector<double> huge_copies;
  for (int round = 0; round < kRounds; ++round) {
    clones.push_back(time_of([&] { return model.clone(target); }));
    empty_cache(target);  // So that the next clone, too, has to ask the system.
    copies.push_back(time_of([&] { return plain_copy(same_bytes, false); }));
    huge_copies.push_back(time_of([&] { return plain_copy(same_bytes, true); }));
  }
  fmt::print(
      "clone {:.0f} ms; plain copy {:.0f} ms, with huge pages {:.0f} ms; clone over the faster copy {:.2f}\n",
      median(clones), median(copies), median(huge_copies),
      median(clones) / std::min(median(copies), median(huge_copies)));
}
