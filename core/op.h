#pragma once

// What every op is made of. An op is one function: open an `Op`, check, launch a kernel, record the backward.

#include <ramet/core/autograd/node.h>
#include <ramet/core/check.h>
#include <ramet/core/fusion/hooks.h>
#include <ramet/core/observer.h>
#include <ramet/core/profile/hooks.h>
#include <ramet/core/tensor_making.h>

#include <optional>
#include <utility>

namespace ramet {

using autograd::Gradients;
using autograd::Node;
using autograd::Saved;

/// Whether autograd has to record an op on these inputs.
template <class... Inputs>
bool needs_grad(const Inputs&... inputs) {
  return (inputs.requires_grad() || ...) && is_grad_enabled();
}

/// Whether an observer is watching. A `FusedOp` then shows it plain ops.
bool is_observed();

/// Tells autograd that a kernel has changed the tensor's elements.
void mark_written(const Tensor& tensor);

/// The scope of one call of a public op. Opening it checks the inputs' devices and layouts, and tells the
/// observer.
class Op {
 public:
  /// What an op accepts beyond dense tensors on one device. A `kComposed` op only calls public ops, which an
  /// observer sees in its place.
  enum Accepts : uint8_t { kDense = 0, kSparseToo = 1, kAnyDevices = 2, kAnything = 3, kComposed = 4 };
  using Attributes = std::initializer_list<OpAttribute>;
  using TensorRefs = std::initializer_list<std::reference_wrapper<const Tensor>>;

  /// `name` is a literal.
  Op(std::string_view name, std::span<const Operand> inputs, Attributes attributes = {},
     Accepts accepts = kDense);
  Op(std::string_view name, std::initializer_list<Operand> inputs, Attributes attributes = {},
     Accepts accepts = kDense)
      : Op(name, std::span(inputs.begin(), inputs.size()), attributes, accepts) {}

  std::string_view name() const { return name_; }

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) const {
    ramet::fail("{}: {}", name_, fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  void check(bool condition, fmt::format_string<Args...> format, Args&&... args) const {
    if (!condition) [[unlikely]]
      fail(format, std::forward<Args>(args)...);
  }
  void check_floating(const Tensor& tensor, std::string_view role = "the input") const;
  /// `dim` counted from the front. A tensor without dimensions accepts 0 and -1.
  int64_t wrap_dim(int64_t dim, int64_t rank) const;
  Dims broadcast(const Dims& a, const Dims& b) const;

  /// For a backward's capture list.
  Saved save(const Tensor& tensor) {
    saves_tensors_ = saves_tensors_ || tensor.defined();
    return {tensor, name_};
  }

  /// Makes `out` the result of `inputs`. `backward(grad, node)` returns one gradient for each input, and may
  /// leave out those that `node.needs` not. The op has no second derivative.
  template <class Backward>
  Node& record(const Tensor& out, TensorRefs inputs, Backward backward) {
    autograd::set_history(
        out, make_node(edges_of(inputs), 1,
                       [backward = std::move(backward)](const Gradients& grads, const Node& node) {
                         return Gradients(backward(grads[0], node));
                       }));
    return *out.impl().autograd->grad_fn;
  }

  /// The same for a backward that keeps the promise of `Node::set_differentiable`.
  template <class Backward>
  void record_differentiable(const Tensor& out, TensorRefs inputs, Backward backward) {
    record(out, inputs, std::move(backward)).set_differentiable();
  }

  /// The general form: `backward(grads, node)` takes the gradients of all `outputs`.
  template <class Backward>
  std::shared_ptr<Node> make_node(std::vector<autograd::Edge> edges, size_t outputs, Backward backward) {
    return std::make_shared<LambdaNode<Backward>>(name_, std::move(edges), outputs, std::move(backward),
                                                  saves_tensors_);
  }

  /// Runs an op that writes to `self`. Where autograd need not follow, that is
  /// `write()`. Otherwise `self` takes on the value and the history of `compute(copy of self)`.
  template <class Write, class Compute>
  const Tensor& in_place(const Tensor& self, bool others_need_grad, const Write& write,
                         const Compute& compute) const {
    if (begin_write(self, others_need_grad)) {
      overwrite(self, compute(self.clone()));
    } else {
      write();
      mark_written(self);
    }
    report({&self, 1});
    return self;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the method's own tensor
  }

  /// Checks that `self` may be written to, and tells whether autograd has to follow the write.
  bool begin_write(const Tensor& self, bool others_need_grad) const;
  /// After such a write: gives `self` its new history.
  void rewrite_history(const Tensor& self, std::shared_ptr<Node> node, size_t output = 0) const;

  /// Reports the result to the observer, and passes it on.
  Tensor done(Tensor out) const {
    report({&out, 1});
    return out;
  }
  void report(std::span<const Tensor> outputs) const {
    if (reads_gradient_) [[unlikely]]
      mark_as_from_gradient(outputs);
    if (observer_ != nullptr) observer_->after({name_, inputs_, attributes_}, outputs);
  }

 private:
  template <class Backward>
  class LambdaNode final : public Node {
   public:
    LambdaNode(std::string_view op, std::vector<autograd::Edge> edges, size_t outputs, Backward backward,
               bool saves_tensors)
        : Node(op, std::move(edges), outputs),
          backward_(std::move(backward)),
          saves_tensors_(saves_tensors) {}

    Gradients apply(Gradients& grads) override {
      if (!backward_) autograd::throw_released(name());
      return (*backward_)(grads, *this);
    }
    void release() override {
      if (saves_tensors_) backward_.reset();
    }

   private:
    std::optional<Backward> backward_;
    bool saves_tensors_;
  };

  static std::vector<autograd::Edge> edges_of(TensorRefs inputs);
  static void mark_as_from_gradient(std::span<const Tensor> outputs);
  void overwrite(const Tensor& self, const Tensor& result) const;

  std::string_view name_;
  profile::Span span_{profile::Kind::Op, name_};
  bool saves_tensors_ = false;
  bool reads_gradient_ = false;
  OpObserver* observer_;
  detail::ScopedValue<OpObserver*> hide_inner_ops_;
  fusion::Tape* tape_ = fusion::recording_tape();
  detail::ScopedValue<fusion::Tape*> run_inner_ops_;
  // Copied only for an observer.
  std::vector<Operand> inputs_;
  std::vector<OpAttribute> attributes_;
};

}  // namespace ramet
