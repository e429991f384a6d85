#pragma once

// What a `Tensor` points to. It is installed only so that the accessors can be inline: nothing in
// `ramet::detail` is part of the API.

#include <ramet/core/dims.h>
#include <ramet/core/tensor_options.h>

#include <atomic>
#include <memory>

namespace ramet::fusion {
class Tape;
}

namespace ramet::detail {

class Storage;
struct AutogradState;
struct SparseParts;
struct VersionCounter;
struct ViewBase;

struct TensorImpl {
  std::shared_ptr<Storage> storage;
  std::shared_ptr<SparseParts> sparse;  // Takes the storage's place in the sparse layout.
  Dims sizes;
  Dims strides;
  int64_t offset = 0;
  int64_t numel = 0;
  DType dtype = kFloat32;
  Device device;
  Layout layout = kStrided;

  bool requires_grad = false;
  bool is_view = false;
  uint64_t history_seen = 0;  // For a view: how many of its base's changes its own history has followed.
  std::shared_ptr<VersionCounter> version;
  std::shared_ptr<AutogradState> autograd;
  std::shared_ptr<ViewBase> base;  // What autograd knows of the tensor that this one is a view of.
  // If set, the op that makes the tensor has not run yet, and only the layout and `requires_grad` are valid.
  std::atomic<fusion::Tape*> tape = nullptr;
};

/// Whether a write has put a view's elements into the graph since the view was made.
bool inherits_grad(const TensorImpl& view);

/// While one is alive, its thread lists the address of every handle that is copy-constructed.
/// That is how `Module::clone` finds the members that a visitor left out.
class CopyLog {
 public:
  enum class Kind : uint8_t { Tensor, Child };
  struct Entry {
    const void* address;
    Kind kind;
  };

  CopyLog();
  ~CopyLog();
  CopyLog(const CopyLog&) = delete;
  CopyLog& operator=(const CopyLog&) = delete;

  static void note(const void* address, Kind kind) {
    if (open_logs.load(std::memory_order_relaxed) != 0) [[unlikely]]
      append({address, kind});
  }
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  static void append(Entry entry);

  static std::atomic<int> open_logs;  // Spares every other copy a thread-local lookup.
  std::vector<Entry> entries_;
  CopyLog* outer_;
};

}  // namespace ramet::detail
