#include "core/op_table.h"

namespace ramet::testing {

std::vector<OpRow> ordering_rows() { return {}; }

}  // namespace ramet::testing
