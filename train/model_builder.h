#pragma once

#include <ramet/data/dataset.h>
#include <ramet/train/config/json.h>

namespace ramet::nn {
class Module;
}

namespace ramet::train {

using ModulePtr = std::shared_ptr<nn::Module>;

struct LayerSummary {
  std::string name;  ///< Its prefix in the state dict.
  std::string type;
  Dims output_shape = {};
  int64_t parameters = 0;  ///< Those of the layers inside it too.
};

/// What building a model finds out. Shapes include the batch.
struct ModelFacts {
  std::vector<LayerSummary> layers = {};
  Dims output_shape = {};
  /// The layer that gives the output, for messages.
  Origin last_layer = {};
  /// Whether the output has its features last, as after `linear`, or in dimension 1, as after a convolution.
  bool features_last = true;
  /// The ids that the model can look up, if it takes ids.
  std::optional<int64_t> vocab_size = {};
  /// A layer that cannot train on a single sample, as batch norm on flat features cannot.
  std::optional<Origin> needs_two_samples = {};
  /// The model's options that the data decided. They join the config, so that it fits the weights on other
  /// data.
  Json::Object inferred_options = {};
  /// A layer that shows each step of a sequence the later ones.
  std::optional<Origin> sees_later_steps = {};
};

int64_t count_elements(const std::vector<Tensor>& tensors);

/// Builds layers on the default device, and follows a batch through copies of them on `meta`. So each layer
/// learns its input's sizes, and one that does not fit is an error with its place in the config.
class ModelBuilder {
 public:
  /// `input` is a batch of `data` on `meta`.
  ModelBuilder(Tensor input, const data::DatasetInfo& data) : input_(std::move(input)), data_(data) {}
  /// For a model that takes these fields, in batches of `samples`. `input()` starts as the first.
  ModelBuilder(const std::vector<data::Field>& inputs, int64_t samples, const data::DatasetInfo& data);

  /// What the layer that is being built will get.
  const Tensor& input() const { return input_; }
  /// A batch of one of the model's inputs, on `meta`.
  const Tensor& input(std::string_view field) const;
  const data::DatasetInfo& data() const { return data_; }
  ModelFacts& facts() { return facts_; }

  /// An `nn::Sequential` of the config's `layers` that takes `input()`. `name` is its name in its owner.
  ModulePtr sequence(const Json& layers, const std::string& name = {});
  /// For a `model` that is not made of config layers: lists `part` as its next layer, and returns its output.
  Tensor follow(const Json& model, const std::string& name, const nn::Module& part, const Tensor& input);
  /// The option `key` of `model`, or `inferred` if that is not stated.
  int64_t size_or(const Json& model, const std::string& key, int64_t inferred);

  /// Rejects `layer` unless its input has one dimension for each name, such as {"N", "C", "H", "W"}.
  void require_input(const Json& layer, const std::vector<std::string_view>& dimensions) const;
  /// The input's size along `dim`, which the option `key` must equal if `layer` states it.
  int64_t input_size(const Json& layer, std::string_view key, int64_t dim) const;

 private:
  ModulePtr add_layer(const Json& layer);

  Tensor input_;
  data::DatasetInfo data_;
  std::string name_;
  ModelFacts facts_;
  NamedTensors inputs_;
};

}  // namespace ramet::train
