#include <ramet/train/hub/address.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/run/checkpoint.h>
#include <ramet/train/run/folder_kind.h>

namespace ramet::train::hugging_face {

namespace fs = std::filesystem;

bool is_model_folder(const fs::path& path) {
  if (hub::is_address(path.native())) return true;
  return !is_checkpoint(path) && !is_there(path / "checkpoints") && has_model_files(path);
}

fs::path folder_of_weights(const fs::path& source) {
  std::error_code error;
  const bool is_own_file = source.filename() == kWeightsFile || source.filename() == kIndexFile;
  const fs::path folder = fs::is_directory(source, error) ? source
                          : is_own_file                   ? source.parent_path()
                                                          : fs::path();
  return !folder.empty() && is_model_folder(folder) ? folder : fs::path();
}

}  // namespace ramet::train::hugging_face
