#include "core/op_table.h"

namespace ramet::testing {

std::vector<OpRow> recurrent_rows() { return {}; }

}  // namespace ramet::testing
