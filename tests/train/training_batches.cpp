// Usage: training_batches CONFIG STEPS OUT [REPLICAS]
// Saves the batches of a run's first steps as "STEP/RANK/NAME", as each replica's loader delivers them.

#include <ramet/io/safetensors.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/run_config.h>

#include <iostream>

int main(int argc, char** argv) try {
  using namespace ramet;
  if (argc < 4) throw Error("too few arguments");
  const train::Experiment experiment(train::resolve_config(train::Json::load(argv[1])));
  const int replicas = argc > 4 ? std::stoi(argv[4]) : 1;
  NamedTensors tensors;
  for (int rank = 0; rank < replicas; ++rank) {
    data::Loader loader = experiment.train_loader(0, experiment.partition(rank, replicas));
    for (int step = 0; step < std::stoi(argv[2]); ++step) {
      const data::Batch batch = loader.next().value();
      for (const auto& [name, tensor] : batch.tensors())
        tensors.push_back({std::to_string(step) + '/' + std::to_string(rank) + '/' + name, tensor});
    }
  }
  io::write_safetensors(argv[3], tensors);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
