#pragma once

// For a program that adds its own layers, models, losses, data and so on to the config's types, and then runs
// the CLI.

#include <ramet/cli/run.h>
#include <ramet/ramet.h>
#include <ramet/train/architecture.h>
#include <ramet/train/run.h>
#include <ramet/train/task.h>
#include <ramet/train/types.h>
