#pragma once

// A run whose initial weights are another run's takes over what that run fitted to its data.

#include <ramet/train/run/checkpoint.h>
#include <ramet/train/types.h>

namespace ramet::train {

struct WarmStart {
  /// The run that `init.weights` names, without its tensors. An export gives only its preprocessing, and a
  /// part of its config's `data`.
  Checkpoint source = {};
  std::string path = {};  ///< `init.weights` itself.
  bool was_trained = true;
  /// Whether `init.skip` leaves out the first layer, or the last. What that layer's weights depended on is
  /// then fitted anew.
  bool new_inputs = false;
  bool new_outputs = false;
  /// The option that names the source, for messages. Another than the usual one lends only its preprocessing.
  std::string key = "init.weights";

  bool gives_weights() const { return key == "init.weights"; }
  /// Ends a message with how to train a new `layer`, "first" or "last", if the source gives the weights.
  std::string new_layer_hint(std::string_view layer) const;

  /// Whether all that the source fitted applies to the data `section`.
  bool keeps_all_of(const Json& section) const;
  /// Whether the same inputs give the same samples under `preprocessing` as in the source.
  bool encodes_inputs_as(const Preprocessing& preprocessing) const;
};

/// Nothing unless `init.weights` is a run, a checkpoint, a file of one, or a safetensors export.
std::optional<WarmStart> find_warm_start(const Json& config, std::vector<std::string>& warnings);

/// Warns if the columns of a table were `fitted` anew, for weights that have learnt another encoding.
void warn_of_new_encoding(const Json& config, const WarmStart* start, const Preprocessing& fitted,
                          std::vector<std::string>& warnings);

/// Gives `config` the data options that belong to its initial weights, where it does not state them. `key` is
/// as in `WarmStart`.
void inherit_data_options(Json& config, const std::optional<WarmStart>& start, std::string_view key,
                          std::vector<std::string>& warnings);
/// Gives `config` those that the run of `saved` was given in that way.
void restore_data_options(Json& config, const Checkpoint& saved);

/// The classes that a warm start trains: the `known` ones of its weights, unless those `found` in its data
/// replace them all. Some new ones among the known are an `InputError`.
std::vector<std::string> warm_start_classes(const WarmStart& start, const std::vector<std::string>& known,
                                            const std::vector<std::string>& found,
                                            std::vector<std::string>& warnings);

}  // namespace ramet::train
