#pragma once

#include <ramet/data/dataset.h>
#include <ramet/data/sampler.h>

namespace ramet::data {

struct LoaderOptions {
  int64_t first_step = 0;
  /// The step after the last; without one the loader never ends.
  std::optional<int64_t> end_step = {};
  /// Whether requests carry a `random_key`. Turn it off for evaluation.
  bool training = true;
  /// Given the size of a step's batch, says which parts of it to load and join. Unset, all of it is.
  std::function<std::vector<Range>(int64_t batch_size)> share = {};
  /// Roughly how much to load ahead. Two batches always are, whatever their size.
  int64_t prefetch_bytes = int64_t{4} << 20;
  /// Where the batches will be used. If that is not a CPU, inputs that the dataset has as bytes are sent as
  /// bytes, and `next` delivers them normalised on that device. `Batch::to` moves whatever else there is.
  Device device = kCPU;
};

/// Delivers the batches of consecutive steps, which a background thread loads ahead.
class Loader {
 public:
  Loader(DatasetPtr dataset, const Sampler& sampler, const LoaderOptions& options = {});
  /// Waits only for the batch that is being loaded.
  ~Loader();
  Loader(Loader&&) noexcept;
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  /// The next step's batch, or nothing at `end_step`. What the dataset threw for that step is thrown here.
  std::optional<Batch> next();

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace ramet::data
