#pragma once

// A kernel cannot throw, and a step must not wait for it. So the first bad index on a GPU is written to a
// record there, kernels skip such indices, and the error is thrown when the host next waits.

#include <ramet/core/cuda/runtime/queue.h>
#include <ramet/core/kernels/indexing.h>

namespace ramet::cuda {

struct IndexError {
  static constexpr int kClaimed = 1;  // By the thread that is filling it in.
  static constexpr int kWritten = 2;

  int raised;
  kernels::IndexRange range;
  int64_t value;
  int64_t position;
};

/// The GPU's record, in its memory.
IndexError* index_error_record(Queue& queue);

/// A queue's means of reading the record.
class IndexErrorReader {
 public:
  explicit IndexErrorReader(Queue& queue);

  /// Submits a copy of the record to the host.
  void fetch();
  /// Once that copy has run: throws the error, if there is one, and clears the record.
  void throw_if_any();

 private:
  Queue& queue_;
  IndexError* on_host_ = nullptr;
};

}  // namespace ramet::cuda
