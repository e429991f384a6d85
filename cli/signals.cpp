#include <ramet/cli/signals.h>
#include <ramet/io/files/posix.h>
#include <ramet/io/files/unfinished.h>
#include <semaphore.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>

namespace ramet::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// Schedulers warn of a time limit with SIGUSR1, SIGUSR2 or SIGXCPU, or with whichever the job names.
constexpr int kStopSignals[] = {SIGHUP,  SIGINT,  SIGQUIT,   SIGTERM, SIGUSR1, SIGUSR2,  SIGXCPU,
                                SIGALRM, SIGPROF, SIGVTALRM, SIGIO,   SIGPWR,  SIGSTKFLT};

std::atomic<bool> is_catching = false;
std::atomic<int> first_signal = 0;
std::atomic<Clock::time_point> first_time = Clock::time_point::max();
std::atomic<int> fatal_signal = 0;
sem_t fatal_signal_posted;

void on_signal(int number) {
  if (is_catching) {
    if (int none = 0; first_signal.compare_exchange_strong(none, number)) first_time = Clock::now();
    // Launchers such as `timeout` deliver one request twice, so a quick repeat is not impatience.
    const bool is_from_keyboard = number == SIGINT || number == SIGQUIT;
    if (!is_from_keyboard || Clock::now() - std::chrono::seconds(1) < first_time.load()) return;
  }
  fatal_signal = number;
  sem_post(&fatal_signal_posted);
}

/// Runs on a thread of its own, since a handler may not remove a folder.
void end_after_clean_up() {
  io::uninterrupted([] { return sem_wait(&fatal_signal_posted); });
  io::discard_writes_at_exit();
  const int number = fatal_signal;
  std::signal(number, SIG_DFL);
  std::raise(number);
  std::_Exit(kSignalStatusBase + number);  // The first process of a container cannot signal itself.
}

void handle(int number) {
  struct sigaction action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

void handle_if_fatal(int number) {
  struct sigaction current = {};
  if (sigaction(number, nullptr, &current) == 0 && current.sa_handler == SIG_DFL) handle(number);
}

}  // namespace

void clean_up_on_stop_signals() {
  static std::once_flag once;
  std::call_once(once, [] {
    sem_init(&fatal_signal_posted, 0, 0);
    std::thread(end_after_clean_up).detach();
  });
  is_catching = false;
  for (const int number : kStopSignals) handle_if_fatal(number);
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) handle_if_fatal(number);
}

void catch_stop_signals() {
  clean_up_on_stop_signals();
  is_catching = true;
  // A shell starts a script's background job with SIGINT ignored, and `kill -INT` must still stop it.
  handle(SIGINT);
  handle(SIGTERM);
}

int stop_signal() { return first_signal; }

}  // namespace ramet::cli
