#include <ramet/core/check.h>
#include <ramet/data/loader.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace ramet::data {

/// Training keeps every core busy, so each wake-up of the thread delays a step. It therefore sleeps until
/// half of the queue is used, and then fills it in one go.
class Loader::Worker {
 public:
  Worker(DatasetPtr dataset, const Sampler& sampler, LoaderOptions options)
      : dataset_(std::move(dataset)),
        sampler_(sampler),
        options_(std::move(options)),
        thread_([this] { run(); }) {}

  ~Worker() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    has_room_.notify_one();
    thread_.join();
  }

  std::optional<Batch> next() {
    std::unique_lock lock(mutex_);
    has_news_.wait(lock, [&] { return !queue_.empty() || finished_; });
    if (queue_.empty()) {
      if (error_) std::rethrow_exception(error_);
      return std::nullopt;
    }
    Batch batch = std::move(queue_.front());
    queue_.pop_front();
    const bool refill = is_low();
    lock.unlock();
    if (refill) has_room_.notify_one();
    return batch;
  }

 private:
  static constexpr int64_t kFewestBatches = 2;
  static constexpr int64_t kMostBatches = 256;

  bool is_low() const { return std::ssize(queue_) <= capacity_ / 2; }

  void run() {
    std::exception_ptr error;
    try {
      for (int64_t step = options_.first_step; step < options_.end_step.value_or(INT64_MAX); ++step) {
        if (!deliver(load(step))) break;
      }
    } catch (...) {
      error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    error_ = std::move(error);
    finished_ = true;
    has_news_.notify_all();
  }

  std::vector<int64_t> indices_of(int64_t step) const {
    if (!options_.share) return sampler_.indices(step);
    std::vector<int64_t> indices;
    for (const Range part : options_.share(sampler_.batch_size(step)))
      std::ranges::copy(sampler_.indices(step, part), std::back_inserter(indices));
    return indices;
  }

  Batch load(int64_t step) const {
    const std::vector<int64_t> indices = indices_of(step);
    BatchRequest request{.indices = indices};
    if (options_.training) request.random_key = sampler_.random_key(step);
    Batch batch = dataset_->get_batch(request);
    RAMET_CHECK(batch.size() == std::ssize(indices), "Loader: the dataset gave {} samples when asked for {}",
                batch.size(), indices.size());
    return batch;
  }

  /// Queues the batch and waits until there is room for more. Returns whether to go on.
  bool deliver(Batch batch) {
    int64_t bytes = 0;
    for (const auto& [name, tensor] : batch.tensors()) bytes += tensor.nbytes();

    std::unique_lock lock(mutex_);
    if (bytes > 0) capacity_ = std::min(capacity_, std::max(options_.prefetch_bytes / bytes, kFewestBatches));
    queue_.push_back(std::move(batch));
    has_news_.notify_one();
    if (std::ssize(queue_) >= capacity_) has_room_.wait(lock, [&] { return stopping_ || is_low(); });
    return !stopping_;
  }

  const DatasetPtr dataset_;
  const Sampler sampler_;
  const LoaderOptions options_;

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_news_;
  std::deque<Batch> queue_;
  int64_t capacity_ = kMostBatches;  ///< Set by the largest batch so far.
  std::exception_ptr error_;
  bool finished_ = false;
  bool stopping_ = false;

  std::thread thread_;  ///< Last, since it uses all the rest.
};

Loader::Loader(DatasetPtr dataset, const Sampler& sampler, const LoaderOptions& options) {
  RAMET_CHECK(dataset != nullptr, "Loader: the dataset is null");
  RAMET_CHECK(dataset->size() == sampler.dataset_size(),
              "Loader: the dataset has {} samples, but the sampler was made for {}", dataset->size(),
              sampler.dataset_size());
  worker_ = std::make_unique<Worker>(std::move(dataset), sampler, options);
}

Loader::~Loader() = default;
Loader::Loader(Loader&&) noexcept = default;

std::optional<Batch> Loader::next() { return worker_->next(); }

}  // namespace ramet::data
