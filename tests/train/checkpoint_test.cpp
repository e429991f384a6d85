#include <gmock/gmock.h>
#include <ramet/io/atomic.h>
#include <ramet/io/files.h>
#include <ramet/io/safetensors.h>
#include <ramet/train/run/run_folder.h>
#include <ramet/train/serving/export.h>
#include <support/assertions.h>
#include <support/temp_folder.h>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

Checkpoint tied_checkpoint(int64_t step) {
  const Tensor shared = tensor({1.0, 2.0});
  return {.state = {.step = step},
          .config = Json::Object{{"data", Json::Object()}},
          .model = {{"embed", shared}, {"bias", ones({1})}, {"head", shared}}};
}

void edit_state(const fs::path& checkpoint, std::string_view key, const Json& value) {
  Json state = Json::load(checkpoint / "state.json");
  state.set(key, value);
  io::write_file(checkpoint / "state.json", state.dump());
}

TEST(Checkpoint, StoresATiedTensorOnceAndExportsEveryName) {
  const testing::TempFolder folder;
  write_checkpoint(folder / "saved", tied_checkpoint(1));
  EXPECT_EQ(io::read_safetensors(folder / "saved/model.safetensors").tensors.size(), 2);

  const NamedTensors model = read_checkpoint(folder / "saved").model;
  const auto named = [](const NamedTensors& tensors, const char* name) {
    return std::ranges::find(tensors, name, &NamedTensor::name)->tensor;
  };
  ASSERT_EQ(model.size(), 3);
  EXPECT_TRUE(named(model, "head").is_same(named(model, "embed")));

  export_safetensors(open_checkpoint(folder / "saved"), folder / "out");
  const NamedTensors exported = io::read_safetensors(folder / "out").tensors;
  ASSERT_EQ(exported.size(), 3);
  EXPECT_CLOSE(named(exported, "head"), tensor({1.0, 2.0}));
}

TEST(Checkpoint, TheStatesChecksumCoversValuesAndNotSpacing) {
  const testing::TempFolder folder;
  write_checkpoint(folder / "saved", tied_checkpoint(1));
  edit_state(folder / "saved", "step", 1);
  EXPECT_EQ(read_checkpoint(folder / "saved").state.step, 1);
  edit_state(folder / "saved", "step", 2);
  EXPECT_INPUT_ERROR(read_checkpoint(folder / "saved"), "damaged", "state.json", "checksum");
}

TEST(RunFolder, ALaterFormatIsRefusedAndNotTakenForDamage) {
  const testing::TempFolder folder;
  RunFolder run(folder.path());
  run.begin({}, std::nullopt);
  run.save(tied_checkpoint(1), 2);
  run.save(tied_checkpoint(2), 2);
  edit_state(run.checkpoint_folder(2), "format_version", 3);
  EXPECT_INPUT_ERROR(run.read_newest([](const std::string& warning) { ADD_FAILURE() << warning; }),
                     "format version 3");
}

TEST(RunFolder, TheNewestStepCountsEvenWithoutItsLink) {
  const testing::TempFolder folder;
  RunFolder run(folder.path());
  run.begin({}, std::nullopt);
  run.save(tied_checkpoint(99'999'999), 2);
  run.save(tied_checkpoint(100'000'000), 2);
  fs::remove(folder / "checkpoints/last");
  fs::create_directory(folder / "checkpoints/step-999999999-copy");
  EXPECT_EQ(find_checkpoint(folder.path()), folder / "checkpoints/step-100000000");
}

TEST(MetricsLog, DropsLaterLinesAndACutOffOne) {
  const testing::TempFolder folder;
  const fs::path file = folder.write("log", "{\"step\": 1}\n{\"step\": 2}\n{\"step\": 3}\n{\"step\": 1");
  MetricsLog(file, 2).append(Json::Object{{"step", 4}});
  EXPECT_EQ(io::read_file(file), "{\"step\": 1}\n{\"step\": 2}\n{\"step\": 4}\n");
}

}  // namespace
}  // namespace ramet::train
