// Takes the place of nccl.cpp in a build without NCCL. Replicas then exchange tensors through host memory.

#include <ramet/core/check.h>
#include <ramet/core/distributed/transport.h>

namespace ramet::cuda {
namespace {

std::string no_identity(Device /*device*/) { return ""; }

distributed::NcclSettings no_settings(Device /*device*/) { return {}; }

std::string no_group_id(Device /*device*/) { fail("this build of Ramet has no NCCL"); }

std::unique_ptr<distributed::Transport> no_group(Device /*device*/,
                                                 const distributed::Membership& /*membership*/) {
  fail("this build of Ramet has no NCCL");
}

RAMET_REGISTER_KERNEL(gpu_identity, CUDA, no_identity);
RAMET_REGISTER_KERNEL(configure_nccl, CUDA, no_settings);
RAMET_REGISTER_KERNEL(new_group_id, CUDA, no_group_id);
RAMET_REGISTER_KERNEL(join_group, CUDA, no_group);

}  // namespace
}  // namespace ramet::cuda
