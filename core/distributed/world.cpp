#include <dlfcn.h>
#include <ramet/core/check.h>
#include <ramet/core/distributed/world.h>
#include <ramet/core/message_text.h>
#include <ramet/core/processes.h>
#include <ramet/core/threads.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <thread>

namespace ramet::distributed {
namespace {

/// How long a failed process waits for the others to notice.
constexpr double kFarewellSeconds = 5;
constexpr size_t kLongestAlarm = 2000;
// An alarm starts with the kind of its error.
constexpr char kBadInput = 'i';
constexpr char kOutOfMemory = 'm';
constexpr char kOtherFailure = 'e';

constinit std::atomic<World*> joined_world = nullptr;

/// How many processes the launcher says that it started. Slurm sets its variable for `srun`'s tasks only.
long launched_processes() {
  if (const char* choice = std::getenv("RAMET_MPI"); choice != nullptr && std::string_view(choice) == "off")
    return 1;
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* value = std::getenv(name)) return std::strtol(value, nullptr, 10);
  }
  return 1;
}

Mpi& start_mpi(long processes) {
  Dl_info core{};
  dladdr(&joined_world, &core);
  std::string path = core.dli_fname != nullptr ? core.dli_fname : "";
  path.replace(path.rfind('/') + 1, std::string::npos, "libramet_mpi.so");
  // MPI's plug-ins look for its symbols in the global scope.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* start = library != nullptr ? dlsym(library, kStartMpiSymbol) : nullptr;
  if (start == nullptr) {
    fail<InputError>(
        "this is one of {} processes, but MPI could not be loaded: {}. Ramet must be built with MPI, and "
        "MPI's "
        "library must be on LD_LIBRARY_PATH; with RAMET_MPI=off each process runs alone",
        processes, dlerror());
  }
  Mpi& mpi = *reinterpret_cast<StartMpi>(start)();
  if (mpi.place().count != processes) {
    fail<InputError>(
        "the launcher started {} processes, but MPI connects {}; use srun --mpi=pmix, or the mpirun of the "
        "MPI "
        "that Ramet was built with",
        processes, mpi.place().count);
  }
  return mpi;
}

/// Unless the launcher has bound each process to cores of its own, all would start a thread for every core.
void share_cores(int processes_on_machine) {
  const int fair = std::max(1, static_cast<int>(std::thread::hardware_concurrency()) / processes_on_machine);
  if (get_num_threads() == available_cores() && fair < available_cores()) set_num_threads(fair);
}

char kind_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const InputError&) {
    return kBadInput;
  } catch (const OutOfMemoryError&) {
    return kOutOfMemory;
  } catch (...) {
    return kOtherFailure;
  }
}

}  // namespace

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& caught) {
    return caught.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

World* World::join() {
  static World* const world = []() -> World* {
    const long processes = launched_processes();
    if (processes <= 1) return nullptr;
    auto* connected = new World(start_mpi(processes));
    share_cores(connected->place_.count_on_machine);
    joined_world = connected;
    std::atexit([] { joined()->leave(); });
    return connected;
  }();
  return world;
}

World* World::joined() { return joined_world; }

bool World::expect_threads(int threads) {
  has_cores_to_spare_ =
      threads * place_.count_on_machine <= static_cast<int>(std::thread::hardware_concurrency());
  return has_cores_to_spare_;
}

std::vector<std::string> World::exchange(std::string_view message, const Interruption& interruption) {
  // A first round carries the sizes, and with them the messages, if all are short.
  constexpr int kInline = 248;
  constexpr int kSlot = sizeof(uint64_t) + kInline;
  std::string slot(kSlot, '\0');
  const uint64_t own_size = message.size();
  std::memcpy(slot.data(), &own_size, sizeof(own_size));
  message.copy(slot.data() + sizeof(own_size), kInline);
  gather(slot, std::vector(count(), kSlot), interruption);

  std::vector<int> sizes;
  uint64_t total = 0;
  for (const int offset : offsets_) {
    uint64_t size = 0;
    std::memcpy(&size, gathered_.data() + offset, sizeof(size));
    total += size;
    sizes.push_back(static_cast<int>(size));
  }
  RAMET_CHECK(total <= INT_MAX, "the processes cannot exchange {} bytes at once; the limit is 2 GiB", total);
  const bool all_short = std::ranges::max(sizes) <= kInline;
  if (!all_short) gather(message, sizes, interruption);

  std::vector<std::string> messages(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i)
    messages[i] = gathered_.substr(offsets_[i] + (all_short ? sizeof(uint64_t) : 0), sizes[i]);
  return messages;
}

void World::gather(std::string_view own, std::vector<int> sizes, const Interruption& interruption) {
  std::unique_lock lock(mutex_);
  throw_if_failed();
  sizes_ = std::move(sizes);
  offsets_.assign(sizes_.size(), 0);
  for (size_t i = 1; i < sizes_.size(); ++i) offsets_[i] = offsets_[i - 1] + sizes_[i - 1];
  gathered_.resize(offsets_.back() + sizes_.back());
  own.copy(gathered_.data() + offsets_[rank()], own.size());
  mpi_.start_gather(gathered_.data(), sizes_, offsets_);
  lock.unlock();
  await(Mpi::Channel::Messages, interruption);
}

void World::start_sum(const Tensor& tensor) {
  const std::scoped_lock lock(mutex_);
  throw_if_failed();
  summing_.push_back(tensor);
  mpi_.start_sum(tensor.data_ptr(), tensor.numel(), tensor.dtype());
  mpi_.is_idle(Mpi::Channel::Sums);
}

void World::finish_sums(const Interruption& interruption) {
  await(Mpi::Channel::Sums, interruption);
  summing_.clear();
}

void World::start_transfers(const std::vector<Message>& sends, const std::vector<Message>& receives) {
  const std::scoped_lock lock(mutex_);
  throw_if_failed();
  // Receives come first, since MPI has to buffer a short message that arrives before its receive.
  for (const auto& [process, tag, tensor] : receives) {
    travelling_.push_back(tensor);
    mpi_.start_receive(tensor.data_ptr(), tensor.nbytes(), process, tag);
  }
  for (const auto& [process, tag, tensor] : sends) {
    travelling_.push_back(tensor);
    mpi_.start_send(tensor.data_ptr(), tensor.nbytes(), process, tag);
  }
  mpi_.is_idle(Mpi::Channel::Transfers);
}

void World::finish_transfers(const Interruption& interruption) {
  await(Mpi::Channel::Transfers, interruption);
  travelling_.clear();
}

void World::await(Mpi::Channel channel, const Interruption& interruption) {
  const bool in_time = poll(timeout_seconds_, [&] {
    if (const std::scoped_lock lock(mutex_); mpi_.is_idle(channel)) return true;
    if (interruption) interruption();
    poll_alarms();
    return false;
  });
  if (!in_time) {
    fail<Timeout>("another process has died or stalled: there was no answer within the timeout of {} s",
                  timeout_seconds_);
  }
}

/// MPI advances only while it is called, so waiting is polling.
bool World::poll(double seconds, const std::function<bool()>& done) const {
  constexpr double kEagerSeconds = 0.05;
  for (Stopwatch wait; !done();) {
    const double waited = wait.seconds();
    if (waited > seconds) return false;
    if (waited > kEagerSeconds) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    } else if (!has_cores_to_spare_) {
      std::this_thread::yield();
    }
  }
  return true;
}

void World::poll_alarms() {
  const std::scoped_lock lock(mutex_);
  const std::optional<std::string> received = mpi_.receive_alarm();
  if (received && alarm_.empty()) alarm_ = *received;
  throw_if_failed();
}

void World::throw_if_failed() const {
  if (alarm_.empty()) return;
  const std::string message = alarm_.substr(1);
  if (alarm_[0] == kBadInput) throw InputError(message);
  if (alarm_[0] == kOutOfMemory) throw OutOfMemoryError(message);
  throw Error(message);
}

void World::announce(const std::exception_ptr& error) {
  const std::scoped_lock lock(mutex_);
  if (!alarm_.empty()) return;
  failed_here_ = true;
  alarm_ = fmt::format("{}process {}: {:.{}}", kind_of(error), rank(), message_of(error), kLongestAlarm);
  mpi_.send_alarm(alarm_);
}

void World::leave() {
  const std::scoped_lock lock(mutex_);
  if (alarm_.empty()) return mpi_.finalize();
  // A launcher kills all processes when one exits with an error, so none exits before rank 0 has reported it.
  try {
    mpi_.start_farewell();
    if (poll(kFarewellSeconds, [&] { return mpi_.is_idle(Mpi::Channel::Farewell); })) return;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a broken connection ends the same way
  }
  if (failed_here_ && rank() != 0)
    std::fputs(("error: " + printable(alarm_.substr(1)) + '\n').c_str(), stderr);
  mpi_.abort(alarm_[0] == kBadInput ? 2 : 1);
}

}  // namespace ramet::distributed

namespace ramet::processes {

using distributed::World;

void run(const std::function<void()>& body) {
  World* world = World::join();
  if (world == nullptr) return body();
  try {
    body();
    world->exchange({});
  } catch (...) {
    world->announce(std::current_exception());
    throw;
  }
}

int rank() { return World::joined() != nullptr ? World::joined()->rank() : 0; }
int count() { return World::joined() != nullptr ? World::joined()->count() : 1; }

std::vector<std::string> exchange(std::string_view message) {
  World* world = World::joined();
  return world != nullptr ? world->exchange(message) : std::vector{std::string(message)};
}

void set_timeout(double seconds) {
  if (World* world = World::joined()) world->set_timeout(seconds);
}

}  // namespace ramet::processes
