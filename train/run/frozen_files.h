#pragma once

// Weights that do not train lie beside a run's checkpoints, in a file that is named after its checksum. Each
// save finds that name anew, so a weight that a task has written to can never be taken for its earlier self.

#include <ramet/core/tensor.h>

#include <filesystem>
#include <functional>

namespace ramet::train {

/// The checkpoint itself may be sound, so no earlier one should take its place.
class LostFrozenFile : public InputError {
 public:
  using InputError::InputError;
};

/// Writes the file into `folder` unless it is there, and returns its name. `fetch` is a `Checkpoint`'s.
std::string store_frozen(const std::filesystem::path& folder, const NamedTensors& tensors,
                         const std::function<Tensor(const Tensor&)>& fetch);
/// Maps the file `name` from inside the folder `checkpoint` or from beside it, and verifies it.
NamedTensors read_frozen(const std::filesystem::path& checkpoint, const std::string& name);
bool is_frozen_name(const std::string& name);

}  // namespace ramet::train
