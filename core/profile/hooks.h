#pragma once

// Where a running step tells a profile what it does. Unlike an `OpObserver`, a profile changes nothing about
// what runs. While none is on, each hook is one test of a flag.

#include <ramet/core/tensor.h>

#include <atomic>
#include <iterator>
#include <string_view>
#include <type_traits>

namespace ramet::profile {

inline constinit std::atomic<int> open_recorders = 0;

/// Whether any thread is being profiled. A replayed CUDA graph would show it nothing.
inline bool is_on() { return open_recorders.load(std::memory_order_relaxed) != 0; }

/// `Deferred` is a call that runs later than it was made. Its name is empty, or that of a fusion.
enum class Kind : uint8_t { Step, Layer, Op, Backward, Kernel, Deferred };

// These do nothing on a thread without a `Recorder`. A `begin` that returns true needs an `end`.

/// `node` is the sequence number of the node whose backward begins.
bool begin(Kind kind, std::string_view name, uint64_t node);
bool begin_layer(const void* module);
bool begin_deferred(std::string_view fusion, const void* layer);
bool begin_kernel(std::string_view name, const std::vector<Tensor>& operands);
void end() noexcept;
/// Makes the backward of a new node count for the layer that is running.
void note_node(uint64_t node);
const void* current_layer();

/// Times a scope.
class Span {
 public:
  Span(Kind kind, std::string_view name, uint64_t node = 0) : open_(is_on() && begin(kind, name, node)) {}
  Span(std::string_view kernel, const std::vector<Tensor>& operands)
      : open_(begin_kernel(kernel, operands)) {}
  Span(std::string_view fusion, const void* layer) : open_(is_on() && begin_deferred(fusion, layer)) {}
  ~Span() {
    if (open_) [[unlikely]]
      end();
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

 private:
  bool open_;
};

/// Appends the tensors that were copy-constructed while `log` was open.
void add_copied(std::vector<Tensor>& tensors, const detail::CopyLog& log);

/// Appends the tensors in one argument of a kernel. Those in a struct show when it is copied, so no kernel
/// has to list them.
template <class Argument>
void add_tensors(std::vector<Tensor>& tensors, const Argument& argument) {
  if constexpr (std::is_same_v<Argument, Tensor>) {
    tensors.push_back(argument);
  } else if constexpr (std::is_same_v<Argument, Operand>) {
    if (argument.tensor() != nullptr) tensors.push_back(*argument.tensor());
  } else if constexpr (requires { std::begin(argument); }) {
    for (const auto& element : argument) add_tensors(tensors, element);
  } else if constexpr (std::is_aggregate_v<Argument> && std::is_copy_constructible_v<Argument> &&
                       !std::is_trivially_copyable_v<Argument>) {
    const detail::CopyLog log;
    [[maybe_unused]] const Argument copy = argument;  // NOLINT(performance-unnecessary-copy-initialization)
    add_copied(tensors, log);
  }
}

}  // namespace ramet::profile
