#pragma once

#include <ramet/core/backend.h>
#include <ramet/core/fusion/hooks.h>
#include <ramet/core/profile/hooks.h>
#include <ramet/core/runtime/cuda_library.h>

#include <array>
#include <string_view>
#include <type_traits>
#include <vector>

namespace ramet {

inline constexpr size_t kBackendCount = static_cast<size_t>(Backend::SparseMeta) + 1;

inline Backend backend_of(Device device) { return BackendSelect(device).backend(); }
inline Backend backend_of(BackendSelect selected) { return selected.backend(); }

[[noreturn]] void throw_missing_kernel(std::string_view op, Backend backend);

/// What all kernel tables have in common, so that tests can list them.
class KernelTable {
 public:
  std::string_view name() const { return name_; }
  bool has(Backend backend) const { return (filled_ & bit(backend)) != 0; }
  /// Every table with at least one entry.
  static const std::vector<const KernelTable*>& all();

 protected:
  constexpr explicit KernelTable(std::string_view name) : name_(name) {}
  void note_filled(Backend backend);

 private:
  static constexpr unsigned bit(Backend backend) { return 1U << static_cast<unsigned>(backend); }

  std::string_view name_;
  unsigned filled_ = 0;
};

template <class Signature>
class Kernel;

/// One function for each back end. A call goes to the back end of its first argument: a tensor, a device or a
/// `BackendSelect`. A kernel that returns nothing only writes elements, so on `meta` it has nothing to do.
template <class Result, class First, class... Rest>
class Kernel<Result(First, Rest...)> : public KernelTable {
 public:
  using Function = Result (*)(First, Rest...);

  constexpr explicit Kernel(std::string_view name) : KernelTable(name) {}

  /// Returns true, so that a back end can register in the initialiser of a constant.
  bool set(Backend backend, Function function) {
    functions_[static_cast<size_t>(backend)] = function;
    note_filled(backend);
    return true;
  }

  Result operator()(First first, Rest... rest) const {
    const Backend backend = backend_of(first);
    if constexpr (std::is_void_v<Result>) {
      // Outside an op, as in an optimizer, nothing else tells of the write.
      if (fusion::recording_tape() != nullptr) fusion::run_deferred();
      if (backend == Backend::Meta) return;
    }
    if (backend == Backend::CUDA || backend == Backend::SparseCUDA) cuda::require_any_device();
    const Function function = functions_[static_cast<size_t>(backend)];
    if (function == nullptr) throw_missing_kernel(name(), backend);
    if (profile::is_on()) [[unlikely]]
      return call_in_profile(function, first, rest...);
    return function(first, rest...);
  }

 private:
  [[gnu::cold, gnu::noinline]] Result call_in_profile(Function function, First first, Rest... rest) const {
    std::vector<Tensor> operands;
    profile::add_tensors(operands, first);
    (profile::add_tensors(operands, rest), ...);
    const profile::Span span(name(), operands);
    return function(first, rest...);
  }

  std::array<Function, kBackendCount> functions_{};
};

}  // namespace ramet

/// At namespace scope: makes `function` the entry of `kernels::name` for `Backend::backend`.
#define RAMET_REGISTER_KERNEL(name, backend, function)        \
  [[maybe_unused]] const bool registered_##name##_##backend = \
      ::ramet::kernels::name.set(::ramet::Backend::backend, function)
