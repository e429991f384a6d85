#include "optim/fixtures.h"

namespace ramet::optim {
namespace {

TEST(Schedule, StaysAtItsFloorAfterTheEnd) {
  for (const auto make : {linear_schedule, cosine_schedule}) {
    const Schedule schedule = make(10, {.warmup_steps = 2, .min_lr = 0.25});
    EXPECT_DOUBLE_EQ(schedule(1, 6), 0.625);
    EXPECT_EQ(schedule(1, 10), 0.25);
    EXPECT_EQ(schedule(1, 1000), 0.25);
  }
}

TEST(Schedule, NeverRaisesAGroupAboveItsOwnRate) { EXPECT_EQ(cosine_schedule(10, {.min_lr = 0.1})(0, 7), 0); }

TEST(Schedule, ARunMayEndDuringWarmUp) {
  const Schedule schedule = cosine_schedule(2, {.warmup_steps = 4});
  EXPECT_EQ(schedule(1, 0), 0.25);
  EXPECT_EQ(schedule(1, 1), 0.5);
  EXPECT_EQ(linear_schedule(0)(1, 0), 0);
}

TEST(Schedule, AWsdDecayThatIsTooLongBeginsAfterTheWarmUp) {
  const Schedule schedule = wsd_schedule(6, {.warmup_steps = 2, .decay_steps = 100});
  EXPECT_EQ(schedule(1, 0), 0.5);
  EXPECT_EQ(schedule(1, 2), 1);
  EXPECT_EQ(schedule(1, 5), 0.25);
  EXPECT_EQ(wsd_schedule(4)(1, 3), 1);
}

TEST(Schedule, BadOptionsNameTheOptionAndTheValue) {
  EXPECT_ERROR(constant_schedule({.warmup_steps = -1}), "constant_schedule: warmup_steps", "-1");
  EXPECT_ERROR(step_schedule(0), "step_size must be positive, got 0");
  EXPECT_ERROR(linear_schedule(-5), "total_steps", "-5");
  EXPECT_ERROR(cosine_schedule(5, {.min_lr = -1}), "cosine_schedule: min_lr", "-1");
  EXPECT_ERROR(wsd_schedule(5, {.decay_steps = -2}), "wsd_schedule: decay_steps", "-2");
  EXPECT_ERROR(constant_schedule()(1, -1), "step must not be negative");
}

}  // namespace
}  // namespace ramet::optim
