#pragma once

// `Tensor` and every op on it.

#include <ramet/core/ops/attention.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/ops/indexing.h>
#include <ramet/core/ops/layers.h>
#include <ramet/core/ops/losses.h>
#include <ramet/core/ops/reductions.h>
