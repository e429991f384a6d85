#pragma once

namespace ramet::cli {

/// From now on SIGINT and SIGTERM are noted instead of ending the process. Another SIGINT, a second or more
/// after the first signal, ends it at once.
void catch_stop_signals();

/// The first of them that arrived, or 0.
int stop_signal();

}  // namespace ramet::cli
