#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/visit_dtype.h>
#include <ramet/data/arrays/column.h>
#include <ramet/data/byte_inputs.h>
#include <ramet/data/checks.h>
#include <ramet/data/workers.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/mapped_file.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ramet::data {

namespace {

constexpr int64_t kSamplesAhead = 2;
// One core copies a few GB/s, which a GPU outruns on large images.
constexpr int64_t kBytesPerThread = int64_t{32} << 20;

bool is_image(const Dims& sample_shape) { return sample_shape.size() == 3; }

/// A stored sample as a matrix: channels by positions, or the reverse.
struct SampleLayout {
  int64_t rows = 1;
  int64_t columns = 1;
  bool channels_last = false;
  bool transpose = false;  ///< Whether a batch has the other order.

  int64_t channel_of(int64_t element) const { return channels_last ? element % columns : element / columns; }
};

SampleLayout layout_of(const Dims& sample_shape, bool channels_last) {
  const int64_t channels = sample_shape.empty() ? 1 : sample_shape[0];
  const int64_t positions = sample_shape.product() / channels;
  return {.rows = channels_last ? positions : channels,
          .columns = channels_last ? channels : positions,
          .channels_last = channels_last,
          .transpose = channels_last != is_image(sample_shape) && channels > 1 && positions > 1};
}

/// Makes a function that puts `map(value, its index)` for each value of a sample where a batch wants it.
template <class Stored, class Out, class Map>
auto converter(SampleLayout layout, Map map) {
  return [layout, map = std::move(map)](const void* stored, void* destination) {
    const auto* __restrict in = static_cast<const Stored*>(stored);
    auto* __restrict out = static_cast<Out*>(destination);
    const int64_t rows = layout.rows;
    const int64_t columns = layout.columns;
    if (!layout.transpose) {
      for (int64_t i = 0; i < rows * columns; ++i) out[i] = static_cast<Out>(map(in[i], i));
      return;
    }
    for (int64_t row = 0, i = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column, ++i) {
        out[column * rows + row] = static_cast<Out>(map(in[i], i));
      }
    }
  };
}

/// Scaling and normalising in one. The coefficients are repeated for each element, so the loop vectorises.
template <class Real>
class Rescale {
 public:
  Rescale(const ColumnFormat& format, const SampleLayout& layout) {
    const Normalize normalize = format.normalize.value_or(Normalize());
    for (int64_t i = 0; i < layout.rows * layout.columns; ++i) {
      const size_t channel = layout.channel_of(i);
      offsets_.push_back(normalize.mean[channel % normalize.mean.size()] * format.unit);
      scales_.push_back(1 / (normalize.std[channel % normalize.std.size()] * format.unit));
    }
  }

  template <class Stored>
  Real operator()(Stored value, int64_t i) const {
    return (static_cast<Real>(value) - offsets_[i]) * scales_[i];
  }

 private:
  std::vector<Real> offsets_;
  std::vector<Real> scales_;
};

/// Shuffled samples lie far apart, and a short one ends before the processor has begun to read ahead.
void prefetch(const char* sample, int64_t bytes) {
  constexpr int64_t kCacheLine = 64;
  constexpr int64_t kMostBytes = 1024;
  for (int64_t offset = 0; offset < std::min(bytes, kMostBytes); offset += kCacheLine)
    __builtin_prefetch(sample + offset);
}

/// The index of the first element that `accept` refuses, or `count`.
template <class T, class Accept>
int64_t find_refused(const T* values, int64_t count, const Accept& accept) {
  constexpr int64_t kBlock = 4096;
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t end = std::min(count, start + kBlock);
    // A loop with no early exit vectorises.
    int refused = 0;
    for (int64_t i = start; i < end; ++i) refused += accept(values[i]) ? 0 : 1;
    if (refused > 0) return std::find_if_not(values + start, values + end, accept) - values;
  }
  return count;
}

/// Hashes numbers as the model gets them, so that an array which is saved again in another type or scale
/// keeps its hashes: as the bytes of an 8-bit image if they can be that, and else as float32.
class ValueHash {
 public:
  explicit ValueHash(double unit) : unit_(unit) {}

  template <class Stored>
  uint64_t operator()(std::span<const Stored> values) {
    if (std::is_same_v<Stored, uint8_t> && unit_ == UINT8_MAX) return io::hash(std::as_bytes(values));
    floats_.resize(values.size());
    std::ranges::transform(values, floats_.begin(), [&](Stored value) {
      return static_cast<float>(static_cast<double>(static_cast<ComputeType<Stored>>(value)) / unit_);
    });
    if (!std::ranges::all_of(floats_, is_pixel)) return io::hash(std::as_bytes(std::span(floats_)));
    bytes_.resize(values.size());
    std::ranges::transform(floats_, bytes_.begin(), to_byte);
    return io::hash(std::as_bytes(std::span(bytes_)));
  }

 private:
  static uint8_t to_byte(float x) {
    return static_cast<uint8_t>((static_cast<int>(x * (2 * UINT8_MAX)) + 1) / 2);
  }
  static bool is_pixel(float x) {
    constexpr float kRounding = 1e-4F;
    return x >= 0 && x <= 1 && std::abs(x * UINT8_MAX - static_cast<float>(to_byte(x))) <= kRounding;
  }

  double unit_;
  std::vector<uint8_t> bytes_;
  std::vector<float> floats_;
};

}  // namespace

Column::Column(const Tensor& stored, std::string source, const ColumnFormat& format, int64_t first_sample)
    : stored_(stored.detach().cpu().contiguous()),
      source_(std::move(source)),
      first_sample_(first_sample),
      dtype_(format.dtype),
      unit_(format.unit),
      sample_shape_(stored.sizes().slice(1)) {
  if (stored_.numel() == 0) {
    fail<InputError>("{}: the array is empty; its shape is {}", source_, stored_.sizes());
  }
  if (format.channels == Channels::Last) {
    std::rotate(sample_shape_.begin(), sample_shape_.end() - 1, sample_shape_.end());
  }
  visit_dtype(stored_.dtype(), [&]<class Stored>() {
    scan<Stored>();
    convert_ = make_converter<Stored>(format);
  });
  if (stored_.dtype() == kUInt8 && is_floating_point(dtype_) && !sample_shape_.empty()) {
    byte_scale_ = data::byte_scale(format.normalize.value_or(Normalize()), format.unit, dtype_);
    arrange_bytes_ = converter<uint8_t, uint8_t>(layout_of(sample_shape_, format.channels == Channels::Last),
                                                 [](uint8_t value, int64_t /*index*/) { return value; });
  }
}

template <class Stored>
void Column::scan() {
  const Stored* const values = stored_.data_ptr<Stored>();
  const int64_t count = stored_.numel();
  if constexpr (!std::is_integral_v<Stored>) {
    using Real = ComputeType<Stored>;
    const auto require = [&](std::string_view demand, const auto& accept) {
      const int64_t bad = find_refused(values, count, accept);
      if (bad < count) fail<InputError>("{} is {}, {}", place(bad), static_cast<Real>(values[bad]), demand);
    };
    require("which is not a finite number", [](Real x) { return std::isfinite(x); });
    if (dtype_ == kInt64) {
      require("but labels and ids are whole numbers",
              [](Real x) { return std::abs(x) <= 0x1p53 && x == std::trunc(x); });
    } else if (std::is_same_v<Stored, double> && dtype_ == kFloat32) {
      require("too large for float32",
              [](Real x) { return std::abs(x) <= std::numeric_limits<float>::max(); });
    }
  }
  if (dtype_ == kInt64) {
    const auto [smallest, largest] = std::minmax_element(values, values + count);
    smallest_ = static_cast<int64_t>(*smallest);
    largest_ = static_cast<int64_t>(*largest);
    binary_ = smallest_ >= 0 && largest_ <= 1;
  } else if (unit_ == 1) {
    binary_ = find_refused(values, count, [](ComputeType<Stored> x) { return x == 0 || x == 1; }) == count;
  }
}

template <class Stored>
Column::Converter Column::make_converter(const ColumnFormat& format) const {
  const SampleLayout layout = layout_of(sample_shape_, format.channels == Channels::Last);
  const auto unchanged = [](Stored value, int64_t /*index*/) { return value; };
  const auto values = [&]<class Out>() -> Converter {
    if (!format.normalize && format.unit == 1) {
      if (!std::is_same_v<Stored, Out> || layout.transpose) return converter<Stored, Out>(layout, unchanged);
      return [bytes = layout.rows * layout.columns * sizeof(Out)](const void* stored, void* out) {
        std::memcpy(out, stored, bytes);
      };
    }
    // Subtracting the mean first keeps digits that narrowing to float32 would lose.
    constexpr bool kWide = std::is_same_v<Stored, int32_t> || sizeof(Stored) == sizeof(double);
    return converter<Stored, Out>(layout, Rescale<std::conditional_t<kWide, double, Out>>(format, layout));
  };
  if (dtype_ == kInt64) return converter<Stored, int64_t>(layout, unchanged);
  return dtype_ == kFloat32 ? values.template operator()<float>() : values.template operator()<double>();
}

Tensor Column::gather(std::span<const int64_t> samples) const { return gather(samples, dtype_, convert_); }

Tensor Column::gather_bytes(std::span<const int64_t> samples) const {
  return gather(samples, kUInt8, arrange_bytes_);
}

Tensor Column::gather(std::span<const int64_t> samples, DType dtype, const Converter& convert) const {
  Dims sizes = sample_shape_;
  sizes.insert(0, std::ssize(samples));
  Tensor batch = empty(sizes, {dtype, kCPU},
                       is_image(sample_shape_) ? MemoryFormat::ChannelsLast : MemoryFormat::Contiguous);
  const int64_t stored_bytes = sample_shape_.product() * element_size(stored_.dtype());
  const int64_t out_bytes = sample_shape_.product() * element_size(dtype);
  const auto* const in = static_cast<const char*>(stored_.data_ptr());
  auto* const out = static_cast<char*>(batch.data_ptr());
  check_samples(samples);
  const int64_t count = std::ssize(samples);
  const auto load = [&](int64_t i) {
    if (i + kSamplesAhead < count) prefetch(in + samples[i + kSamplesAhead] * stored_bytes, stored_bytes);
    convert(in + samples[i] * stored_bytes, out + i * out_bytes);
  };
  io::read_unchanged(in, [&] {
    if (const int64_t threads = batch.numel() * element_size(dtype_) / kBytesPerThread; threads > 1) {
      Workers(static_cast<int>(std::min<int64_t>(threads, get_num_threads()))).for_each(count, load);
    } else {
      for (int64_t i = 0; i < count; ++i) load(i);
    }
  });
  return batch;
}

void Column::check_labels(const Limits& limits) const {
  if (limits.classes) check_indices("label", *limits.classes, limits.ignore_index, "classes");
  check_probabilities(limits);
}

void Column::check_probabilities(const Limits& limits) const {
  if (!limits.probability_targets) return;
  visit_dtype(stored_.dtype(), [&]<class Stored>() {
    const Stored* const values = stored_.data_ptr<Stored>();
    const auto read = [&](Stored value) {
      return static_cast<double>(static_cast<ComputeType<Stored>>(value)) / unit_;
    };
    const int64_t bad =
        find_refused(values, stored_.numel(), [&](Stored value) { return is_probability(read(value)); });
    if (bad == stored_.numel()) return;
    fail<InputError>(
        "{} has the target {:.7g}, but the loss takes probabilities, whose valid range is 0 to 1", place(bad),
        read(values[bad]));
  });
}

void Column::check_ids(const Limits& limits) const {
  if (limits.vocab_size) check_indices("id", *limits.vocab_size, std::nullopt, "embeddings");
}

void Column::check_indices(std::string_view noun, int64_t count, std::optional<int64_t> ignored,
                           std::string_view counted) const {
  if (dtype_ != kInt64 || (smallest_ >= 0 && largest_ < count)) return;
  visit_dtype(stored_.dtype(), [&]<class Stored>() {
    const Stored* const values = stored_.data_ptr<Stored>();
    const int64_t bad = find_refused(values, stored_.numel(), [&](Stored value) {
      const auto index = static_cast<int64_t>(value);
      return (index >= 0 && index < count) || index == ignored;
    });
    if (bad == stored_.numel()) return;
    fail<InputError>("{} has {} {}, but with {} {} the valid range is 0 to {}", place(bad), noun,
                     static_cast<int64_t>(values[bad]), count, counted, count - 1);
  });
}

void Column::add_to(io::Checksum& checksum) const {
  checksum.update(fmt::format("{} {}", stored_.dtype(), stored_.sizes()));
  checksum.update({static_cast<const char*>(stored_.data_ptr()), static_cast<size_t>(stored_.nbytes())});
}

std::vector<uint64_t> Column::hashes(std::span<const int64_t> samples) const {
  check_samples(samples);
  const auto width = static_cast<size_t>(sample_shape_.product());
  std::vector<uint64_t> result(samples.size());
  visit_dtype(stored_.dtype(), [&]<class Stored>() {
    const Stored* const values = stored_.data_ptr<Stored>();
    ValueHash hash(unit_);
    std::ranges::transform(samples, result.begin(),
                           [&](int64_t sample) { return hash(std::span(values + sample * width, width)); });
  });
  return result;
}

void Column::check_samples(std::span<const int64_t> samples) const {
  for (const int64_t sample : samples) {
    RAMET_CHECK(sample >= 0 && sample < size(), "{}: there is no sample {}; the valid range is 0 to {}",
                source_, sample, size() - 1);
  }
}

std::string Column::place(int64_t element) const {
  const int64_t per_sample = sample_shape_.product();
  std::string sample = fmt::format("{}: sample {}", source_, first_sample_ + element / per_sample);
  if (per_sample == 1) return sample;
  Dims position = stored_.sizes().slice(1);
  for (size_t dim = position.size(); dim-- > 0;) {
    const int64_t size = position[dim];
    position[dim] = element % size;
    element /= size;
  }
  return fmt::format("{} at {}", sample, position);
}

}  // namespace ramet::data
