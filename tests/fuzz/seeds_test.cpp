#include "fuzz/targets.h"
#include "support/assertions.h"

namespace ramet::fuzz {
namespace {

TEST(Seeds, PassThroughTheirWholeTarget) {
  for (const Target* target : kTargets) {
    ASSERT_FALSE(target->seeds().empty()) << target->name;
    for (const std::string& seed : target->seeds()) EXPECT_NO_THROW(target->read(seed)) << seed;
    EXPECT_THROW(target->read("{{"), InputError) << target->name;
  }
}

TEST(CraftedState, IsRefusedDespiteItsChecksum) {
  const auto read_with = [](const std::string& old, const std::string& crafted) {
    std::string state = kCheckpoint.seeds().front();
    kCheckpoint.read(state.replace(state.find(old), old.size(), crafted));
  };
  EXPECT_INPUT_ERROR(read_with(R"("step": 5)", R"("step": -5)"), "state.json", "step", ">= 0");
  EXPECT_INPUT_ERROR(read_with("[3]", "[-3]"), "state.json", "data.input_shape[0]");
  EXPECT_INPUT_ERROR(read_with("[3]", "[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 3]"), "data.input_shape");
}

}  // namespace
}  // namespace ramet::fuzz
