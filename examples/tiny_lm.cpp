// A model of one's own: tied weights, a replica on a second device, and one optimizer step.

#include <ramet/ramet.h>
using namespace ramet;

// clang-format off
struct TinyLm final : nn::Cloneable<TinyLm> {
  nn::Child<nn::Embedding> embed{100, 16};
  nn::Child<nn::Linear> head{16, 100};
  nn::Buffer scale{ones({1})};

  TinyLm() { head->weight = embed->weight; }  // Both layers now train one matrix.
  // NOLINTNEXTLINE(modernize-use-override): `override` is optional here.
  void fields(nn::Visitor& v) { v("embed", embed); v("head", head); v("scale", scale); }
  Tensor forward(const Tensor& ids) { return head(embed(ids) * scale); }
};
// clang-format on

int main() {
  manual_seed(1);
  auto net = std::make_shared<TinyLm>();
  std::shared_ptr<TinyLm> replica = net->clone(Device("cpu:1"));  // No cast is needed.

  optim::AdamW optimizer(net->named_parameters(), {.lr = 1e-3});
  Tensor ids = randint(0, 100, {8});
  Tensor loss = cross_entropy(net->forward(ids), ids);
  loss.backward();
  optimizer.step();
  return loss.item<float>() > 0 ? 0 : 1;
}
