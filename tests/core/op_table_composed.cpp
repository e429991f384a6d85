#include "core/op_table.h"

namespace ramet::testing {

std::vector<OpRow> composed_rows() { return {}; }

}  // namespace ramet::testing
