#include <ramet/core/memory.h>
#include <ramet/core/ops.h>
#include <ramet/models/joined_samples.h>
#include <ramet/models/llama.h>
#include <ramet/nn/init.h>
#include <ramet/nn/lora.h>
#include <ramet/train/tasks/packed_batch.h>
#include <support/assertions.h>

namespace ramet::train {
namespace {

constexpr models::LlamaOptions kSmall{.vocab_size = 13,
                                      .hidden_size = 8,
                                      .intermediate_size = 8,
                                      .num_hidden_layers = 2,
                                      .num_attention_heads = 2,
                                      .attention_dropout = 0.1};

/// Each position also gets the first one of its row, which packing would take from another sample.
struct SeesTheStart : nn::Cloneable<SeesTheStart, models::LlamaMLP> {
  SeesTheStart() : Cloneable(kSmall) {}
  Tensor forward(const Tensor& x) const { return LlamaMLP::forward(x + x.slice(1, 0, 1)); }
};

/// Compares values and gradients with the formula on the padded rows, two of which make a sample.
void expect_log_probs_as_padded(models::Llama& model) {
  nn::add_lora(model, "*", {.rank = 2, .dropout = 0.3});
  model.to(kFloat64);
  for (const Tensor& parameter : model.parameters()) nn::init::normal_(parameter, 0, 0.3);
  const RandomSites sites = nn::random_sites(model);
  const Tensor inputs = randint(0, 13, {4, 200});
  const Tensor labels = randint(0, 13, {4, 200});
  // They fill more than one chunk of the head.
  const Tensor scored = logical_and(arange(200) > 2, arange(200) < tensor({150, 0, 200, 9}).unsqueeze(1));
  const auto with_gradients = [&](const auto& compute) {
    const KeyedRandomGuard keyed({.seed = 1, .first_sample = 3, .samples = 2, .sites = &sites});
    model.zero_grad();
    const Tensor sums = compute();
    (sums * arange(1, 5)).sum().backward();
    std::vector<Tensor> all{sums.detach()};
    for (const Tensor& parameter : model.parameters()) all.push_back(parameter.grad().flatten());
    return cat(all);
  };
  EXPECT_CLOSE(
      with_gradients([&] { return sequence_log_probs(model, inputs, where(scored, labels, -100), kCPU); }),
      with_gradients([&] {
        return (gather(log_softmax(model(inputs), 2), 2, labels.unsqueeze(2)).squeeze(2) * scored).sum({1});
      }),
      1e-9);
}

TEST(SequenceLogProbs, AreThoseOfThePaddedRows) {
  manual_seed(1);
  models::Llama model(kSmall);
  expect_log_probs_as_padded(model);
  EXPECT_TRUE(models::takes_joined_samples(model));

  const Tensor nothing = full({2, 5}, -100);
  EXPECT_CLOSE(sequence_log_probs(model, zeros_like(nothing), nothing, kCPU), zeros({2}, kFloat64), 0);
  sequence_log_probs(model, nothing.slice(0, 2), nothing.slice(0, 2), kCPU).sum().backward();
}

TEST(SequenceLogProbs, KeepThePaddingForAUsersPart) {
  manual_seed(1);
  models::Llama model(kSmall);
  (*model.model->layers)[1]->mlp = SeesTheStart();
  expect_log_probs_as_padded(model);
}

TEST(SequenceLogProbs, HoldFewLogits) {
  const DeviceGuard placement(kMeta);
  models::LlamaOptions options = kSmall;
  options.vocab_size = 50'000;
  models::Llama model(options);
  const Tensor ids = empty({8, 1024}, kInt64);
  reset_peak_memory_stats(kMeta);
  sequence_log_probs(model, ids, ids, kMeta).sum().backward();
  EXPECT_LT(memory_stats(kMeta).peak_allocated_bytes, ids.numel() * options.vocab_size * 4 / 3);
}

}  // namespace
}  // namespace ramet::train
