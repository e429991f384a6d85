#pragma once

// Transformers 5 renames the layers of some models as it loads their files, and PEFT goes by the new names.

#include <string>

namespace ramet::train::hugging_face {

/// What Transformers calls the module or the tensor that has this name in a model's files.
std::string loaded_name(std::string published);
/// The reverse. A name that is already that of the files stays.
std::string published_name(std::string loaded);

}  // namespace ramet::train::hugging_face
