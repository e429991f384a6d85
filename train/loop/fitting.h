#pragma once

// Whether a run fits the memory that is free, and what would make it fit.

#include <ramet/train/loop/footprint.h>

namespace ramet::train {

/// What a replica may plan with, of so many free bytes.
int64_t usable_part(int64_t bytes);
/// That part of what is free, on the device of any process that has the least.
/// Every process calls it.
int64_t room_of_replica(const Experiment& experiment);

/// Changes to the config with which a replica would need at most `room`, each a list of `KEY=VALUE`. None of
/// them has a needless part.
std::vector<std::vector<std::string>> ways_to_fit(const Experiment& experiment, int64_t room);
/// Those as the end of a message.
std::string advice_text(const Experiment& experiment, const std::vector<std::vector<std::string>>& ways);

/// If the config says `auto`, gives it the fewest accumulation steps from `at_least` on that fit `room`, and
/// returns whether any number does.
bool try_to_fit_accumulation(Experiment& experiment, int64_t room, int64_t at_least = 1);
/// The same for the room that there is. It throws if none does. Every process calls it.
void fit_accumulation(Experiment& experiment, int64_t at_least = 1);

}  // namespace ramet::train
