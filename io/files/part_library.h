#pragma once

// Ramet's parts that are slow to load, and that a build may lack, are libraries beside that of this layer.

#include <filesystem>
#include <string_view>

namespace ramet::io {

std::filesystem::path library_folder();

/// Loads `library`, and finds `symbol` in it. A failure is an `InputError` that starts with `lack`.
void* load_part(const char* library, const char* symbol, std::string_view lack);

}  // namespace ramet::io
