#include <ramet/core/check.h>
#include <ramet/core/cuda/dnn/descriptor.h>

#include <algorithm>

namespace ramet::cuda::dnn {
namespace {

std::vector<cudnnBackendDescriptor_t> raw_handles(std::span<const Descriptor> descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles(descriptors.size());
  std::ranges::transform(descriptors, handles.begin(), &Descriptor::raw);
  return handles;
}

}  // namespace

void check_status(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    fail<OutOfMemoryError>("out of memory in {}", call);
  std::array<char, 1024> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size() - 1);
  fail("{} failed: {}{}{}", call, cudnnGetErrorString(status), reason[0] != '\0' ? "; " : "", reason.data());
}

Descriptor::State::~State() {
  if (raw != nullptr) static_cast<void>(cudnnBackendDestroyDescriptor(raw));
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  RAMET_CUDNN(cudnnBackendCreateDescriptor, type, &state_->raw);
}

Descriptor& Descriptor::set_raw(Attribute name, cudnnBackendAttributeType_t type, int64_t count,
                                const void* values) {
  RAMET_CUDNN(cudnnBackendSetAttribute, raw(), name, type, count, values);
  return *this;
}

Descriptor& Descriptor::set_descriptors(Attribute name, std::span<const Descriptor> values) {
  for (const Descriptor& value : values) state_->sources.push_back(value.state_);
  return set_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(values),
                 static_cast<const void*>(raw_handles(values).data()));
}

Descriptor& Descriptor::finalize() {
  RAMET_CUDNN(cudnnBackendFinalize, raw());
  return *this;
}

bool Descriptor::try_finalize() {
  const cudnnStatus_t status = cudnnBackendFinalize(raw());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check_status(status, "cudnnBackendFinalize");
  return true;
}

int64_t Descriptor::get_raw(Attribute name, cudnnBackendAttributeType_t type, int64_t limit,
                            void* values) const {
  int64_t count = 0;
  RAMET_CUDNN(cudnnBackendGetAttribute, raw(), name, type, limit, &count, values);
  return std::min(count, limit);
}

int64_t Descriptor::count_descriptors(Attribute name) const {
  int64_t count = 0;
  RAMET_CUDNN(cudnnBackendGetAttribute, raw(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr);
  return count;
}

std::vector<Descriptor> Descriptor::get_descriptors(Attribute name, cudnnBackendDescriptorType_t type,
                                                    int64_t limit) const {
  std::vector<Descriptor> values;  // cuDNN fills descriptors that the caller has made.
  if (limit == 0) return values;
  while (std::ssize(values) < limit) values.emplace_back(type).state_->sources.push_back(state_);
  const int64_t count =
      get_raw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, limit, static_cast<void*>(raw_handles(values).data()));
  values.erase(values.begin() + count, values.end());
  return values;
}

}  // namespace ramet::cuda::dnn
