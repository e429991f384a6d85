#pragma once

#include <ramet/train/loop/replica.h>

namespace ramet::train {

/// Where a run computes.
struct Placement {
  std::vector<Device> devices = {};  ///< As the config lists them.
  int replicas = 1;
  int processes = 1;
  int threads = 1;  ///< Of this process, in all.
  std::string transport = {};

  /// "cpu with 2 threads", "2 replicas (cuda:0,cuda:1, through NCCL)"
  std::string str() const;
};

struct TeamSetup {
  /// Called once in each process, with the model that its replicas are cloned from.
  std::function<void(nn::Module&)> load_weights = {};
  /// Called next, once the task has made its own modules.
  std::function<void(const RunModules&)> load_task_modules = {};
  /// Called for each replica, on its thread.
  std::function<void(Replica&)> prepare = {};
  /// Called once in each process, when all replicas are prepared.
  std::function<void()> on_ready = {};
  int64_t first_step = 0;
  /// Asked once a step in each process, and by each replica during validation. Anything but 0 is a request to
  /// stop.
  std::function<int()> stop_request = {};
};

/// The setup of a run that starts from the config's `init`, or from its seed.
TeamSetup fresh_setup(const Experiment& experiment);

/// A replica could not load its share of a batch. The team is whole, and its weights are those of the last
/// step.
class DataFailure : public Error {
 public:
  using Error::Error;
};

/// The replicas of a run in all processes, as the first of them directs them. The others decide nothing: they
/// wait to be told whether to train, to evaluate or to finish.
class Team {
 public:
  /// Makes a replica on each of the experiment's devices, and calls `direct` on the thread of the first.
  /// Every process calls it; `direct` runs in rank 0 only.
  static void run(const Experiment& experiment, const TeamSetup& setup,
                  const std::function<void(Team&)>& direct);

  // These two may throw a `DataFailure`.

  /// On the next batch.
  void train_step();
  /// It is absent if a request to stop has cut it short.
  std::optional<Evaluation> evaluate();
  /// The first request to stop that any process has made, or 0. That of another process shows a step later.
  int stop_request();

  /// Waits for every replica's GPU, and throws if any replica has failed, since that may have spoilt a sum.
  /// Once it has returned, the weights are therefore safe to save.
  ScoreSums read_training_sums();

  /// Gives `checkpoint` the optimizers' state, the average and a `fetch`, which holds until the next step.
  void add_split_state(Checkpoint& checkpoint);

  /// It has the weights and the training metrics of all.
  Replica& first() { return replica_; }
  Device device() const { return communicator_.device(); }
  const Placement& placement() const { return placement_; }

 private:
  enum class Order : uint8_t { Train, Evaluate, Synchronize, Describe, Gather, Finish };

  Team(const Experiment& experiment, const TeamSetup& setup, std::shared_ptr<RunModules> modules,
       Communicator& communicator, Placement placement);
  /// Every replica calls it, and learns the first one's order, and of any request to stop or failure to load.
  Order pass_on(Order order);
  void describe_state();
  /// The first replica gets entry `wanted_` of the optimizers' state or, past that, of the average.
  Tensor gather_state();
  void follow();
  /// Loads the share of the next step, or notes why it cannot.
  void load_own_share();
  void throw_if_data_failed() const;
  void train_own_share();
  /// Only the first replica gets the scores.
  std::optional<Evaluation> evaluate_own_share();

  const Experiment& experiment_;
  const TeamSetup& setup_;
  Communicator& communicator_;
  Placement placement_;
  Replica replica_;
  std::optional<data::Sampler> sampler_;
  std::optional<data::Loader> loader_;
  std::optional<data::Batch> next_share_;
  std::string data_failure_;
  SplitState optimizer_state_;
  SplitState average_state_;
  int wanted_ = 0;  // The first replica's goes with each order.
  int64_t step_;
  int stop_request_ = 0;
};

/// Scores a checkpoint on the validation data, on the experiment's devices. Under `mpirun` only rank 0 gets
/// the result.
Evaluation evaluate(const Experiment& experiment, const Checkpoint& checkpoint);

}  // namespace ramet::train
