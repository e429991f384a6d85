#include <ramet/core/random.h>
#include <ramet/io/idx.h>
#include <ramet/io/npy.h>
#include <ramet/io/safetensors.h>

#include "file_bytes.h"
#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet::io {
namespace {

using namespace ramet::testing;
using Path = std::filesystem::path;

/// Every prefix of `intact` is refused, and with a few bytes changed it is either read or refused.
void expect_robust(const std::string& intact, const std::function<Tensor(const Path&)>& read) {
  const TempFolder folder;
  ASSERT_EQ(read(folder.write("file", intact)).numel(), 6);
  for (size_t size = 0; size < intact.size(); ++size) {
    EXPECT_INPUT_ERROR(read(folder.write("cut", intact.substr(0, size))), (folder / "cut").string()) << size;
  }
  Generator random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string bytes = intact;
    for (int change = 0; change <= trial % 3; ++change) {
      // Bytes from the file itself get further into a parser than arbitrary ones.
      const char byte = trial % 2 == 0 ? intact[random.below(intact.size())] : random.below(256);
      bytes[random.below(bytes.size())] = byte;
    }
    const Path path = folder.write("changed", bytes);
    try {
      EXPECT_LE(read(path).clone().numel(), intact.size());
    } catch (const InputError& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with(path.string())) << error.what();
    }
  }
}

const std::string kData = little_endian<float>({1, 2, 3, 4, 5, 6});

TEST(DamagedFiles, Safetensors) {
  const std::string header =
      R"({"__metadata__":{"k":"v"},"a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}})";
  expect_robust(safetensors_bytes(header, kData),
                [](const Path& path) { return read_safetensors(path).tensors.at(0).tensor; });
}

TEST(DamagedFiles, Npy) {
  expect_robust(npy_bytes("{'descr': '<f4', 'fortran_order': True, 'shape': (2, 3), }\n", kData), read_npy);
}

TEST(DamagedFiles, Idx) { expect_robust(idx_bytes(0x0D, {2, 3}, kData), read_idx); }

TEST(DamagedFiles, GzipIdx) { expect_robust(gzip_bytes(idx_bytes(0x0D, {2, 3}, kData)), read_idx); }

}  // namespace
}  // namespace ramet::io
