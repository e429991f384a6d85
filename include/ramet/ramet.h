#pragma once

// Tensors, autograd, modules, models and optimizers.

#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/autograd/function.h>
#include <ramet/core/autograd/grad.h>
#include <ramet/core/backend.h>
#include <ramet/core/communicator.h>
#include <ramet/core/cuda.h>
#include <ramet/core/dlpack.h>
#include <ramet/core/guards.h>
#include <ramet/core/memory.h>
#include <ramet/core/observer.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/core/packed_samples.h>
#include <ramet/core/processes.h>
#include <ramet/core/random.h>
#include <ramet/core/threads.h>
#include <ramet/models/generation.h>
#include <ramet/models/gpt2.h>
#include <ramet/models/llama.h>
#include <ramet/models/resnet.h>
#include <ramet/nn/data_parallel.h>
#include <ramet/nn/feed_forward.h>
#include <ramet/nn/fused_batch_norm.h>
#include <ramet/nn/lora.h>
#include <ramet/nn/moving_average.h>
#include <ramet/nn/nn.h>
#include <ramet/nn/residual_stream.h>
#include <ramet/nn/rotary.h>
#include <ramet/optim/optim.h>
