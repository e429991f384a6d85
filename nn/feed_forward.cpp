#include <ramet/nn/activations.h>
#include <ramet/nn/detail/exactly.h>
#include <ramet/nn/detail/linear_run.h>
#include <ramet/nn/feed_forward.h>

namespace ramet::nn {
namespace {

FeedForwardLayer layer_of(const Linear& linear, Activation activation = Activation::None) {
  return {linear.transposed() ? linear.weight.t() : Tensor(linear.weight), linear.bias, activation};
}

bool is_plain(const Linear& linear) { return !linear.adapter && has_forward_of<Linear>(linear); }

Activation activation_of(const Module* module) {
  if (const auto* gelu = exactly<GELU>(module))
    return gelu->approximate() == GeluApproximation::Tanh ? Activation::GeluTanh : Activation::Gelu;
  return exactly<ReLU>(module) != nullptr ? Activation::Relu : Activation::None;
}

}  // namespace

Tensor feed_forward(const Tensor& x, const Child<Linear>& first, Activation activation,
                    const Child<Linear>& second) {
  if (!is_plain(*first) || !is_plain(*second)) return second(activate(first(x), activation));
  return ramet::feed_forward(x, {layer_of(*first, activation), layer_of(*second)});
}

size_t run_linear_layers(std::span<const Child<Module>> modules, Tensor& x) {
  const auto at = [&](size_t index) { return index < modules.size() ? modules[index].get() : nullptr; };
  std::vector<FeedForwardLayer> layers;
  size_t used = 0;
  while (const auto* linear = exactly<Linear>(at(used))) {
    if (linear->adapter) break;
    const Activation activation = activation_of(at(++used));
    if (activation != Activation::None) ++used;
    layers.push_back(layer_of(*linear, activation));
  }
  if (used == 0) return 0;
  const detail::ModuleCall call(at(0));
  x = ramet::feed_forward(x, layers);
  return used;
}

}  // namespace ramet::nn
