// Checkpoints of Ramet 0.1 have no record of their samples, and its warm starts fitted their data anew.
// tests/python/test_held_out.py covers the runs that have a record.

#include <fmt/format.h>
#include <ramet/core/ops/factories.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/resume.h>
#include <ramet/train/experiment/run_config.h>
#include <support/assertions.h>
#include <support/temp_folder.h>

namespace ramet::train {
namespace {

class WithoutRecord : public ::testing::Test {
 protected:
  void write_rows(int count) const {
    std::string text = "x,y\n";
    for (int i = 0; i < count; ++i) text += fmt::format("{},{}\n", i * i, i % 3 == 0 ? "a" : "b");
    folder_.write("t.csv", text);
  }

  Json config(std::vector<std::string> assignments = {}) const {
    assignments.push_back("data.train=" + (folder_ / "t.csv").string());
    return resolve_config(Json::parse(R"({
      "model": {"type": "sequential", "layers": [{"type": "linear", "out_features": 2}]},
      "data": {"type": "csv", "target": "y", "validation": 0.2}, "train": {"devices": "cpu"}})",
                                      {.file = "net.json"}),
                          assignments);
  }

  static Checkpoint saved(const Experiment& run) {
    return {.state = {.step = 1},
            .config = portable_config(run.config()),
            .data = run.describe_data(),
            .model = {{"0.weight", ones({2, 1})}},
            .preprocessing = run.preprocessing()};
  }

  /// Saves a run on 50 rows, and returns the assignment that starts from it.
  std::string first_run() const {
    write_rows(50);
    write_checkpoint(folder_ / "first", saved(Experiment(config())));
    return "init.weights=" + (folder_ / "first").string();
  }

  static std::string held_out(const Experiment& run) { return run.data().validation->fingerprint(); }
  static bool is_in_doubt(const Experiment& run) {
    return run.warnings().size() == 1 && run.warnings()[0].starts_with("cannot tell which samples");
  }

 private:
  testing::TempFolder folder_;
};

TEST_F(WithoutRecord, EvaluationKeepsTheSeedAndRefusesChangedData) {
  write_rows(50);
  const Experiment run(config());
  const Checkpoint checkpoint = saved(run);
  const Experiment scoring(config({"seed=1"}), checkpoint);
  EXPECT_EQ(held_out(scoring), held_out(run));
  EXPECT_NE(held_out(Experiment(config({"seed=1"}))), held_out(run));
  EXPECT_TRUE(scoring.warnings().empty());
  write_rows(51);
  EXPECT_INPUT_ERROR(Experiment(config(), checkpoint), "has changed", "does not say what was held out");
}

TEST_F(WithoutRecord, AWarmStartFindsTheHeldOutSamplesInUnchangedData) {
  const std::string from_first = first_run();
  const Experiment warm(config({from_first, "seed=1"}));
  EXPECT_EQ(held_out(warm), held_out(Experiment(config())));
  EXPECT_TRUE(warm.warnings().empty());
  write_rows(51);
  EXPECT_TRUE(is_in_doubt(Experiment(config({from_first}))));
}

TEST_F(WithoutRecord, AWarmStartResumesAsItBeganAndItsScoreIsInDoubt) {
  const std::string from_first = first_run();
  write_rows(70);
  Checkpoint checkpoint = saved(Experiment(config()));
  checkpoint.config.set("init", config({from_first})["init"]);

  const Experiment resumed = Experiment::resuming(config({from_first}), checkpoint);
  EXPECT_EQ(resumed.describe_data(), checkpoint.data);
  EXPECT_EQ(resumed.preprocessing().values, checkpoint.preprocessing.values);
  EXPECT_TRUE(is_in_doubt(resumed));
  EXPECT_TRUE(is_in_doubt(Experiment(config({from_first}), checkpoint)));
}

}  // namespace
}  // namespace ramet::train
