#include <ramet/core/check.h>
#include <ramet/core/random.h>
#include <ramet/data/subset.h>
#include <ramet/train/experiment/held_out.h>
#include <ramet/train/experiment/held_out_groups.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/splits.h>

#include <algorithm>
#include <cmath>

namespace ramet::train {
namespace {

using data::KeyCounts;
using data::Overlap;
using Keys = std::vector<uint64_t>;

constexpr const char* kInTrainedGroups = "are in groups that were trained on";

int64_t count_marked(const std::vector<bool>& marks) { return std::count(marks.begin(), marks.end(), true); }

Keys keys_where(const Keys& keys, const std::vector<bool>& marks, bool mark) {
  Keys kept;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (marks[i] == mark) kept.push_back(keys[i]);
  }
  return kept;
}

void set_split(LoadedData& data, data::Split split) { static_cast<data::Split&>(data) = std::move(split); }

void warn_of_overlap(LoadedData& data, const Overlap& overlap, std::string_view what) {
  if (overlap.samples == 0 || !data.validation) return;
  data.warnings.push_back(fmt::format("{}{} of the {} validation samples {}, so the score is too good",
                                      overlap.is_estimate ? "about " : "", overlap.samples,
                                      data.validation->size(), what));
}

void repeat_warnings(LoadedData& data, const SampleRecord& record) {
  warn_of_overlap(data, record.duplicates, "have duplicates in the training data");
  warn_of_overlap(data, record.trained_earlier,
                  "were trained on before this run, in init.weights or a teacher");
  if (record.in_trained_groups.samples > std::max(record.duplicates.samples, record.trained_earlier.samples))
    warn_of_overlap(data, record.in_trained_groups, kInTrainedGroups);
  if (record.in_doubt) warn_of_doubt(data);
}

/// Most real data has a stray duplicate, which hardly moves a score.
Overlap unless_stray(const Overlap& overlap, int64_t validation_samples) {
  const int64_t samples_for_each = overlap.samples == 1 ? 20 : 100;
  return overlap.samples * samples_for_each >= validation_samples ? overlap : Overlap();
}

Overlap text_overlap(const data::Passages& trained, const data::DatasetPtr& validation) {
  // Headings, licences and quotations recur in any text.
  constexpr double kUsualShare = 0.05;
  const double share = trained.share_of(*data::corpus_of(validation));
  if (share <= kUsualShare) return {};
  return {std::llround(share * static_cast<double>(validation->size())), /*is_estimate=*/true};
}

/// The validation samples that the weights of `record` have been trained on.
Overlap trained_among_validation(const data::Split& split, const SampleRecord& record) {
  if (data::corpus_of(split.validation)) return text_overlap(record.trained_text, split.validation);
  return data::find_overlap_of_inputs(data::all_sample_keys(split.validation), record.trained, split);
}

void restore_choice(LoadedData& data, const SampleRecord& record) {
  const data::DatasetPtr whole = data::whole_of(data);
  if (whole && whole->size() == std::ssize(record.chosen))
    set_split(data, data::split_by(whole, record.chosen));
}

/// Marks or unmarks up to `count` of the `candidates`, as the seed picks them. Duplicates go together.
void flip_some(std::vector<bool>& marks, std::vector<size_t> candidates, int64_t count, const Keys& keys,
               uint64_t seed) {
  std::vector<std::pair<uint64_t, size_t>> order(candidates.size());
  std::ranges::transform(candidates, order.begin(),
                         [&](size_t i) { return std::pair(derive_key(seed, keys[i]), i); });
  std::ranges::sort(order);
  for (int64_t i = 0; i < std::min(count, std::ssize(order)); ++i) marks[order[i].second].flip();
}

/// Chooses about `wanted` samples that `earlier` never trained on: those that it `held` out, then new ones.
std::vector<bool> choose_untrained(const Keys& keys, std::vector<bool> held, const SampleRecord& earlier,
                                   int64_t wanted, uint64_t seed) {
  const KeyCounts trained = earlier.trained.by_inputs();
  std::vector<size_t> old;
  std::vector<size_t> fresh;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (held[i]) {
      old.push_back(i);
    } else if (trained.covers(keys[i]) && !trained.find(keys[i] & ~data::kTargetBits)) {
      fresh.push_back(i);
    }
  }
  // Removing rows leaves a few too many held out, and they stay so. A smaller share gives some up.
  const int64_t surplus = std::ssize(old) - wanted;
  if (surplus > wanted / 4 || old.size() == keys.size()) flip_some(held, old, surplus, keys, seed);
  // Samples are added to be learnt from, so validation takes no more than half of them.
  flip_some(held, fresh, std::min(-surplus, std::ssize(fresh) / 2), keys, seed);
  return held;
}

/// Whether the share has samples that `earlier` trained on, and chance does not explain them. If so, or with
/// `always`, it fills in the `keys` of all samples, and marks those that `earlier` `held` out.
bool has_trained_samples(const LoadedData& data, const SampleRecord& earlier, bool always, Keys& keys,
                         std::vector<bool>& held) {
  const Keys held_keys = data::all_sample_keys(data.validation);
  const Keys doubtful =
      keys_where(held_keys, data::find_samples(held_keys, earlier.untrained, earlier.trained), false);
  const KeyCounts trained = earlier.trained.by_inputs();
  const bool matches = std::ranges::any_of(
      doubtful, [&](uint64_t key) { return trained.find(key & ~data::kTargetBits).has_value(); });
  if (!matches && !always) return false;

  keys = data::all_sample_keys(data::whole_of(data));
  held = data::find_samples(keys, earlier.untrained, earlier.trained);
  // Other data can match by chance. The earlier data shows by having all that was held out of it.
  const bool has_earlier_data =
      !earlier.untrained.keys.empty() && count_marked(held) == earlier.untrained.total();
  return matches &&
         (has_earlier_data || data::find_overlap_of_inputs(doubtful, earlier.trained, data).samples > 0);
}

/// Replaces a share that has samples or groups that `earlier` trained on, if enough others are there. Returns
/// the marks of the new one, or none.
std::vector<bool> hold_out_again(LoadedData& data, const SampleRecord& earlier, uint64_t seed) {
  const data::DatasetPtr whole = data::whole_of(data);
  if (!whole) return {};
  const bool has_trained_groups = in_groups(data.validation, earlier.trained_groups).samples > 0;
  Keys keys;
  std::vector<bool> held;
  const bool has_trained = has_trained_samples(data, earlier, has_trained_groups, keys, held);
  if (!has_trained && !has_trained_groups) return {};

  const int64_t wanted = data.validation->size();
  std::vector<bool> chosen;
  if (const Keys groups = data::groups_of(whole); groups.empty()) {
    chosen = choose_untrained(keys, held, earlier, wanted, seed);
  } else {
    const KeyCounts trained = earlier.trained.by_inputs();
    std::vector<bool> is_trained(keys.size());
    for (size_t i = 0; has_trained && i < keys.size(); ++i)
      is_trained[i] = !held[i] && trained.find(keys[i] & ~data::kTargetBits);
    chosen = choose_untrained_groups(groups, held, is_trained, earlier, wanted, seed);
  }
  const int64_t count = count_marked(chosen);
  if (2 * count < std::min<int64_t>(wanted, KeyCounts::kCapacity)) return {};
  if (4 * count < 3 * wanted) {
    data.warnings.push_back(fmt::format(
        "validating on {} samples, not {}, to keep to those that no earlier run trained on", count, wanted));
  }
  set_split(data, data::split_by(whole, chosen));
  return chosen;
}

SampleRecord start_for_text(const LoadedData& data, const SampleRecord& earlier, bool is_share,
                            bool training_steps) {
  const data::Passages own = data::Passages::of(*data::corpus_of(data.train));
  SampleRecord record{
      .trained = earlier.trained,
      .untrained = earlier.untrained,
      .trained_groups = earlier.trained_groups,
      .trained_text = training_steps ? earlier.trained_text.merged(own) : earlier.trained_text};
  if (const data::Corpus* held = data::corpus_of(data.validation)) {
    if (is_share) record.held_out_text = data::Stretch::of(*held);
    record.duplicates = text_overlap(own, data.validation);
    const Overlap before = text_overlap(earlier.trained_text, data.validation);
    if (before.samples > record.duplicates.samples) record.trained_earlier = before;
    record.in_doubt = is_share && earlier.in_doubt && record.held_out_text.hash == earlier.held_out_text.hash;
  }
  return record;
}

std::optional<SampleRecord> start_for_samples(LoadedData& data, const SampleRecord& earlier, bool is_share,
                                              bool training_steps, const Json& config) {
  const Json& section = config["data"];
  SampleRecord record{.trained_groups = earlier.trained_groups, .trained_text = earlier.trained_text};
  if (is_share && !earlier.trained.keys.empty() && !is_fixed_split(section))
    record.chosen = hold_out_again(data, earlier, config["seed"].integer());
  // Such a split reads cells that the samples need not show, and that may be changed or spelled anew.
  if (is_share && split_kind(section) != "random") record.chosen = data::held_out_marks(data);
  const KeyCounts groups = earlier.trained_groups.merged(group_set(data.train));
  if (training_steps) record.trained_groups = groups;
  record.in_trained_groups = in_groups(data.validation, groups);
  const Keys train_keys = data::all_sample_keys(data.train);
  if (train_keys.empty()) return std::nullopt;
  const KeyCounts own = KeyCounts::of(train_keys);
  record.trained = training_steps ? earlier.trained.merged(own) : earlier.trained;

  Keys keys = data::all_sample_keys(data.validation);
  record.duplicates = unless_stray(data::find_overlap(keys, own, data), std::ssize(keys));
  if (is_share) record.held_out = KeyCounts::of(keys);
  if (!earlier.trained.keys.empty() || earlier.in_doubt) {
    const std::vector<bool> known = data::find_samples(keys, earlier.untrained, earlier.trained);
    const Overlap before =
        data::find_overlap_of_inputs(keys_where(keys, known, false), earlier.trained, data);
    // A warm start on the same files has the same duplicates.
    if (before.samples > record.duplicates.samples)
      record.trained_earlier = unless_stray(before, std::ssize(keys));
    record.in_doubt = is_share && earlier.in_doubt && count_marked(known) > 0;
    if (before.samples > 0) keys = keys_where(keys, known, true);
  }
  record.untrained = earlier.untrained.without(train_keys);
  if (is_share) record.untrained = record.untrained.merged(KeyCounts::of(keys));
  return record;
}

/// The samples of `split` that the run held out; null if there is none.
data::DatasetPtr find_held_out(const data::Split& split, const SampleRecord& record) {
  if (const data::Corpus* text = data::corpus_of(split.validation)) {
    const std::optional<data::Corpus> found = record.held_out_text.find_in(text->whole());
    const int64_t context = split.validation->info().input_shape[0];
    return found && found->size() > context ? data::text_dataset(*found, {.context = context}) : nullptr;
  }
  // A split of windows by time leaves some on neither side, and the run may have held out those.
  const data::DatasetPtr whole = data::origin_of(data::whole_of(split));
  const std::vector<bool> found =
      data::find_samples(data::all_sample_keys(whole), record.held_out, record.trained);
  return count_marked(found) > 0 ? data::split_by(whole, found).validation : nullptr;
}

Json member_or_null(const Json& object, std::string_view key) {
  return object.has(key) ? object[key] : Json();
}

/// Says what is held out, and how.
std::string share_text(const Json& section) {
  if (held_out_share(section) == 0) return "none of its training data";
  std::string text = fmt::to_string(held_out_share(section));
  if (split_kind(section) != "random") text += fmt::format(" in a {} split", split_kind(section));
  return fold_of(section) > 0 ? fmt::format("{} as fold {}", text, fold_of(section)) : text;
}

void check_validation_file(LoadedData& data, const Json& section, const Checkpoint& trained,
                           const SampleRecordPtr& record) {
  if (member_or_null(section, "validation") == member_or_null(trained.config["data"], "validation")) {
    data.warnings.emplace_back(
        "the validation data has changed since training, so this score is not comparable with the run's");
  }
  if (!record) return;
  const Overlap samples = unless_stray(trained_among_validation(data, *record), data.validation->size());
  warn_of_overlap(data, samples, "were trained on");
  if (const Overlap groups = in_groups(data.validation, record->trained_groups);
      groups.samples > samples.samples)
    warn_of_overlap(data, groups, kInTrainedGroups);
}

bool restore_share(LoadedData& data, const Checkpoint& trained, const SampleRecord& record) {
  const data::DatasetPtr found = find_held_out(data, record);
  if (!found) return false;
  data.validation = found;
  const int64_t held = trained.data["validation"]["samples"].integer();
  const bool all = found->size() == held || data::corpus_of(found) != nullptr;
  data.warnings.push_back(
      "the data has changed since training; scoring " +
      (all ? fmt::format("the {} samples that the run held out", found->size())
           : fmt::format("the {} that can be found of the {} samples that the run held out", found->size(),
                         held)));
  repeat_warnings(data, record);
  return true;
}

}  // namespace

bool is_same_dataset(const Checkpoint& checkpoint, const char* key, const data::DatasetPtr& dataset) {
  const Json* described = checkpoint.data.find(key);
  if (described == nullptr || !dataset) return described == nullptr && !dataset;
  return (*described)["fingerprint"] == dataset->fingerprint();
}

void warn_of_doubt(LoadedData& data) {
  const std::string warning =
      "cannot tell which samples the earlier run trained on; if some are now held out, the score is too "
      "good";
  if (std::ranges::count(data.warnings, warning) == 0) data.warnings.push_back(warning);
}

SampleRecordPtr start_sample_record(LoadedData& data, const Json& config, const EarlierTraining& earlier,
                                    bool training_steps) {
  const SampleRecord none;
  const SampleRecord& before = earlier.record ? *earlier.record : none;
  const bool is_share = data.validation && held_out_share(config["data"]) > 0;
  std::optional<SampleRecord> record =
      data::corpus_of(data.train) ? start_for_text(data, before, is_share, training_steps)
                                  : start_for_samples(data, before, is_share, training_steps, config);
  if (!record) {
    if (earlier.in_doubt) warn_of_doubt(data);
    return nullptr;
  }
  record->in_doubt |= earlier.in_doubt;
  repeat_warnings(data, *record);
  return std::make_shared<SampleRecord>(*std::move(record));
}

SampleRecordPtr resume_sample_record(LoadedData& data, const Checkpoint& saved, bool training_steps) {
  restore_choice(data, *saved.samples);
  repeat_warnings(data, *saved.samples);
  if (saved.state.step > 0 || !training_steps) return saved.samples;
  // A run of no steps may have been made longer.
  auto record = std::make_shared<SampleRecord>(*saved.samples);
  if (const data::Corpus* text = data::corpus_of(data.train)) {
    record->trained_text = record->trained_text.merged(data::Passages::of(*text));
  } else {
    record->trained = record->trained.merged(KeyCounts::of(data::all_sample_keys(data.train)));
    record->trained_groups = record->trained_groups.merged(group_set(data.train));
  }
  return record;
}

void restore_validation(LoadedData& data, const Json& config, const Checkpoint& trained,
                        const std::function<SampleRecordPtr()>& record) {
  if (!data.validation) return;
  const Json& section = config["data"];
  const Json& original = trained.config["data"];
  const double share = held_out_share(section);
  const bool same_share = share_text(section) == share_text(original);
  const data::Split usual = data;
  if (trained.samples && same_share) restore_choice(data, *trained.samples);
  if (is_same_dataset(trained, "validation", data.validation)) {
    if (trained.samples) repeat_warnings(data, *trained.samples);
    return;
  }
  set_split(data, usual);
  if (!may_be_trained(trained) && !same_share) return;

  const SampleRecordPtr known = record();
  if (share == 0) return check_validation_file(data, section, trained, known);
  if (known && same_share && restore_share(data, trained, *known)) return;
  const bool other_files = member_or_null(section, "train") != member_or_null(original, "train");
  if (known && (other_files || !same_share) && trained_among_validation(data, *known).samples == 0) {
    warn_of_overlap(data, in_groups(data.validation, known->trained_groups), kInTrainedGroups);
    if (same_share) {
      data.warnings.emplace_back(
          "this data has none of the samples that the run held out; if it is the training data with other "
          "numbers, as after rounding or resizing, the score is too good");
    }
    return;
  }

  std::string why = "the data has changed since training, and has none of the samples that the run held out";
  if (!known) why = "the data has changed since training, and the checkpoint does not say what was held out";
  if (!same_share) why = "the run held out " + share_text(original);
  section["validation"].reject(fmt::format(
      "{}, so this share would score samples that were trained on. To score other data, give its path as "
      "data.validation",
      why));
}

}  // namespace ramet::train
