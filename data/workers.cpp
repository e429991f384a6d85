#include <ramet/data/workers.h>

#include <atomic>

namespace ramet::data {

struct Workers::Job {
  int64_t count;
  const std::function<void(int64_t)>& body;
  std::atomic<int64_t> next = 0;
  // The mutex guards the rest.
  bool queued = true;
  int threads_at_work = 0;
  int64_t failed_item = INT64_MAX;
  std::exception_ptr error = {};
  std::condition_variable changed = {};
};

Workers::Workers(int threads) {
  try {
    for (int i = 1; i < threads; ++i) threads_.emplace_back([this] { serve(); });
  } catch (...) {
    stop();
    throw;
  }
}

Workers::~Workers() { stop(); }

void Workers::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    work_on_first(lock);
  }
}

void Workers::work_on_first(std::unique_lock<std::mutex>& lock) {
  Job& job = *queue_.front();
  ++job.threads_at_work;
  lock.unlock();
  int64_t item = 0;
  std::exception_ptr error;
  try {
    for (item = job.next++; item < job.count; item = job.next++) job.body(item);
  } catch (...) {
    error = std::current_exception();
    job.next = job.count;  // Every lower item has been taken, so the lowest failure is still found.
  }
  lock.lock();
  if (error && item < job.failed_item) {
    job.failed_item = item;
    job.error = std::move(error);
  }
  if (job.queued) {
    job.queued = false;
    queue_.pop_front();
    if (!queue_.empty()) queue_.front()->changed.notify_one();
  }
  if (--job.threads_at_work == 0) job.changed.notify_one();
}

void Workers::for_each(int64_t count, const std::function<void(int64_t)>& body) {
  if (count == 0) return;
  Job job{count, body};
  std::unique_lock lock(mutex_);
  queue_.push_back(&job);
  has_work_.notify_all();
  job.changed.wait(lock, [&] { return !job.queued || (queue_.front() == &job && !caller_is_working_); });
  if (job.queued) {
    caller_is_working_ = true;
    work_on_first(lock);
    caller_is_working_ = false;
    if (!queue_.empty()) queue_.front()->changed.notify_one();
  }
  job.changed.wait(lock, [&] { return job.threads_at_work == 0; });
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace ramet::data
