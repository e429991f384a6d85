#include <ramet/train/types.h>

namespace ramet::train {
namespace {

using namespace value;

template <auto kDecay>
optim::Schedule make_decay(const Json& section, int64_t total_steps) {
  return kDecay(total_steps,
                {.warmup_steps = section["warmup_steps"].integer(), .min_lr = section["min_lr"].number()});
}

optim::Schedule make_wsd(const Json& section, int64_t total_steps) {
  const std::string& type = section["decay_type"].string();
  optim::WsdScheduleOptions options{.warmup_steps = section["warmup_steps"].integer(),
                                    .min_lr = section["min_lr"].number()};
  if (const Json* steps = section.find("decay_steps")) options.decay_steps = steps->integer();
  if (type == "cosine") options.decay_type = optim::DecayType::Cosine;
  if (type == "1-sqrt") options.decay_type = optim::DecayType::OneMinusSqrt;
  return optim::wsd_schedule(total_steps, options);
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
  schedules.add({"wsd",
                 "Warmup-stable-decay: the rate stays at `lr`, and falls in the last steps of the run.",
                 {warmup,
                  {"decay_steps", integer(kAtLeastZero), kUnset,
                   "The length of the decay; by default a fifth of the run. It never begins before the "
                   "warm-up has ended."},
                  {"decay_type", choice({"linear", "cosine", "1-sqrt"}), "linear", "The shape of the decay."},
                  min_lr}},
                make_wsd);
}

}  // namespace

ScheduleRegistry& schedule_types() {
  static ScheduleRegistry registry("schedule", add_built_in_schedules, "constant");
  return registry;
}

}  // namespace ramet::train
