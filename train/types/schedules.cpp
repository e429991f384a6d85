#include <ramet/train/types.h>

namespace ramet::train {
namespace {

using namespace value;

template <auto kDecay>
optim::Schedule make_decay(const Json& section, int64_t total_steps) {
  return kDecay(total_steps,
                {.warmup_steps = section["warmup_steps"].integer(), .min_lr = section["min_lr"].number()});
}

void add_built_in_schedules(ScheduleRegistry& schedules) {
  const Option warmup{"warmup_steps", integer(kAtLeastZero), 0,
                      "The rate first climbs to `lr` in this many equal steps."};
  const Option min_lr{"min_lr", number(kAtLeastZero), 0, "The rate at the end of the run."};
  schedules.add({"constant", "The rate stays at `lr`.", {warmup}}, [](const Json& section, int64_t) {
    return optim::constant_schedule({.warmup_steps = section["warmup_steps"].integer()});
  });
  schedules.add(
      {"step",
       "The rate drops at intervals.",
       {warmup,
        {"step_size", integer(kAtLeastOne), kRequired, "Optimizer steps, not epochs, between drops."},
        {"gamma", number(kAtLeastZero), 0.1, "The factor of each drop."}}},
      [](const Json& section, int64_t) {
        return optim::step_schedule(
            section["step_size"].integer(),
            {.gamma = section["gamma"].number(), .warmup_steps = section["warmup_steps"].integer()});
      });
  schedules.add({"linear", "The rate falls in a straight line.", {warmup, min_lr}},
                make_decay<optim::linear_schedule>);
  schedules.add({"cosine", "The rate falls along half a cosine wave.", {warmup, min_lr}},
                make_decay<optim::cosine_schedule>);
}

}  // namespace

ScheduleRegistry& schedule_types() {
  static ScheduleRegistry registry("schedule", add_built_in_schedules, "constant");
  return registry;
}

}  // namespace ramet::train
