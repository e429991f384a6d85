#pragma once

// Listing the folders of a dataset. Links are followed. Hidden entries, and what macOS and Windows leave
// behind, do not count.

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace ramet::io {

struct FolderEntry {
  std::string name;
  bool is_folder = false;
};

/// Sorted by the bytes of their names.
std::vector<FolderEntry> visible_entries(const std::filesystem::path& folder);

/// Calls `visit` with each file at any depth, relative to `folder`, in the order of `visible_entries`.
void walk_files(const std::filesystem::path& folder, const std::function<void(const std::string&)>& visit);

}  // namespace ramet::io
