#include <gmock/gmock.h>
#include <ramet/data/arrays.h>
#include <ramet/io/npy.h>

#include <cmath>

#include "counting_dataset.h"
#include "support/assertions.h"
#include "support/temp_folder.h"

namespace ramet::data {
namespace {

using namespace std::string_literals;
using testing::all_of;
using ::testing::ElementsAre;
using testing::samples_of;

Tensor numbered(const Dims& sizes, DType dtype) { return arange(sizes.product()).to(dtype).view(sizes); }

DatasetPtr with_inputs(const Tensor& inputs, const ArrayOptions& options = {}) {
  return tensor_dataset(inputs, zeros({inputs.size(0)}, kInt64), options);
}

DatasetPtr with_targets(const Tensor& targets, const ArrayOptions& options = {}) {
  return tensor_dataset(zeros({targets.size(0), 1}), targets, options);
}

Dims shape_of(const Dims& sizes, DType dtype, Channels channels = Channels::Auto) {
  return with_inputs(zeros(sizes, dtype), {.channels = channels})->info().input_shape;
}

TEST(Arrays, ImagesAreScaledNormalizedAndChannelsLastHoweverTheyAreStored) {
  const Tensor images = numbered({2, 3, 5, 7}, kUInt8);
  const Tensor mean = tensor({0.1, 0.2, 0.3}, kFloat64).view({3, 1, 1});
  const Tensor std = tensor({0.5, 2.0, 0.25}, kFloat64).view({3, 1, 1});
  const Tensor expected = ((images.to(kFloat64) / 255 - mean) / std).index_select(0, tensor({1, 0, 1}));
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const Tensor& stored : {images, images.permute({0, 2, 3, 1})}) {
      const DatasetPtr dataset =
          with_inputs(stored, {.dtype = dtype, .normalize = Normalize{{0.1, 0.2, 0.3}, {0.5, 2, 0.25}}});
      const Tensor batch = samples_of(dataset, {1, 0, 1}).inputs();
      EXPECT_EQ(batch.dtype(), dtype);
      EXPECT_TRUE(batch.is_contiguous(MemoryFormat::ChannelsLast));
      EXPECT_CLOSE(batch, expected, dtype == kFloat32 ? 1e-6 : 1e-14);
    }
  }
}

TEST(Arrays, AHugeBatchKeepsItsOrderOnSeveralThreads) {
  const Tensor stored = numbered({3, 1 << 20}, kFloat32);
  std::vector<int64_t> order(17);
  for (int64_t i = 0; i < std::ssize(order); ++i) order[i] = i * i / 2 % 3;
  const Tensor batch = with_inputs(stored)->get_batch({.indices = order}).inputs();
  for (int64_t i = 0; i < std::ssize(order); ++i) EXPECT_TRUE(batch[i].equal(stored[order[i]])) << i;
}

TEST(Arrays, BytesSpanZeroToOne) {
  EXPECT_THAT(all_of(with_inputs(tensor({0, 255}, kUInt8))).inputs().to_vector<float>(), ElementsAre(0, 1));
}

TEST(Arrays, ChannelsAreFoundWhereTheShapeIsClear) {
  EXPECT_EQ(shape_of({2, 8, 9}, kUInt8), Dims({1, 8, 9}));
  EXPECT_EQ(shape_of({2, 8, 9}, kFloat32), Dims({8, 9}));
  EXPECT_EQ(shape_of({2, 8, 9, 1}, kFloat32), Dims({1, 8, 9}));
  EXPECT_EQ(shape_of({2, 8, 9, 4}, kUInt8), Dims({4, 8, 9}));
  EXPECT_EQ(shape_of({2, 16, 8, 9}, kFloat32), Dims({16, 8, 9}));
  EXPECT_EQ(shape_of({2, 3, 4, 4}, kFloat32), Dims({3, 4, 4}));
  EXPECT_EQ(shape_of({2}, kFloat32), Dims({1}));
}

TEST(Arrays, AmbiguousImagesNeedTheOption) {
  EXPECT_INPUT_ERROR(shape_of({2, 3, 8, 4}, kUInt8), "[2, 3, 8, 4]", R"(set "channels")");
  EXPECT_INPUT_ERROR(shape_of({2, 8, 9, 13}, kUInt8), R"(set "channels")");
  EXPECT_EQ(shape_of({2, 3, 8, 4}, kUInt8, Channels::First), Dims({3, 8, 4}));
  EXPECT_EQ(shape_of({2, 3, 8, 4}, kUInt8, Channels::Last), Dims({4, 3, 8}));
  EXPECT_EQ(shape_of({2, 8, 9}, kFloat32, Channels::None), Dims({1, 8, 9}));
}

TEST(Arrays, SequencesWithChannelsLastAreTransposed) {
  const Tensor stored = numbered({2, 5, 2}, kFloat32);
  const Tensor batch =
      all_of(with_inputs(stored, {.normalize = Normalize{.mean = {1, 2}}, .channels = Channels::Last}))
          .inputs();
  EXPECT_TRUE(batch.is_contiguous());
  EXPECT_CLOSE(batch, (stored - tensor({1.0, 2.0})).transpose(1, 2));
}

TEST(Arrays, FloatsTakeTheRunsDtypeAndLoseNothingInFloat64) {
  const Tensor exact = tensor({0.1, 1e9 + 0.5}, kFloat64);
  const Batch batch = all_of(tensor_dataset(exact, exact, {.dtype = kFloat64}));
  EXPECT_THAT(batch.inputs().to_vector<double>(), ElementsAre(0.1, 1e9 + 0.5));
  EXPECT_THAT(batch.targets().to_vector<double>(), ElementsAre(0.1, 1e9 + 0.5));
  EXPECT_EQ(
      samples_of(with_inputs(exact, {.normalize = Normalize{.mean = {1e9}}}), {1}).inputs().item<float>(),
      0.5);
  for (const DType stored : {kBool, kFloat16, kBFloat16, kFloat64}) {
    const Tensor inputs = all_of(with_inputs(tensor({0, 1}, stored))).inputs();
    EXPECT_THAT(std::vector(inputs.data_ptr<float>(), inputs.data_ptr<float>() + 2), ElementsAre(0, 1));
  }
}

TEST(Arrays, WideIntegersAreIdsUnlessToldOtherwise) {
  const DatasetPtr ids = with_inputs(numbered({2, 3}, kInt32));
  EXPECT_EQ(ids->info().vocab_size, 6);
  EXPECT_TRUE(all_of(ids).inputs().equal(numbered({2, 3}, kInt64)));
  EXPECT_EQ(all_of(ids).inputs().dtype(), kInt64);
  EXPECT_INPUT_ERROR(with_inputs(numbered({2, 3}, kInt32), {.normalize = Normalize()}), "ids", "normalized");

  const Tensor values = all_of(with_inputs(numbered({2, 3}, kInt32), {.inputs = Meaning::Values})).inputs();
  EXPECT_EQ(values.dtype(), kFloat32);
  EXPECT_CLOSE(values, numbered({2, 3}, kFloat32));
  EXPECT_EQ(with_inputs(numbered({2, 3}, kUInt8), {.inputs = Meaning::Indices})->info().vocab_size, 6);
}

TEST(Arrays, IntegerTargetsAreClassesAndFloatTargetsValues) {
  const DatasetPtr column = with_targets(tensor({2, 0, 7}, kUInt8).view({3, 1}));
  EXPECT_EQ(column->info().classes, 8);
  EXPECT_EQ(all_of(column).targets().dtype(), kInt64);
  EXPECT_CLOSE(all_of(column).targets(), tensor({2, 0, 7}));
  EXPECT_EQ(with_targets(numbered({2, 3, 4}, kInt32))->info().target_shape, Dims({3, 4}));

  const DatasetInfo values = with_targets(numbered({3, 1}, kFloat64))->info();
  EXPECT_EQ(values.classes, 0);
  EXPECT_EQ(values.target_dtype, kFloat32);
  EXPECT_EQ(values.target_shape, Dims({1}));
  EXPECT_CLOSE(all_of(with_targets(tensor({255}, kUInt8), {.targets = Meaning::Values})).targets(),
               tensor({255.0}));
}

TEST(Arrays, LabelsSavedAsFloatsMustBeWhole) {
  EXPECT_EQ(with_targets(tensor({0.0, 2.0}), {.targets = Meaning::Indices})->info().classes, 3);
  EXPECT_INPUT_ERROR(with_targets(tensor({0.0, 2.5}), {.targets = Meaning::Indices}), "sample 1 is 2.5",
                     "whole");
}

TEST(Arrays, BatchMayBeEmptyButNotOutOfRange) {
  const DatasetPtr dataset = with_inputs(zeros({2, 8, 9}, kUInt8));
  EXPECT_EQ(samples_of(dataset, {}).inputs().sizes(), Dims({0, 1, 8, 9}));
  EXPECT_ERROR(samples_of(dataset, {2}), "no sample 2", "0 to 1");
  EXPECT_ERROR(samples_of(dataset, {-1}), "no sample -1");
}

TEST(Arrays, BadOptionsAreRefused) {
  const Tensor images = zeros({2, 3, 8, 8});
  EXPECT_INPUT_ERROR(with_inputs(images, {.normalize = Normalize{.mean = {0, 0}}}), "mean has 2",
                     "3 channels");
  EXPECT_INPUT_ERROR(with_inputs(images, {.normalize = Normalize{.std = {0}}}), "normalize.std cannot be 0");
  EXPECT_ERROR(with_inputs(images, {.dtype = kInt64}), "float32 or float64");
}

class ArrayFiles : public ::testing::Test {
 protected:
  DatasetPtr load(const Tensor& inputs, const Tensor& targets, const std::string& prefix = "") const {
    io::write_npy(folder / (prefix + "x.npy"), inputs);
    io::write_npy(folder / (prefix + "y.npy"), targets);
    return npy_dataset(folder / (prefix + "x.npy"), folder / (prefix + "y.npy"));
  }

  testing::TempFolder folder;
};

TEST_F(ArrayFiles, IdxImagesGetAChannel) {
  const auto images = folder.write("images", "\0\0\x08\x03\0\0\0\x01\0\0\0\x01\0\0\0\x02\x33\xff"s);
  const Batch batch = all_of(idx_dataset(images, folder.write("labels", "\0\0\x08\x01\0\0\0\x01\x09"s)));
  EXPECT_CLOSE(batch.inputs(), tensor({0.2, 1.0}).view({1, 1, 1, 2}));
  EXPECT_CLOSE(batch.targets(), tensor({9}));
}

TEST_F(ArrayFiles, ProblemsNameTheFileAndTheSample) {
  EXPECT_INPUT_ERROR(load(zeros({3, 2}), zeros({2})), "x.npy has 3 samples", "y.npy has 2");
  EXPECT_INPUT_ERROR(load(zeros({0, 2}), zeros({0})), "x.npy", "empty", "[0, 2]");
  EXPECT_INPUT_ERROR(load(zeros({2, 0}), zeros({2})), "x.npy", "empty");
  EXPECT_INPUT_ERROR(load(zeros({1, 2}), zeros({})), "y.npy", "a single number");
  EXPECT_INPUT_ERROR(load(zeros({2, 1}), tensor({0.0, -HUGE_VAL})), "y.npy: sample 1 is -inf");
  EXPECT_INPUT_ERROR(load(tensor({1e300}, kFloat64), zeros({1})), "sample 0 is 1e+300", "float32");
  for (const DType dtype : {kFloat16, kFloat32, kFloat64}) {
    const Tensor inputs = zeros({3000, 2, 3}, dtype);
    inputs[2999][1][0].fill_(NAN);
    EXPECT_INPUT_ERROR(load(inputs, zeros({3000})), "x.npy: sample 2999 at [1, 0] is nan");
  }
}

TEST_F(ArrayFiles, LabelsAndIdsAreCheckedAgainstTheModel) {
  const DatasetPtr dataset = load(numbered({3, 2}, kInt64), tensor({9, -1, 10}));
  EXPECT_INPUT_ERROR(dataset->check({.classes = 10}), "y.npy: sample 1 has label -1", "0 to 9");
  EXPECT_INPUT_ERROR(dataset->check({.classes = 10, .ignore_index = -1}), "sample 2 has label 10",
                     "10 classes");
  EXPECT_INPUT_ERROR(dataset->check({.vocab_size = 5}), "x.npy: sample 2 at [1] has id 5", "0 to 4");
  EXPECT_NO_THROW(dataset->check({.classes = 11, .ignore_index = -1, .vocab_size = 6}));
}

TEST_F(ArrayFiles, FingerprintFollowsTheContentNotThePath) {
  const Tensor inputs = numbered({2, 6}, kFloat32);
  const std::string original = load(inputs, tensor({0, 1}))->fingerprint();
  EXPECT_EQ(load(inputs, tensor({0, 1}), "moved-")->fingerprint(), original);
  EXPECT_NE(load(inputs, tensor({1, 0}))->fingerprint(), original);
  EXPECT_NE(load(inputs.view({2, 2, 3}), tensor({0, 1}))->fingerprint(), original);
  inputs[1][5].zero_();
  EXPECT_NE(load(inputs, tensor({0, 1}))->fingerprint(), original);
}

}  // namespace
}  // namespace ramet::data
