#include "core/op_table.h"

namespace ramet::testing {

std::vector<OpRow> view_rows() { return {}; }

}  // namespace ramet::testing
