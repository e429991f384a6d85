#pragma once

// GPUs by their data sheets, for which the real cuDNN can plan without one.

#include <fmt/format.h>
#include <ramet/core/cuda/dnn/descriptor.h>

namespace ramet::cuda::dnn {

struct GpuModel {
  std::string_view name;
  int architecture, multiprocessors, threads_per_multiprocessor, blocks_per_multiprocessor;
  int64_t clock_mhz, memory_clock_mhz, bus_width, memory_gib, l2_mib, shared_kib;

  Descriptor properties() const {
    // cuDNN 9.28 added the last three, and refuses a description without them.
    const std::string json = fmt::format(
        R"({{"deviceName": "{}", "deviceVer": {}, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
            "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": {}, "maxThreadsPerSM": {},
            "maxCtasPerSM": {}, "smClockRateKHz": {}, "memClockRateKHz": {}, "totalGlobalMem": {}, "l2CacheSize": {},
            "warpSize": 32, "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
            "maxGridSize": [2147483647, 65535, 65535], "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
            "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": {}, "reservedSharedMemoryPerBlock": {},
            "memoryBusWidth": {}, "oversizedSharedMemoryPerBlock": 0, "smCountOrigin": 0}})",
        name, 10 * architecture, multiprocessors, threads_per_multiprocessor, blocks_per_multiprocessor,
        1000 * clock_mhz, 1000 * memory_clock_mhz, memory_gib << 30, l2_mib << 20, shared_kib << 10,
        architecture < 80 ? 0 : 1024, bus_width);
    return Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
        .set_all(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, json)
        .finalize();
  }
};

inline constexpr GpuModel kT4{"Tesla T4", 75, 40, 1024, 16, 1590, 5001, 256, 15, 4, 64};
inline constexpr GpuModel kA100{"NVIDIA A100-SXM4-80GB", 80, 108, 2048, 32, 1410, 1593, 5120, 79, 40, 163};
inline constexpr GpuModel kRtx4090{
    "NVIDIA GeForce RTX 4090", 89, 128, 1536, 24, 2520, 10501, 384, 24, 72, 99};
inline constexpr GpuModel kH100{"NVIDIA H100 80GB HBM3", 90, 132, 2048, 32, 1980, 2619, 5120, 79, 50, 227};
inline constexpr GpuModel kB200{"NVIDIA B200", 100, 148, 2048, 32, 1965, 3996, 7680, 178, 126, 227};

/// The number of the engine that the back end would try first, or -1.
inline int64_t engine_number(const std::vector<Descriptor>& engines) {
  if (engines.empty()) return -1;
  return engines[0]
      .get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR)
      .at(0)
      .get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)
      .at(0);
}

}  // namespace ramet::cuda::dnn
