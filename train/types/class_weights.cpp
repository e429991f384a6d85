#include <fmt/format.h>
#include <ramet/data/sampler.h>
#include <ramet/train/types.h>
#include <ramet/train/types/class_weights.h>

#include <algorithm>
#include <numeric>

namespace ramet::train {
namespace {

using namespace value;

class WeightsByName final : public ValueType {
 public:
  bool fits_kind(const Json& value) const override { return value.is_object(); }
  Json resolve(const Json& value) const override {
    if (!value.is_object()) value.reject_as_not(description());
    for (const Json::Member& member : value.members()) weight_->resolve(member.value);
    return value;
  }
  Json json_schema(const SchemaContext& context) const override {
    return Json::Object{{"type", "object"}, {"additionalProperties", weight_->json_schema(context)}};
  }
  std::string description() const override { return "an object of class names and numbers"; }

 private:
  ValueTypePtr weight_ = number(kAtLeastZero);
};

std::vector<double> weights_by_name(const Json& named, std::vector<std::string> names, int64_t classes) {
  if (names.empty()) {
    for (int64_t label = 0; label < classes; ++label) names.push_back(std::to_string(label));
  }
  std::vector<double> weights(std::max<int64_t>(classes, std::ssize(names)), 1);
  for (const auto& [name, weight] : named.members()) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      weight.reject(fmt::format("there is no such class; {}", suggestion(name, names, "classes")));
    weights[found - names.begin()] = weight.number();
  }
  // A model with too few outputs is reported with the data.
  weights.resize(classes);
  return weights;
}

/// Gives `visit` each target of the training data, and its place in its sample.
void for_each_target(const Json& option, const data::Dataset* train,
                     const std::function<void(double target, int64_t place)>& visit) {
  constexpr int64_t kBatchSize = 64;
  if (train == nullptr) option.reject("`balanced` needs the training data; here, give the numbers");
  const data::Sampler in_order(train->size(), {.batch_size = kBatchSize});
  for (int64_t step = 0; step < in_order.steps_per_epoch(); ++step) {
    const std::vector<int64_t> indices = in_order.indices(step);
    const Tensor targets = train->get_batch({.indices = indices}).targets();
    const int64_t per_sample = targets.numel() / targets.size(0);
    for (int64_t place = 0; const double target : targets.to_vector<double>())
      visit(target, place++ % per_sample);
  }
}

/// As in scikit-learn, each class that occurs gets the same total weight, and the mean weight is 1.
std::vector<double> balanced_classes(const Json& option, const data::Limits& limits,
                                     const data::Dataset* train) {
  std::vector<double> counts(limits.classes.value());
  for_each_target(option, train, [&](double target, int64_t /*place*/) {
    if (const auto label = static_cast<int64_t>(target); label != limits.ignore_index) ++counts.at(label);
  });
  const double each = std::accumulate(counts.begin(), counts.end(), 0.0) /
                      static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
  for (double& count : counts) count = count > 0 ? each / count : 1;
  return counts;
}

/// For each output, its negative targets over its positive ones.
std::vector<double> balanced_answers(const Json& option, int64_t outputs, const data::Dataset* train) {
  std::vector<double> yes(outputs);
  std::vector<double> no(outputs);
  for_each_target(option, train, [&](double target, int64_t place) {
    yes[place % outputs] += target;
    no[place % outputs] += 1 - target;
  });
  std::ranges::transform(yes, no, yes.begin(), [](double y, double n) { return y > 0 && n > 0 ? n / y : 1; });
  return yes;
}

}  // namespace

ValueTypePtr class_weights_type() {
  static const ValueTypePtr kType =
      either(list(number(kAtLeastZero)), either(std::make_shared<WeightsByName>(), choice({"balanced"})));
  return kType;
}

ValueTypePtr positive_weights_type() {
  static const ValueTypePtr kType = either(one_or_list(number(kAtLeastZero)), choice({"balanced"}));
  return kType;
}

void settle_class_weights(Json& loss, const LossContext& context, const data::Limits& limits,
                          const std::vector<std::string>& class_names, const data::Dataset* train) {
  for (const Option& option : loss_types().declaration(loss).options) {
    if (!loss.has(option.name) || !is_unsettled(loss[option.name])) continue;
    Json& stated = loss[option.name];
    std::vector<double> weights;
    if (option.type == positive_weights_type()) {
      if (!context.model.features_last)
        stated.reject("`balanced` needs a model that ends in a linear layer; give a number");
      const Dims& shape = context.model.output_shape;
      weights = balanced_answers(stated, shape.size() > 1 ? shape.back() : 1, train);
    } else if (option.type == class_weights_type()) {
      if (!limits.classes) stated.reject("where the targets are probabilities, the weights must be a list");
      weights = stated.is_object() ? weights_by_name(stated, class_names, *limits.classes)
                                   : balanced_classes(stated, limits, train);
    } else {
      continue;
    }
    stated = stated.replaced_by(Json::array_of(weights));
  }
}

}  // namespace ramet::train
