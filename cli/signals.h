#pragma once

// The signals that end a process unless it catches them, other than those of its own faults. One that is
// ignored, as SIGHUP is under `nohup`, or that the program has a handler for, is left alone.

#include <stdexcept>

namespace ramet::cli {

/// A shell reports this plus the signal's number as the status.
inline constexpr int kSignalStatusBase = 128;

/// From now on such a signal ends the process only after its unfinished files have been removed.
void clean_up_on_stop_signals();

/// From then on they are only noted. SIGINT or SIGQUIT, a second or more after the first signal, still ends
/// the process.
void catch_stop_signals();

/// The first that was noted, or 0.
int stop_signal();

/// Ends work that has nothing to save. It is no `Error`, so that nothing takes it for a fault of the input.
class StoppedBySignal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ramet::cli
