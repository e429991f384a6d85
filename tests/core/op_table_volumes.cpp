#include "core/op_table.h"

namespace ramet::testing {

std::vector<OpRow> volume_rows() { return {}; }

}  // namespace ramet::testing
