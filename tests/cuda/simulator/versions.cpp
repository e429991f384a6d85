#include "cuda/simulator/versions.h"

#include <cublasLt.h>
#include <cudnn.h>

#include <atomic>
#include <cstdlib>
#include <sstream>

#include "cuda/simulator/simulator.h"

namespace ramet::simulator {
namespace {

std::atomic<size_t> cudnn_version = CUDNN_VERSION;

}  // namespace

int capability_of(int device) {
  const char* variable = std::getenv("RAMET_SIMULATOR_CAPABILITY");
  std::istringstream list(variable != nullptr ? variable : "");
  int capability = 90;
  for (std::string item; device >= 0 && std::getline(list, item, ','); --device) capability = std::stoi(item);
  return capability;
}

void set_cudnn_version(size_t version) { cudnn_version = version; }

}  // namespace ramet::simulator

size_t cudnnGetVersion() { return ramet::simulator::cudnn_version; }

size_t cudnnGetCudartVersion() {
  return ramet::simulator::should_fail("cudnn.toolkit") ? CUDART_VERSION - 1000 : CUDART_VERSION;
}

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}
