#include <gmock/gmock.h>
#include <ramet/train/experiment/devices.h>
#include <ramet/train/experiment/run_config.h>
#include <support/assertions.h>
#include <support/temp_folder.h>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

class Config : public ::testing::Test {
 protected:
  Config() {
    fs::create_directory(folder / "bases");
    folder.write("bases/base.json", R"({
      "$schema": "schema.json",
      "model": {"type": "sequential", "layers": [{"type": "relu"}, {"type": "linear", "out_features": 3}]},
      "data": {"type": "npy", "train": {"inputs": "../x.npy", "targets": "y.npy"}},
      "optimizer": {"type": "adamw", "lr": 0.5, "betas": [0.1, 0.2]},
      "train": {"batch_size": 4, "epochs": 2}})");
  }

  /// Loads a file that extends the base with these members.
  Json load(const std::string& members, const std::vector<std::string>& assignments = {}) const {
    return load_config(folder.write("net.json", R"({"extends": "bases/base.json", )" + members + "}"),
                       assignments);
  }
  Json with(const std::string& assignment) const { return load("", {assignment}); }

  testing::TempFolder folder;
};

TEST_F(Config, FillsInDefaultsAndIsThenStable) {
  const Json config = load("");
  EXPECT_EQ(config["schedule"].dump(), R"({"type": "constant", "warmup_steps": 0})");
  EXPECT_EQ(config["optimizer"]["weight_decay"].number(), 0.01);
  EXPECT_EQ(config["output"].string(), "runs/net");
  EXPECT_FALSE(config.has("extends") || config.has("$schema"));
  EXPECT_EQ(resolve_config(Json::parse(config.pretty())).dump(), config.dump());
}

TEST_F(Config, ExtendsMergesObjectsAndReplacesLists) {
  const Json config =
      load(R"("model": {"layers": [{"type": "batch_norm2d"}]}, "optimizer": {"betas": null})");
  ASSERT_EQ(config["model"]["layers"].elements().size(), 1);
  EXPECT_EQ(config["model"]["layers"].elements()[0]["type"].string(), "batch_norm");
  EXPECT_EQ(config["optimizer"]["lr"].number(), 0.5);
  EXPECT_THAT(config["optimizer"]["betas"].numbers(), ElementsAre(0.9, 0.999));
}

TEST_F(Config, PathsAreRelativeToWhatStatesThem) {
  const fs::path root = fs::canonical(folder.path());
  const Json config = load(R"("data": {"validation": {"inputs": "v.npy", "targets": ""}})",
                           {"data.validation.targets=t.npy"});
  EXPECT_EQ(config["data"]["train"]["inputs"].string(), root / "x.npy");
  EXPECT_EQ(config["data"]["train"]["targets"].string(), root / "bases/y.npy");
  EXPECT_EQ(config["data"]["validation"]["inputs"].string(), root / "v.npy");
  EXPECT_EQ(config["data"]["validation"]["targets"].string(), fs::current_path() / "t.npy");
}

TEST_F(Config, ErrorsNameTheSourceThatStatedTheKey) {
  EXPECT_INPUT_ERROR(load("\n\"optimizer\": {\"weight_decy\": 0}"), "net.json:2: optimizer.weight_decy",
                     "did you mean \"weight_decay\"");
  EXPECT_INPUT_ERROR(with("model.layers.1.bais=1"), "--set model.layers[1].bais", "did you mean \"bias\"");
  folder.write("bases/base.json", "{\n\n\"trian\": {}}");
  EXPECT_INPUT_ERROR(load(""), "base.json:3: trian", "did you mean \"train\"");
}

TEST_F(Config, SuggestsTheNearestName) {
  EXPECT_INPUT_ERROR(with("optimizer.learning_rate=1"), "did you mean \"lr\"");
  EXPECT_INPUT_ERROR(with("train.batch=1"), "did you mean \"batch_size\"");
  EXPECT_INPUT_ERROR(with("model.layers.0.type=ReLU"), "unknown layer type", "did you mean \"relu\"");
  EXPECT_INPUT_ERROR(with("train.precision=bfloat16"), "did you mean \"bf16\"");
  EXPECT_INPUT_ERROR(with(R"(model.layers.0={"tpye": "relu"})"), "did you mean \"type\"");
}

TEST_F(Config, ChecksKindsRangesAndPresence) {
  EXPECT_EQ(with("train.batch_size=1e3")["train"]["batch_size"].dump(), "1000");
  EXPECT_INPUT_ERROR(with("train.batch_size=2.5"), "train.batch_size", "an integer >= 1", "found 2.5");
  EXPECT_INPUT_ERROR(with("train.batch_size=0"), "found 0");
  EXPECT_INPUT_ERROR(with("optimizer.betas=[0.9, 1]"), "optimizer.betas[1]", "< 1");
  EXPECT_INPUT_ERROR(with("optimizer.betas=[0.9]"), "a list of 2");
  EXPECT_INPUT_ERROR(with("data.shuffle=1"), "true or false");
  EXPECT_INPUT_ERROR(with("data.validation=true"), "a number", "an object");
  EXPECT_INPUT_ERROR(with("loss=mse"), R"(such as {"type": "mse"})");
  EXPECT_INPUT_ERROR(with("loss.label_smoothing=0.1"), "\"type\" is missing", "cross_entropy");
  EXPECT_INPUT_ERROR(with("model.layers.0.type=linear"), "model.layers[0]", "\"out_features\" is missing");
}

TEST_F(Config, AChangedTypeKeepsOnlyTheOptionsThatStillApply) {
  for (const Json& config : {load(R"("optimizer": {"type": "sgd"})"), with("optimizer.type=sgd")}) {
    EXPECT_EQ(config["optimizer"]["lr"].number(), 0.5);
    EXPECT_FALSE(config["optimizer"].has("betas"));
  }
  EXPECT_INPUT_ERROR(load(R"("optimizer": {"type": "sgd", "eps": 1})"), "unknown key \"eps\"");
  EXPECT_INPUT_ERROR(load(R"("optimizer": {"momentum": 1})", {"optimizer.type=adamw"}), "\"momentum\"");
  EXPECT_INPUT_ERROR(load(R"("optimizer": {"lrr": 1})", {"optimizer.type=sgd"}), "\"lrr\"");
}

TEST_F(Config, StepsAndEpochsOverrideEachOther) {
  EXPECT_FALSE(with("train.steps=7")["train"].has("epochs"));
  EXPECT_FALSE(load(R"("train": {"steps": 7})", {"train.epochs=1"})["train"].has("steps"));
  EXPECT_INPUT_ERROR(load(R"("train": {"steps": 7, "epochs": 1})"), "train.epochs", "not both");
}

TEST_F(Config, SetIndexesListsAndCreatesSections) {
  for (const char* key : {"model.layers.1.out_features", "model.layers[1].out_features"}) {
    EXPECT_EQ(with(std::string(key) + "=9")["model"]["layers"].elements()[1]["out_features"].integer(), 9);
  }
  EXPECT_EQ(with("checkpoint.keep=9")["checkpoint"]["keep"].integer(), 9);
  EXPECT_EQ(with("output=a=b")["output"].string(), "a=b");
  EXPECT_INPUT_ERROR(with("model.layers.2.p=1"), "--set model.layers", "2 items");
  EXPECT_INPUT_ERROR(with("optimizer.lr.x=1"), "--set optimizer.lr", "no key \"x\"");
  EXPECT_INPUT_ERROR(with("train..steps=1"), "KEY=VALUE");
  EXPECT_INPUT_ERROR(with("extends=a.json"), "only a file");
  EXPECT_INPUT_ERROR(with(R"(optimizer={"lr": 1, "lr": 2})"), "--set optimizer.lr", "repeated");
}

TEST_F(Config, ABaseMustExistAndNotLeadBack) {
  folder.write("bases/base.json", R"({"extends": "../net.json"})");
  EXPECT_INPUT_ERROR(load(""), "base.json:1: extends", "cycle");
  fs::remove(folder / "bases/base.json");
  EXPECT_INPUT_ERROR(load(""), "net.json:1: extends", "no file", "base.json");
  EXPECT_INPUT_ERROR(load_config(folder.write("list.json", "[]")), "list.json", "expected an object");
}

TEST(DeviceList, ParsesTheWholeGrammar) {
  EXPECT_THAT(parse_devices("auto"), ElementsAre(Device("cpu")));
  EXPECT_THAT(parse_devices("cuda:0, cuda:2-3,cpu:1"),
              ElementsAre(Device("cuda:0"), Device("cuda:2"), Device("cuda:3"), Device("cpu:1")));
  for (const char* list : {"", "cpu,", "meta", "cuda:3-1", "cuda:1-", "cpu-1", "cpu:-1", "auto,cpu"}) {
    EXPECT_INPUT_ERROR(parse_devices(list), "is not a device list") << list;
  }
}

}  // namespace
}  // namespace ramet::train
