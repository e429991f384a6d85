#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/memory.h>
#include <ramet/core/processes.h>
#include <ramet/core/threads.h>
#include <ramet/train/experiment/gpu_settings.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/loop/team.h>
#include <ramet/train/run/loading.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// For a scope, splits the process's threads evenly among the `cpu:N` of a list.
class ThreadSplit {
 public:
  explicit ThreadSplit(const std::vector<Device>& devices) : total_(get_num_threads()) {
    for (const Device device : devices) {
      if (device.is_cpu() && std::ranges::find(before_, device, &Setting::first) == before_.end())
        before_.emplace_back(device, get_num_threads(device));
    }
    if (before_.size() < 2) return;
    const int each = std::max(1, total_ / static_cast<int>(before_.size()));
    total_ = each * static_cast<int>(before_.size());
    for (const auto& [device, threads] : before_) set_num_threads(device, each);
  }
  ~ThreadSplit() {
    for (const auto& [device, threads] : before_) set_num_threads(device, threads);
  }
  ThreadSplit(const ThreadSplit&) = delete;
  ThreadSplit& operator=(const ThreadSplit&) = delete;

  int total() const { return total_; }

 private:
  using Setting = std::pair<Device, int>;

  int total_;
  std::vector<Setting> before_;
};

/// For a scope, keeps the number of threads out of every result if `on`.
class ThreadIndependence {
 public:
  explicit ThreadIndependence(bool on) { set_thread_independent(on || before_); }
  ~ThreadIndependence() { set_thread_independent(before_); }
  ThreadIndependence(const ThreadIndependence&) = delete;
  ThreadIndependence& operator=(const ThreadIndependence&) = delete;

 private:
  bool before_ = is_thread_independent();
};

/// A replica that is alone in its process takes the source itself, so that the process never holds two.
std::shared_ptr<RunModules> replica_of(const std::shared_ptr<RunModules>& source,
                                       Communicator& communicator) {
  if (communicator.size() > processes::count()) return nn::replicate(*source, communicator);
  source->to(communicator.device());
  if (communicator.size() > 1) nn::broadcast_state(*source, communicator);
  return source;
}

std::optional<data::Batch> next_or_note_failure(data::Loader& loader, std::string& failure) {
  try {
    return loader.next();
  } catch (const std::exception& error) {
    failure = *error.what() != '\0' ? error.what() : "the data cannot be loaded";
    return std::nullopt;
  }
}

}  // namespace

std::string Placement::str() const {
  const std::string with_threads = std::ranges::any_of(devices, &Device::is_cpu)
                                       ? fmt::format(" with {} thread{}", threads, threads == 1 ? "" : "s")
                                       : "";
  if (replicas == 1) return devices.front().str() + with_threads;
  const std::string where = processes > 1 ? fmt::format("in {} processes", processes)
                                          : fmt::format("{}{}", fmt::join(devices, ","), with_threads);
  return fmt::format("{} replicas ({}, through {})", replicas, where, transport);
}

void Team::run(const Experiment& experiment, const TeamSetup& setup,
               const std::function<void(Team&)>& direct) {
  const Json& train = experiment.config()["train"];
  apply_gpu_settings(train);
  const ThreadIndependence independence(experiment.partition().is_virtual());
  processes::run([&] {
    std::shared_ptr<RunModules> source =
        experiment.add_task_modules(experiment.make_model(kCPU, setup.load_weights), kCPU);
    if (setup.load_task_modules) setup.load_task_modules(*source);
    const ThreadSplit threads(experiment.devices());
    const auto take_part = [&](Communicator& communicator) {
      experiment.check_replicas(communicator.size());
      Team team(experiment, setup, replica_of(source, communicator), communicator,
                {experiment.devices(), communicator.size(), processes::count(), threads.total(),
                 std::string(communicator.transport())});
      communicator.barrier("the start of the run");
      if (communicator.local_rank() == 0) {
        if (setup.on_ready) setup.on_ready();
        source.reset();
        empty_cache(kCPU);
      }
      if (communicator.rank() != 0) return team.follow();
      direct(team);
      team.pass_on(Order::Finish);
    };
    run_replicas(experiment.devices(), take_part, {.timeout_seconds = train["timeout_seconds"].number()});
  });
}

Team::Team(const Experiment& experiment, const TeamSetup& setup, std::shared_ptr<RunModules> modules,
           Communicator& communicator, Placement placement)
    : experiment_(experiment),
      setup_(setup),
      communicator_(communicator),
      placement_(std::move(placement)),
      replica_(experiment, std::move(modules), communicator),
      step_(setup.first_step) {
  if (setup.prepare) setup.prepare(replica_);
}

void Team::train_step() {
  load_own_share();
  pass_on(Order::Train);
  throw_if_data_failed();
  train_own_share();
}

std::optional<Evaluation> Team::evaluate() {
  pass_on(Order::Evaluate);
  std::optional<Evaluation> evaluation = evaluate_own_share();
  if (!evaluation) throw_if_data_failed();
  return evaluation;
}

void Team::throw_if_data_failed() const {
  if (!data_failure_.empty()) throw DataFailure(data_failure_);
}

ScoreSums Team::read_training_sums() {
  // On the CPU, a sum that was cut short throws.
  if (communicator_.size() > 1 && std::ranges::any_of(placement_.devices, &Device::is_cuda)) {
    pass_on(Order::Synchronize);
    communicator_.synchronize();
  }
  return replica_.meter().read();
}

void Team::add_split_state(Checkpoint& checkpoint) {
  pass_on(Order::Describe);
  describe_state();
  checkpoint.optimizer = optimizer_state_.tensors;
  checkpoint.ema = average_state_.tensors;
  std::unordered_map<const void*, int> numbers;
  for (int number = 0; const NamedTensors* tensors : {&checkpoint.optimizer, &checkpoint.ema}) {
    for (const NamedTensor& entry : *tensors) numbers.emplace(entry.tensor.id(), number++);
  }
  checkpoint.fetch = [this, numbers](const Tensor& description) {
    wanted_ = numbers.at(description.id());
    pass_on(Order::Gather);
    return gather_state();
  };
}

void Team::describe_state() {
  optimizer_state_ = replica_.optimizer_state();
  average_state_ = replica_.average_state();
}

Tensor Team::gather_state() {
  const auto number = static_cast<size_t>(wanted_);
  const size_t of_optimizers = optimizer_state_.tensors.size();
  Tensor whole = number < of_optimizers ? optimizer_state_.gather(number)
                                        : average_state_.gather(number - of_optimizers);
  // A transfer that a failure has cut short leaves arbitrary values.
  communicator_.synchronize();
  return whole;
}

int Team::stop_request() {
  if (stop_request_ == 0 && setup_.stop_request && communicator_.local_rank() == 0)
    stop_request_ = setup_.stop_request();
  return stop_request_;
}

Team::Order Team::pass_on(Order order) {
  if (communicator_.size() == 1) return order;
  using distributed::pack;
  using distributed::unpack;
  const std::vector<std::string> messages = communicator_.exchange(
      pack(static_cast<int>(order)) + pack(stop_request()) + pack(wanted_) + data_failure_, "the next step");
  for (const std::string& message : messages) {
    if (stop_request_ == 0) stop_request_ = unpack<int>(message, 1);
    if (data_failure_.empty()) data_failure_ = message.substr(3 * sizeof(int));
  }
  wanted_ = unpack<int>(messages.front(), 2);
  return static_cast<Order>(unpack<int>(messages.front()));
}

void Team::follow() {
  for (Order order = pass_on({}); order != Order::Finish; order = pass_on({})) {
    if (order == Order::Train) {
      if (data_failure_.empty()) train_own_share();
      // A failure to load must be known before the others begin the next step, which they could not finish.
      load_own_share();
    } else if (order == Order::Evaluate) {
      evaluate_own_share();
    } else if (order == Order::Describe) {
      describe_state();
    } else if (order == Order::Gather) {
      gather_state();
    } else {
      communicator_.synchronize();
    }
  }
}

void Team::load_own_share() {
  if (next_share_ || !data_failure_.empty()) return;
  if (!loader_) {
    sampler_ = experiment_.train_sampler();
    loader_.emplace(experiment_.train_loader(step_, replica_.partition(), device()));
  }
  next_share_ = next_or_note_failure(*loader_, data_failure_);
}

void Team::train_own_share() {
  // Only before its first step can a follower lack its share, and then there is no progress to save.
  load_own_share();
  throw_if_data_failed();
  replica_.train_step(*next_share_, sampler_->batch_size(step_), step_);
  next_share_.reset();
  ++step_;
}

std::optional<Evaluation> Team::evaluate_own_share() {
  bool is_cut_short = false;
  const auto next_share = [&](data::Loader& loader) {
    if (stop_request_ == 0 && setup_.stop_request) stop_request_ = setup_.stop_request();
    std::optional<data::Batch> share = next_or_note_failure(loader, data_failure_);
    is_cut_short = !data_failure_.empty() || (share && stop_request_ != 0);
    return is_cut_short ? std::nullopt : share;
  };
  // Training and validation free blocks of different sizes, and the CPU has no limit that would make the
  // allocator return those of the one before it takes those of the other.
  if (device().is_cpu()) empty_cache(device());
  const std::unique_ptr<ValidationTally> tally = replica_.evaluate(next_share);
  if (device().is_cpu()) empty_cache(device());
  if (communicator_.size() > 1) {
    const std::vector<std::string> cuts =
        communicator_.exchange(is_cut_short ? "cut" : "", "the end of validation");
    is_cut_short = std::ranges::count(cuts, "cut") > 0;
    if (is_cut_short) pass_on({});
  }
  if (is_cut_short) return std::nullopt;
  const std::vector<std::string> shares = communicator_.exchange(tally->pack(), "the results of validation");
  return communicator_.rank() == 0 ? tally->finish(shares) : Evaluation();
}

TeamSetup fresh_setup(const Experiment& experiment) {
  return {.load_weights = [&experiment](nn::Module& model) { experiment.load_initial_weights(model); },
          .load_task_modules =
              [&experiment](const RunModules& modules) { experiment.load_initial_task_modules(modules); },
          .prepare = [](Replica& replica) { replica.keep_average(); }};
}

Evaluation evaluate(const Experiment& experiment, const Checkpoint& checkpoint) {
  const Json& config = experiment.config();
  const auto load = [](const Json& cause, nn::Module& module, const NamedTensors& state) {
    blame(cause, [&] { load_in_pieces(module, state); }, "with this data and config, ");
  };
  const TeamSetup setup{.load_weights =
                            [&](nn::Module& model) {
                              if (config.has("lora"))
                                return load(config["model"], model, checkpoint.weights(config));
                              // A model folder's tensors may have the names of other tools.
                              blame(
                                  config["model"], [&] { load_weights(model, checkpoint.weights(config)); },
                                  "with this data and config, ");
                            },
                        .load_task_modules =
                            [&](const RunModules& modules) {
                              RunModules saved = modules.saved_members();
                              load(config["task"], saved, checkpoint.task);
                            }};
  Evaluation evaluation;
  Team::run(experiment, setup, [&](Team& team) { evaluation = *team.evaluate(); });
  return evaluation;
}

}  // namespace ramet::train
