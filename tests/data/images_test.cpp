#include <fmt/format.h>
#include <gmock/gmock.h>
#include <ramet/data/byte_inputs.h>
#include <ramet/data/image_folder.h>
#include <ramet/data/images/transform.h>
#include <ramet/data/loader.h>
#include <ramet/data/split.h>

#include <cstring>

#include "counting_dataset.h"
#include "support/assertions.h"
#include "support/jpeg_writer.h"
#include "support/temp_folder.h"

namespace ramet::data {
namespace {

using testing::JpegOptions;
using testing::make_jpeg;

/// Compares random regions with the same pixels of the whole image. Returns the share that was decoded.
double compare_parts(const JpegOptions& options, std::minstd_rand& random) {
  constexpr int kRegions = 12;
  const std::string file = make_jpeg(options);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  double decoded = 0;
  for (const int64_t shortest_side : {0, 40, 20, 10}) {  // The whole, a half, a quarter and an eighth.
    const io::Image whole = io::decode_image(file, "whole", {shortest_side});
    for (int i = 0; i < kRegions; ++i) {
      io::ImageRegion wanted{below(whole.height), below(whole.width)};
      wanted.height = 1 + below(whole.height - wanted.top);
      wanted.width = 1 + below(whole.width - wanted.left);
      const auto [part, top, left] =
          io::decode_image_part(file, "part", {shortest_side}, [&](int64_t, int64_t) { return wanted; });
      const auto rows_of = [&](const io::Image& image, int64_t first_row, int64_t first_column) {
        std::string rows;
        for (int64_t y = first_row; y < first_row + wanted.height; ++y) {
          const uint8_t* start = &image.pixels.at(3 * (y * image.width + first_column));
          rows.append(reinterpret_cast<const char*>(start), 3 * wanted.width);
        }
        return rows;
      };
      EXPECT_TRUE(rows_of(part, wanted.top - top, wanted.left - left) ==
                  rows_of(whole, wanted.top, wanted.left))
          << wanted.height << " x " << wanted.width << " at " << wanted.top << ", " << wanted.left << " of "
          << whole.height << " x " << whole.width;
      decoded += static_cast<double>(part.pixels.size()) / static_cast<double>(whole.pixels.size());
    }
  }
  return decoded / (4 * kRegions);
}

TEST(ImagePart, HasThePixelsOfTheWholeImageAndCostsLess) {
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): a test repeats
  int orientation = 0;
  for (const std::array<int, 2> sampling :
       {std::array{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {3, 1}, {4, 2}, {2, 4}}) {
    for (JpegOptions options : {JpegOptions{},
                                {.colours = JCS_GRAYSCALE},
                                {.colours = JCS_CMYK},
                                {.progressive = true},
                                {.arithmetic = true},
                                {.restart_interval = 3}}) {
      // A block of pixels holds ten samples at most.
      if (options.colours == JCS_CMYK && sampling[0] * sampling[1] > 7) continue;
      options.height = 80 + static_cast<int>(random() % 40);
      options.width = 120 + static_cast<int>(random() % 40);
      options.sampling = sampling;
      options.orientation = 1 + orientation++ % 8;
      SCOPED_TRACE(fmt::format("case {}, sampled {} x {}", orientation, sampling[0], sampling[1]));
      EXPECT_LT(compare_parts(options, random), options.progressive ? 1 : 0.5);
    }
  }
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.sizes() == b.sizes() && a.strides() == b.strides() &&
         std::memcmp(a.data_ptr(), b.data_ptr(), a.nbytes()) == 0;
}

/// Scales the bytes with the ops that a GPU would run.
void expect_bytes_give_the_batch(const Dataset& dataset) {
  ByteUploader upload(kCPU);
  for (const std::vector<int64_t>& indices : {std::vector<int64_t>{2, 0, 1}, {1}}) {
    const BatchRequest request{indices, 7};
    const ByteBatch bytes = dataset.get_byte_batch(request).value();
    EXPECT_EQ(bytes.batch.inputs().dtype(), kUInt8);
    const Batch expected = dataset.get_batch(request);
    EXPECT_TRUE(same_bits(upload(bytes).inputs(), expected.inputs()));
    EXPECT_TRUE(equal(upload(bytes).targets(), expected.targets()));
  }
  EXPECT_EQ(upload(dataset.get_byte_batch({}).value()).inputs().sizes(),
            dataset.get_batch({}).inputs().sizes());
}

class ImageFolder : public ::testing::Test {
 protected:
  ImageFolder() {
    for (const char* name : {"a", "b"}) std::filesystem::create_directory(folder / name);
    for (size_t i = 0; i < kNames.size(); ++i) folder.write(kNames[i], content(i));
  }

  void SetUp() override { ::setenv("RAMET_CACHE", (folder / ".cache").c_str(), 1); }
  void TearDown() override { ::unsetenv("RAMET_CACHE"); }

  /// Too small to be decoded at a fraction for samples of 24 pixels.
  static std::string content(size_t index) {
    const int i = static_cast<int>(index);
    return make_jpeg({.height = 60 + 9 * i, .width = 200 - 50 * i, .seed = 5U + i, .orientation = 1 + 2 * i});
  }

  DatasetPtr open(ImageFolderOptions options) const {
    options.height = 24;
    options.width = 20;
    std::vector<std::string> warnings;
    return image_folder_dataset(folder.path(), options, warnings);
  }

  static constexpr std::array kNames{"a/0.jpg", "a/1.jpg", "b/2.jpg", "b/3.jpg"};
  const Augment every_change{RandomResizedCrop(), 2, true, true};
  const Normalize normalize{{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
  testing::TempFolder folder;
};

TEST_F(ImageFolder, ASampleIsWhatTheWholeImageWouldGive) {
  const DatasetPtr dataset = open({.normalize = {{0}, {1 / 255.0}}, .augment = every_change});
  for (uint64_t key = 0; key < 60; ++key) {
    const int64_t index = static_cast<int64_t>(key % kNames.size());
    const BatchRequest request{{&index, 1}, key < kNames.size() ? std::nullopt : std::optional(key)};
    const io::Image image = io::read_image(folder / kNames[index]);
    const ImageSize size{image.height, image.width};
    const Tensor expected = empty({1, 3, 24, 20}, {}, MemoryFormat::ChannelsLast);
    apply_transform<uint8_t, float>(choose_transform(size, {24, 20}, every_change, request, index),
                                    {image.pixels.data(), size, 3}, {expected.data_ptr<float>(), {24, 20}, 3},
                                    std::array<double, 3>{});
    ASSERT_TRUE(same_bits(dataset->get_batch(request).inputs(), expected)) << key;
  }
}

TEST_F(ImageFolder, OnlyRoundedPixelsTravelAsBytes) {
  EXPECT_FALSE(open({})->get_byte_batch({}));
  for (const DType dtype : {kFloat32, kFloat64}) {
    const DatasetPtr colour =
        open({.normalize = normalize, .augment = every_change, .dtype = dtype, .round_pixels = true});
    expect_bytes_give_the_batch(*colour);
    expect_bytes_give_the_batch(*subset(colour, {3, 1, 2}));
    expect_bytes_give_the_batch(*open({.grayscale = true, .dtype = dtype, .round_pixels = true}));
  }
}

TEST_F(ImageFolder, AFileThatChangesOrGoesIsNamed) {
  const DatasetPtr dataset = open({});
  const auto complaint = [&]() -> std::string {
    try {
      testing::all_of(dataset);
      return "";
    } catch (const InputError&) {
      return "an InputError";
    } catch (const Error& error) {
      return error.what();
    }
  };
  for (const std::string& other : {content(0), content(2).substr(0, 900), std::string()}) {
    folder.write("b/2.jpg", other);
    EXPECT_THAT(complaint(), ::testing::HasSubstr("b/2.jpg: the image has changed"));
  }
  std::filesystem::remove(folder / "b/2.jpg");
  EXPECT_THAT(complaint(), ::testing::HasSubstr("b/2.jpg: cannot read: No such file"));
  folder.write("b/2.jpg", content(2));
  EXPECT_EQ(complaint(), "");
}

TEST(ByteInputs, ArraysOfBytesTravelAsTheyAre) {
  const Normalize three{{0.1, 0.5, 0.3}, {0.7, 0.2, 0.9}};
  const auto check = [](const Dims& shape, const ArrayOptions& options) {
    SCOPED_TRACE(shape.str());
    expect_bytes_give_the_batch(
        *tensor_dataset(randint(0, 256, shape).to(kUInt8), arange(shape[0]), options));
  };
  check({4, 3, 6, 5}, {.normalize = three});
  check({4, 6, 5, 3}, {.dtype = kFloat64, .normalize = three});
  check({4, 6, 5}, {.normalize = Normalize{{0.286}, {0.353}}});
  check({4, 7, 3}, {.normalize = three, .channels = Channels::Last});
  check({4, 3}, {.normalize = three});
  check({4}, {});

  EXPECT_FALSE(tensor_dataset(rand({4, 3}), arange(4))->get_byte_batch({}));
  const Tensor ids = ones({4, 3}, kUInt8);
  EXPECT_FALSE(tensor_dataset(ids, arange(4), {.inputs = Meaning::Indices})->get_byte_batch({}));
}

TEST(ByteInputs, ALoaderTakesThemOnlyForAnotherKindOfDevice) {
  const DatasetPtr bytes = tensor_dataset(ones({4, 3}, kUInt8), arange(4));
  const auto first_inputs = [](const DatasetPtr& dataset, const LoaderOptions& options) {
    return Loader(dataset, Sampler(4, {.batch_size = 2}), options).next().value().inputs();
  };
  const Tensor sent = first_inputs(bytes, {.device = kMeta});
  EXPECT_TRUE(sent.is_meta());
  EXPECT_EQ(sent.dtype(), kFloat32);
  EXPECT_TRUE(equal(first_inputs(bytes, {}), full({2, 3}, 1 / 255.0)));
  EXPECT_TRUE(first_inputs(std::make_shared<testing::CountingDataset>(4), {.device = kMeta}).is_cpu());
}

}  // namespace
}  // namespace ramet::data
