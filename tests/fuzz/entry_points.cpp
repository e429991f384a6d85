// What libFuzzer calls. The program's name, fuzz_NAME, chooses the target.

#include <ramet/core/error.h>

#include <cstdint>
#include <filesystem>
#include <fstream>

#include "fuzz/targets.h"

namespace {

const ramet::fuzz::Target* chosen = nullptr;

}  // namespace

/// Writes the seeds to corpus/ in the working folder.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** argv) {  // NOLINT(readability-identifier-naming)
  for (const ramet::fuzz::Target* target : ramet::fuzz::kTargets) {
    if (std::string_view(**argv).ends_with("fuzz_" + std::string(target->name))) chosen = target;
  }
  if (chosen == nullptr) throw ramet::Error("run this program through one of its links, such as fuzz_csv");
  std::filesystem::create_directory("corpus");
  for (int index = 0; const std::string& seed : chosen->seeds())
    std::ofstream("corpus/seed-" + std::to_string(index++), std::ios::binary) << seed;
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    chosen->read({reinterpret_cast<const char*>(data), size});
  } catch (const ramet::InputError&) {
    return 0;  // A refusal is the right answer to most inputs.
  }
  return 0;
}
