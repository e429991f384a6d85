#pragma once

#include <ramet/core/tensor.h>
#include <ramet/io/atomic.h>

namespace ramet::io {

/// Reads what `numpy.save` wrote, as a contiguous tensor on `cpu`. Integer types that Ramet lacks are widened
/// to int32 or int64. Where nothing needs converting the tensor maps the file, which may then exceed memory;
/// writing to the tensor leaves the file alone.
Tensor read_npy(const std::filesystem::path& path);

/// Writes atomically, in C order. NumPy has no bfloat16, so that is written as float32.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

/// Writes an array that need not fit in memory, piece by piece.
class NpyWriter {
 public:
  NpyWriter(const std::filesystem::path& path, const Dims& shape, DType dtype);

  /// Adds the next elements in C order, converted to the file's type.
  void append(const Tensor& piece);
  /// The file appears only now. All its elements must be there.
  void commit();

 private:
  AtomicFile file_;
  DType dtype_;
  int64_t missing_;
};

}  // namespace ramet::io
