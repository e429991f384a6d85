#pragma once

#include <ramet/train/run/checkpoint.h>

namespace ramet::train::hugging_face {

/// A language model's folder, as if a run on text had saved it. The tensors keep the folder's names.
Checkpoint as_checkpoint(const std::filesystem::path& source);

}  // namespace ramet::train::hugging_face
