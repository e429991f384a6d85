#pragma once

// Which of a model folder's weights a classifier takes: its head follows from the data.

#include <ramet/train/architecture.h>
#include <ramet/train/hugging_face/labels.h>

namespace ramet::train {

/// The labels of the head in `folder`, if that is one which a resolved `model` could take.
std::optional<hugging_face::Labels> labels_of_folder(const Json& model, const std::filesystem::path& folder);

/// Decides on the head of a new run whose weights come from `folder`. One whose labels do not fit the data
/// joins `init.skip`. One that stays may know the classes in another order, or more of them: then the result
/// is the preprocessing with which to load the data again. `kind` is what the config's loss says, if
/// anything.
std::optional<Preprocessing> settle_head(Json& config, const std::filesystem::path& folder,
                                         const data::DatasetInfo& data, const Preprocessing& fitted,
                                         std::optional<Output::Kind> kind,
                                         std::vector<std::string>& warnings);

/// Removes the tensors that a folder has for other uses than that of a sized `model`, and returns their
/// names.
std::vector<std::string> remove_spare_tensors(const Json& model, NamedTensors& weights);

/// Prepares the `weights` of a model folder for `model`, and returns the patterns that loading is to skip. It
/// warns once of the tensors that go unused, and of those that start afresh.
std::vector<std::string> sort_out_weights(const Json& config, const nn::Module& model, NamedTensors& weights);

}  // namespace ramet::train
