#pragma once

namespace ramet::cli {

/// The whole `ramet` program. Returns its exit status.
int run(int argc, const char* const* argv);

}  // namespace ramet::cli
