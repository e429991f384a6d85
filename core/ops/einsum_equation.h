#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ramet {

/// Each part is a string of letters, with at most one `kEllipsis` among them.
struct EinsumEquation {
  static constexpr char kEllipsis = '.';

  std::vector<std::string> inputs;
  /// An implicit one is filled in.
  std::string output;
};

/// A malformed equation is an `InputError` with the position.
EinsumEquation parse_einsum(std::string_view equation);

}  // namespace ramet
