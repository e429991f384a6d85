#include <ramet/core/check.h>
#include <ramet/data/batch.h>

#include <algorithm>

namespace ramet::data {

Range Range::part(int64_t index, int64_t parts) const {
  RAMET_CHECK(index >= 0 && index < parts, "Range::part: there is no part {} of {}", index, parts);
  const int64_t smaller = count / parts;
  const int64_t larger_parts = count % parts;
  return {first + index * smaller + std::min(index, larger_parts), smaller + (index < larger_parts ? 1 : 0)};
}

Batch::Batch(Tensor inputs, Tensor targets)
    : Batch(NamedTensors{{"inputs", std::move(inputs)}, {"targets", std::move(targets)}}) {}

Batch::Batch(NamedTensors tensors) : tensors_(std::move(tensors)) {
  for (const auto& [name, tensor] : tensors_) {
    RAMET_CHECK(tensor.defined() && tensor.dim() > 0, "Batch: \"{}\" has no dimension for the samples", name);
    RAMET_CHECK(tensor.sizes()[0] == size(), "Batch: \"{}\" has {} samples, but \"{}\" has {}", name,
                tensor.sizes()[0], tensors_.front().name, size());
    RAMET_CHECK(&at(name) == &tensor, "Batch: the name \"{}\" is used twice", name);
  }
}

bool Batch::contains(std::string_view name) const {
  return std::ranges::find(tensors_, name, &NamedTensor::name) != tensors_.end();
}

const Tensor& Batch::at(std::string_view name) const {
  const auto found = std::ranges::find(tensors_, name, &NamedTensor::name);
  RAMET_CHECK(found != tensors_.end(), "Batch: there is no tensor named \"{}\"", name);
  return found->tensor;
}

Batch Batch::slice(Range samples) const {
  RAMET_CHECK(samples.fits_in(size()), "Batch::slice: {} samples from {} on do not fit in a batch of {}",
              samples.count, samples.first, size());
  Batch result = *this;
  if (samples.count == size()) return result;
  for (auto& [name, tensor] : result.tensors_) tensor = tensor.narrow(0, samples.first, samples.count);
  return result;
}

Batch Batch::to(Device device) const {
  Batch result = *this;
  for (auto& [name, tensor] : result.tensors_) tensor = tensor.to(device);
  return result;
}

}  // namespace ramet::data
