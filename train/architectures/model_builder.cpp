#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/runtime/assumed_sizes.h>
#include <ramet/nn/containers.h>
#include <ramet/train/types.h>

namespace ramet::train {
namespace {

std::string join_names(const std::string& owner, const std::string& name) {
  return owner.empty() || name.empty() ? owner + name : owner + '.' + name;
}

Tensor trace(const nn::Module& module, const Tensor& input) {
  const NoGradGuard no_grad;
  const AssumedSizesGuard assuming;
  const ModulePtr copy = module.clone(kMeta);
  copy->eval();
  Tensor output = (*copy)(input);
  RAMET_CHECK(output.dim() > 0 && output.size(0) == input.size(0) && output.numel() > 0,
              "its output {} does not have values for each sample", output.sizes().str());
  return output;
}

}  // namespace

int64_t count_elements(const std::vector<Tensor>& tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.numel();
  return count;
}

ModelBuilder::ModelBuilder(const std::vector<data::Field>& inputs, int64_t samples,
                           const data::DatasetInfo& data)
    : data_(data) {
  RAMET_CHECK(!inputs.empty(), "the model has no input, since each of the data's fields is a target");
  for (const data::Field& field : inputs) {
    Dims sizes = field.shape;
    sizes.insert(0, samples);
    // Models are built in float32, whatever the run's precision.
    inputs_.push_back(
        {field.name, empty(sizes, {is_floating_point(field.dtype) ? kFloat32 : field.dtype, kMeta})});
  }
  input_ = inputs_.front().tensor;
}

const Tensor& ModelBuilder::input(std::string_view field) const {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : inputs_) {
    if (names.emplace_back(name) == field) return tensor;
  }
  fail<InputError>("the model needs the input \"{}\", and gets {}", field, fmt::join(names, ", "));
}

ModulePtr ModelBuilder::sequence(const Json& layers, const std::string& name) {
  const Tensor outer_input = input_;
  const std::string outer_name = name_;
  auto sequential = std::make_shared<nn::Sequential>();
  for (const Json& layer : layers.elements()) {
    name_ = join_names(join_names(outer_name, name), std::to_string(sequential->size()));
    sequential->push_back(add_layer(layer));
  }
  input_ = outer_input;
  name_ = outer_name;
  return sequential;
}

ModulePtr ModelBuilder::add_layer(const Json& layer) {
  const std::string& type = layer["type"].string();
  const size_t row = facts_.layers.size();
  facts_.layers.push_back({name_, type});
  const auto build = [&] {
    ModulePtr built = layer_types().make(layer, *this);
    input_ = trace(*built, input_);
    return built;
  };
  ModulePtr module =
      blame(layer, build, fmt::format("{} does not fit its input {}: ", type, input_.sizes().str()));
  facts_.layers[row].output_shape = input_.sizes();
  facts_.layers[row].parameters = count_elements(module->parameters());
  facts_.output_shape = input_.sizes();
  facts_.last_layer = layer.origin();
  return module;
}

Tensor ModelBuilder::follow(const Json& model, const std::string& name, const nn::Module& part,
                            const Tensor& input) {
  Tensor output = trace(part, input);
  facts_.layers.push_back({name, part.name(), output.sizes(), count_elements(part.parameters())});
  facts_.output_shape = output.sizes();
  facts_.last_layer = model.origin();
  return output;
}

int64_t ModelBuilder::size_or(const Json& model, const std::string& key, int64_t inferred) {
  if (const Json* stated = model.find(key)) return stated->integer();
  facts_.inferred_options.push_back({key, Json(inferred).relocate(model.origin().member(key))});
  return inferred;
}

void ModelBuilder::require_input(const Json& layer, const std::vector<std::string_view>& dimensions) const {
  if (input_.sizes().size() == dimensions.size()) return;
  layer.reject(fmt::format("{} takes [{}], but its input is {}", layer["type"].string(),
                           fmt::join(dimensions, ", "), input_.sizes().str()));
}

int64_t ModelBuilder::input_size(const Json& layer, std::string_view key, int64_t dim) const {
  RAMET_CHECK(input_.dim() > 1, "it needs a dimension of features, as in [N, 1]");
  const int64_t size = input_.size(dim);
  if (const Json* stated = layer.find(key); stated != nullptr && stated->integer() != size) {
    stated->reject(
        fmt::format("{} is stated, but the input {} of this {} has {}; leave it out to have it inferred",
                    stated->integer(), input_.sizes().str(), layer["type"].string(), size));
  }
  return size;
}

}  // namespace ramet::train
