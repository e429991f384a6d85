// The whole CLI, with GPT-2 and ResNet-18 as a PyTorch user would write them: no fused op is called by name.
//   plain_ops bench bench/workloads/gpt2.json --set model.type=plain_gpt2 --profile

#include <ramet/extend.h>

#include <cmath>
#include <limits>

using namespace ramet;
using train::Json;

namespace {

struct SelfAttention final : nn::Cloneable<SelfAttention> {
  nn::Child<nn::Linear> c_attn, c_proj;
  nn::Buffer visible;
  int64_t heads;
  double rate;
  bool spelled_out;

  explicit SelfAttention(const Json& model)
      : c_attn(nn::Linear(model["n_embd"].integer(), 3 * model["n_embd"].integer())),
        c_proj(nn::Linear(model["n_embd"].integer(), model["n_embd"].integer())),
        heads(model["n_head"].integer()),
        rate(model["dropout"].number()),
        spelled_out(model["spelled_out"].boolean()) {
    const int64_t positions = model["n_positions"].integer();
    if (spelled_out) visible = ones({positions, positions}, kBool).tril();
  }
  void fields(nn::Visitor& v) override {
    v("c_attn", c_attn);
    v("c_proj", c_proj);
    v("visible", visible);
  }

  Tensor forward(const Tensor& x) const {
    const int64_t batch = x.size(0);
    const int64_t time = x.size(1);
    const int64_t width = x.size(2);
    const std::vector<Tensor> thirds = c_attn(x).split(width, 2);
    const Tensor q = thirds[0].view({batch, time, heads, width / heads}).transpose(1, 2);
    const Tensor k = thirds[1].view({batch, time, heads, width / heads}).transpose(1, 2);
    const Tensor v = thirds[2].view({batch, time, heads, width / heads}).transpose(1, 2);
    Tensor y;
    if (spelled_out) {
      Tensor weights = matmul(q, k.transpose(-2, -1)) * (1 / std::sqrt(k.size(-1)));
      weights = weights.masked_fill(visible.slice(0, 0, time).slice(1, 0, time) == 0,
                                    -std::numeric_limits<double>::infinity());
      y = matmul(dropout(weights.softmax(-1), rate, is_training()), v);
    } else {
      y = scaled_dot_product_attention(q, k, v, {.dropout_p = is_training() ? rate : 0, .is_causal = true});
    }
    return dropout(c_proj(y.transpose(1, 2).contiguous().view({batch, time, width})), rate, is_training());
  }
};

struct TransformerBlock final : nn::Cloneable<TransformerBlock> {
  nn::Child<nn::LayerNorm> ln_1{nullptr}, ln_2{nullptr};
  nn::Child<SelfAttention> attn;
  nn::Child<nn::Linear> c_fc{nullptr}, c_proj{nullptr};

  explicit TransformerBlock(const Json& model) : attn(SelfAttention(model)) {
    const int64_t width = model["n_embd"].integer();
    ln_1 = nn::LayerNorm(width);
    ln_2 = nn::LayerNorm(width);
    c_fc = nn::Linear(width, 4 * width);
    c_proj = nn::Linear(4 * width, width);
  }
  void fields(nn::Visitor& v) override {
    v("ln_1", ln_1);
    v("attn", attn);
    v("ln_2", ln_2);
    v("c_fc", c_fc);
    v("c_proj", c_proj);
  }

  Tensor forward(const Tensor& input) const {
    const Tensor x = input + attn(ln_1(input));
    return x + dropout(c_proj(gelu(c_fc(ln_2(x)), GeluApproximation::Tanh)), attn->rate, is_training());
  }
};

struct PlainGPT2 final : nn::Cloneable<PlainGPT2> {
  nn::Child<nn::Embedding> wte{nullptr}, wpe{nullptr};
  nn::Child<nn::ModuleList<TransformerBlock>> h = nn::ModuleList<TransformerBlock>();
  nn::Child<nn::LayerNorm> ln_f{nullptr};

  explicit PlainGPT2(const Json& model) {
    const int64_t width = model["n_embd"].integer();
    wte = nn::Embedding(model["vocab_size"].integer(), width);
    wpe = nn::Embedding(model["n_positions"].integer(), width);
    nn::init::normal_(wte->weight, 0, 0.02);
    nn::init::normal_(wpe->weight, 0, 0.02);
    for (int64_t i = 0; i < model["n_layer"].integer(); ++i) h->push_back(TransformerBlock(model));
    ln_f = nn::LayerNorm(width);
  }
  void fields(nn::Visitor& v) override {
    v("wte", wte);
    v("wpe", wpe);
    v("h", h);
    v("ln_f", ln_f);
  }

  Tensor forward(const Tensor& ids) const {
    Tensor x = wte(ids) + wpe(arange(0, ids.size(1), {kInt64, ids.device()}));
    for (const auto& block : *h) x = block(x);
    return linear(ln_f(x), wte->weight);
  }
};

struct BasicBlock final : nn::Cloneable<BasicBlock> {
  nn::Child<nn::Conv2d> conv1, conv2;
  nn::Child<nn::BatchNorm> bn1, bn2;
  nn::Child<nn::Sequential> downsample{nullptr};

  BasicBlock(int64_t inputs, int64_t outputs, int64_t stride)
      : conv1(nn::Conv2d(inputs, outputs, 3, {.stride = stride, .padding = 1, .bias = false})),
        conv2(nn::Conv2d(outputs, outputs, 3, {.padding = 1, .bias = false})),
        bn1(nn::BatchNorm(outputs)),
        bn2(nn::BatchNorm(outputs)) {
    if (stride != 1)
      downsample = nn::Sequential(nn::Conv2d(inputs, outputs, 1, {.stride = stride, .bias = false}),
                                  nn::BatchNorm(outputs));
  }
  void fields(nn::Visitor& v) override {
    v("conv1", conv1);
    v("bn1", bn1);
    v("conv2", conv2);
    v("bn2", bn2);
    v("downsample", downsample);
  }

  Tensor forward(const Tensor& x) const {
    Tensor out = bn2(conv2(relu(bn1(conv1(x)))));
    out += downsample ? downsample(x) : x;
    out.relu_();
    return out;
  }
};

/// With the stem for small images.
struct PlainResNet18 final : nn::Cloneable<PlainResNet18> {
  nn::Child<nn::Conv2d> conv1;
  nn::Child<nn::BatchNorm> bn1;
  nn::Child<nn::Sequential> layers = nn::Sequential();
  nn::Child<nn::Linear> fc;

  PlainResNet18(int64_t channels, int64_t width, int64_t classes)
      : conv1(nn::Conv2d(channels, width, 3, {.padding = 1, .bias = false})),
        bn1(nn::BatchNorm(width)),
        fc(nn::Linear(8 * width, classes)) {
    for (int64_t outputs = width; outputs <= 8 * width; outputs *= 2) {
      layers->push_back(outputs == width ? BasicBlock(width, width, 1) : BasicBlock(outputs / 2, outputs, 2));
      layers->push_back(BasicBlock(outputs, outputs, 1));
    }
  }
  void fields(nn::Visitor& v) override {
    v("conv1", conv1);
    v("bn1", bn1);
    v("layers", layers);
    v("fc", fc);
  }

  Tensor forward(const Tensor& images) const {
    return fc(adaptive_avg_pool2d(layers(relu(bn1(conv1(images)))), 1).flatten(1));
  }
};

}  // namespace

int main(int argc, char** argv) {
  using namespace train;

  const auto size = value::integer(kAtLeastOne);
  add_architecture(
      {.declaration = {"plain_gpt2",
                       "GPT-2 in plain ops.",
                       {{"vocab_size", size, 50257, "The number of tokens."},
                        {"n_positions", size, 1024, "The longest sequence."},
                        {"n_embd", size, 768, "The width."},
                        {"n_layer", size, 12, "The number of blocks."},
                        {"n_head", size, 12, "The number of heads."},
                        {"dropout", value::number({.min = 0, .max = 1}), 0, "The rate in each block."},
                        {"spelled_out", value::boolean(), true, "Attention is two products and a softmax."}}},
       .inputs = data::Meaning::Indices,
       .build = [](const Json& model, ModelBuilder& builder) -> ModulePtr {
         const auto net = std::make_shared<PlainGPT2>(model);
         builder.facts().vocab_size = model["vocab_size"].integer();
         builder.follow(model, "model", *net, builder.input());
         return net;
       }});
  add_architecture({.declaration = {"plain_resnet",
                                    "ResNet-18 in plain ops.",
                                    {{"depth", value::integer({.min = 18, .max = 18}), 18, "Only 18."},
                                     {"stem", value::choice({"cifar"}), "cifar", "Only this one."},
                                     {"width", size, 64, "The channels of the first stage."},
                                     {"num_classes", size, 10, "The number of outputs."}}},
                    .build = [](const Json& model, ModelBuilder& builder) -> ModulePtr {
                      const auto net = std::make_shared<PlainResNet18>(
                          builder.input().size(1), model["width"].integer(), model["num_classes"].integer());
                      builder.follow(model, "model", *net, builder.input());
                      return net;
                    }});
  return cli::run(argc, argv);
}
