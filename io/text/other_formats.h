#pragma once

#include <string>
#include <string_view>

namespace ramet::io {

/// Throws an `InputError` if the file `name` is plainly no text, such as a spreadsheet or an archive. The
/// message says what to do instead.
void reject_other_formats(std::string_view bytes, const std::string& name);

}  // namespace ramet::io
