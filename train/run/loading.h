#pragma once

// `load_state_dict` for tensors that map a file, whose pages are let go as they are copied. A plain load
// would end with the file and the copy both in memory.

#include <ramet/nn/module.h>
#include <ramet/optim/optimizer.h>

namespace ramet::train {

/// If `state` does not fit, a part of it may have been loaded.
void load_in_pieces(nn::Module& model, NamedTensors state, const nn::LoadOptions& options = {});
void load_in_pieces(optim::Optimizer& optimizer, const NamedTensors& state);

}  // namespace ramet::train
