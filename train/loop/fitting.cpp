#include <fmt/ranges.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/kernels/factories.h>
#include <ramet/core/memory.h>
#include <ramet/core/processes.h>
#include <ramet/core/threads.h>
#include <ramet/train/loop/fitting.h>
#include <ramet/train/run/machine_memory.h>
#include <unistd.h>
#include <numeric>

#include <algorithm>

namespace ramet::train {
namespace {

/// The rest is for what `meta` does not see, such as the work spaces of libraries and the batches in waiting.
constexpr double kUsableShare = 0.9;

/// A limit on the process's memory counts the stacks of the threads that are yet to start.
constexpr int64_t kBytesOfThread = int64_t{10} << 20;
constexpr int64_t kThreadsOfReplica = 3;

constexpr const char* kAccumulation = "accumulation_steps";
constexpr const char* kCheckpointing = "activation_checkpointing";

/// This process's place among those on its machine.
struct Neighbourhood {
  int64_t index;
  int64_t count;
};

Neighbourhood processes_on_this_machine() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  const std::vector<std::string> names = processes::exchange(name.data());
  return {std::count(names.begin(), names.begin() + processes::rank(), name.data()),
          std::ranges::count(names, name.data())};
}

std::optional<int64_t> fewest_slices(Experiment variant, int64_t room, int64_t at_least) {
  const auto footprint_with = [&](int64_t slices) {
    variant.adjust("train", kAccumulation, slices);
    return dry_run(variant, /*with_init=*/false);
  };
  const int64_t most =
      variant.partition(0, variant.fewest_replicas()).most_slices(variant.example_batch().size());
  int64_t too_few = at_least - 1;
  int64_t enough = at_least;
  for (Footprint footprint = footprint_with(enough); footprint.reserved_bytes > room;
       footprint = footprint_with(enough)) {
    if (enough >= most || footprint.state_bytes > room) return std::nullopt;
    too_few = std::exchange(enough, std::min(2 * enough, most));
  }
  while (too_few + 1 < enough) {
    const int64_t middle = std::midpoint(too_few, enough);
    (footprint_with(middle).reserved_bytes <= room ? enough : too_few) = middle;
  }
  return enough;
}

}  // namespace

int64_t usable_part(int64_t bytes) { return static_cast<int64_t>(kUsableShare * static_cast<double>(bytes)); }

int64_t room_of_replica(const Experiment& experiment) {
  const auto [index, neighbours] = processes_on_this_machine();
  std::vector<Device> gpus = experiment.devices();
  const auto cpus = static_cast<int64_t>(std::erase_if(gpus, std::mem_fn(&Device::is_cpu)));
  int64_t room = std::numeric_limits<int64_t>::max();
  if (cpus > 0) {
    const int64_t threads = get_num_threads() + kThreadsOfReplica * cpus;
    room = std::max<int64_t>(free_host_bytes(neighbours) - threads * kBytesOfThread, 0) / cpus;
  }
  // Asking a GPU takes some of its memory, so each process asks only its part of them.
  const int64_t askers = std::min(neighbours, std::ssize(gpus));
  for (int64_t i = 0; i < std::ssize(gpus); ++i) {
    if (i % askers != index % askers) continue;
    empty_cache(gpus[i]);
    room = std::min(room, kernels::free_bytes(gpus[i]));
  }
  for (const std::string& message : processes::exchange(distributed::pack(room)))
    room = std::min(room, distributed::unpack<int64_t>(message));
  return usable_part(room);
}

std::vector<std::vector<std::string>> ways_to_fit(const Experiment& experiment, int64_t room) {
  const Json& config = experiment.config();
  std::vector<std::string> shardings{config["train"]["sharding"].string()};
  if (experiment.fewest_replicas() > 1 && shardings.back() == "none") shardings.emplace_back("optimizer");
  if (experiment.fewest_replicas() > 1 && shardings.back() == "optimizer")
    shardings.emplace_back("gradients");
  const bool can_checkpoint = config["model"].has(kCheckpointing) && config["model"][kCheckpointing] == false;
  const int64_t slices = config["train"][kAccumulation].integer();

  // What a way changes: how far the sharding, whether the checkpointing, and whether the accumulation.
  using Extent = std::array<size_t, 3>;
  std::vector<Extent> extents;
  std::vector<std::vector<std::string>> ways;
  for (size_t level = 0; level < shardings.size(); ++level) {
    for (size_t checkpoints = 0; checkpoints <= static_cast<size_t>(can_checkpoint); ++checkpoints) {
      Experiment variant = experiment;
      variant.adjust("train", "sharding", shardings[level]);
      if (checkpoints > 0) variant.adjust("model", kCheckpointing, true);
      const std::optional<int64_t> needed = fewest_slices(variant, room, slices);
      if (!needed) continue;
      const Extent extent{level, checkpoints, static_cast<size_t>(*needed > slices)};
      if (std::ranges::any_of(extents, [&](const Extent& other) {
            return std::ranges::equal(other, extent, std::less_equal());
          }))
        continue;
      extents.push_back(extent);
      std::vector<std::string>& way = ways.emplace_back();
      if (level > 0) way.push_back("train.sharding=" + shardings[level]);
      if (checkpoints > 0) way.push_back(fmt::format("model.{}=true", kCheckpointing));
      if (*needed > slices) way.push_back(fmt::format("train.{}={}", kAccumulation, *needed));
    }
  }
  return ways;
}

std::string advice_text(const Experiment& experiment, const std::vector<std::vector<std::string>>& ways) {
  if (ways.empty()) {
    return fmt::format(
        "No setting of accumulation, activation checkpointing and sharding makes it fit. Try to shard it "
        "among more GPUs or machines, or take {}{} or a smaller model.",
        experiment.partition().virtual_replicas > 2 * experiment.fewest_replicas()
            ? "fewer train.virtual_replicas, "
            : "",
        experiment.config().has("lora") && experiment.config()["train"]["frozen_dtype"] != "int4"
            ? "a narrower train.frozen_dtype"
            : "`lora`");
  }
  std::string text = ways.size() == 1 ? "It would fit with:" : "It would fit with any one of:";
  for (const std::vector<std::string>& way : ways)
    text += fmt::format("\n  --set {}", fmt::join(way, " --set "));
  return text;
}

bool try_to_fit_accumulation(Experiment& experiment, int64_t room, int64_t at_least) {
  if (!experiment.sizes_accumulation()) return true;
  const std::optional<int64_t> slices = fewest_slices(experiment, room, at_least);
  experiment.adjust("train", kAccumulation, slices.value_or(at_least));
  return slices.has_value();
}

void fit_accumulation(Experiment& experiment, int64_t at_least) {
  if (!experiment.sizes_accumulation()) return;
  const int64_t room = room_of_replica(experiment);
  if (try_to_fit_accumulation(experiment, room, at_least)) return;
  experiment.config()["train"][kAccumulation].reject(
      fmt::format("no number of slices fits the {} MB that each device can use. {}", room >> 20,
                  advice_text(experiment, ways_to_fit(experiment, room))));
}

}  // namespace ramet::train
