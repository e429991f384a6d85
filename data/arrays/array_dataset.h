#pragma once

#include <ramet/data/arrays/column.h>

namespace ramet::data {

/// A dataset of two columns.
class ArrayDataset final : public Dataset {
 public:
  /// `known` gives the counts of classes and ids where the samples need not show them all.
  ArrayDataset(Column inputs, Column targets, const Limits& known = {});

  int64_t size() const override { return inputs_.size(); }
  DatasetInfo info() const override;
  Batch get_batch(const BatchRequest& request) const override;
  std::optional<ByteBatch> get_byte_batch(const BatchRequest& request) const override;
  std::string fingerprint() const override;
  void check(const Limits& limits) const override;
  std::vector<uint64_t> sample_keys(std::span<const int64_t> indices) const override;

 private:
  Column inputs_;
  Column targets_;
  Limits known_;
};

}  // namespace ramet::data
