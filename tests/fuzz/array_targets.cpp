#include <ramet/core/check.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/posix.h>
#include <ramet/io/idx.h>
#include <ramet/io/npy.h>
#include <ramet/io/safetensors.h>

#include "fuzz/targets.h"
#include "io/file_bytes.h"

namespace ramet::fuzz {
namespace {

using namespace ramet::testing;

/// A file would be mapped, which hides reads past its end from the sanitizer. A pipe is read into the heap.
template <class Read>
auto through_pipe(std::string_view bytes, const Read& read) {
  constexpr size_t kPipeCapacity = 4096;
  bytes = bytes.substr(0, kPipeCapacity);
  int ends[2];
  RAMET_CHECK(::pipe(ends) == 0, "cannot make a pipe");
  const io::Descriptor reader(ends[0]);
  RAMET_CHECK(::write(io::Descriptor(ends[1]).get(), bytes.data(), bytes.size()) == std::ssize(bytes),
              "cannot fill the pipe");
  return read(fmt::format("/proc/self/fd/{}", reader.get()));
}

void touch_elements(const Tensor& tensor) {
  RAMET_CHECK(tensor.is_contiguous(), "the tensor is not contiguous");
  if (tensor.numel() > 0)
    io::checksum(std::string(static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()));
}

const std::string kData = little_endian<float>({1, 2, 3, 4, 5, 6});

std::vector<std::string> safetensors_seeds() {
  std::vector<std::string> seeds;
  for (const auto& [dtype, size] :
       {std::pair{"F32", 4}, {"BF16", 2}, {"F8_E4M3", 1}, {"U64", 8}, {"BOOL", 1}}) {
    const std::string header = fmt::format(
        R"({{"__metadata__":{{"k":"v"}},"a":{{"dtype":"{}","shape":[1,{}],"data_offsets":[0,24]}},)"
        R"("b":{{"dtype":"I8","shape":[0],"data_offsets":[24,24],"other":[null]}}}})",
        dtype, 24 / size);
    seeds.push_back(safetensors_bytes(header, kData));
  }
  return seeds;
}

void read_safetensors(std::string_view bytes) {
  for (const NamedTensor& entry : through_pipe(bytes, io::read_safetensors).tensors)
    touch_elements(entry.tensor);
}

std::vector<std::string> npy_seeds() {
  return {npy_bytes("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }   \n", kData),
          npy_bytes("{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3, 2)}\n", kData),
          npy_bytes(R"({"shape": (), "descr": "|b1", "fortran_order": True})", "\x01"),
          npy_bytes("{'descr': '<u8', 'fortran_order': False, 'shape': (3,)}", kData)};
}

void read_npy(std::string_view bytes) { touch_elements(through_pipe(bytes, io::read_npy)); }

std::vector<std::string> idx_seeds() {
  const std::string images = idx_bytes(0x08, {2, 3, 4}, kData);
  return {images, idx_bytes(0x0D, {6}, kData), idx_bytes(0x0B, {3, 4}, kData), gzip_bytes(images),
          gzip_bytes(images.substr(0, 7)) + gzip_bytes(images.substr(7))};
}

void read_idx(std::string_view bytes) {
  // Changed gzip data seldom passes its checksum, so some plain inputs are packed after the change.
  const bool pack = bytes.starts_with('\0') && bytes.size() % 8 == 4;
  touch_elements(through_pipe(pack ? gzip_bytes(std::string(bytes)) : std::string(bytes), io::read_idx));
}

}  // namespace

const Target kSafetensors{"safetensors", safetensors_seeds, read_safetensors};
const Target kNpy{"npy", npy_seeds, read_npy};
const Target kIdx{"idx", idx_seeds, read_idx};

}  // namespace ramet::fuzz
