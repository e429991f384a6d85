#include <ramet/cli/signals.h>

#include <atomic>
#include <chrono>
#include <csignal>

namespace ramet::cli {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<int> first_signal = 0;
std::atomic<Clock::time_point> first_time = Clock::time_point::max();

void on_signal(int number) {
  // Launchers such as `timeout` deliver one request twice, so a quick repeat is not impatience.
  if (int none = 0; first_signal.compare_exchange_strong(none, number)) {
    first_time = Clock::now();
  } else if (number == SIGINT && Clock::now() - std::chrono::seconds(1) >= first_time.load()) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

int stop_signal() { return first_signal; }

}  // namespace ramet::cli
