#pragma once

#include <ramet/train/config/json.h>
#include <ramet/train/measure/profile.h>

namespace ramet::cli {

train::Json profile_json(const train::StepProfile& profile);
/// Each table joins its smallest rows into one.
std::string profile_text(const train::StepProfile& profile, Device device);

}  // namespace ramet::cli
