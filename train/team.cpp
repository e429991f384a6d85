#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/memory.h>
#include <ramet/core/processes.h>
#include <ramet/core/threads.h>
#include <ramet/train/team.h>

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
  cuda::set_deterministic(train["deterministic"].boolean());
  processes::run([&] {
    ModulePtr source = experiment.make_model(kCPU);
    if (setup.load_weights) setup.load_weights(*source);
    const ThreadSplit threads(experiment.devices());
    const auto take_part = [&](Communicator& communicator) {
      ModulePtr model = communicator.size() > 1 ? nn::replicate(*source, communicator) : source;
      model->to(communicator.device());
      Team team(experiment, setup, std::move(model), communicator,
                {experiment.devices(), communicator.size(), processes::count(), threads.total(),
                 std::string(communicator.transport())});
      communicator.barrier("the start of the run");
      if (communicator.local_rank() == 0) {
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

Team::Team(const Experiment& experiment, const TeamSetup& setup, ModulePtr model, Communicator& communicator,
           Placement placement)
    : experiment_(experiment),
      setup_(setup),
      communicator_(communicator),
      placement_(std::move(placement)),
      replica_(experiment, std::move(model), communicator),
      step_(setup.first_step) {
  if (setup.prepare) setup.prepare(replica_);
}

void Team::train_step() {
  pass_on(Order::Train);
  train_own_share();
}

Evaluation Team::evaluate() {
  pass_on(Order::Evaluate);
  return evaluate_own_share();
}

MetricSums Team::read_training_sums() {
  // On the CPU, a sum that was cut short throws.
  if (communicator_.size() > 1 && std::ranges::any_of(placement_.devices, &Device::is_cuda)) {
    pass_on(Order::Synchronize);
    communicator_.synchronize();
  }
  return replica_.meter().read();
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
  const std::vector<std::string> messages =
      communicator_.exchange(pack(static_cast<int>(order)) + pack(stop_request()), "the next step");
  for (const std::string& message : messages) {
    if (stop_request_ == 0) stop_request_ = unpack<int>(message, 1);
  }
  return static_cast<Order>(unpack<int>(messages.front()));
}

void Team::follow() {
  for (Order order = pass_on({}); order != Order::Finish; order = pass_on({})) {
    if (order == Order::Train) {
      train_own_share();
    } else if (order == Order::Evaluate) {
      evaluate_own_share();
    } else {
      communicator_.synchronize();
    }
  }
}

void Team::train_own_share() {
  if (!loader_) {
    sampler_ = experiment_.train_sampler();
    loader_.emplace(experiment_.train_loader(step_, replica_.sharing()));
  }
  replica_.train_step(*loader_->next(), sampler_->batch_size(step_), step_);
  ++step_;
}

Evaluation Team::evaluate_own_share() {
  Breakdown breakdown(experiment_);
  const Metrics metrics = replica_.evaluate(
      [&](const Tensor& outputs, const Tensor& targets) { breakdown.add(outputs, targets); });
  if (communicator_.size() > 1) {
    const std::vector<std::string> shares = communicator_.exchange(breakdown.pack(), "the results by class");
    for (size_t i = 1; communicator_.rank() == 0 && i < shares.size(); ++i) breakdown.add_packed(shares[i]);
  }
  return {metrics, std::move(breakdown)};
}

Evaluation evaluate(const Experiment& experiment, const NamedTensors& weights) {
  const auto load = [&](nn::Module& model) {
    blame(
        experiment.config()["model"], [&] { model.load_state_dict(weights); }, "with this data and config, ");
  };
  Evaluation evaluation{{}, Breakdown(experiment)};
  Team::run(experiment, {.load_weights = load}, [&](Team& team) { evaluation = team.evaluate(); });
  return evaluation;
}

}  // namespace ramet::train
