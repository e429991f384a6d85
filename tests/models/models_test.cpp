// tests/python/test_models.py compares the models' values with torchvision's and Transformers'.

#include <ramet/core/memory.h>
#include <ramet/models/gpt2.h>
#include <ramet/models/resnet.h>

#include <cmath>

#include "support/assertions.h"

namespace ramet::models {
namespace {

constexpr GPT2Options kTiny{.vocab_size = 11, .n_positions = 9, .n_embd = 8, .n_layer = 2, .n_head = 2};

int64_t parameter_count(const nn::Module& model) {
  int64_t count = 0;
  for (const Tensor& parameter : model.parameters()) count += parameter.numel();
  return count;
}

double spread(const Tensor& weight) { return stddev(weight).item<double>(); }

TEST(Models, HaveThePublishedNumbersOfParameters) {
  const DeviceGuard shapes_only(kMeta);
  EXPECT_EQ(parameter_count(ResNet()), 11'689'512);
  EXPECT_EQ(parameter_count(ResNet({.depth = 34})), 21'797'672);
  EXPECT_EQ(parameter_count(ResNet({.depth = 50})), 25'557'032);
  EXPECT_EQ(parameter_count(ResNet({.depth = 101})), 44'549'160);
  EXPECT_EQ(parameter_count(ResNet({.depth = 152})), 60'192'808);
  EXPECT_EQ(parameter_count(GPT2()), 124'439'808);
}

TEST(Models, StartFromThePublishedInitialValues) {
  const GPT2 gpt({.vocab_size = 200, .n_positions = 200, .n_embd = 64, .n_layer = 8, .n_head = 2});
  const GPT2Block& block = *(*gpt.transformer->h)[7];
  for (const Tensor& weight : {gpt.lm_head->weight, gpt.transformer->wpe->weight, block.attn->c_attn->weight,
                               block.mlp->c_fc->weight}) {
    EXPECT_NEAR(spread(weight), 0.02, 0.001);
  }
  EXPECT_NEAR(spread(block.attn->c_proj->weight), 0.005, 0.0003);
  EXPECT_NEAR(spread(block.mlp->c_proj->weight), 0.005, 0.0003);
  EXPECT_CLOSE(block.mlp->c_fc->bias, zeros({256}), 0);

  EXPECT_NEAR(spread(ResNetBlock(16, 32, 2, false).conv1->weight), std::sqrt(2.0 / (32 * 3 * 3)), 0.004);
}

TEST(Models, TrainOnAnEmptyBatch) {
  GPT2Options options = kTiny;
  options.dropout = 0.1;
  GPT2 gpt(options);
  gpt(zeros({0, 5}, kInt64)).sum().backward();
  for (const Tensor& parameter : gpt.parameters()) EXPECT_CLOSE(parameter.grad(), zeros_like(parameter), 0);

  const DeviceGuard shapes_only(kMeta);
  EXPECT_EQ(ResNet()(zeros({0, 3, 32, 32})).sizes(), Dims({0, 1000}));
}

TEST(Models, ActivationCheckpointingLowersThePeakMemory) {
  const DeviceGuard shapes_only(kMeta);
  const auto peak = [](nn::Module&& model, const Tensor& input) {
    const int64_t before = memory_stats(kMeta).allocated_bytes;
    reset_peak_memory_stats(kMeta);
    model(input).sum().backward();
    return static_cast<double>(memory_stats(kMeta).peak_allocated_bytes - before);
  };
  const Tensor ids = zeros({16, 1024}, kInt64);
  EXPECT_LT(peak(GPT2({.vocab_size = 256, .activation_checkpointing = true}), ids),
            0.25 * peak(GPT2({.vocab_size = 256}), ids));
  const Tensor images = zeros({64, 3, 224, 224});
  EXPECT_LT(peak(ResNet({.depth = 50, .activation_checkpointing = true}), images),
            0.6 * peak(ResNet({.depth = 50}), images));
}

TEST(Models, NameWhatDoesNotFit) {
  EXPECT_ERROR(ResNet({.depth = 20}), "depth", "20");
  EXPECT_ERROR(GPT2({.n_embd = 100}), "n_embd (100)", "n_head (12)");
  EXPECT_ERROR(GPT2{kTiny}(zeros({1, 10}, kInt64)), "10 tokens", "n_positions (9)");
  EXPECT_ERROR(GPT2{kTiny}(zeros({4}, kInt64)), "[N, T]", "[4]");
}

TEST(GPT2, ActivationCheckpointingChangesNoBit) {
  const auto gradients = [](bool checkpointing, bool autocast) {
    manual_seed(1);
    GPT2Options options = kTiny;
    options.activation_checkpointing = checkpointing;
    GPT2 gpt(options);
    const AutocastGuard precision(autocast);
    gpt(randint(0, 11, {3, 9})).square().sum().backward();
    std::vector<Tensor> all;
    for (const Tensor& parameter : gpt.parameters()) all.push_back(parameter.grad().flatten());
    return cat(all);
  };
  for (const bool autocast : {false, true})
    EXPECT_CLOSE(gradients(true, autocast), gradients(false, autocast), 0);
}

TEST(GPT2, OffersItsHeadUnlessASubclassMayHaveChangedForward) {
  struct Capped : nn::Cloneable<Capped, GPT2> {
    Capped() : Cloneable(kTiny) {}
    Tensor forward(const Tensor& ids) const { return tanh(GPT2::forward(ids)); }
  };
  const Tensor ids = randint(0, 11, {3, 9});
  const GPT2 gpt(kTiny);
  const auto [features, head] = gpt.forward_to_head(ids).value_or(LanguageModel::HeadInput{});
  ASSERT_NE(head, nullptr);
  EXPECT_CLOSE(head->forward(features), gpt.forward(ids), 0);
  EXPECT_FALSE(Capped().forward_to_head(ids));
}

TEST(GPT2, ACloneKeepsTheTieAndTheCacheGivesTheLogitsOfAWholePass) {
  const std::shared_ptr<GPT2> model = GPT2(kTiny).clone(Device("cpu:1"));
  EXPECT_TRUE(model->lm_head->weight.is_same(model->transformer->wte->weight));

  const NoGradGuard no_grad;
  model->to(kFloat64);
  const Tensor ids = randint(0, 11, {3, 9}, Device("cpu:1"));
  const Tensor logits = model->forward(ids);
  LanguageModel::Cache cache;
  int64_t read = 0;
  for (const Tensor& piece : ids.split_with_sizes({4, 1, 3, 1}, 1)) {
    read += piece.size(1);
    EXPECT_CLOSE(model->next_logits(piece, cache), logits.select(1, read - 1), 1e-12);
  }
  EXPECT_ERROR(model->next_logits(ids.narrow(1, 0, 1), cache), "n_positions");
}

}  // namespace
}  // namespace ramet::models
