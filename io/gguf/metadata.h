#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace ramet::io {

/// llama.cpp takes each key in one type only. Counts and ids are `uint32_t`.
using GgufValue = std::variant<bool, uint32_t, float, std::string, std::vector<int32_t>, std::vector<float>,
                               std::vector<std::string>>;
using GgufMetadata = std::map<std::string, GgufValue>;

}  // namespace ramet::io
