// The whole CLI, with a task, a metric and an optimizer of our own. A generator learns to draw points on a
// circle:
//   gan train gan.json

#include <ramet/extend.h>

#include <cmath>

using namespace ramet;
using train::Json;

namespace {

/// The config's `model` is the generator, so that is what `predict` runs and `export` writes.
class Gan final : public train::Task {
 public:
  explicit Gan(Json options) : options_(std::move(options)) {}

  std::vector<data::Field> inputs(const data::DatasetInfo& data) const override {
    return {{"noise", real_samples(data).dtype, {options_["noise"].integer()}}};
  }

  std::vector<train::TaskModule> make_modules(const train::TaskContext& context,
                                              const nn::Module& /*model*/) const override {
    return {{"discriminator", context.build_model(options_["discriminator"], {real_samples(context.data)}),
             options_["optimizer"]}};
  }

  void step(train::TrainingStep& step) const override {
    step.update("discriminator", [this](const train::TaskParts& parts, const data::Batch& batch) {
      nn::Module& discriminator = parts["discriminator"];
      const Tensor on_real = discriminator(batch.tensors().front().tensor);
      return train::TaskResult{softplus(-on_real).sum() +
                               softplus(discriminator(generate(parts, batch))).sum()};
    });
    step.update_model();
  }

  train::TaskResult forward(const train::TaskParts& parts, const data::Batch& batch) const override {
    const Tensor made = generate(parts, batch);
    return {.loss_sum = softplus(-parts["discriminator"](made)).sum(), .outputs = {made}};
  }

 private:
  static data::Field real_samples(const data::DatasetInfo& data) { return data.all_fields().front(); }

  /// Each sample of the batch gets the same noise, whichever device has it.
  Tensor generate(const train::TaskParts& parts, const data::Batch& batch) const {
    return parts.model(randn({batch.size(), options_["noise"].integer()}, parts.options));
  }

  Json options_;
};

/// How far the generated points lie from the unit circle, on average.
train::Metric circle_error(const Json& /*options*/, const train::Output& /*output*/) {
  return {.direction = train::Direction::LowerIsBetter,
          .terms =
              [](const train::MetricInput& rows) {
                const Tensor errors = abs(vector_norm(rows.predicted, {1}) - 1);
                return stack({errors.sum(), ones_like(errors).sum()});
              },
          .finish = [](const Tensor& sums) { return (sums[0] / sums[1]).item<double>(); }};
}

/// Chen et al., "Symbolic Discovery of Optimization Algorithms" (2023).
struct Lion {
  double lr = 1e-4;
  std::array<double, 2> betas = {0.9, 0.99};
  double weight_decay = 0;

  std::vector<optim::StateTensor> declare_state(const Tensor& /*parameter*/) const { return {{"exp_avg"}}; }

  void update(const Tensor& parameter, const Tensor& gradient, const optim::RuleState& state,
              double rate) const {
    parameter.mul_(1 - rate * weight_decay).sub_(sign(lerp(gradient, state["exp_avg"], betas[0])), rate);
    state["exp_avg"].lerp_(gradient, 1 - betas[1]);
  }
};

/// Points on the unit circle, which need no targets.
class Circle final : public data::Dataset {
 public:
  Circle(int64_t points, DType dtype) : points_(points), dtype_(dtype) {}

  int64_t size() const override { return points_; }
  data::DatasetInfo info() const override { return {.fields = {{"points", dtype_, {2}}}}; }
  std::string fingerprint() const override { return std::to_string(points_); }

  data::Batch get_batch(const data::BatchRequest& request) const override {
    const Tensor angles =
        tensor(std::vector(request.indices.begin(), request.indices.end()), {dtype_, Device(kCPU)});
    return data::Batch(NamedTensors{{"points", stack({cos(angles), sin(angles)}, 1)}});
  }

 private:
  int64_t points_;
  DType dtype_;
};

}  // namespace

int main(int argc, char** argv) {
  using namespace train;

  task_types().add(
      {"gan",
       "The model turns noise into samples that a discriminator takes for real ones.",
       {{"noise", value::integer(kAtLeastOne), 8, "The numbers of noise for one sample."},
        {"discriminator", value::one_of(model_types()), kRequired, "It gives one logit for a sample."},
        {"optimizer", value::one_of(optimizer_types()), Json::Object(), "The discriminator's.", "",
         OnResume::KeepType}}},
      [](const Json& options) { return std::make_unique<Gan>(options); });
  metric_types().add({"circle_error", "The mean distance of the outputs from the unit circle."},
                     circle_error);
  data_types().add({"circle",
                    "Points on a circle, of which an eighth are held out.",
                    {{"points", value::integer({.min = 2}), 4096, "How many."},
                     {"shuffle", value::boolean(), true, "Takes them in a new order each epoch."}}},
                   [](const Json& section, const DataContext& context) {
                     return data::hold_out(
                         std::make_shared<Circle>(section["points"].integer(), context.dtype), 0.125,
                         context.seed);
                   });
  add_optimizer<Lion>(
      "lion", "Moves by the sign of the momentum.",
      {{"betas", &Lion::betas, value::list(value::number(kZeroToOne), {2, 2}), "The momentum's decays."},
       {"weight_decay", &Lion::weight_decay, value::number(kAtLeastZero), "Pulls the weights towards 0."}});
  return cli::run(argc, argv);
}
