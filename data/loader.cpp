#include <ramet/core/check.h>
#include <ramet/data/byte_inputs.h>
#include <ramet/data/images/mixing.h>
#include <ramet/data/loader.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <variant>

namespace ramet::data {

/// Training keeps every core busy, so each wake-up of the thread delays a step. It therefore sleeps until
/// half of the queue is used, and then fills it in one go.
class Loader::Worker {
 public:
  Worker(DatasetPtr dataset, const Sampler& sampler, LoaderOptions options)
      : dataset_(std::move(dataset)),
        sampler_(sampler),
        options_(std::move(options)),
        mixing_(options_.training ? mixing_of(dataset_) : nullptr),
        upload_(options_.device),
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
    Loaded loaded = std::move(queue_.front());
    queue_.pop_front();
    const bool refill = is_low();
    lock.unlock();
    if (refill) has_room_.notify_one();
    // The caller's thread uploads, so that the work is on the stream that will use it.
    if (const auto* bytes = std::get_if<ByteBatch>(&loaded)) return upload_(*bytes);
    return std::get<Batch>(std::move(loaded));
  }

 private:
  using Loaded = std::variant<Batch, ByteBatch>;

  static constexpr int64_t kFewestBatches = 2;
  static constexpr int64_t kMostBatches = 256;

  static const Batch& batch_in(const Loaded& loaded) {
    const auto* bytes = std::get_if<ByteBatch>(&loaded);
    return bytes != nullptr ? bytes->batch : std::get<Batch>(loaded);
  }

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

  Loaded load(int64_t step) const {
    const int64_t batch_size = sampler_.batch_size(step);
    const std::vector<Range> parts =
        options_.share ? options_.share(batch_size) : std::vector{Range{0, batch_size}};
    if (mixing_ != nullptr) return mixed_batch(*dataset_, *mixing_, sampler_, step, parts);
    std::vector<int64_t> indices;
    for (const Range part : parts)
      std::ranges::copy(sampler_.indices(step, part), std::back_inserter(indices));
    BatchRequest request{.indices = indices};
    if (options_.training) request.random_key = sampler_.random_key(step);
    std::optional<ByteBatch> bytes;
    if (!options_.device.is_cpu()) bytes = dataset_->get_byte_batch(request);
    Loaded loaded = bytes ? Loaded(*std::move(bytes)) : Loaded(dataset_->get_batch(request));
    const int64_t size = batch_in(loaded).size();
    RAMET_CHECK(size == std::ssize(indices), "Loader: the dataset gave {} samples when asked for {}", size,
                indices.size());
    return loaded;
  }

  /// Queues the batch and waits until there is room for more. Returns whether to go on.
  bool deliver(Loaded loaded) {
    int64_t bytes = 0;
    for (const auto& [name, tensor] : batch_in(loaded).tensors()) bytes += tensor.nbytes();

    std::unique_lock lock(mutex_);
    if (bytes > 0) capacity_ = std::min(capacity_, std::max(options_.prefetch_bytes / bytes, kFewestBatches));
    queue_.push_back(std::move(loaded));
    has_news_.notify_one();
    if (std::ssize(queue_) >= capacity_) has_room_.wait(lock, [&] { return stopping_ || is_low(); });
    return !stopping_;
  }

  const DatasetPtr dataset_;
  const Sampler sampler_;
  const LoaderOptions options_;
  const Augment* const mixing_;
  ByteUploader upload_;

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_news_;
  std::deque<Loaded> queue_;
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
