#pragma once

// How a staged product is cut into blocks.

#include <ramet/core/cpu/conv/staged_product.h>
#include <ramet/core/cpu/runtime/parallel.h>

namespace ramet::cpu {

/// Cuts a size into nearly equal parts at multiples of a granule, none of them shorter than that.
class Partition {
 public:
  Partition(int64_t size, int64_t part_size, int64_t granule)
      : size_(size),
        granule_(granule),
        granules_(std::max<int64_t>(size / granule, 1)),
        parts_(ceil_div(granules_, ceil_div(part_size, granule))) {}

  int64_t parts() const { return parts_; }
  int64_t longest() const { return (*this)[parts_ - 1].size; }
  Span operator[](int64_t part) const {
    return {start(part), (part + 1 == parts_ ? size_ : start(part + 1)) - start(part)};
  }

  bool can_refine() const { return parts_ < granules_; }
  void refine() { ++parts_; }

 private:
  int64_t start(int64_t part) const { return granules_ * part / parts_ * granule_; }

  int64_t size_;
  int64_t granule_;
  int64_t granules_;
  int64_t parts_;
};

/// A job sums one share of the depth for one block of the result.
struct StagedJob {
  int64_t share;
  int64_t row;
  int64_t column;
};

struct StagedPlan {
  Partition rows;
  Partition depth;
  Partition columns;
  /// Of the parts of `depth`.
  Partition shares;
  /// A factor that is kept is made once, ahead of the jobs. Otherwise each job makes the blocks that it
  /// needs.
  bool keeps_left;
  bool keeps_right;
  int threads;

  int64_t jobs() const { return rows.parts() * columns.parts() * shares.parts(); }
  StagedJob job(int64_t index) const {
    return {index / columns.parts() / rows.parts(), index / columns.parts() % rows.parts(),
            index % columns.parts()};
  }
};

/// For a micro-kernel of `block_rows` by `block_columns`. `depth` and `shares` depend on the sizes alone.
StagedPlan plan_staged_product(const StagedProduct& product, int64_t block_rows, int64_t block_columns,
                               int max_threads);

}  // namespace ramet::cpu
