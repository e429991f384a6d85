#include <ramet/core/memory.h>
#include <ramet/models/batch_generation.h>
#include <ramet/models/gpt2.h>
#include <ramet/models/llama.h>
#include <ramet/nn/init.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "support/assertions.h"

namespace ramet::models {
namespace {

/// How often each of four tokens is drawn, whose probabilities are 0.1, 0.4, 0.2 and 0.3.
Tensor frequencies(const SamplingOptions& options) {
  constexpr int kDraws = 20000;
  const Tensor logits = log(tensor({0.1, 0.4, 0.2, 0.3})) + 7;
  Sampler sampler(options);
  std::vector<double> counts(4);
  for (int i = 0; i < kDraws; ++i) counts[sampler.draw(logits)] += 1;
  return tensor(counts) / kDraws;
}

TEST(Sampler, FollowsTheTemperatureThenTopKThenTopP) {
  EXPECT_CLOSE(frequencies({}), tensor({0.1, 0.4, 0.2, 0.3}), 0.01);
  EXPECT_CLOSE(frequencies({.temperature = 0.5}), tensor({1, 16, 4, 9}) / 30, 0.01);
  EXPECT_CLOSE(frequencies({.top_k = 2}), tensor({0, 4, 0, 3}) / 7, 0.01);
  EXPECT_CLOSE(frequencies({.top_k = 99, .top_p = 0.75}), tensor({0, 4, 2, 3}) / 9, 0.01);
  EXPECT_CLOSE(frequencies({.top_k = 3, .top_p = 0.75}), tensor({0, 4, 0, 3}) / 7, 0.01);
  for (const SamplingOptions& greedy :
       {SamplingOptions{.temperature = 0}, {.temperature = 1e-300}, {.top_p = 1e-300}})
    EXPECT_CLOSE(frequencies(greedy), tensor({0, 1, 0, 0}), 0);
}

TEST(Sampler, DrawsWhatSortingAllTokensWould) {
  manual_seed(2);
  for (const double spread : {0.01, 8.0}) {
    // Many tokens tie, and some cannot be drawn.
    const Tensor logits = floor(4 * randn({3000}, kFloat64)) * spread / 4;
    logits.slice(0, 0, 3000, 7).fill_(-HUGE_VAL);
    const std::vector<double> scores = logits.to_vector<double>();
    std::vector<int64_t> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int64_t id) { return scores[id]; });
    std::vector<double> sums;
    sums.reserve(order.size());
    for (double sum = 0; const int64_t id : order) sums.push_back(sum += std::exp(scores[id] / 2));

    for (const auto& [top_k, top_p] : {std::pair(50, 1.0), {50, 0.7}, {3000, 0.7}, {3000, 0.9999999}}) {
      const double kept =
          top_p < 1 ? *std::ranges::lower_bound(sums, top_p * sums[top_k - 1]) : sums[top_k - 1];
      Sampler sampler({.temperature = 2, .top_k = top_k, .top_p = top_p, .seed = 4});
      Generator same_numbers(4);
      for (int i = 0; i < 20; ++i)
        EXPECT_EQ(sampler.draw(logits),
                  order[std::ranges::lower_bound(sums, same_numbers.uniform() * kept) - sums.begin()]);
    }
  }
}

TEST(Sampler, RefusesBadOptionsAndLogits) {
  EXPECT_ERROR(Sampler({.temperature = -1}), "temperature");
  EXPECT_ERROR(Sampler({.top_p = 0}), "top_p");
  EXPECT_ERROR(Sampler().draw(tensor({1.0, std::nan("")})), "not finite");
}

class Generating : public ::testing::Test {
 protected:
  Generating() {
    manual_seed(1);
    model->to(kFloat64);
    // Large weights make the next token depend on the whole context.
    for (const Tensor& parameter : model->parameters()) nn::init::normal_(parameter, 0, 0.7);
  }

  static std::vector<int64_t> continued(nn::Module& module, const GenerationOptions& options) {
    Generation generation(module, {3, 1, 4}, options);
    for (int i = 0; i < 30; ++i) generation.next_token();
    return generation.tokens();
  }

  std::shared_ptr<GPT2> model = std::make_shared<GPT2>(GPT2Options{
      .vocab_size = 23, .n_positions = 12, .n_embd = 8, .n_layer = 2, .n_head = 2, .dropout = 0.5});
};

TEST_F(Generating, TheCacheChangesNothingAlsoOnceTheWindowSlides) {
  nn::Sequential without_cache(model);
  const std::vector<int64_t> expected = continued(without_cache, {.context = 12});
  EXPECT_GT(std::set(expected.begin(), expected.end()).size(), 6U);
  EXPECT_EQ(continued(*model, {}), expected);
  EXPECT_EQ(continued(*model, {.context = 2}), continued(without_cache, {.context = 2}));
  EXPECT_NE(continued(*model, {.sampling = {.seed = 1}}), expected);
  EXPECT_TRUE(model->is_training());
}

TEST_F(Generating, InBatchesGivesEachPromptWhatItGetsAlone) {
  Llama windowed({.vocab_size = 23,
                  .max_position_embeddings = 400,
                  .hidden_size = 8,
                  .intermediate_size = 8,
                  .num_hidden_layers = 2,
                  .num_attention_heads = 2,
                  .num_key_value_heads = 1,
                  .sliding_window = 4,
                  .full_attention_layers = 0b10});
  windowed.to(kFloat64);
  for (const Tensor& parameter : windowed.parameters()) nn::init::normal_(parameter, 0, 0.7);
  nn::Sequential foreign(model);

  // The long prompts do not fit in one pass together, and the contexts of some slide.
  constexpr std::array kLengths = {1, 6, 390, 395, 410, 2, 9};
  for (nn::Module* module : std::array<nn::Module*, 3>{model.get(), &windowed, &foreign}) {
    std::vector<GenerationRequest> requests;
    std::vector<std::vector<int64_t>> found(kLengths.size());
    std::vector<std::vector<int64_t>> expected(kLengths.size());
    for (size_t i = 0; i < kLengths.size(); ++i) {
      const std::vector<int64_t> prompt = randint(0, 23, {kLengths[i]}).to_vector<int64_t>();
      const GenerationOptions options{.sampling = {.temperature = i % 2 == 0 ? 0.0 : 1.0, .seed = i},
                                      .context = i == 6 || module == &foreign ? 12 : 1000,
                                      .vocab_size = 22};
      const size_t count = 1 + 5 * i % 11;
      Generation alone(*module, prompt, options);
      while (expected[i].size() < count) expected[i].push_back(alone.next_token());
      requests.push_back({prompt, options, [&own = found[i], count](int64_t token) {
                            own.push_back(token);
                            return own.size() < count;
                          }});
    }
    generate_in_batches(*module, requests, 5);
    EXPECT_EQ(found, expected) << module->name();
    EXPECT_TRUE(module->is_training());
  }
  EXPECT_ERROR(generate_in_batches(windowed, std::vector<GenerationRequest>(1), 2), "at least one token");
}

TEST_F(Generating, TheCacheGrowsOnlyPastTheExpectedTokens) {
  const auto growth = [&](int64_t expected_tokens) {
    Generation generation(*model, {3, 1}, {.expected_tokens = expected_tokens});
    generation.next_token();
    const int64_t before = memory_stats(default_device()).allocated_bytes;
    for (int i = 0; i < 9; ++i) generation.next_token();
    return memory_stats(default_device()).allocated_bytes - before;
  };
  EXPECT_EQ(growth(9), 0);
  EXPECT_EQ(growth(INT64_MAX), 0);
  EXPECT_GT(growth(8), 0);
}

TEST_F(Generating, NeverDrawsFromThePaddingOfAVocabulary) {
  EXPECT_LT(std::ranges::max(continued(*model, {.vocab_size = 5})), 5);
}

}  // namespace
}  // namespace ramet::models
