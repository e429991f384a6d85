#pragma once

#include <ramet/core/guards.h>
#include <ramet/core/tensor.h>

#include <any>
#include <map>
#include <typeinfo>

namespace ramet::autograd {

/// What a `Function`'s forward leaves for its backward.
class Context {
 public:
  virtual ~Context() = default;

  /// Keeps tensors, and makes backward fail if one of them is changed in place meanwhile.
  virtual void save_for_backward(const std::vector<Tensor>& tensors) = 0;
  virtual std::vector<Tensor> saved_tensors() const = 0;
  /// `index` counts the tensor arguments only.
  virtual bool needs_input_grad(size_t index) const = 0;

  /// For whatever is not a tensor.
  std::map<std::string, std::any, std::less<>> saved_data;
};

}  // namespace ramet::autograd

namespace ramet::detail {

using FunctionForward = std::function<std::vector<Tensor>(autograd::Context&)>;
using FunctionBackward = std::vector<Tensor> (*)(autograd::Context&, const std::vector<Tensor>&);

std::vector<Tensor> apply_function(const std::type_info& type, const std::vector<Tensor>& inputs,
                                   const FunctionForward& forward, FunctionBackward backward);

}  // namespace ramet::detail

namespace ramet::autograd {

/// A differentiable function with a hand-written backward:
///
///     struct Cube : autograd::Function<Cube> {
///       static Tensor forward(autograd::Context& context, const Tensor& x) {
///         context.save_for_backward({x});
///         return x * x * x;
///       }
///       static std::vector<Tensor> backward(autograd::Context& context, const Tensor& grad) {
///         return {3 * context.saved_tensors()[0].square() * grad};
///       }
///     };
///     Tensor y = Cube::apply(x);
///
/// `forward` takes any arguments. `backward` returns one gradient for each tensor among them (those in a
/// `std::vector<Tensor>` too), undefined where there is none. If `forward` returns a `std::vector<Tensor>`,
/// `backward` takes one.
///
/// Under `create_graph`, the ops in `backward` are recorded, and the saved tensors that are arguments or
/// results of `forward` have their history. Any other saved tensor counts as a constant.
template <class Derived>
struct Function {
  template <class... Args>
  static auto apply(const Args&... args) {
    std::vector<Tensor> inputs;
    (collect(inputs, args), ...);
    if constexpr (std::is_convertible_v<decltype(Derived::forward(std::declval<Context&>(), args...)),
                                        Tensor>) {
      return detail::apply_function(
                 typeid(Derived), inputs,
                 [&](Context& context) { return std::vector<Tensor>{Derived::forward(context, args...)}; },
                 [](Context& context, const std::vector<Tensor>& grads) -> std::vector<Tensor> {
                   return Derived::backward(context, grads[0]);
                 })
          .front();
    } else {
      return detail::apply_function(
          typeid(Derived), inputs, [&](Context& context) { return Derived::forward(context, args...); },
          [](Context& context, const std::vector<Tensor>& grads) -> std::vector<Tensor> {
            return Derived::backward(context, grads);
          });
    }
  }

 private:
  template <class Arg>
  static void collect(std::vector<Tensor>& inputs, const Arg& arg) {
    if constexpr (std::is_base_of_v<Tensor, Arg>) {
      inputs.push_back(arg);
    } else if constexpr (std::is_same_v<Arg, std::vector<Tensor>>) {
      inputs.insert(inputs.end(), arg.begin(), arg.end());
    }
  }
};

}  // namespace ramet::autograd
