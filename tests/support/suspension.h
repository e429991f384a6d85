#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>

namespace ramet::testing {

/// Has this whole process stopped and continued, as a scheduler does. The other threads run first afterwards.
inline void suspend_this_process(int seconds) {
  const std::string self = std::to_string(getpid());
  const std::string script =
      "kill -STOP " + self + "; sleep " + std::to_string(seconds) + "; kill -CONT " + self;
  // NOLINTNEXTLINE(bugprone-command-processor): a stopped process cannot wake itself
  if (std::system(script.c_str()) != 0) throw std::runtime_error("failed: " + script);
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
}

}  // namespace ramet::testing
