#include <ramet/nn/module.h>
#include <ramet/train/architectures/classifier.h>

namespace ramet::train {

void follow_convolutions(const Json& model, nn::Module& net, const nn::Module& head, ModelBuilder& builder) {
  Tensor x = builder.input();
  for (const auto& [name, part] : net.named_children()) {
    if (part == &head) {
      if (x.sizes().slice(2).product() == 1) builder.facts().needs_two_samples = model.origin();
      x = x.mean({2, 3});
    }
    x = builder.follow(model, name, *part, x);
  }
}

}  // namespace ramet::train
