#include <gtest/gtest.h>
#include <ramet/core/guards.h>

#include "support/devices.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  ramet::testing::on_gpu = argc > 1 && std::string_view(argv[1]) == "--on-gpu";
  if (ramet::testing::on_gpu) ramet::cuda::require(ramet::kCUDA);
  const ramet::DeviceGuard default_device(ramet::testing::device(0));
  return RUN_ALL_TESTS();
}
