#pragma once

// For a program that adds its own layers, losses, data and so on to the config's types, and then runs the
// CLI.

#include <ramet/cli/run.h>
#include <ramet/ramet.h>
#include <ramet/train/types.h>
