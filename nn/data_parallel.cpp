#include <ramet/core/distributed/batch_span.h>
#include <ramet/nn/data_parallel.h>

namespace ramet::nn {
namespace {

void broadcast_each(const NamedTensors& tensors, Communicator& communicator) {
  for (const auto& [name, tensor] : tensors) communicator.broadcast(tensor, 0, "the broadcast of " + name);
}

}  // namespace

void broadcast_state(Module& module, Communicator& communicator) {
  broadcast_each(module.named_parameters(), communicator);
  broadcast_buffers(module, communicator);
}

void broadcast_buffers(Module& module, Communicator& communicator) {
  broadcast_each(module.named_buffers(), communicator);
}

struct SyncBatchNormGuard::Scope {
  distributed::BatchNormGroup group;
  detail::ScopedValue<const distributed::BatchNormGroup*> current{distributed::batch_norm_group(), &group};
};

SyncBatchNormGuard::SyncBatchNormGuard(const Module& module, Communicator& communicator) {
  if (communicator.size() == 1) return;
  scope_ = std::make_unique<Scope>();
  scope_->group.communicator = &communicator;
  for (const NamedTensors& tensors : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& [name, tensor] : tensors)
      scope_->group.layers.emplace(tensor.id(), '"' + name.substr(0, name.rfind('.')) + '"');
  }
}

SyncBatchNormGuard::~SyncBatchNormGuard() = default;

}  // namespace ramet::nn
