// optimizer_cases OUT.safetensors: runs each optimizer, clipping and each schedule, and writes what went in
// and came out. tests/python/test_optimizers.py has PyTorch's twin of each case, under the same name.

#include <fmt/format.h>
#include <ramet/core/ops.h>
#include <ramet/io/safetensors.h>
#include <ramet/optim/optim.h>

namespace ramet::optim {
namespace {

constexpr int kSteps = 8;

/// Starting values, and the gradients of each step.
class Problem {
 public:
  Problem(std::string name, NamedTensors& out) : name_(std::move(name)), out_(out) {}

  /// `gradient_at(step)` may be undefined.
  template <class GradientAt>
  void add_parameter(const std::string& name, const Tensor& start, const GradientAt& gradient_at) {
    starts_.push_back({name, start});
    write("start", name, start);
    std::vector<Tensor>& gradients = gradients_.emplace_back();
    for (int step = 0; step < kSteps; ++step) {
      const Tensor& gradient = gradients.emplace_back(gradient_at(step));
      if (gradient.is_sparse()) write(fmt::format("indices/{}", step), name, gradient.indices());
      if (gradient.defined())
        write(fmt::format("gradient/{}", step), name, gradient.is_sparse() ? gradient.values() : gradient);
    }
  }

  template <class Kind>
  using OptionsOf = std::remove_cvref_t<decltype(std::declval<Kind>().options())>;

  template <class Kind>
  void run(const std::string& name, const OptionsOf<Kind>& options) {
    Kind optimizer(fresh_parameters(), options);
    run(name, optimizer, [&](int /*step*/) { optimizer.step(); });
  }

  void run(const std::string& name, Optimizer& optimizer, const std::function<void(int)>& take_step) {
    for (int step = 0; step < kSteps; ++step) {
      for (size_t i = 0; i < starts_.size(); ++i) {
        const Tensor& gradient = gradients_[i][step];
        optimizer.parameters()[i].set_grad(gradient.defined() ? gradient.clone() : Tensor());
      }
      take_step(step);
    }
    for (size_t i = 0; i < starts_.size(); ++i)
      write("result/" + name, starts_[i].name, optimizer.parameters()[i]);
    for (const auto& [key, value] : optimizer.state_dict()) write("result/" + name, key, value);
  }

  NamedTensors fresh_parameters() const {
    NamedTensors parameters = starts_;
    for (NamedTensor& entry : parameters) entry.tensor = entry.tensor.clone().set_requires_grad();
    return parameters;
  }

  void write(std::string_view folder, std::string_view key, const Tensor& value) {
    out_.push_back({fmt::format("{}/{}/{}", name_, folder, key), value.detach()});
  }

 private:
  std::string name_;
  NamedTensors& out_;
  NamedTensors starts_;
  std::vector<std::vector<Tensor>> gradients_;
};

void run_full_recipe(Problem& problem) {
  AdamW optimizer(problem.fresh_parameters(), {.lr = 0.1, .weight_decay = 0.2});
  AdamWOptions& biases = optimizer.add_group("bias");
  biases.lr = 0.05;
  biases.weight_decay = 0;
  const Schedule schedule = cosine_schedule(kSteps, {.min_lr = 0.01});
  std::vector<Tensor> norms;
  problem.run("recipe", optimizer, [&](int step) {
    norms.push_back(clip_grad_norm_(optimizer.parameters(), 5));
    optimizer.step(schedule, step);
  });
  problem.write("result/recipe", "norms", stack(norms));
}

void run_dense(DType dtype, NamedTensors& out) {
  Problem problem(fmt::format("dense_{}", dtype_name(dtype)), out);
  // Shrinking gradients make amsgrad matter, and pass from above the clipping limit to below it.
  const auto shrinking = [&](const Dims& sizes, int step) { return randn(sizes, dtype) / (1 + step * step); };
  problem.add_parameter("weight", randn({37, 5}, dtype), [&](int step) { return shrinking({37, 5}, step); });
  problem.add_parameter("kernel", randn({4, 3, 2, 2}, dtype).contiguous(MemoryFormat::ChannelsLast),
                        [&](int step) { return shrinking({4, 3, 2, 2}, step); });
  problem.add_parameter("bias", randn({3}, dtype),
                        [&](int step) { return step % 3 == 0 ? Tensor() : shrinking({3}, step); });

  problem.run<SGD>("sgd", {});
  problem.run<SGD>("sgd_dampened", {.lr = 0.1, .momentum = 0.9, .dampening = 0.3, .weight_decay = 0.1});
  problem.run<SGD>("sgd_nesterov", {.lr = 0.1, .momentum = 0.8, .nesterov = true});
  problem.run<Adam>("adam", {});
  problem.run<Adam>("adam_options",
                    {.lr = 0.1, .betas = {0.7, 0.8}, .eps = 0.01, .weight_decay = 0.1, .amsgrad = true});
  problem.run<AdamW>("adamw", {});
  problem.run<AdamW>("adamw_options",
                     {.lr = 0.1, .betas = {0.3, 0.8}, .eps = 0.01, .weight_decay = 0.3, .amsgrad = true});
  problem.run<RMSprop>("rmsprop", {});
  problem.run<RMSprop>("rmsprop_centered", {.alpha = 0.8, .centered = true});
  problem.run<RMSprop>("rmsprop_momentum", {.lr = 0.1, .eps = 0.01, .weight_decay = 0.1, .momentum = 0.7});
  problem.run<Adagrad>("adagrad", {});
  problem.run<Adagrad>(
      "adagrad_options",
      {.lr = 0.1, .lr_decay = 0.2, .weight_decay = 0.1, .initial_accumulator_value = 0.5, .eps = 0.01});
  run_full_recipe(problem);
}

void run_sparse(DType dtype, NamedTensors& out) {
  Problem problem(fmt::format("sparse_{}", dtype_name(dtype)), out);
  problem.add_parameter("table", randn({9, 19}, dtype), [&](int step) {
    const int64_t rows = step == 3 ? 0 : 5;  // Five of nine often repeat a row.
    return sparse_coo_tensor(randint(0, 9, {1, rows}), randn({rows, 19}, dtype), {9, 19});
  });

  problem.run<SGD>("sgd", {.lr = 0.1});
  problem.run<SGD>("sgd_nesterov", {.lr = 0.1, .momentum = 0.8, .nesterov = true});
  problem.run<Adagrad>("adagrad", {.lr = 0.1, .lr_decay = 0.2, .initial_accumulator_value = 0.5});
  problem.run<SparseAdam>("sparse_adam", {});
  problem.run<SparseAdam>("sparse_adam_options", {.lr = 0.1, .betas = {0.7, 0.8}, .eps = 0.01});
}

void run_schedules(NamedTensors& out) {
  const auto add = [&](const std::string& name, const Schedule& schedule) {
    std::vector<double> rates(21);
    for (size_t step = 0; step < rates.size(); ++step) rates[step] = schedule(0.5, step);
    out.push_back({"schedule/" + name, tensor(rates, kFloat64)});
  };
  add("constant_warm", constant_schedule({.warmup_steps = 4}));
  add("step", step_schedule(7));
  add("step_warm", step_schedule(5, {.gamma = 0.5, .warmup_steps = 4}));
  add("linear", linear_schedule(20));
  add("linear_warm", linear_schedule(20, {.warmup_steps = 4, .min_lr = 0.1}));
  add("cosine", cosine_schedule(20));
  add("cosine_warm", cosine_schedule(20, {.warmup_steps = 4, .min_lr = 0.1}));
}

}  // namespace
}  // namespace ramet::optim

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  ramet::NamedTensors out;
  for (const ramet::DType dtype : {ramet::kFloat32, ramet::kFloat64}) {
    ramet::optim::run_dense(dtype, out);
    ramet::optim::run_sparse(dtype, out);
  }
  ramet::optim::run_schedules(out);
  ramet::io::write_safetensors(argv[1], out);
}
