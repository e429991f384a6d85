#pragma once

// The option `train.frozen_dtype`: a model whose frozen matrices are compressed, and never all in float32.

#include <ramet/core/compressed.h>
#include <ramet/train/config/json.h>
#include <ramet/train/model_builder.h>

namespace ramet::train {

/// Nothing for float32.
std::optional<Compression> frozen_format(const Json& config);

struct ModelSteps {
  /// Starts the random numbers anew, and builds in float32.
  std::function<ModulePtr(Device)> build;
  /// Adds the adapters, freezes, and moves the model to the device.
  std::function<void(nn::Module&, Device)> adapt;
  /// May be null.
  std::function<void(nn::Module&)> load;
};

/// Each tensor has the values that the steps give it in float32, rounded where it is compressed. A frozen
/// matrix is drawn only if `load` leaves it out.
ModulePtr make_compressed_model(const ModelSteps& steps, Compression format, Device device);

/// Freezes all of a plain `model`, and compresses on `device` what `make_compressed_model` would.
void freeze_and_compress(const nn::Module& model, Compression format, Device device);

/// Says so if `model` has nothing that the option applies to.
std::optional<std::string> unused_frozen_dtype_warning(const Json& config, const nn::Module& model);

}  // namespace ramet::train
