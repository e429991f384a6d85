#include <ramet/core/compressed.h>
#include <ramet/core/distributed/batch_span.h>
#include <ramet/core/ops/factories.h>
#include <ramet/nn/data_parallel.h>

namespace ramet::nn {
namespace {

/// Its parts may be shared with a clone, so what arrives goes into new ones.
void broadcast_compressed(const Tensor& tensor, Communicator& communicator, const std::string& purpose) {
  CompressedMatrix matrix = *compressed_matrix(tensor);
  for (Tensor* part : {&matrix.blocks, &matrix.left, &matrix.right}) {
    if (!part->defined()) continue;
    if (communicator.rank() != 0) *part = empty_like(*part);
    communicator.broadcast(*part, 0, purpose);
  }
  tensor.copy_(with_matrix(tensor, std::move(matrix), tensor.options()));
}

void broadcast_each(const NamedTensors& tensors, Communicator& communicator) {
  for (const auto& [name, tensor] : tensors) {
    const std::string purpose = "the broadcast of " + name;
    is_compressed(tensor) ? broadcast_compressed(tensor, communicator, purpose)
                          : communicator.broadcast(tensor, 0, purpose);
  }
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
