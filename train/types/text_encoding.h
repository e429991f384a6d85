#pragma once

// The option `encoding`, of the data types that read text.

#include <ramet/train/config/options.h>

namespace ramet::train {

Option encoding_declaration();
/// Empty if the data `section` states none. A name that iconv does not take is an error with its place.
std::string stated_encoding(const Json& section);

}  // namespace ramet::train
