#pragma once

// Modules, layers, losses and initialisers.

#include <ramet/nn/activations.h>
#include <ramet/nn/attention.h>
#include <ramet/nn/checkpointed.h>
#include <ramet/nn/child.h>
#include <ramet/nn/containers.h>
#include <ramet/nn/conv.h>
#include <ramet/nn/dropout.h>
#include <ramet/nn/embedding.h>
#include <ramet/nn/flatten.h>
#include <ramet/nn/functional.h>
#include <ramet/nn/init.h>
#include <ramet/nn/linear.h>
#include <ramet/nn/losses.h>
#include <ramet/nn/module.h>
#include <ramet/nn/normalization.h>
#include <ramet/nn/padding.h>
#include <ramet/nn/pooling.h>
#include <ramet/nn/recurrent.h>
#include <ramet/nn/transformer.h>
#include <ramet/nn/upsampling.h>
