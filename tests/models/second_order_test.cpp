// Whole models, with all their fused ops, against finite differences of their ordinary gradients.

#include <ramet/core/autograd/grad.h>
#include <ramet/core/random.h>
#include <ramet/models/gpt2.h>
#include <ramet/models/llama.h>
#include <support/assertions.h>

namespace ramet::models {
namespace {

void expect_right_hessian_product(nn::Module& model) {
  model.to(kFloat64);
  const Tensor ids = randint(0, 11, {2, 6});
  const std::vector<Tensor> weights = model.parameters();
  std::vector<Tensor> direction = weights;
  for (Tensor& part : direction) part = randn_like(part);
  const auto gradients = [&](bool create_graph) {
    manual_seed(5);
    const Tensor loss = cross_entropy(model(ids).flatten(0, 1), ids.flip(1).flatten());
    return autograd::grad({loss}, weights, {.create_graph = create_graph});
  };
  const auto gradients_after = [&](double step) {
    for (size_t i = 0; i < weights.size(); ++i) weights[i].detach().add_(direction[i], step);
    return gradients(/*create_graph=*/false);
  };

  const std::vector<Tensor> product =
      autograd::grad(gradients(/*create_graph=*/true), weights, {.grad_outputs = direction});
  constexpr double kStep = 1e-7;
  const std::vector<Tensor> ahead = gradients_after(kStep);
  const std::vector<Tensor> behind = gradients_after(-2 * kStep);
  for (size_t i = 0; i < weights.size(); ++i)
    EXPECT_CLOSE(product[i], (ahead[i] - behind[i]) / (2 * kStep), 1e-6) << model.named_parameters()[i].name;
}

TEST(HessianProduct, OfGpt2WithDropout) {
  for (const bool checkpointed : {false, true}) {
    GPT2 model({.vocab_size = 11,
                .n_positions = 6,
                .n_embd = 8,
                .n_layer = 2,
                .n_head = 2,
                .dropout = 0.2,
                .activation_checkpointing = checkpointed});
    expect_right_hessian_product(model);
  }
}

TEST(HessianProduct, OfLlamaWithSharedKeys) {
  Llama model({.vocab_size = 11,
               .max_position_embeddings = 6,
               .hidden_size = 16,
               .intermediate_size = 12,
               .num_hidden_layers = 2,
               .num_attention_heads = 4,
               .num_key_value_heads = 2,
               .attention_dropout = 0.2});
  expect_right_hessian_product(model);
}

}  // namespace
}  // namespace ramet::models
