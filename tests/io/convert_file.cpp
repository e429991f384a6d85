// convert_file IN OUT reads one file and writes another, each in the format of its extension, so that other
// programs can judge our readers and writers. A lone array is named "array".

#include <ramet/io/idx.h>
#include <ramet/io/npy.h>
#include <ramet/io/safetensors.h>

#include <iostream>

namespace {

using namespace ramet;

io::Safetensors read(const std::filesystem::path& path) {
  if (path.extension() == ".safetensors") return io::read_safetensors(path);
  return {.tensors = {{"array", path.extension() == ".idx" ? io::read_idx(path) : io::read_npy(path)}}};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 1;
  try {
    const io::Safetensors content = read(argv[1]);
    if (std::string_view(argv[2]).ends_with(".npy")) {
      io::write_npy(argv[2], content.tensors.at(0).tensor);
    } else {
      io::write_safetensors(argv[2], content.tensors, content.metadata);
    }
  } catch (const InputError& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
