#include <ramet/core/autograd/view_nodes.h>
#include <ramet/core/autograd/views.h>
#include <ramet/core/check.h>
#include <ramet/core/guards.h>
#include <ramet/core/strides.h>
#include <ramet/core/tensor_handle.h>
#include <ramet/core/tensor_making.h>

#include <algorithm>

namespace ramet {

/// The views of one base own it together. It holds no memory, and no graph that their histories do not need.
/// The base finds it through its `VersionCounter`, since to take a view must change nothing that another
/// thread reads without a lock.
struct detail::ViewBase {
  explicit ViewBase(const Tensor& base)
      : sizes(base.sizes()), strides(base.strides()), offset(base.storage_offset()) {}

  Dims sizes;
  Dims strides;
  int64_t offset;
  std::weak_ptr<TensorImpl> tensor;
  autograd::Edge history;
  /// The count of `history_changes` after the last write to the base or a view; 0 if there was none.
  uint64_t changed_at = 0;
  /// The base is itself a view, of a tensor that autograd cannot reach from here.
  bool is_cut_off = false;
  /// That tensor was the result of a recorded op.
  bool hides_history = false;
};

bool detail::inherits_grad(const TensorImpl& view) { return view.base->changed_at != 0; }

namespace autograd {
namespace {

using detail::TensorImpl;
using detail::ViewBase;

/// What the views of `base` share, or null. The caller holds the counter's mutex.
std::shared_ptr<ViewBase> find_views(const Tensor& base) {
  const std::shared_ptr<TensorImpl>& handle = detail::handle_of(base);
  for (const auto& [tensor, views] : handle->version->bases) {
    if (!tensor.owner_before(handle) && !handle.owner_before(tensor)) return views.lock();
  }
  return nullptr;
}

std::shared_ptr<ViewBase> views_of(const Tensor& base) {
  const std::scoped_lock lock(base.impl().version->mutex);
  return find_views(base);
}

std::shared_ptr<ViewBase> join_views_of(const Tensor& base) {
  detail::VersionCounter& version = *base.impl().version;
  const std::scoped_lock lock(version.mutex);
  std::shared_ptr<ViewBase> views = find_views(base);
  if (!views) {
    views = std::make_shared<ViewBase>(base);
    views->tensor = detail::handle_of(base);
    views->is_cut_off = base.impl().is_view;
    std::erase_if(version.bases,
                  [](const auto& entry) { return entry.tensor.expired() || entry.views.expired(); });
    version.bases.push_back({views->tensor, views});
  }
  // The base may be gone by the time of a write.
  const detail::AutogradState* state = base.impl().autograd.get();
  if (state != nullptr && state->grad_fn && state->grad_fn != views->history.node)
    views->history = edge_of(base);
  return views;
}

ViewPlace place_of(const TensorImpl& view) {
  const ViewBase& base = *view.base;
  return {base.sizes, base.strides, view.sizes, view.strides, view.offset - base.offset};
}

/// Unlike `set_history`, it leaves alone the fields that other threads read without a lock.
void derive_history(const Tensor& view) {
  TensorImpl& impl = view.impl();
  detail::AutogradState& state = state_of(view);
  state.grad_fn = make_view_node(impl.base->history, place_of(impl));
  state.output = 0;
  if (state.retains_grad) state.grad_fn->retained.emplace_back(impl.autograd);
  impl.history_seen = impl.version->history_changes;
}

/// Whether only the base and its views see the memory, so that a write changes nothing else. The caller's
/// `views` is an owner too, and is counted in place of the base.
bool share_with_nobody(const Tensor& member, const std::shared_ptr<ViewBase>& views) {
  return member.impl().storage.use_count() == views.use_count() - (views->tensor.expired() ? 1 : 0);
}

[[noreturn]] void throw_cut_off(std::string_view op) {
  fail(
      "{}: autograd cannot follow a write through a view that was taken under a NoGradGuard or returned by a "
      "Function; take the view while autograd records, or clone() it",
      op);
}

}  // namespace

void link_view(const Tensor& view, const Tensor& source) {
  TensorImpl& impl = view.impl();
  impl.is_view = true;
  if (!view.is_floating_point()) return;
  const std::shared_ptr<ViewBase>& base = source.impl().base;
  if (is_grad_enabled()) {
    impl.base = base ? base : join_views_of(source);
  } else if (base ? base->hides_history || source.requires_grad() : !source.is_leaf()) {
    impl.base = std::make_shared<ViewBase>(view);
    impl.base->is_cut_off = impl.base->hides_history = true;
  }
}

void catch_up(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  if (!impl.base || impl.base->changed_at == 0) return;
  const std::scoped_lock lock(impl.version->mutex);
  if (impl.history_seen < impl.base->changed_at) derive_history(tensor);
}

void leave_base(const Tensor& tensor) {
  TensorImpl& impl = tensor.impl();
  if (!impl.base) return;
  catch_up(tensor);
  impl.requires_grad = tensor.requires_grad();
  impl.history_seen = impl.version->history_changes;
  impl.base.reset();
}

void leave_base_and_views(const Tensor& tensor) {
  leave_base(tensor);
  const std::shared_ptr<ViewBase> views = views_of(tensor);
  if (!views) return;
  views->history = edge_of(tensor);
  views->tensor.reset();
  views->is_cut_off = true;  // The new memory may overlap the old.
  std::erase_if(tensor.impl().version->bases, [&](const auto& entry) { return entry.views.lock() == views; });
}

void check_not_stale(const Tensor& tensor, std::string_view op) {
  const TensorImpl& impl = tensor.impl();
  if (!impl.is_view || (impl.base && !impl.base->is_cut_off)) return;
  const uint64_t seen = std::max(impl.history_seen, impl.base ? impl.base->changed_at : 0);
  RAMET_CHECK(seen == impl.version->history_changes || !is_grad_enabled(),
              "{}: the tensor is a view that autograd does not tie to its base, as one taken under a "
              "NoGradGuard, and {} has since changed that base in place; take the view again",
              op, impl.version->last_history_change);
}

void prepare_write(const Tensor& self, std::string_view op) {
  TensorImpl& impl = self.impl();
  if (!impl.is_view) return;
  // A view whose base is gone, such as the reshaped result of an op, is as good as a tensor of its own.
  if (impl.storage.use_count() == 1) {
    leave_base(self);
    impl.is_view = false;
    return;
  }
  const std::shared_ptr<ViewBase> views = impl.base ? impl.base : views_of(self);
  if (!views) throw_cut_off(op);
  const Tensor base(views->tensor.lock());
  const bool of_leaf = base.requires_grad() ? base.is_leaf() : self.requires_grad() && !views->history.node;
  RAMET_CHECK(!of_leaf,
              "{}: a view of a leaf that requires a gradient cannot be changed in place; use a NoGradGuard",
              op);
  if (views->is_cut_off) {
    if (!share_with_nobody(self, views)) throw_cut_off(op);
    views->is_cut_off = views->hides_history = false;
    if (base.defined()) base.impl().is_view = false;
  }
  if (!impl.base) return;
  RAMET_CHECK(!repeats_elements(alias(self, views->sizes, views->strides, views->offset)),
              "{}: several elements of the view's base share one place in memory; clone() the base first",
              op);
  if (base.defined()) views->history = edge_of(base);
  if (!views->history.node) return;
  // The old values then come straight from the base, and no view in between needs a gradient of its size.
  derive_history(self);
  impl.requires_grad = true;
}

void follow_write(const Tensor& self, std::shared_ptr<Node> node, size_t output, std::string_view op) {
  TensorImpl& impl = self.impl();
  impl.version->last_history_change = op;
  const uint64_t change = ++impl.version->history_changes;
  if (!impl.base) {
    set_history(self, std::move(node), output);
    if (const std::shared_ptr<ViewBase> views = views_of(self)) {
      views->history = edge_of(self);
      views->changed_at = change;
    }
    return;
  }
  ViewBase& views = *impl.base;
  const std::shared_ptr<Node> write = make_write_node(
      op, views.history, {std::move(node), output, impl.sizes, impl.dtype, impl.device}, place_of(impl));
  views.history = {write, 0, views.sizes, impl.dtype, impl.device};
  views.changed_at = change;
  if (const Tensor base(views.tensor.lock()); base.defined()) set_history(base, write);
  // Its `grad()` must not go on to show the gradient of the old values.
  if (impl.autograd && impl.autograd->retains_grad) catch_up(self);
}

void check_unfollowed_write(const Tensor& self, std::string_view op) {
  if (!self.impl().base || !self.impl().base->hides_history) return;
  const std::shared_ptr<ViewBase> views = self.impl().base;
  if (!share_with_nobody(self, views)) throw_cut_off(op);
}

}  // namespace autograd
}  // namespace ramet
