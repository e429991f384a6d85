#pragma once

#include <ramet/core/distributed/layout.h>
#include <ramet/core/distributed/rendezvous.h>
#include <ramet/core/distributed/transport.h>

namespace ramet::distributed {

/// A transport for each replica, which works through this process's memory, and through MPI between
/// processes. It takes tensors on any device.
std::vector<std::unique_ptr<Transport>> make_host_transports(Rendezvous& rendezvous,
                                                             const GroupLayout& layout);

}  // namespace ramet::distributed
