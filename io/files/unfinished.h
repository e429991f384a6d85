#pragma once

// The hidden files and folders that atomic writes work on, and how none of them is left behind.

#include <filesystem>
#include <functional>

namespace ramet::io {

/// A hidden name beside `path` that no other writer picks.
std::filesystem::path hidden_sibling(const std::filesystem::path& path,
                                     std::string_view suffix = ".unfinished");
bool is_unfinished(const std::filesystem::path& path);

/// Calls `create`, which makes the file or folder `staging`, and marks that as in use.
void begin_write(const std::filesystem::path& staging, const std::function<void()>& create);
/// Takes the mark off, once `staging` has been renamed or removed.
void end_write(const std::filesystem::path& staging);

/// Removes what this process has not finished, because it is about to end. Writers then block for good.
void discard_writes_at_exit();
/// Removes what killed processes left of their writes to `path`. A write that is under way stays.
void remove_abandoned_writes(const std::filesystem::path& path);

}  // namespace ramet::io
