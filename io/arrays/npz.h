#pragma once

// The archives of `numpy.savez`. The path "data.npz/x_train" stands for the array x_train in data.npz.

#include <ramet/io/files/input_file.h>

#include <span>

namespace ramet::io {

/// Whether the path's name, or its parent's, ends in .npz.
bool is_npz_path(const std::filesystem::path& path);

/// The NPY file at `path`, mapped read-only. Of an archive that is named as a whole, it is the only array, or
/// else the only one that has one of the `usual` names.
InputFile open_npy(const std::filesystem::path& path, std::span<const std::string_view> usual);
/// The same for an archive that is open, and the array `name` unless that is empty.
InputFile npz_array(const InputFile& archive, const std::string& name,
                    std::span<const std::string_view> usual);

}  // namespace ramet::io
