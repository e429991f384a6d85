#pragma once

// A task says how a batch becomes a loss. The trainer does the rest: micro-batches, replicas, random numbers,
// updates, logs and checkpoints.

#include <ramet/train/loss.h>
#include <ramet/train/metric.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train {

/// What is known of a run once its data is loaded and its model is sized.
struct TaskContext {
  const Json& config;
  const ModelFacts& model;
  const data::DatasetInfo& data;
  const Preprocessing& preprocessing;
  /// The config's loss on `meta`, if the task uses it.
  const Loss* loss = nullptr;
  /// False where a trained model is only evaluated or used.
  bool trains = true;
  /// Whether a sample's targets make up one answer, as a completion does.
  bool reports_exact_match = false;
  /// Tells the trainer what `build_model` has found out.
  std::function<void(const ModelFacts&)> on_built = {};

  /// Builds what a config's `section` of `model_types()` describes, as a model of `inputs`.
  ModulePtr build_model(const Json& section, const std::vector<data::Field>& inputs) const;
};

/// A module that a task has beside the model. Its tensors are named "task.NAME....".
struct TaskModule {
  std::string name;
  ModulePtr module;
  /// A config's section of `optimizer_types()`. Without one, the module trains with the model.
  std::optional<Json> optimizer = {};
  /// Such a module stays in eval mode, never changes, and is left out of checkpoints.
  bool is_constant = false;
};

/// One replica's clones of what a task works with.
struct TaskParts {
  nn::Module& model;
  const std::map<std::string, nn::Module*, std::less<>>& modules;
  /// The config's loss, if the task uses it.
  const Loss* loss;
  /// The replica's device, and the dtype of the weights.
  TensorOptions options;
  /// False in validation.
  bool training;
  /// The steps that have been taken, and those of the whole run. In validation both are 0.
  int64_t step = 0;
  int64_t total_steps = 0;

  /// One of the task's own modules.
  nn::Module& operator[](std::string_view name) const;
};

/// A figure for the log: the total of `sum` over the total of `count`. Each is one value.
struct Mean {
  std::string name;
  Tensor sum;
  Tensor count;
  Direction direction = Direction::LowerIsBetter;
};

/// What a micro-batch gives.
struct TaskResult {
  /// One differentiable value. A batch's loss is the total of these over its `Task::weight`.
  Tensor loss_sum;
  /// As `Task::outputs` lists them, for the metrics.
  std::vector<Tensor> outputs = {};
  /// Every micro-batch of a step must give the same names in the same order.
  std::vector<Mean> means = {};
  /// If set, the first output is still [..., features], and this turns rows of it into logits. Validation
  /// applies it to a few rows at a time, so the logits of a large vocabulary never exist at once.
  std::function<Tensor(const Tensor& rows)> head = {};
};

/// One training step, as a task directs it. Each update is a forward and a backward over the whole batch, on
/// all replicas, and then a step of one optimizer. Only that optimizer's parameters get gradients.
class TrainingStep {
 public:
  using Objective = std::function<TaskResult(const TaskParts& parts, const data::Batch& micro_batch)>;

  virtual const TaskParts& parts() const = 0;
  /// Updates the model by `Task::forward`.
  virtual void update_model() = 0;
  /// Updates a module that has its own optimizer. The log calls this loss "MODULE_loss".
  virtual void update(std::string_view module, const Objective& objective) = 0;
  /// The sum of `term` over the whole batch, without gradients, and the same on all replicas. A buffer that
  /// follows the data, such as a codebook, is updated from this and not in a forward, which sees only some
  /// samples.
  virtual Tensor sum(
      const std::function<Tensor(const TaskParts& parts, const data::Batch& micro_batch)>& term) = 0;

 protected:
  ~TrainingStep() = default;
};

/// All replicas share one task, and call its `const` methods at once. So whatever changes in training belongs
/// in the parameters and buffers of its modules. These methods also run on `meta`, where no value can be
/// read, and a micro-batch may have no samples.
class Task {
 public:
  virtual ~Task() = default;

  // The trainer asks these three before it builds the model.

  /// What the model takes: by default, the data's fields that are not targets.
  virtual std::vector<data::Field> inputs(const data::DatasetInfo& data) const;
  /// Whether the config's `loss` applies, to the model's one output and the field "targets".
  virtual bool uses_loss() const { return false; }
  /// The option that names a run or a folder whose preprocessing the data takes, unless `init` gives one.
  virtual std::optional<Json> preprocessing_source() const { return {}; }

  /// Called once, before the methods below. It rejects a model or data that does not suit the task.
  virtual void setup(const TaskContext& /*context*/) {}

  /// By default one output of values, which has no target.
  virtual std::vector<Output> outputs() const { return {{.target = ""}}; }
  /// Makes the task's own modules on the default device. `model` has its initial weights.
  virtual std::vector<TaskModule> make_modules(const TaskContext& /*context*/,
                                               const nn::Module& /*model*/) const {
    return {};
  }
  /// Changes with whatever the constant modules hold. A run does not resume with another.
  virtual std::string fingerprint() const { return {}; }
  /// False if a CUDA graph must not replay these modules, whatever the type's declaration promises.
  virtual bool is_capturable() const { return true; }

  /// What the loss sums of these samples are divided by, as one value: by default their number. Only
  /// here may the batch still be on the CPU.
  virtual Tensor weight(const TaskParts& parts, const data::Batch& batch) const;
  /// The model's loss, in training and in validation.
  virtual TaskResult forward(const TaskParts& parts, const data::Batch& micro_batch) const = 0;
  /// The updates of one step. Every replica must make the same ones.
  virtual void step(TrainingStep& step) const { step.update_model(); }
  /// The `outputs` for a batch of `inputs`, which `predict` writes and the ONNX export traces. By default it
  /// calls the model on the one input.
  virtual std::vector<Tensor> predict(nn::Module& model, const data::Batch& inputs) const;
};

struct TaskTraits {
  /// Whether a config without a `task` gets this one, which must use the loss and need no option. Of several
  /// that say so, the last to be added wins.
  std::function<bool(const TaskContext&)> is_default = {};
  /// Whether the config's `data` alone decides that, before the model is sized. Such a task need not use the
  /// loss.
  std::function<bool(const Json& section, const data::DatasetInfo&)> is_default_for_data = {};
};
using TaskRegistry = Registry<std::unique_ptr<Task>>;
TaskRegistry& task_types();

}  // namespace ramet::train
