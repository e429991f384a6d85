// module_cases OUT.safetensors: runs each layer, loss and initialiser, and writes what went in and came out.
// tests/python/test_modules.py has PyTorch's twin of each case, under the same name.

#include <ramet/core/ops.h>
#include <ramet/io/safetensors.h>
#include <ramet/nn/nn.h>

#include <sstream>

namespace ramet::nn {
namespace {

struct Results : io::Safetensors {
  void add(const std::string& name, const Tensor& value) {
    tensors.push_back({name, value.detach().clone()});
  }
  void add(const std::string& prefix, const NamedTensors& values) {
    for (const auto& [name, value] : values) add(prefix + name, value);
  }

  void layer(const std::string& name, const Child<Module>& module, const Tensor& input) {
    const std::string prefix = "layer/" + name + '/';
    module->to(kFloat64);
    // Otherwise a norm's weight of 1 and bias of 0 would hide a mix-up.
    for (const Tensor& parameter : module->parameters()) init::normal_(parameter);
    add(prefix + "input", input);
    add(prefix + "before/", module->state_dict());
    const Tensor output = module(input);
    add(prefix + "train", output);
    if (output.requires_grad()) output.square().sum().backward();
    for (const auto& [path, parameter] : module->named_parameters()) {
      add(std::string(prefix).append("grad/").append(path), parameter.grad());
    }
    module->eval();
    add(prefix + "eval", module(input));
    add(prefix + "after/", module->state_dict());
    std::ostringstream text;
    text << *module;
    metadata[name] = text.str();
  }
};

/// Attends from all positions to the first three, under both kinds of mask.
struct CrossAttention : Cloneable<CrossAttention> {
  explicit CrossAttention(int64_t kdim)
      : inner(MultiheadAttention(9, 3, {.kdim = kdim, .batch_first = true})) {}

  void fields(Visitor& v) override { v("", inner); }
  Tensor forward(const Tensor& x) const {
    const Tensor memory = x.narrow(1, 0, 3);
    return inner(x, memory.narrow(2, 0, *inner->options().kdim), memory,
                 AttentionMasks{.key_padding_mask = eye(3, kBool),
                                .attn_mask = arange(108).view({9, 4, 3}) % 5 * 1.0});
  }

  Child<MultiheadAttention> inner;
};

/// Gives each attention of a `Transformer` a mask of its own, on [time, batch, features] of [3, 4, 9].
struct Translation : Cloneable<Translation> {
  explicit Translation(const TransformerOptions& options) : inner(9, 3, 2, 2, options) {}

  void fields(Visitor& v) override { v("", inner); }
  Tensor forward(const Tensor& x) const {
    const Tensor padding = arange(12).view({4, 3}) % 4 == 1;
    return inner(x, sin(x.narrow(0, 1, 2)), AttentionMasks{.key_padding_mask = padding},
                 AttentionMasks{.is_causal = true},
                 AttentionMasks{.key_padding_mask = padding, .attn_mask = arange(6.0).view({2, 3}) % 4});
  }

  Child<Transformer> inner;
};

struct Choice : Cloneable<Choice, ModuleDict<>> {
  Choice() : Cloneable({{"z", Linear(4, 3)}, {"a", Tanh()}, {"m", Linear(3, 2)}}) {}

  Tensor forward(const Tensor& x) const { return (*this)["m"]((*this)["a"]((*this)["z"](x))); }
};

void add_transformers(Results& out) {
  const Tensor series = randn({3, 4, 9}, kFloat64);
  const TransformerOptions plain{.dim_feedforward = 5, .dropout = 0};
  const TransformerOptions other{.dim_feedforward = 5,
                                 .dropout = 0,
                                 .activation = Activation::Gelu,
                                 .layer_norm_eps = 0.01,
                                 .norm_first = true,
                                 .bias = false};
  out.layer("transformer_layer", TransformerEncoderLayer(9, 3, plain), series);
  out.layer("transformer_layer_unbatched", TransformerEncoderLayer(9, 3, other), series[0]);
  TransformerEncoderLayer causal(
      9, 3, {.dim_feedforward = 5, .dropout = 0, .batch_first = true, .is_causal = true});
  causal.activation = SiLU();
  out.layer("transformer_encoder", TransformerEncoder(causal, 2), series);
  out.layer("transformer", Translation(plain), series);
  out.layer("transformer_pre", Translation(other), series);
  out.layer("dictionary", Choice(), randn({5, 4}, kFloat64));
  out.add("default/transformer_layer/weight", TransformerEncoderLayer(20, 4).linear1->weight);
  out.add("default/transformer/weight", Transformer(20, 4, 1, 2).decoder->layers[1]->linear2->weight);
}

void add_volume_layers(Results& out) {
  const Tensor volumes = randn({3, 4, 5, 4, 6}, kFloat64);
  const Tensor images = volumes[0].transpose(0, 1);
  out.layer("conv3d", Conv3d(4, 6, {3, 2, 1}, {.stride = {2, 1, 3}, .padding = 1, .groups = 2}), volumes);
  out.layer("conv3d_same", Conv3d(4, 2, {4, 3, 2}, {.padding = "same", .bias = false}), volumes);
  out.layer("conv3d_circular", Conv3d(4, 2, 3, {.padding = {1, 0, 2}, .padding_mode = PadMode::Circular}),
            volumes);
  out.layer("pools3d",
            Sequential(MaxPool3d(2, {.stride = 1}), AvgPool3d({1, 2, 2}), AdaptiveMaxPool3d({3, 2, 2}),
                       AdaptiveAvgPool3d(2)),
            volumes);
  out.layer("batch_norm_volumes", Sequential(BatchNorm(4), ReLU()), volumes);
  out.layer("instance_norm", InstanceNorm(4), images);
  out.layer("instance_norm_tracked",
            InstanceNorm(4, {.eps = 0.01, .momentum = 0.3, .affine = true, .track_running_stats = true}),
            volumes);
  out.layer("pixel_shuffle", Sequential(PixelShuffle(2), ZeroPad2d({0, 0, 1, 0}), PixelUnshuffle(3)), images);
  out.layer("unflatten", Unflatten(-1, {2, -1}), images);
  out.layer("pad1d",
            Sequential(ZeroPad1d({1, -2}), ReflectionPad1d(2), ConstantPad1d({0, 1}, 3.5),
                       CircularPad1d({2, 1}), ReplicationPad1d({1, 3})),
            images[0]);
  out.layer("pad2d",
            Sequential(ReflectionPad2d({1, 2, 3, 0}), ReplicationPad2d(1), ConstantPad2d(1, -0.5),
                       CircularPad2d({0, 2, 3, 1})),
            images);
  out.layer("pad3d",
            Sequential(ReplicationPad3d({1, 0, 0, 1, 2, 0}), ZeroPad3d({0, 1, 0, 0, 1, 0}), CircularPad3d(1),
                       ConstantPad3d(1, 1.5), ReflectionPad3d({0, 0, 1, 0, 0, 2})),
            volumes.narrow(1, 0, 1));
  out.add("default/conv3d/", Conv3d(2, 4000, 2).state_dict());
  out.add("default/instance_norm/",
          InstanceNorm(3, {.affine = true, .track_running_stats = true}).state_dict());
}

void add_layers(Results& out) {
  const Tensor rows = randn({5, 4}, kFloat64);
  const Tensor series = randn({3, 4, 9}, kFloat64);
  const Tensor images = randn({3, 4, 7, 6}, kFloat64);

  out.layer("linear", Linear(9, 2), series);
  out.layer("linear_no_bias", Linear(4, 3, {.bias = false}), rows);
  out.layer("conv1d", Conv1d(4, 6, 3, {.stride = 2, .padding = 2, .dilation = 2, .groups = 2}), series);
  out.layer("conv1d_circular", Conv1d(4, 2, 3, {.padding = 1, .padding_mode = PadMode::Circular}), series);
  out.layer("conv2d", Conv2d(4, 5, {3, 2}, {.stride = {2, 1}, .padding = {0, 1}, .bias = false}), images);
  out.layer("conv2d_same", Conv2d(4, 2, {4, 3}, {.padding = "same", .dilation = {1, 2}}), images);
  out.layer("conv2d_reflect", Conv2d(4, 2, 3, {.padding = {2, 1}, .padding_mode = PadMode::Reflect}), images);
  out.layer("batch_norm_rows", BatchNorm(4), rows);
  out.layer("batch_norm_series", BatchNorm(4, {.affine = false}), series);
  out.layer("batch_norm_images", BatchNorm(4, {.eps = 0.01, .momentum = 0.3}), images);
  out.layer("batch_norm_untracked", BatchNorm(4, {.track_running_stats = false}), images);
  out.layer("layer_norm", LayerNorm({7, 6}), images);
  out.layer("layer_norm_no_bias", LayerNorm(4, {.eps = 0.01, .bias = false}), rows);
  out.layer("rms_norm", RMSNorm({7, 6}), images);
  out.layer("rms_norm_plain", RMSNorm(4, {.eps = 0.01, .elementwise_affine = false}), rows);
  out.layer("group_norm", GroupNorm(2, 4, {.eps = 0.01}), images);
  out.layer("conv_transpose1d", ConvTranspose1d(4, 6, 3, {.dilation = 2, .groups = 2, .bias = false}),
            series);
  out.layer("conv_transpose2d",
            ConvTranspose2d(4, 3, {3, 2}, {.stride = 2, .padding = {1, 0}, .output_padding = 1}), images);
  out.layer("upsample", Upsample({.scale_factor = {2}}), images);
  out.layer("upsample_to_size", Upsample({.size = {9, 4}, .mode = InterpolateMode::Bilinear}), images);
  out.layer("attention", MultiheadAttention(9, 3), series);
  out.layer("attention_unbatched", MultiheadAttention(4, 2, {.bias = false}), rows);
  out.layer("attention_causal", MultiheadAttention(9, 1, {.batch_first = true, .is_causal = true}), series);
  out.layer("attention_across", CrossAttention(9), series);
  out.layer("attention_across_narrow", CrossAttention(5), series);
  out.layer("embedding", Embedding(6, 3, {.padding_idx = -2}), arange(8).view({2, 4}) % 6);
  out.layer("max_pool1d", MaxPool1d(2), series);
  out.layer("max_pool2d", MaxPool2d(3, {.stride = 2, .padding = 1, .ceil_mode = true}), images);
  out.layer("avg_pool1d", AvgPool1d(3, {.padding = 1, .count_include_pad = false}), series);
  out.layer("avg_pool2d", AvgPool2d({2, 3}), images);
  out.layer("adaptive_max_pool1d", AdaptiveMaxPool1d(4), series);
  out.layer("adaptive_max_pool2d", AdaptiveMaxPool2d({3, 2}), images);
  out.layer("adaptive_avg_pool1d", AdaptiveAvgPool1d(4), series);
  out.layer("adaptive_avg_pool2d", AdaptiveAvgPool2d(1), images);
  out.layer("prelu", PReLU(4), images);
  out.layer("more_activations", Sequential(PReLU(), ELU(0.5), GLU(), Softmax(1), LogSoftmax(-1)), images);
  out.layer("activations",
            Sequential(GELU(), Identity(), LeakyReLU(0.2), SiLU(), GELU(GeluApproximation::Tanh), Tanh(),
                       ReLU(), Sigmoid()),
            rows);
  out.layer("nested", Sequential(Sequential(Conv2d(4, 2, 3), Flatten()), Linear(40, 3)), images);
}

void add_losses(Results& out) {
  const Tensor input = 2 * randn({6, 3}, kFloat64);
  const Tensor target = rand({6, 3}, kFloat64);
  const Tensor labels = tensor({0, 1, 2, 2, 1, 0});
  const Tensor weight = tensor({0.5, 1.0, 2.0}, kFloat64);
  out.add("loss_input/", {{"input", input}, {"target", target}, {"labels", labels}, {"weight", weight}});

  out.add("loss/cross_entropy", CrossEntropyLoss().forward(input, labels));
  out.add(
      "loss/cross_entropy_options",
      CrossEntropyLoss({.weight = weight, .ignore_index = 1, .label_smoothing = 0.1}).forward(input, labels));
  out.add("loss/bce", BCEWithLogitsLoss({.pos_weight = weight}).forward(input, target));
  out.add("loss/bce_weighted",
          BCEWithLogitsLoss({.weight = weight, .reduction = Reduction::Sum}).forward(input, target));
  out.add("loss/nll", NLLLoss({.weight = weight, .ignore_index = 1}).forward(input, labels));
  out.add("loss/kl", KLDivLoss({.reduction = KlReduction::BatchMean}).forward(input, target));
  out.add("loss/bce_of_probabilities", BCELoss(Reduction::Sum).forward(sigmoid(input), target));
  out.add("loss/smooth_l1", SmoothL1Loss(Reduction::Sum, 0.5).forward(input, target));
  out.add("loss/mse", MSELoss(Reduction::None).forward(input, target));
  out.add("loss/l1", L1Loss().forward(input, target));
  out.add("loss/huber", HuberLoss(Reduction::Sum, 0.5).forward(input, target));
}

void add_initial_values(Results& out) {
  out.add("default/linear/", Linear(7, 4000).state_dict());
  out.add("default/conv1d/", Conv1d(3, 4000, 5).state_dict());
  out.add("default/conv2d/", Conv2d(8, 4000, {3, 2}, {.groups = 4}).state_dict());
  out.add("default/conv_transpose2d/", ConvTranspose2d(2, 4000, 2).state_dict());
  out.add("default/attention/", MultiheadAttention(100, 4).state_dict());
  out.add("default/prelu/", PReLU(3).state_dict());
  out.add("default/embedding/", Embedding(400, 50).state_dict());
  out.add("default/batch_norm/", BatchNorm(3).state_dict());
  out.add("default/layer_norm/", LayerNorm(3).state_dict());

  using init::Nonlinearity;
  const Tensor weight = empty({100, 20, 3, 3});
  out.add("init/uniform", init::uniform_(weight, -1, 3));
  out.add("init/normal", init::normal_(weight, 1, 2));
  out.add("init/xavier_uniform", init::xavier_uniform_(weight, init::calculate_gain(Nonlinearity::Tanh)));
  out.add("init/xavier_normal", init::xavier_normal_(weight));
  out.add("init/kaiming_uniform", init::kaiming_uniform_(weight, {.a = 0.5}));
  out.add("init/kaiming_normal",
          init::kaiming_normal_(weight, {.mode = init::FanMode::FanOut, .nonlinearity = Nonlinearity::ReLU}));
}

}  // namespace
}  // namespace ramet::nn

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  ramet::nn::Results results;
  add_layers(results);
  add_transformers(results);
  add_volume_layers(results);
  add_losses(results);
  add_initial_values(results);
  ramet::io::write_safetensors(argv[1], results.tensors, results.metadata);
}
