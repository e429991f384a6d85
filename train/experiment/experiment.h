#pragma once

#include <ramet/data/loader.h>
#include <ramet/train/experiment/batch_partition.h>
#include <ramet/train/experiment/run_modules.h>
#include <ramet/train/experiment/scoring.h>
#include <ramet/train/run/checkpoint.h>
#include <ramet/train/types.h>

namespace ramet::train {

/// A config whose data is loaded and whose task, model, loss and labels are known to fit each other. It makes
/// the parts of a run. Whatever is wrong with the config or the data is an `InputError` from its constructor.
class Experiment {
 public:
  /// `config` is resolved.
  explicit Experiment(Json config);
  /// To evaluate what `trained` holds: the training data need not be there any more.
  Experiment(Json config, const Checkpoint& trained);
  /// To go on from `saved`, with the preprocessing and the held-out samples that it holds. `check_same_run`
  /// says whether the run is the same.
  static Experiment resuming(Json config, const Checkpoint& saved);
  /// To run what `trained` holds on other inputs: no data is read, and there are no loaders.
  static Experiment without_data(Json config, const Checkpoint& trained);

  /// With the task, the loss and the precision decided.
  const Json& config() const { return config_; }
  /// As the config lists them. Processes that share a machine share out its GPUs later.
  const std::vector<Device>& devices() const { return devices_; }
  Device device() const { return devices_.front(); }
  /// Over all processes. Where those are on several machines and have several GPUs each, there are more.
  int fewest_replicas() const;
  BatchPartition partition(int rank = 0, int replicas = 1) const;
  /// Throws if the run is to train on more replicas than it has virtual ones.
  void check_replicas(int replicas) const;
  /// Whether the config said `auto`. It now says 1, until that is adjusted.
  bool sizes_accumulation() const { return sizes_accumulation_; }
  /// Sets an option of "train" or "model" that changes only how a step is computed.
  void adjust(std::string_view section, const std::string& key, const Json& value);
  /// Of the weights: float64 for fp64, else float32.
  DType dtype() const { return precision() == "fp64" ? kFloat64 : kFloat32; }
  const std::string& precision() const { return config_["train"]["precision"].string(); }
  uint64_t seed() const { return config_["seed"].integer(); }
  int64_t batch_size() const { return config_["train"]["batch_size"].integer(); }
  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  int64_t total_steps() const;

  const data::Split& data() const { return data_; }
  const data::DatasetInfo& data_info() const { return info_; }
  const Preprocessing& preprocessing() const { return data_.preprocessing; }
  /// About the data, for the user to see.
  const std::vector<std::string>& warnings() const { return data_.warnings; }
  /// To prepare more data as the training data was.
  DataContext data_context() const;
  const ModelFacts& model_facts() const { return facts_; }
  /// For `Checkpoint::data`. It reads all the data.
  Json describe_data() const;
  /// For `Checkpoint::samples`.
  const SampleRecordPtr& samples() const { return samples_; }

  const Task& task() const { return *task_; }
  /// What the model takes and gives.
  const std::vector<data::Field>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  /// Empty without data.
  const Scoring& scoring() const { return scoring_; }

  /// The model as the seed initialises it, with `freeze` applied, and then changed by `load`.
  ModulePtr make_model(Device device, const std::function<void(nn::Module&)>& load = {}) const;
  /// Applies `init`, if the config has it.
  void load_initial_weights(nn::Module& model) const;
  /// `model`, which is on `device`, with the task's own modules as the seed initialises them.
  std::shared_ptr<RunModules> add_task_modules(const ModulePtr& model, Device device) const;
  /// Gives those what `init.weights` has for them, if that is a run of the same type of task.
  void load_initial_task_modules(const RunModules& modules) const;
  /// Null if the task uses none.
  std::unique_ptr<Loss> make_loss(Device device) const;
  data::Sampler train_sampler() const;
  data::Sampler validation_sampler() const;
  /// A replica's share of the training batches from `first_step` on, without end, for use on `device`.
  data::Loader train_loader(int64_t first_step, const BatchPartition& partition = {},
                            Device device = kCPU) const;
  data::Loader validation_loader(const BatchPartition& partition = {}, Device device = kCPU) const;
  /// A batch on `meta` as large as any in training.
  data::Batch example_batch() const;

 private:
  enum class Purpose : uint8_t { Start, Resume, Evaluate, Serve };

  /// Only a start has no `checkpoint`.
  Experiment(Json config, Purpose purpose, const Checkpoint* checkpoint);
  /// `checkpoint` is the run's own, and `start` that of its initial weights; at most one is set.
  DataContext loading_context(Purpose purpose, const Checkpoint* checkpoint, const WarmStart* start) const;
  void load_data(const DataContext& context, const Checkpoint* checkpoint);
  void size_model();
  void choose_loss(std::vector<std::string>& warnings);
  void take_default_task(const std::function<bool(const TaskTraits&)>& is_default);
  void set_up_task();
  void find_output_shapes();
  void find_needs_of_task_modules();
  TaskContext task_context() const;
  data::Limits limits() const;
  void settle_held_out(Purpose purpose, const Checkpoint* checkpoint, const WarmStart* start);
  ModulePtr build_model(Device device, ModelFacts* facts) const;
  data::Sampler sampler(const data::Dataset& dataset, bool shuffle) const;
  void check_samples() const;

  Json config_;
  std::vector<Device> devices_;
  ModelRecipe recipe_;
  std::shared_ptr<Task> task_;
  bool trains_;
  bool sizes_accumulation_;
  LoadedData data_;
  data::DatasetInfo info_;
  std::vector<data::Field> inputs_;
  ModelFacts facts_;
  std::shared_ptr<const Loss> loss_on_meta_;
  std::vector<Output> outputs_;
  Scoring scoring_;
  SampleRecordPtr samples_;
  int64_t steps_per_epoch_ = 0;
};

}  // namespace ramet::train
