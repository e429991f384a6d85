// The built-in models run the `forward` of any part that a user replaced with a subclass.

#include <ramet/models/generation.h>
#include <ramet/models/gpt2.h>
#include <ramet/models/llama.h>
#include <ramet/models/resnet.h>

#include "support/assertions.h"

namespace ramet::models {
namespace {

constexpr GPT2Options kGpt{.vocab_size = 11, .n_positions = 9, .n_embd = 8, .n_layer = 2, .n_head = 2};
constexpr LlamaOptions kLlama{.vocab_size = 11,
                              .hidden_size = 8,
                              .intermediate_size = 8,
                              .num_hidden_layers = 2,
                              .num_attention_heads = 2};

/// Computes what its base does, and counts the calls.
template <class Part>
struct Counted : nn::Cloneable<Counted<Part>, Part> {
  using nn::Cloneable<Counted, Part>::Cloneable;

  template <class... Args>
  auto forward(Args&&... args) -> decltype(std::declval<Part&>().forward(args...)) {
    ++calls;
    return Part::forward(args...);
  }

  int calls = 0;
};

/// Puts a `Counted` with the same members in the part's place for one pass.
template <class Part, class... Args>
void expect_called(nn::Module& model, const Tensor& input, nn::Child<Part>& part, const Args&... arguments) {
  const Tensor expected = model(input);
  const nn::Child<Part> original = part;
  const auto counted = std::make_shared<Counted<Part>>(arguments...);
  static_cast<Part&>(*counted) = *original;
  part = counted;
  EXPECT_CLOSE(model(input), expected, 1e-5) << original->name();
  EXPECT_EQ(counted->calls, 1) << original->name();
  part = original;
}

TEST(Subclass, OfAnyPartOfGPT2Runs) {
  const Tensor ids = randint(0, 11, {2, 5});
  GPT2 gpt(kGpt);
  GPT2Transformer& body = *gpt.transformer;
  GPT2Block& block = *(*body.h)[1];
  expect_called(gpt, ids, gpt.transformer, kGpt);
  expect_called(gpt, ids, gpt.lm_head, 1, 1);
  expect_called(gpt, ids, body.wte, 1, 1);
  expect_called(gpt, ids, body.wpe, 1, 1);
  expect_called(gpt, ids, body.ln_f, 1);
  expect_called(gpt, ids, (*body.h)[0], kGpt);
  expect_called(gpt, ids, block.ln_1, 1);
  expect_called(gpt, ids, block.attn, kGpt);
  expect_called(gpt, ids, block.mlp, kGpt);
  expect_called(gpt, ids, block.mlp->c_fc, 1, 1);
}

TEST(Subclass, OfAnyPartOfLlamaRuns) {
  const Tensor ids = randint(0, 11, {2, 5});
  Llama llama(kLlama);
  LlamaDecoderLayer& layer = *(*llama.model->layers)[1];
  expect_called(llama, ids, llama.model, kLlama);
  expect_called(llama, ids, llama.model->norm, 1);
  expect_called(llama, ids, (*llama.model->layers)[0], kLlama);
  expect_called(llama, ids, layer.self_attn, kLlama);
  expect_called(llama, ids, layer.self_attn->q_proj, 1, 1);
}

TEST(Subclass, OfALayerNeedsItsIndexWhereLayersDiffer) {
  LlamaOptions options = kLlama;
  options.sliding_window = 2;
  EXPECT_NO_THROW(Counted<LlamaDecoderLayer>{options});
  options.full_attention_layers.set(0);
  EXPECT_ERROR(Counted<LlamaDecoderLayer>{options}, "index");

  options.qk_norm = options.zero_centered_norms = options.sandwich_norms = true;
  Llama llama(options);
  const Tensor ids = randint(0, 11, {2, 5});
  const Tensor expected = llama(ids);
  nn::Child<LlamaDecoderLayer>& layer = (*llama.model->layers)[1];
  const auto replacement = std::make_shared<Counted<LlamaDecoderLayer>>(options, 1);
  replacement->load_state_dict(layer->state_dict());
  layer = replacement;
  EXPECT_CLOSE(llama(ids), expected, 1e-5);
  EXPECT_EQ(replacement->calls, 1);
}

TEST(Subclass, OfAnyPartOfAResNetBlockRuns) {
  const Tensor images = randn({2, 3, 4, 4});
  ResNetBlock block(3, 4, 1, /*bottleneck=*/false);
  expect_called(block, images, block.conv1, 1, 1, 1);
  expect_called(block, images, block.bn1, 1);
  expect_called(block, images, block.bn2, 1);
  expect_called(block, images, block.downsample);
}

struct SkipsTensors : nn::Cloneable<SkipsTensors, GPT2Block> {
  using Cloneable::Cloneable;
  using GPT2Block::forward;
  Tensor forward(const Tensor& x, nn::KeyValueCache* /*cache*/) const { return x; }
};

struct SkipsStreams : nn::Cloneable<SkipsStreams, GPT2Block> {
  using Cloneable::Cloneable;
  using GPT2Block::forward;
  void forward(nn::ResidualStream& /*stream*/, nn::KeyValueCache* /*cache*/ = nullptr) const {}
};

struct SkipsWithoutACache : nn::Cloneable<SkipsWithoutACache, GPT2Block> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& x) const { return x; }
};

TEST(Subclass, OfABlockMayReplaceEitherForward) {
  const Tensor ids = randint(0, 11, {2, 5});
  for (const bool checkpointing : {false, true}) {
    GPT2Options options = kGpt;
    options.activation_checkpointing = checkpointing;
    const GPT2Transformer body(options);
    const Tensor without_blocks = body.ln_f(body.wte(ids) + body.wpe(arange(5)));
    for (const nn::Child<GPT2Block>& block : std::vector<nn::Child<GPT2Block>>{
             SkipsTensors(kGpt), SkipsStreams(kGpt), SkipsWithoutACache(kGpt)}) {
      (*body.h)[0] = (*body.h)[1] = block;
      EXPECT_CLOSE(body.forward(ids), without_blocks) << block->name();
    }
    LanguageModel::Cache cache;
    EXPECT_ERROR(body.forward(ids, &cache), "SkipsWithoutACache", "KeyValueCache");
  }
}

struct PrefersSeven : nn::Cloneable<PrefersSeven, GPT2> {
  PrefersSeven() : Cloneable(kGpt) {}
  static Tensor biased(const Tensor& logits) { return logits + 100 * (arange(11) == 7); }
  Tensor forward(const Tensor& ids) const { return biased(GPT2::forward(ids)); }
};

struct AlsoWithItsCache : nn::Cloneable<AlsoWithItsCache, PrefersSeven> {
  Tensor next_logits(const Tensor& ids, Cache& cache) const override {
    return biased(GPT2::next_logits(ids, cache));
  }
};

TEST(Subclass, OfALanguageModelGeneratesWithItsOwnForward) {
  PrefersSeven model;
  EXPECT_FALSE(model.can_use_next_logits() || model.can_use_forward_to_head());
  Generation generation(model, {1, 2});
  for (int i = 0; i < 10; ++i) EXPECT_EQ(generation.next_token(), 7);

  EXPECT_TRUE(AlsoWithItsCache().can_use_next_logits());
  EXPECT_TRUE(GPT2(kGpt).can_use_next_logits() && Llama(kLlama).can_use_forward_to_head());
}

}  // namespace
}  // namespace ramet::models
