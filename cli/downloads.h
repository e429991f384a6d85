#pragma once

namespace ramet::cli {

/// From now on downloads show on standard error, and a stop signal that was only noted ends them.
void show_downloads();

}  // namespace ramet::cli
