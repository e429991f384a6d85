// An experiment's data: its loading and checking, and the batches that it gives.

#include <fmt/format.h>
#include <ramet/train/experiment/earlier_runs.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/gathering_task.h>
#include <ramet/train/experiment/resume.h>
#include <ramet/train/experiment/sample_layout.h>
#include <ramet/train/run/sample_record.h>
#include <ramet/train/types/data.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// The data may lack the last ids or labels of those that the weights have, which `described` counts.
void keep_counts(const Json& described, bool labels, data::DatasetInfo& info) {
  if (described.members().empty()) return;
  const data::DatasetInfo stored = stored_layout(described, kFloat32);
  if (info.vocab_size > 0) info.vocab_size = std::max(info.vocab_size, stored.vocab_size);
  if (labels && info.classes > 0) info.classes = std::max(info.classes, stored.classes);
}

}  // namespace

DataContext Experiment::data_context() const {
  return {.seed = seed(),
          .batch_size = batch_size(),
          .dtype = dtype(),
          .inputs = recipe_.inputs,
          .trained = &preprocessing()};
}

void Experiment::load_data(const DataContext& context, const Checkpoint* checkpoint) {
  const Json& section = config_["data"];
  data_ = {};
  data_ = data_types().make(section, context);
  // A run's preprocessing never changes, and a data type need not hand back what it was given.
  if (checkpoint != nullptr || (context.trained != nullptr && data_.preprocessing.values.members().empty()))
    data_.preprocessing = *context.trained;
  info_ = with_plain_members((data_.train ? data_.train : data_.validation)->info());
  if (data_.validation) {
    const data::DatasetInfo other = data_.validation->info();
    if (layout_text(other) != layout_text(info_)) {
      section["validation"].reject(fmt::format("{} has {}, but the training data has {}",
                                               section["validation"].dump(), layout_text(other),
                                               layout_text(info_)));
    }
    info_.vocab_size = std::max(info_.vocab_size, other.vocab_size);
  }
  if (!context.needs_train) {
    const data::DatasetInfo stored = stored_layout(checkpoint->data, dtype());
    info_.vocab_size = stored.vocab_size;
    if (stored.classes > 0) info_.classes = stored.classes;
  } else if (checkpoint != nullptr) {
    keep_counts(checkpoint->data, /*labels=*/true, info_);
  } else if (const WarmStart* start = context.warm_start;
             start != nullptr && data_.preprocessing.classes().empty() && !start->new_inputs) {
    keep_counts(start->source.data, /*labels=*/!start->new_outputs, info_);
  }
}

void Experiment::settle_held_out(Purpose purpose, const Checkpoint* checkpoint, const WarmStart* start) {
  const Json& section = config_["data"];
  if (purpose == Purpose::Evaluate) {
    restore_validation(data_, config_, *checkpoint, [&] { return record_of(*checkpoint, section); });
    if (!checkpoint->samples && held_out_share(section) > 0 && began_in_doubt(*checkpoint))
      warn_of_doubt(data_);
    return;
  }
  const Json& train = config_["train"];
  const bool takes_steps = train[train.has("steps") ? "steps" : "epochs"].integer() > 0;
  if (checkpoint != nullptr && checkpoint->samples) {
    samples_ = resume_sample_record(data_, *checkpoint, takes_steps);
    return;
  }
  EarlierTraining earlier =
      start != nullptr ? training_before(*start, section, data_)
                       : EarlierTraining{.in_doubt = checkpoint != nullptr && began_in_doubt(*checkpoint)};
  earlier.in_doubt |= may_hold_out_of_export(config_, task_->preprocessing_source());
  samples_ = start_sample_record(data_, config_, earlier, takes_steps);
}

void Experiment::check_samples() const {
  const Json& section = config_["data"];
  const auto check = [&](const data::DatasetPtr& dataset, const char* key) {
    if (!dataset) return;
    blame(section.has(key) ? section[key] : section, [&] {
      const int64_t first = 0;
      if (!info_.fields.empty() && dataset->size() > 0)
        check_fields(dataset->get_batch({.indices = {&first, 1}}), info_.fields);
      dataset->check(limits());
      if (!task_->uses_loss()) check_labels(*dataset, outputs_);
    });
  };
  check(data_.train, "train");
  check(data_.validation, "validation");
  if (facts_.needs_two_samples && data_.train && std::min(batch_size(), data_.train->size()) < 2) {
    facts_.needs_two_samples->reject(
        "with one value per channel, this layer needs batches of two or more samples, and these have one");
  }
}

Json Experiment::describe_data() const {
  Json json = describe_layout(info_);
  if (const std::string constants = task_->fingerprint(); !constants.empty())
    json.set(kTaskFingerprintKey, constants);
  for (const auto& [key, dataset] : {std::pair{"train", data_.train}, {"validation", data_.validation}}) {
    if (dataset)
      json.set(key, Json::Object{{"samples", dataset->size()}, {"fingerprint", dataset->fingerprint()}});
  }
  return json;
}

data::Sampler Experiment::sampler(const data::Dataset& dataset, bool shuffle) const {
  const bool compares_samples = dynamic_cast<const GatheringTask*>(task_.get()) != nullptr;
  return {dataset.size(),
          {.batch_size = batch_size(),
           .shuffle = shuffle,
           .seed = seed(),
           .join_lone_sample = compares_samples || facts_.needs_two_samples.has_value()}};
}

data::Sampler Experiment::train_sampler() const {
  return sampler(*data_.train, !config_["data"].has("shuffle") || config_["data"]["shuffle"].boolean());
}

data::Sampler Experiment::validation_sampler() const { return sampler(*data_.validation, /*shuffle=*/false); }

data::Loader Experiment::train_loader(int64_t first_step, const BatchPartition& partition,
                                      Device device) const {
  return {data_.train, train_sampler(), {.first_step = first_step, .share = partition, .device = device}};
}

data::Loader Experiment::validation_loader(const BatchPartition& partition, Device device) const {
  const data::Sampler in_order = validation_sampler();
  return {data_.validation,
          in_order,
          {.end_step = in_order.steps_per_epoch(), .training = false, .share = partition, .device = device}};
}

data::Batch Experiment::example_batch() const {
  return meta_batch(info_.all_fields(),
                    std::min(batch_size(), (data_.train ? data_.train : data_.validation)->size()));
}

}  // namespace ramet::train
