#pragma once

#include <nccl.h>

#include <string_view>

namespace ramet::simulator {

struct Call {
  /// What all ranks must agree on.
  struct Kind {
    std::string_view function;
    size_t count;
    ncclDataType_t type;
    int root = 0;

    bool operator==(const Kind&) const = default;
    /// Of one rank's contribution; 0 for a type that is not modelled.
    size_t bytes() const {
      switch (type) {
        case ncclUint8: return count;
        case ncclFloat32: return 4 * count;
        case ncclInt64:
        case ncclFloat64: return 8 * count;
        default: return 0;
      }
    }
  };

  Kind kind;
  const void* send;
  void* receive;
  cudaStream_t stream;
};

}  // namespace ramet::simulator
