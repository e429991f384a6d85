// tests/python/test_formats.py compares every element type and layout with NumPy.

#include <gmock/gmock.h>
#include <ramet/core/memory.h>
#include <ramet/io/files.h>
#include <ramet/io/npy.h>

#include "file_bytes.h"
#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet::io {
namespace {

using ::testing::ElementsAre;
using testing::little_endian;

class Npy : public ::testing::Test {
 protected:
  Tensor read(const std::string& header, const std::string& data = "") const {
    return read_npy(folder.write("a.npy", testing::npy_bytes(header, data)));
  }
  Tensor read_shape(const std::string& shape, const std::string& data = "") const {
    return read("{'descr': '<i4', 'fortran_order': False, 'shape': " + shape + "}", data);
  }

  testing::TempFolder folder;
  const std::string six = little_endian<int32_t>({1, 2, 3, 4, 5, 6});
};

TEST_F(Npy, FortranOrderGivesTheSameValuesAsCOrder) {
  const Tensor array = read("{'descr': '<i4', 'fortran_order': True, 'shape': (2, 3), }", six);
  EXPECT_EQ(array.sizes(), Dims({2, 3}));
  EXPECT_TRUE(array.is_contiguous());
  EXPECT_THAT(array.to_vector<int64_t>(), ElementsAre(1, 3, 5, 2, 4, 6));
}

TEST_F(Npy, ReadsHeadersAsOtherWritersSpellThem) {
  EXPECT_EQ(read(R"({"shape":(3,2),"fortran_order":False,"descr":"i4"})", six).sizes(), Dims({3, 2}));
  EXPECT_THAT(read_shape("(2L, 3L,)", six).to_vector<int64_t>(), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(Npy, MapsTheFileAndNeverChangesIt) {
  const std::filesystem::path path = folder / "big.npy";
  write_npy(path, ones({1000, 100}));
  const std::string bytes = read_file(path);
  const int64_t allocated = memory_stats(kCPU).allocated_bytes;
  const Tensor mapped = read_npy(path);
  EXPECT_EQ(memory_stats(kCPU).allocated_bytes, allocated);
  mapped[0].zero_();
  EXPECT_TRUE(read_file(path) == bytes);
  write_npy(path, zeros({1}));
  EXPECT_EQ(mapped.sum().item<float>(), 99'900);
}

TEST_F(Npy, WritesLogicalOrderAndWidensBfloat16) {
  write_npy(folder / "t.npy", arange(6, kBFloat16).view({2, 3}).t());
  const std::string bytes = read_file(folder / "t.npy");
  EXPECT_THAT(bytes, ::testing::HasSubstr("{'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }"));
  EXPECT_EQ(bytes.substr(128), little_endian<float>({0, 3, 1, 4, 2, 5}));
  EXPECT_ERROR(write_npy(folder / "m.npy", empty({1}, kMeta)), "m.npy", "no values");
}

TEST_F(Npy, SizeMustMatchTheHeader) {
  EXPECT_INPUT_ERROR(read_shape("(7,)", six), "a.npy", "cut off", "[7] takes 28 bytes, but has 24");
  EXPECT_INPUT_ERROR(read_shape("(5,)", six), "goes on after the 20 bytes");
  EXPECT_INPUT_ERROR(read_shape("(4294967296, 4294967296)"), "impossibly large");
  EXPECT_INPUT_ERROR(read_shape("(0, 18446744073709551615)"), "impossibly large");
}

TEST_F(Npy, MalformedHeadersSayWhatWasExpected) {
  EXPECT_INPUT_ERROR(read_shape("(-1,)"), "a.npy", "malformed", "a size");
  EXPECT_INPUT_ERROR(read_shape("(99999999999999999999,)"), "a size");
  EXPECT_INPUT_ERROR(read_shape("(1,), 'shape': (1,)"), "not repeated");
  EXPECT_INPUT_ERROR(read_shape("(1,), 'other': 1"), "no key but");
  EXPECT_INPUT_ERROR(read("{'descr': '<i4'}"), "the keys descr, fortran_order and shape");
  EXPECT_INPUT_ERROR(read("{'descr"), "a closing quote");
  EXPECT_INPUT_ERROR(read_npy(folder.write("v.npy", "\x93NUMPY\x04.........")), "version 4");
}

}  // namespace
}  // namespace ramet::io
