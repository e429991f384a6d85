// The whole CLI, with a layer, a loss and a data type of our own:
//   spirals train spirals.json

#include <ramet/extend.h>

#include <cmath>
#include <numbers>

using namespace ramet;
using train::Json;

namespace {

/// x + sin²(ax) / a, with a frequency for each feature.
struct Snake final : nn::Cloneable<Snake> {
  nn::Parameter frequency;

  Snake(int64_t features, double start) : frequency(full({features}, start)) {}
  void fields(nn::Visitor& v) override { v("frequency", frequency); }
  Tensor forward(const Tensor& x) const { return x + pow(sin(x * frequency), 2) / frequency; }
};

/// Cross-entropy in which samples that are already right count for less.
class FocalLoss final : public train::Loss {
 public:
  FocalLoss(double gamma, int64_t classes) : gamma_(gamma), classes_(classes) {}

  Tensor sum(const Tensor& outputs, const Tensor& targets) const override {
    const Tensor losses = cross_entropy(outputs, targets, {.reduction = Reduction::None});
    return (pow(1 - exp(-losses), gamma_) * losses).sum();
  }
  Tensor weight(const Tensor& targets) const override { return full({}, targets.numel(), targets.device()); }
  train::Hits hits(const Tensor& outputs, const Tensor& targets) const override {
    return {(outputs.argmax(1) == targets).sum(), weight(targets)};
  }
  data::Limits limits() const override { return {.classes = classes_}; }

 private:
  double gamma_;
  int64_t classes_;
};

/// Points on the arms of a spiral, labelled with their arm.
class Spirals final : public data::Dataset {
 public:
  Spirals(int64_t points, int64_t arms, DType dtype) : points_(points), arms_(arms), dtype_(dtype) {}

  int64_t size() const override { return points_; }
  data::DatasetInfo info() const override {
    return {.input_shape = {2}, .input_dtype = dtype_, .classes = arms_};
  }
  std::string fingerprint() const override {
    return std::to_string(points_) + " on " + std::to_string(arms_);
  }

  data::Batch get_batch(const data::BatchRequest& request) const override {
    std::vector<double> coordinates;
    std::vector<int64_t> labels;
    for (const int64_t index : request.indices) {
      const auto arm = static_cast<double>(labels.emplace_back(index % arms_));
      const double radius = 0.2 + static_cast<double>(index) / static_cast<double>(points_);
      const double angle = 2 * std::numbers::pi * (radius + arm / static_cast<double>(arms_));
      coordinates.insert(coordinates.end(), {radius * std::cos(angle), radius * std::sin(angle)});
    }
    return {tensor(coordinates, {dtype_, Device(kCPU)}).view({std::ssize(labels), 2}), tensor(labels, kCPU)};
  }

 private:
  int64_t points_;
  int64_t arms_;
  DType dtype_;
};

}  // namespace

int main(int argc, char** argv) {
  using namespace train;

  layer_types().add(
      {"snake", "A periodic activation.", {{"frequency", value::number(kAboveZero), 1, "Its first one."}}},
      [](const Json& layer, ModelBuilder& builder) {
        return std::make_shared<Snake>(builder.input().size(-1), layer["frequency"].number());
      });
  loss_types().add(
      {"focal", "For class labels.", {{"gamma", value::number(kAtLeastOne), 2, "How much less."}}},
      [](const Json& loss, const LossContext& context) {
        return std::make_unique<FocalLoss>(loss["gamma"].number(), context.model.output_shape.back());
      });
  data_types().add({"spirals",
                    "Points in the plane, of which a fifth are held out.",
                    {{"points", value::integer({.min = 2}), 2000, "How many."},
                     {"arms", value::integer({.min = 2}), 3, "The number of classes."},
                     {"shuffle", value::boolean(), true, "Takes them in a new order each epoch."}}},
                   [](const Json& section, const DataContext& context) {
                     const auto all = std::make_shared<Spirals>(section["points"].integer(),
                                                                section["arms"].integer(), context.dtype);
                     return data::hold_out(all, 0.2, context.seed);
                   });
  return cli::run(argc, argv);
}
