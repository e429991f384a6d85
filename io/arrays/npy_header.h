#pragma once

#include <ramet/io/files/input_file.h>

#include <string>
#include <vector>

namespace ramet::io {

struct NpyHeader {
  std::string descr = {};  ///< NumPy's name of the element type, such as "<f4".
  bool fortran_order = false;
  std::vector<uint64_t> shape = {};
};

/// Parses the Python literal `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`, or rejects
/// `file`.
NpyHeader parse_npy_header(const InputFile& file, std::string_view text);

}  // namespace ramet::io
