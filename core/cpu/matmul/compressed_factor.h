#pragma once

#include <ramet/core/compressed.h>
#include <ramet/core/cpu/matmul/matmul.h>

namespace ramet::cpu {

/// A compressed right factor, which is widened a few lines at a time while they stay in the first cache. Its
/// lines are the rows of its `CompressedMatrix`.
class CompressedFactor {
 public:
  explicit CompressedFactor(const Tensor& factor);

  bool is_row_major() const { return is_row_major_; }

  /// The bytes that hold these rows and columns.
  Patch patch(Range rows, Range columns) const;

  /// The values of room that a run of `length` takes in `widen`, which works in whole blocks.
  static constexpr int64_t room_for(int64_t length) { return length + 2 * kernels::kBlockValues; }
  /// Widens `run` of each of `lines` into `room`, as float32 or bfloat16, and tells where the values are.
  Patch widen(void* room, DType dtype, Range lines, Range run) const;

 private:
  /// From the start of a line to that of the block that holds the value at `index`.
  int64_t offset_of(int64_t index) const;

  Compression format_;
  const uint8_t* data_;
  int64_t line_bytes_;
  bool is_row_major_;
};

}  // namespace ramet::cpu
