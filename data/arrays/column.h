#pragma once

#include <ramet/data/arrays.h>

#include <algorithm>
#include <functional>

namespace ramet::io {
class Checksum;
}

namespace ramet::data {

/// How to read a stored array, with nothing left to guess.
struct ColumnFormat {
  DType dtype = kInt64;                 ///< Of a batch. int64 means that the numbers are indices.
  Channels channels = Channels::First;  ///< `First` or `Last`.
  double unit = 1;                      ///< The stored value that is read as 1.
  std::optional<Normalize> normalize = {};
};

/// One array of a dataset, kept as stored: checks its numbers, and converts chosen samples for a batch.
class Column {
 public:
  /// `stored` is [N, ...]. Messages name it `source` and count its samples from `first_sample`.
  Column(const Tensor& stored, std::string source, const ColumnFormat& format, int64_t first_sample = 0);

  const std::string& source() const { return source_; }
  int64_t size() const { return stored_.sizes()[0]; }
  const Dims& sample_shape() const { return sample_shape_; }
  DType dtype() const { return dtype_; }
  /// One more than the largest index; 0 for values.
  int64_t index_count() const { return std::clamp<int64_t>(largest_, -1, INT64_MAX - 1) + 1; }
  /// Whether the numbers are known to be 0 and 1 and nothing else.
  bool is_binary() const { return binary_; }

  /// Runs on the calling thread alone, to leave the other cores to training, unless the batch is huge.
  Tensor gather(std::span<const int64_t> samples) const;
  /// For values that are stored as uint8: what turns `gather_bytes` into `gather`.
  const std::optional<ByteScale>& byte_scale() const { return byte_scale_; }
  Tensor gather_bytes(std::span<const int64_t> samples) const;
  void check_labels(const Limits& limits) const;
  void check_probabilities(const Limits& limits) const;
  void check_ids(const Limits& limits) const;
  void add_to(io::Checksum& checksum) const;
  /// A hash of each sample's numbers, whatever type they are stored in.
  std::vector<uint64_t> hashes(std::span<const int64_t> samples) const;

 private:
  /// Converts one sample.
  using Converter = std::function<void(const void* stored, void* out)>;

  template <class Stored>
  void scan();
  template <class Stored>
  Converter make_converter(const ColumnFormat& format) const;
  Tensor gather(std::span<const int64_t> samples, DType dtype, const Converter& convert) const;
  void check_indices(std::string_view noun, int64_t count, std::optional<int64_t> ignored,
                     std::string_view counted) const;
  void check_samples(std::span<const int64_t> samples) const;
  std::string place(int64_t element) const;

  Tensor stored_;
  std::string source_;
  int64_t first_sample_;
  DType dtype_;
  double unit_;
  Dims sample_shape_;
  int64_t smallest_ = 0;
  int64_t largest_ = -1;
  bool binary_ = false;
  Converter convert_;
  std::optional<ByteScale> byte_scale_;
  Converter arrange_bytes_;
};

}  // namespace ramet::data
