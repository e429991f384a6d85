#pragma once

#include <ramet/data/batch.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ramet::data {

/// One of the tensors of a batch.
struct Field {
  enum class Role : uint8_t {
    Input,
    Target,  ///< It is there in training and validation, and not when a model predicts.
  };

  std::string name;
  DType dtype = kFloat32;
  Dims shape = {};  ///< Of one sample. An open dimension has its largest size here.
  Role role = Role::Input;
  /// The dimensions of `shape` whose size may change from batch to batch, each with a name such as "length".
  std::map<int64_t, std::string> open_dims = {};

  friend bool operator==(const Field&, const Field&) = default;
};

/// What a dataset's batches hold. Shapes are those of one sample.
struct DatasetInfo {
  Dims input_shape = {};
  DType input_dtype = kFloat32;  ///< int64 for ids.
  Dims target_shape = {};
  DType target_dtype = kInt64;  ///< int64 for classes; floating point for values.
  int64_t classes = 0;          ///< One more than the largest label; 0 if the targets are values.
  int64_t vocab_size = 0;       ///< One more than the largest id; 0 if the inputs are not ids.
  bool binary_targets = false;  ///< Whether the targets are known to be 0 and 1 and nothing else.
  /// All tensors of a batch, for a dataset that has others than "inputs" and "targets". The shapes and dtypes
  /// above then need not be set.
  std::vector<Field> fields = {};

  /// `fields` or, if that is empty, "inputs" and "targets".
  std::vector<Field> all_fields() const;
};

struct BatchRequest {
  /// The samples, in this order; there may be none.
  std::span<const int64_t> indices = {};
  /// Set for training and absent for evaluation. A dataset that augments takes the random numbers for sample
  /// `i` from `Generator(derive_key(*random_key, i))`, so they do not depend on how the batch is shared out.
  std::optional<uint64_t> random_key = {};
};

/// What a model can take. Whatever is unset is not checked.
struct Limits {
  std::optional<int64_t> classes = {};       ///< Labels lie in [0, classes),
  std::optional<int64_t> ignore_index = {};  ///< or equal this.
  std::optional<int64_t> vocab_size = {};    ///< Ids lie in [0, vocab_size).
  bool probability_targets = false;          ///< Targets lie in [0, 1].
};

/// Samples by index. Methods are called from several threads at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  virtual DatasetInfo info() const = 0;
  /// Tensors on `cpu`. The same request gives the same batch.
  virtual Batch get_batch(const BatchRequest& request) const = 0;
  /// Changes with the content and not with where it is stored, so that moved data still resumes. It may read
  /// all the data.
  virtual std::string fingerprint() const = 0;
  /// Throws an `InputError` that names the first sample outside `limits`. The default reads every sample.
  virtual void check(const Limits& limits) const;
  /// The `sample_key` of each of these samples, by which a run finds those that it held out after the data
  /// has changed. The default gives none, and such a change is then refused.
  virtual std::vector<uint64_t> sample_keys(std::span<const int64_t> /*indices*/) const { return {}; }
  /// The batch of `get_batch` with its inputs still as bytes, for a dataset that can give exactly that.
  virtual std::optional<ByteBatch> get_byte_batch(const BatchRequest& /*request*/) const { return {}; }
};

using DatasetPtr = std::shared_ptr<const Dataset>;

/// A hash of a sample's content, which must not depend on its place or on the other samples.
uint64_t sample_key(std::span<const std::byte> inputs, std::span<const std::byte> targets);

}  // namespace ramet::data
