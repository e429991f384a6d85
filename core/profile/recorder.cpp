#include <ramet/core/cuda.h>
#include <ramet/core/profile/recorder.h>
#include <ramet/core/profile/work.h>

namespace ramet::profile {
namespace {

constexpr size_t kOperandsShown = 3;

constinit thread_local Recorder* recorder = nullptr;

}  // namespace

Recorder::Recorder(Device device) : device_(device), current_(recorder, this) { ++open_recorders; }

Recorder::~Recorder() { --open_recorders; }

double Recorder::now() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - origin_).count();
}

void Recorder::open(Event event) {
  event.parent = open_;
  open_ = std::ssize(events_);
  events_.push_back(std::move(event));
  events_.back().start = now();
}

void Recorder::close() noexcept {
  if (open_ == Event::kNoParent) return;  // A layer that began before the recorder.
  Event& event = events_[open_];
  open_ = event.parent;
  if (event.kind == Kind::Kernel) {
    try {
      cuda::synchronize(device_);
    } catch (const Error&) {
      if (!failure_) failure_ = std::current_exception();
    }
  }
  event.seconds = now() - event.start;
}

const std::vector<Event>& Recorder::events() const {
  if (failure_) std::rethrow_exception(failure_);
  return events_;
}

bool begin(Kind kind, std::string_view name, uint64_t node) {
  if (recorder == nullptr) return false;
  const void* layer = kind == Kind::Backward ? recorder->layer_of_node_[node] : recorder->current_layer();
  recorder->open({.kind = kind, .name = std::string(name), .layer = layer});
  return true;
}

bool begin_layer(const void* module) {
  if (recorder == nullptr) return false;
  recorder->open({.kind = Kind::Layer, .name = {}, .layer = module});
  return true;
}

bool begin_deferred(std::string_view fusion, const void* layer) {
  if (recorder == nullptr) return false;
  recorder->open({.kind = Kind::Deferred, .name = std::string(fusion), .layer = layer});
  return true;
}

bool begin_kernel(std::string_view name, const std::vector<Tensor>& operands) {
  if (recorder == nullptr || operands.empty()) return false;
  Event event{.kind = Kind::Kernel,
              .name = std::string(name),
              .layer = recorder->current_layer(),
              .flops = flops_of(name, operands),
              .bytes = bytes_of(operands)};
  for (const Tensor& tensor : operands) {
    if (tensor.defined() && event.sizes.size() < kOperandsShown) event.sizes.push_back(tensor.sizes());
  }
  recorder->open(std::move(event));
  return true;
}

void end() noexcept {
  if (recorder != nullptr) recorder->close();
}

void note_node(uint64_t node) {
  if (recorder != nullptr) recorder->layer_of_node_[node] = recorder->current_layer();
}

const void* current_layer() { return recorder != nullptr ? recorder->current_layer() : nullptr; }

PauseGuard::PauseGuard() : ScopedValue(recorder, nullptr) {}

void add_copied(std::vector<Tensor>& tensors, const detail::CopyLog& log) {
  // Our own copies lengthen the log.
  for (const auto& [address, kind] : std::vector(log.entries())) {
    if (kind == detail::CopyLog::Kind::Tensor) tensors.push_back(*static_cast<const Tensor*>(address));
  }
}

}  // namespace ramet::profile
