#pragma once

// An export does not list the samples that it was trained on, but it says that there were some.

#include <ramet/io/safetensors.h>
#include <ramet/train/run/checkpoint.h>

namespace ramet::train {

/// In the metadata of an exported folder's weights: the checksum of each other file. Unlike config.json, that
/// metadata does not pass into a folder that Transformers saves later.
inline constexpr const char* kChecksumsKey = "file_checksums";

/// For the same metadata: the types of data that Ramet has trained these weights on, if any.
io::Metadata training_history(const Checkpoint& checkpoint);

/// Whether the `source` of weights is an export that may have been trained on data of this `type`. The hub's
/// models never count, since their weights arrive only after the data has been split.
bool is_export_trained_on(const std::filesystem::path& source, const std::string& type);

/// What the `init` of a resolved `config` names: the weights, and any adapter.
std::vector<std::filesystem::path> initial_sources(const Json& config);

}  // namespace ramet::train
