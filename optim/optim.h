#pragma once

// Optimizers, learning-rate schedules and gradient clipping.

#include <ramet/optim/adagrad.h>
#include <ramet/optim/adam.h>
#include <ramet/optim/clip.h>
#include <ramet/optim/muon.h>
#include <ramet/optim/rmsprop.h>
#include <ramet/optim/rule_optimizer.h>
#include <ramet/optim/schedule.h>
#include <ramet/optim/sgd.h>
#include <ramet/optim/sharded_optimizer.h>
