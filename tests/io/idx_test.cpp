#include <gmock/gmock.h>
#include <ramet/io/idx.h>

#include "file_bytes.h"
#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet::io {
namespace {

using ::testing::ElementsAre;
using testing::gzip_bytes;
using testing::idx_bytes;

class Idx : public ::testing::Test {
 protected:
  Tensor read(const std::string& bytes, std::string_view name = "data.idx") const {
    return read_idx(folder.write(name, bytes));
  }

  testing::TempFolder folder;
  const std::string images = idx_bytes(0x08, {2, 1, 3}, "\x01\x02\x03\x04\x05\xff");
};

TEST_F(Idx, GzipIsKnownByContentNotByName) {
  for (const Tensor& array : {read(images, "plain.gz"), read(gzip_bytes(images), "packed.idx")}) {
    EXPECT_EQ(array.dtype(), kUInt8);
    EXPECT_EQ(array.sizes(), Dims({2, 1, 3}));
    EXPECT_THAT(array.to_vector<int64_t>(), ElementsAre(1, 2, 3, 4, 5, 255));
  }
}

TEST_F(Idx, ReadsJoinedAndPaddedGzipFiles) {
  const std::string joined = gzip_bytes(images.substr(0, 7)) + gzip_bytes(images.substr(7));
  EXPECT_THAT(read(joined + std::string(5, '\0')).to_vector<int64_t>(), ElementsAre(1, 2, 3, 4, 5, 255));
}

TEST_F(Idx, ReadsDataThatPacksAsWellAsAnyCan) {
  constexpr uint32_t kSize = 8'000'000;
  EXPECT_EQ(read(gzip_bytes(idx_bytes(0x08, {kSize}, std::string(kSize, '\0')))).numel(), kSize);
}

TEST_F(Idx, CutOffFilesAreNamed) {
  EXPECT_INPUT_ERROR(read(images.substr(0, 20)), "data.idx", "cut off", "[2, 1, 3] takes 6 bytes, but has 4");
  EXPECT_INPUT_ERROR(read(images.substr(0, 9)), "cut off", "the header");
  EXPECT_INPUT_ERROR(read(gzip_bytes(images.substr(0, 20))), "cut off", "takes 6 bytes, but has 4");
  const std::string packed = gzip_bytes(images);
  EXPECT_INPUT_ERROR(read(packed.substr(0, packed.size() - 1)), "data.idx", "cut off", "gzip");
}

TEST_F(Idx, CorruptGzipIsCaughtByItsChecksum) {
  std::string packed = gzip_bytes(images);
  packed[packed.size() - 8] ^= 1;
  EXPECT_INPUT_ERROR(read(packed), "data.idx", "gzip data is corrupt");
}

TEST_F(Idx, ExtraDataIsRefusedWithoutBeingUnpacked) {
  EXPECT_INPUT_ERROR(read(images + "x"), "goes on after the 6 bytes");
  // Unpacking all of it would run into the damage at the end.
  std::string packed = gzip_bytes(images + std::string(1'000'000, '\0'));
  packed.pop_back();
  EXPECT_INPUT_ERROR(read(packed), "goes on after the 6 bytes");
}

TEST_F(Idx, HeaderCannotClaimMoreThanTheFileHolds) {
  const std::string huge = idx_bytes(0x08, {4'000'000'000, 1'000}, "x");
  EXPECT_INPUT_ERROR(read(huge), "cut off", "4000000000000 bytes");
  EXPECT_INPUT_ERROR(read(gzip_bytes(huge)), "cut off", "bytes of gzip data can hold");
  EXPECT_INPUT_ERROR(read(idx_bytes(0x08, {1U << 31, 1U << 31, 4}, "")), "impossibly large");
  EXPECT_INPUT_ERROR(read(idx_bytes(0x08, std::vector<uint32_t>(13, 1), "x")), "more than 12 dimensions");
}

TEST_F(Idx, OtherFilesAreRecognised) {
  EXPECT_INPUT_ERROR(read(""), "not an IDX file", "empty");
  EXPECT_INPUT_ERROR(read(idx_bytes(0x07, {1}, "x")), "not an IDX file");
  EXPECT_INPUT_ERROR(read(testing::npy_bytes("{}", "")), "not an IDX file", "an NPY file");
  EXPECT_INPUT_ERROR(read("<!DOCTYPE html><title>404</title>"), "a web page");
  EXPECT_INPUT_ERROR(read(gzip_bytes("\x80\x02(cnumpy")), "a Python pickle");
}

}  // namespace
}  // namespace ramet::io
