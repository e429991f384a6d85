#pragma once

#include <ramet/core/guards.h>
#include <ramet/core/profile/hooks.h>

#include <chrono>
#include <exception>
#include <unordered_map>

namespace ramet::profile {

struct Event {
  static constexpr int64_t kNoParent = -1;

  Kind kind;
  std::string name;
  int64_t parent = kNoParent;   ///< The index of the event that this one lies in.
  const void* layer = nullptr;  ///< The innermost module; in backward, the one that ran the forward.
  double start = 0;             ///< In seconds since the recorder was made.
  double seconds = 0;
  int64_t flops = 0;             ///< Of a kernel.
  int64_t bytes = 0;             ///< In a kernel's operands.
  std::vector<Dims> sizes = {};  ///< Of a kernel's first operands.
};

/// Records what its thread does while it lives. It waits for `device` after each kernel, so that a GPU's time
/// goes to the kernel that took it.
class Recorder {
 public:
  explicit Recorder(Device device);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// In the order in which they began. Throws what a wait for the device has reported.
  const std::vector<Event>& events() const;

 private:
  friend bool begin(Kind kind, std::string_view name, uint64_t node);
  friend bool begin_layer(const void* module);
  friend bool begin_deferred(std::string_view fusion, const void* layer);
  friend bool begin_kernel(std::string_view name, const std::vector<Tensor>& operands);
  friend void end() noexcept;
  friend void note_node(uint64_t node);
  friend const void* current_layer();

  void open(Event event);
  void close() noexcept;
  const void* current_layer() const { return open_ == Event::kNoParent ? nullptr : events_[open_].layer; }
  double now() const;

  Device device_;
  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  std::vector<Event> events_;
  int64_t open_ = Event::kNoParent;
  std::unordered_map<uint64_t, const void*> layer_of_node_;
  std::exception_ptr failure_;
  detail::ScopedValue<Recorder*> current_;
};

/// Keeps what its thread does out of the profile.
class PauseGuard : detail::ScopedValue<Recorder*> {
 public:
  PauseGuard();
};

}  // namespace ramet::profile
