#include <ramet/core/cuda/dnn/nvrtc.h>
#include <ramet/core/cuda/dnn/session.h>
#include <ramet/core/ops/factories.h>

namespace ramet::cuda::dnn {

Session::Session(Queue& queue) : queue_(queue) {
  load_nvrtc();
  RAMET_CUDNN(cudnnCreate, &handle_);
  follow_queue();
}

void Session::follow_queue() {
  if (stream_ == queue_.stream()) return;
  RAMET_CUDNN(cudnnSetStream, handle_, queue_.stream());
  stream_ = queue_.stream();
}

void Session::run(const Plan& plan, std::initializer_list<Tensor> arguments) {
  const Tensor workspace = empty({plan.workspace_bytes()}, {kUInt8, queue_.device()});
  std::vector<void*> addresses;
  addresses.reserve(arguments.size());
  for (const Tensor& argument : arguments) {
    if (argument.defined()) addresses.push_back(queue_.use(argument));
  }
  follow_queue();
  plan.run(handle_, addresses, queue_.use<std::byte>(workspace));
  queue_.submitted();
}

bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data_ptr()) % kAlignment == 0;
}

}  // namespace ramet::cuda::dnn
