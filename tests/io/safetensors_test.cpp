// tests/python/test_formats.py compares every dtype with the format's own library.

#include <gmock/gmock.h>
#include <ramet/core/memory.h>
#include <ramet/io/files.h>
#include <ramet/io/safetensors.h>

#include "file_bytes.h"
#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet::io {
namespace {

using ::testing::ElementsAre;
using testing::little_endian;

class SafetensorsFile : public ::testing::Test {
 protected:
  Safetensors read(const std::string& header, const std::string& data = "") const {
    return read_safetensors(folder.write("w.safetensors", testing::safetensors_bytes(header, data)));
  }
  /// A header with one tensor, "a".
  Safetensors read_one(const std::string& fields, const std::string& data = "") const {
    return read(R"({"a":{)" + fields + "}}", data);
  }
  std::string written(const NamedTensors& tensors, const Metadata& metadata = {}) const {
    write_safetensors(path, tensors, metadata);
    return read_file(path);
  }

  testing::TempFolder folder;
  const std::filesystem::path path = folder / "out.safetensors";
};

TEST_F(SafetensorsFile, IsWrittenAlignedAndWithoutGaps) {
  std::string header =
      R"({"__metadata__":{"format":"pt"},"u":{"dtype":"U8","shape":[3],"data_offsets":[10,13]},)"
      R"("b":{"dtype":"BF16","shape":[3],"data_offsets":[4,10]},)"
      R"("f":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})";
  header.resize(256 - 8, ' ');
  const std::string data =
      little_endian<float>({2}) + little_endian<uint16_t>({0x3F80, 0x3F80, 0x3F80}) + "777";
  EXPECT_EQ(written({{"u", full({3}, int{'7'}, kUInt8)}, {"b", ones({3}, kBFloat16)}, {"f", full({1}, 2.0)}},
                    {{"format", "pt"}}),
            testing::safetensors_bytes(header, data));
}

TEST_F(SafetensorsFile, HoldsLogicalOrder) {
  EXPECT_TRUE(
      written({{"t", arange(6.0).view({2, 3}).t()}}).ends_with(little_endian<float>({0, 3, 1, 4, 2, 5})));
  const Tensor image = arange(8.0).view({1, 2, 2, 2}).contiguous(MemoryFormat::ChannelsLast);
  EXPECT_TRUE(written({{"image", image}}).ends_with(little_endian<float>({0, 1, 2, 3, 4, 5, 6, 7})));
  EXPECT_TRUE(written({{"row", arange(6.0).view({3, 2})[1]}}).ends_with(little_endian<float>({2, 3})));
  EXPECT_TRUE(written({{"sparse", eye(2).to_sparse()}}).ends_with(little_endian<float>({1, 0, 0, 1})));
}

TEST_F(SafetensorsFile, Bfloat16IsRoundedNotCut) {
  write_safetensors(path, {{"pi", full({1}, 3.14).to(kBFloat16)}});
  EXPECT_EQ(read_safetensors(path).tensors[0].tensor.item<double>(), 3.140625);
}

TEST_F(SafetensorsFile, KeepsOrderOddNamesAndMetadataAndMapsTheData) {
  const Metadata metadata{{"note", "a \"quoted\"\nline, é"}};
  write_safetensors(path, {{"z\\", ones({500}, Device("cpu:1")).set_requires_grad()}, {"", full({}, 7)}},
                    metadata);
  const int64_t allocated = memory_stats(kCPU).allocated_bytes;
  const Safetensors loaded = read_safetensors(path);
  EXPECT_EQ(memory_stats(kCPU).allocated_bytes, allocated);
  std::filesystem::remove(path);
  EXPECT_EQ(loaded.metadata, metadata);
  ASSERT_EQ(loaded.tensors.size(), 2);
  EXPECT_EQ(loaded.tensors[0].name, "z\\");
  EXPECT_CLOSE(loaded.tensors[0].tensor, ones({500}));
  EXPECT_CLOSE(loaded.tensors[1].tensor, full({}, 7));
}

TEST_F(SafetensorsFile, ReadsTensorsThatAreNotAligned) {
  for (int padding = 0; padding < 8; ++padding) {
    const Safetensors loaded = read(R"({"u":{"dtype":"U8","shape":[3],"data_offsets":[0,3]},)"
                                    R"("d":{"dtype":"F64","shape":[2],"data_offsets":[3,19]}})" +
                                        std::string(padding, ' '),
                                    "abc" + little_endian<double>({1.5, -2}));
    const Tensor& doubles = loaded.tensors.at(1).tensor;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(doubles.data_ptr()) % sizeof(double), 0);
    EXPECT_THAT(doubles.to_vector<double>(), ElementsAre(1.5, -2));
  }
}

TEST_F(SafetensorsFile, ToleratesWhatOtherWritersDo) {
  EXPECT_TRUE(read(R"({"__metadata__":null})").tensors.empty());
  EXPECT_TRUE(read("{}" + std::string(0x280 - 2, ' ')).tensors.empty());  // Starts like a pickle.
  const Safetensors flags =
      read_one(R"("crc":1,"dtype":"BOOL","shape":[2],"data_offsets":[0,2])", {'\0', '\xff'});
  EXPECT_THAT(flags.tensors.at(0).tensor.to_vector<int64_t>(), ElementsAre(0, 1));
}

TEST_F(SafetensorsFile, OffsetsMustFitTheFileAndTheShapes) {
  const std::string two = R"("dtype":"U8","shape":[2],"data_offsets":)";
  EXPECT_INPUT_ERROR(read_one(two + "[0,2]", "x"), "w.safetensors", "cut off", "takes 2 bytes, but has 1");
  EXPECT_INPUT_ERROR(read_one(two + "[0,2]", "xyz"), "goes on after the 2 bytes");
  EXPECT_INPUT_ERROR(read_one(two + "[0,3]", "xyz"), R"(tensor "a" of shape [2] takes 2 bytes)", "span 3");
  EXPECT_INPUT_ERROR(read_one(two + "[1,3]", "xyz"), R"(gap before tensor "a")");
  EXPECT_INPUT_ERROR(read_one(two + "[2,0]", "xy"), "ends before it begins");
  EXPECT_INPUT_ERROR(read_one(two + "[0,18446744073709551615]", "xy"), "cut off");
  EXPECT_INPUT_ERROR(read_one(two + R"([0,2]},"b":{)" + two + "[1,3]", "xyz"), R"("b" overlaps)");
  EXPECT_INPUT_ERROR(read_one(two + R"([0,2]},"a":{)" + two + "[2,4]", "wxyz"), R"(lists "a" twice)");
  EXPECT_INPUT_ERROR(read_one(R"("dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0])"),
                     "impossibly large");
}

TEST_F(SafetensorsFile, MalformedHeadersNameThePlace) {
  EXPECT_INPUT_ERROR(read(R"({"a":)"), "w.safetensors", "not valid JSON");
  EXPECT_INPUT_ERROR(read(R"({"a":1})"), R"(wrong kind of value at "a")");
  EXPECT_INPUT_ERROR(read_one(R"("shape":[-1])"), R"("a/shape")");
  EXPECT_INPUT_ERROR(read_one(R"("shape":)" + std::string(100'000, '[')), R"("a/shape")");
  EXPECT_INPUT_ERROR(read(R"({"__metadata__":{"step":3}})"), R"("__metadata__/step")");
  EXPECT_INPUT_ERROR(read_one(R"("dtype":"U8","shape":[0])"), R"(tensor "a" needs)");
  EXPECT_INPUT_ERROR(read_one(R"("dtype":"C64","shape":[0],"data_offsets":[0,0])"), "C64", "not supported");
  EXPECT_INPUT_ERROR(read_safetensors(folder.write("a", little_endian<uint64_t>({99}) + "{}")), "cut off");
  EXPECT_INPUT_ERROR(read_safetensors(folder.write("b", little_endian<uint64_t>({1U << 30}) + "{}")),
                     "the limit");
  EXPECT_INPUT_ERROR(read_safetensors(folder.write("c", "version https://git-lfs.github.com/spec/v1")),
                     "Git LFS");
}

TEST_F(SafetensorsFile, RefusesWhatItCannotHoldAndKeepsTheOldFile) {
  const std::string before = written({{"a", ones({1})}});
  EXPECT_ERROR(written({{"a", ones({1})}, {"a", ones({1})}}), R"("a" is already taken)");
  EXPECT_ERROR(written({{"__metadata__", ones({1})}}), "already taken");
  EXPECT_ERROR(written({{"a", Tensor()}}), R"("a" has no values)");
  EXPECT_ERROR(written({{"a", empty({1}, kMeta)}}), R"("a" has no values)");
  EXPECT_ERROR(written({{"\xff", ones({1})}}), "not UTF-8");
  EXPECT_EQ(read_file(path), before);
}

}  // namespace
}  // namespace ramet::io
