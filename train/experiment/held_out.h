#pragma once

// Keeps validation honest. The seed splits the samples by their places, which any change to the files or the
// seed upsets. These functions correct a data type's split by what the samples hold, and add to its warnings
// where they cannot.

#include <ramet/train/run/checkpoint.h>
#include <ramet/train/types.h>

namespace ramet::train {

/// What is known of the samples that a run's initial weights were trained on.
struct EarlierTraining {
  SampleRecordPtr record = {};
  /// Whether there may be held-out samples among them that `record` does not show.
  bool in_doubt = false;
};

/// For a run that starts. One that takes no step has no `training_steps`.
SampleRecordPtr start_sample_record(LoadedData& data, const Json& config, const EarlierTraining& earlier,
                                    bool training_steps);

/// For a run that goes on from `saved`, which has a record. Whether the data is the same is not checked.
SampleRecordPtr resume_sample_record(LoadedData& data, const Checkpoint& saved, bool training_steps);

/// For scoring `trained` under `config`. A share becomes the samples that the run held out, or is refused.
/// `record` may be slow, and is called only if the data has changed.
void restore_validation(LoadedData& data, const Json& config, const Checkpoint& trained,
                        const std::function<SampleRecordPtr()>& record);

/// Says that the held-out samples are `in_doubt`.
void warn_of_doubt(LoadedData& data);

/// Whether `dataset` is the one that the checkpoint describes under `key`.
bool is_same_dataset(const Checkpoint& checkpoint, const char* key, const data::DatasetPtr& dataset);

}  // namespace ramet::train
