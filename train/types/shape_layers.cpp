// Layers that rearrange a sample, and so must keep out of the batch's dimension.

#include <fmt/format.h>
#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/nn/containers.h>
#include <ramet/nn/flatten.h>
#include <ramet/train/types/layer_support.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// The config's `dim` of the batch `sizes`, counted from the front.
int64_t sample_dimension(const Json& dim, const Dims& sizes) {
  const int64_t rank = std::ssize(sizes);
  const int64_t stated = dim.integer();
  if (stated == 0 || stated == -rank) {
    dim.reject(fmt::format("that is the batch in {}, whose samples must stay apart; a sample starts at 1",
                           sizes.str()));
  }
  if (stated >= rank || stated < -rank)
    dim.reject(fmt::format("{} has no dimension {}", sizes.str(), stated));
  return stated < 0 ? stated + rank : stated;
}

class MeanLayer final : public nn::Cloneable<MeanLayer> {
 public:
  MeanLayer(int64_t dim, bool keepdim) : dim_(dim), keepdim_(keepdim) {}

  Tensor forward(const Tensor& input) const { return input.mean({dim_}, keepdim_); }

 private:
  int64_t dim_;
  bool keepdim_;
};

class TransposeLayer final : public nn::Cloneable<TransposeLayer> {
 public:
  TransposeLayer(int64_t first, int64_t second) : first_(first), second_(second) {}

  Tensor forward(const Tensor& input) const { return input.transpose(first_, second_); }

 private:
  int64_t first_;
  int64_t second_;
};

class ConcatLayer final : public nn::Cloneable<ConcatLayer> {
 public:
  ConcatLayer(std::vector<nn::Child<nn::Module>> branches, int64_t dim)
      : branches_(std::move(branches)), dim_(dim) {}

  Tensor forward(const Tensor& input) const {
    std::vector<Tensor> outputs(branches_.size());
    std::ranges::transform(branches_, outputs.begin(), [&](const auto& branch) { return branch(input); });
    return cat(outputs, dim_);
  }
  void fields(nn::Visitor& v) override { v("branches", branches_); }

 private:
  std::vector<nn::Child<nn::Module>> branches_;
  int64_t dim_;
};

ModulePtr make_mean(const Json& layer, ModelBuilder& builder) {
  return std::make_shared<MeanLayer>(sample_dimension(layer["dim"], builder.input().sizes()),
                                     layer["keepdim"].boolean());
}

ModulePtr make_transpose(const Json& layer, ModelBuilder& builder) {
  const Dims sizes = builder.input().sizes();
  const int64_t first = sample_dimension(layer["dim0"], sizes);
  const int64_t second = sample_dimension(layer["dim1"], sizes);
  if (first == second) layer["dim1"].reject(fmt::format("in {}, that is dim0 again", sizes.str()));
  // A loss looks for the classes where the features have gone.
  bool& features_last = builder.facts().features_last;
  if (std::min(first, second) == 1 && std::max(first, second) == std::ssize(sizes) - 1)
    features_last = !features_last;
  return std::make_shared<TransposeLayer>(first, second);
}

ModulePtr make_unflatten(const Json& layer, ModelBuilder& builder) {
  const int64_t dim = sample_dimension(layer["dim"], builder.input().sizes());
  // A -1 is settled now, since an empty share of a batch would leave it open.
  const Tensor split =
      empty({builder.input().size(dim)}, kMeta).reshape(layer["unflattened_size"].integers());
  return std::make_shared<nn::Unflatten>(dim, split.sizes());
}

ModulePtr make_concat(const Json& layer, ModelBuilder& builder) {
  ModelFacts& facts = builder.facts();
  const bool features_last = facts.features_last;
  std::vector<nn::Child<nn::Module>> branches;
  Dims first_output;
  int64_t dim = 0;
  for (const Json& branch : layer["branches"].elements()) {
    facts.features_last = features_last;
    branches.emplace_back(builder.sequence(branch.as_list(), fmt::format("branches.{}", branches.size())));
    Dims output = facts.output_shape;
    if (branches.size() == 1) {
      first_output = output;
      dim = sample_dimension(layer["dim"], output);
    }
    if (output.size() == first_output.size()) output[dim] = first_output[dim];
    if (output == first_output) continue;
    branch.reject(fmt::format("this branch gives {} and the first {}, which may differ only in dimension {}",
                              facts.output_shape.str(), first_output.str(), dim));
  }
  return std::make_shared<ConcatLayer>(std::move(branches), dim);
}

}  // namespace

void add_shape_layers(LayerRegistry& layers) {
  using namespace value;
  const Option dim{"dim", integer(), kRequired, "0 is the batch, and is refused; -1 is the last."};
  const LayerTraits reshapes{.passes_input_on = true};
  layers.add({"unflatten",
              "Splits one dimension into several.",
              {dim,
               {"unflattened_size", list(integer({.min = -1, .max = kSize.max}), {.min = 1, .max = 7}),
                kRequired, "Their sizes, of which one may be -1 to have it inferred."}},
              {},
              reshapes},
             make_unflatten);
  layers.add({"transpose",
              "Swaps two dimensions of a sample, as between `[N, T, F]` and the `[N, F, T]` of `conv1d`.",
              {{"dim0", integer(), kRequired, dim.help}, {"dim1", integer(), kRequired, "The other one."}},
              {},
              reshapes},
             make_transpose);
  layers.add({"mean",
              "The mean over one dimension of a sample, such as time.",
              {dim, {"keepdim", boolean(), false, "Keeps that dimension, with the size 1."}}},
             make_mean);
  layers.add({"concat",
              "Gives its input to each branch, and joins their outputs along a dimension. Its tensors are "
              "named like `3.branches.1.0.weight`.",
              {{"branches", list(one_or_list(one_of(layers), {.min = 1}), {.min = 1}), kRequired,
                "Each is a layer, or a list of layers that are applied in order."},
               dim},
              {},
              LayerTraits{.inner_layers = "branches"}},
             make_concat);
}

}  // namespace ramet::train
