#pragma once

// What a run knows of the samples that earlier runs trained on.

#include <ramet/train/experiment/held_out.h>
#include <ramet/train/types/warm_start.h>

namespace ramet::train {

/// The record of `checkpoint`. Where it has none, its data can give one if that is unchanged, at its old path
/// or at the one that the data `section` names.
SampleRecordPtr record_of(const Checkpoint& checkpoint, const Json& section);

/// For a checkpoint without a record: whether it is of a warm start, which then chose its share blindly.
bool began_in_doubt(const Checkpoint& checkpoint);

/// Whether the share of a resolved `config` may have samples that an export was trained on, among its initial
/// weights or as its `teacher`.
bool may_hold_out_of_export(const Json& config, const std::optional<Json>& teacher = {});

/// For a run on `data`, which the config's `section` describes, from `start`.
EarlierTraining training_before(const WarmStart& start, const Json& section, const LoadedData& data);

}  // namespace ramet::train
