#pragma once

// Fusion without asking. Some ops do not run when they are called: they go on a tape, and return tensors with
// a layout but no elements. As soon as anything needs more than a layout, the whole tape runs in order, with
// fused ops in place of the chains of core/fusion/patterns.h. Autograd only ever sees what has run.

#include <ramet/core/distributed/batch_span.h>
#include <ramet/core/fusion/call.h>
#include <ramet/core/fusion/hooks.h>

#include <mutex>
#include <set>
#include <unordered_map>

namespace ramet::fusion {

struct Fusion;

class Tape {
 public:
  Tape() = default;
  /// A result that has not been computed by now can never be read.
  ~Tape() { abandon(); }
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  /// See core/fusion/defer.h.
  std::optional<std::vector<Tensor>> take(std::unique_ptr<Call> call);
  bool take_write(std::unique_ptr<Call> call, const Tensor& self);

  /// Any thread may call it.
  void run();
  void run_if_updated(const Tensor& tensor);
  void run_if_read(const Tensor& tensor);
  /// Calls that read its storage run at once from now on.
  void expose(const Tensor& tensor);

  /// Null unless the tensor waits to be computed here.
  const Value* find(const Tensor& tensor) const;
  std::span<const std::unique_ptr<Call>> calls() const { return calls_; }

 private:
  bool can_wait(const Call& call) const;
  /// The results on `meta`; nothing if the op refuses its arguments there.
  static std::optional<std::vector<Tensor>> rehearse(Call& call, const std::vector<Tensor>& stand_ins);
  std::vector<Tensor> append(std::unique_ptr<Call> call, const std::vector<Tensor>& layouts);
  bool holds_much_memory() const;
  void run_call(const Call& call, const Fusion* fusion);
  void forget(size_t position);
  void abandon();

  mutable std::recursive_mutex mutex_;
  std::vector<std::unique_ptr<Call>> calls_;
  std::unordered_map<const void*, Value> values_;  // By `Tensor::id`.
  std::set<const detail::Storage*> updated_;
  std::set<std::weak_ptr<detail::Storage>, std::owner_less<>> exposed_;
  std::vector<const Tensor*> large_inputs_;
  const distributed::BatchNormGroup* batch_norm_group_ = distributed::batch_norm_group();
  bool is_running_ = false;
};

}  // namespace ramet::fusion
