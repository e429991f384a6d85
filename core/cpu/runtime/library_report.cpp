#include <fmt/format.h>
#include <hwy/base.h>
#include <oneapi/dnnl/dnnl_common.h>
#include <ramet/core/kernels/library_report.h>

namespace ramet::cpu {
namespace {

kernels::LibraryReport library_report(Device /*device*/) {
  const dnnl_version_t& onednn = *dnnl_version();
  return {{{"oneDNN", fmt::format("{}.{}.{}", onednn.major, onednn.minor, onednn.patch)},
           {"Highway", fmt::format("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH)}}};
}

RAMET_REGISTER_KERNEL(library_report, CPU, library_report);

}  // namespace
}  // namespace ramet::cpu
