#include <ramet/core/check.h>
#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/kernels/philox.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/random.h>
#include <ramet/data/arrays/array_dataset.h>
#include <ramet/data/checks.h>
#include <ramet/data/synthetic.h>

#include <numbers>

namespace ramet::data {

namespace {

constexpr int64_t kMostElements = int64_t{1} << 40;

/// The sizes of the whole array.
Dims with_samples(const Dims& shape, const SyntheticOptions& options) {
  Dims sizes = shape;
  sizes.insert(0, options.samples);
  int64_t elements = 1;
  for (const int64_t size : sizes) {
    if (size < 1 || size > kMostElements / elements) {
      fail<InputError>("synthetic data: cannot make {} samples of shape {}", options.samples, shape);
    }
    elements *= size;
  }
  return sizes;
}

/// Uniform, with mean 0 and variance 1. A GPU's batches make a gigabyte, so all threads draw.
Tensor random_values(const Dims& sizes, uint64_t seed) {
  constexpr int64_t kWords = 4;
  constexpr int64_t kBlockCost = 32;
  const uint64_t key = derive_key(seed, "values");
  Tensor result = empty(sizes, {kFloat32, kCPU});
  auto* const values = result.data_ptr<float>();
  const int64_t count = result.numel();
  cpu::parallel_for_each(kCPU, cpu::ceil_div(count, kWords), kBlockCost, [&](int64_t block) {
    const PhiloxBlock drawn = philox(key, block);
    for (int64_t word = 0; word < kWords && block * kWords + word < count; ++word)
      values[block * kWords + word] =
          static_cast<float>((drawn.words[word] * 0x1p-31 - 1) * std::numbers::sqrt3);
  });
  return result;
}

Tensor random_indices(const Dims& sizes, std::string_view name, int64_t count, uint64_t seed) {
  if (count < 1) fail<InputError>("synthetic data: {} must be at least 1, not {}", name, count);
  Generator generator(derive_key(seed, name));
  Tensor result = empty(sizes, {kInt64, kCPU});
  std::generate_n(result.data_ptr<int64_t>(), result.numel(), [&] { return generator.below(count); });
  return result;
}

}  // namespace

DatasetPtr synthetic_classes(const Dims& shape, int64_t classes, const SyntheticOptions& options) {
  const DType dtype = checked_value_dtype(options.dtype);
  Dims sizes = with_samples(shape, options);
  const Tensor labels = random_indices(options.samples, "classes", classes, options.seed);

  // Images are stored in the order that batches have, so that loading one is a plain copy.
  const Channels channels = shape.size() == 3 ? Channels::Last : Channels::First;
  if (channels == Channels::Last) std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end());
  const Tensor inputs = random_values(sizes, options.seed);
  return std::make_shared<ArrayDataset>(
      Column(inputs, "synthetic data", {.dtype = dtype, .channels = channels}),
      Column(labels, "synthetic data", {}), Limits{.classes = classes});
}

DatasetPtr synthetic_tokens(int64_t vocab_size, int64_t context, const SyntheticOptions& options) {
  Dims sizes = with_samples(context, options);
  ++sizes.back();
  const Tensor ids = random_indices(sizes, "vocab_size", vocab_size, options.seed);
  return std::make_shared<ArrayDataset>(Column(ids.narrow(1, 0, context), "synthetic data", {}),
                                        Column(ids.narrow(1, 1, context), "synthetic data", {}),
                                        Limits{.classes = vocab_size, .vocab_size = vocab_size});
}

}  // namespace ramet::data
