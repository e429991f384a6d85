#include <ramet/core/check.h>
#include <ramet/io/arrays/array_views.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/buffered_folder.h>
#include <ramet/io/files/mapped_file.h>
#include <ramet/train/hugging_face/files.h>
#include <ramet/train/run/checkpoint.h>
#include <ramet/train/run/compressed_weights.h>
#include <ramet/train/run/frozen_files.h>
#include <ramet/train/run/sample_record.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModelFile = "model.safetensors";
constexpr const char* kOptimizerFile = "optimizer.safetensors";
constexpr const char* kEmaFile = "ema.safetensors";
constexpr const char* kTaskFile = "task.safetensors";
constexpr const char* kSourceFile = "source.safetensors";
constexpr const char* kSamplesFile = "samples.safetensors";
constexpr const char* kStateFile = "state.json";
constexpr const char* kFrozenKey = "frozen";
constexpr const char* kCompressedKey = "compressed";
constexpr const char* kOrderKey = "tensor_order";

Json validation_json(const Validation& validation) {
  Json json = validation.scores.to_json();
  json.members().insert(json.members().begin(), {"step", validation.step});
  return json;
}

std::optional<Validation> read_validation(const Json* json) {
  if (json == nullptr) return std::nullopt;
  return Validation{(*json)["step"].integer(), Scores::from_json(*json)};
}

/// Removes the further names of tied tensors, and returns a table from each to the first name.
Json extract_aliases(NamedTensors& tensors) {
  Json aliases = Json::Object();
  std::unordered_map<const void*, std::string> first_names;
  std::erase_if(tensors, [&](const NamedTensor& entry) {
    const auto [first, is_new] = first_names.emplace(entry.tensor.id(), entry.name);
    if (!is_new) aliases.set(entry.name, first->second);
    return !is_new;
  });
  return aliases;
}

void restore_aliases(const Json& aliases, NamedTensors& tensors) {
  for (const auto& [alias, name] : aliases.members()) {
    const auto stored = std::ranges::find(tensors, name.string(), &NamedTensor::name);
    if (stored == tensors.end()) name.reject(fmt::format("{} has no tensor {}", kModelFile, name.dump()));
    tensors.push_back({alias, stored->tensor});
  }
}

/// Joins the tensors of a checkpoint's files with the frozen ones, in the model's order, and makes compressed
/// matrices of their parts.
class FrozenJoiner {
 public:
  FrozenJoiner(fs::path folder, const Json& state) : folder_(std::move(folder)), state_(state) {}

  NamedTensors operator()(const std::string& file, NamedTensors tensors) {
    tensors = joined(file, std::move(tensors));
    if (!state_.has(kCompressedKey) || !state_[kCompressedKey].has(file)) return tensors;
    return from_stored(std::move(tensors), state_[kCompressedKey][file]);
  }

 private:
  NamedTensors joined(const std::string& file, NamedTensors tensors) {
    if (!state_.has(kFrozenKey) || !state_[kFrozenKey].has(file)) return tensors;
    const std::string& name = state_[kFrozenKey][file].string();
    if (!read_.contains(name)) read_.emplace(name, read_frozen(folder_, name));
    tensors.insert(tensors.end(), read_[name].begin(), read_[name].end());
    std::unordered_map<std::string, size_t> places;
    for (const std::string& each : state_[kOrderKey].strings()) places.emplace(each, places.size());
    std::ranges::stable_sort(tensors, {}, [&](const NamedTensor& entry) { return places[entry.name]; });
    return tensors;
  }

  fs::path folder_;
  const Json& state_;
  std::map<std::string, NamedTensors> read_;
};

/// Of all but the entry that holds it, and whatever the spacing.
std::string state_checksum(Json state) {
  state["checksums"].erase(kStateFile);
  return io::checksum(state.dump());
}

void verify(const fs::path& file, const Json& state, const std::string& actual) {
  const std::string& expected = state["checksums"][file.filename().string()].string();
  if (actual != expected) {
    fail<InputError>("{}: the checksum is {}, but was {} when it was saved", file.string(), actual, expected);
  }
}

std::optional<Json> verified_state(const fs::path& folder) {
  try {
    Json state = Json::load(folder / kStateFile);
    verify(folder / kStateFile, state, state_checksum(state));
    return state;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// All files are opened before any is read. A trainer that then prunes the checkpoint does no harm.
std::map<std::string, io::InputFile> open_verified(const fs::path& folder, const Json& state,
                                                   bool with_tensors) {
  std::map<std::string, io::InputFile> files;
  const auto open = [&](const char* name) { files.try_emplace(name, folder / name, io::Access::Mapped); };
  if (with_tensors) {
    open(kModelFile);
    open(kOptimizerFile);
    if (state["checksums"].has(kEmaFile)) open(kEmaFile);
    if (state["checksums"].has(kTaskFile)) open(kTaskFile);
  }
  for (const char* name : {kSamplesFile, kTokenizerFile, kSourceFile}) {
    if (state["checksums"].has(name)) open(name);
  }
  for (const auto& [name, file] : files) verify(file.path(), state, io::streamed_checksum(file.bytes()));
  return files;
}

Checkpoint read_contents(const fs::path& folder, const Json& state, bool with_tensors) {
  verify(folder / kStateFile, state, state_checksum(state));
  const std::map<std::string, io::InputFile> files = open_verified(folder, state, with_tensors);
  const auto tensors_in = [&](const char* name) { return io::view_safetensors(files.at(name)).tensors; };
  Checkpoint checkpoint{.state = RunState::from_json(state),
                        .config = state["config"],
                        .data = state["data"],
                        .folder = folder};
  FrozenJoiner with_frozen(folder, state);
  if (with_tensors) {
    checkpoint.model = with_frozen(kModelFile, tensors_in(kModelFile));
    checkpoint.optimizer = tensors_in(kOptimizerFile);
    restore_aliases(state["aliases"], checkpoint.model);
  }
  if (files.contains(kEmaFile)) {
    checkpoint.ema = with_frozen(kEmaFile, tensors_in(kEmaFile));
    restore_aliases(state["aliases"], checkpoint.ema);
  }
  if (files.contains(kTaskFile)) checkpoint.task = with_frozen(kTaskFile, tensors_in(kTaskFile));
  if (state.has("preprocessing")) checkpoint.preprocessing.values = state["preprocessing"];
  if (files.contains(kTokenizerFile))
    checkpoint.preprocessing.tokenizer_json = files.at(kTokenizerFile).bytes();
  if (files.contains(kSourceFile))
    checkpoint.preprocessing.source_files = hugging_face::unpack(tensors_in(kSourceFile));
  if (files.contains(kSamplesFile)) {
    checkpoint.samples = std::make_shared<SampleRecord>(
        SampleRecord::from_tensors(tensors_in(kSamplesFile), (folder / kSamplesFile).string()));
  }
  return checkpoint;
}

Checkpoint read_known_format(const fs::path& folder, bool with_tensors) {
  int64_t format = 0;
  try {
    const Json state = Json::load(folder / kStateFile);
    format = state["format_version"].integer();
    if (format <= kCheckpointFormat) return read_contents(folder, state, with_tensors);
  } catch (const LostFrozenFile& error) {
    // A trainer removes a checkpoint before its frozen weights.
    if (is_checkpoint(folder)) throw;
    throw DamagedCheckpoint(error.what());
  } catch (const InputError& error) {
    fail<DamagedCheckpoint>("the checkpoint {} is damaged: {}", folder.filename().string(), error.what());
  }
  fail<InputError>("{}: the checkpoint has format version {}, and this Ramet reads up to {}; use a newer one",
                   folder.string(), format, kCheckpointFormat);
}

}  // namespace

Json RunState::to_json() const {
  Json metrics = Json::Object();
  if (train) metrics.set("train", train->to_json());
  if (validation) metrics.set("validation", validation_json(*validation));
  if (best) metrics.set("best", validation_json(*best));
  Json json = Json::Object{{"step", step}, {"metrics", metrics}, {"unlogged", unlogged.to_json()}};
  if (plateau)
    json.set("plateau", Json::Object{{"score", plateau->score}, {"validations", plateau->validations}});
  if (!monitor.name.empty()) {
    json.set("monitor", Json::Object{{"name", monitor.name},
                                     {"higher_is_better", monitor.direction == Direction::HigherIsBetter},
                                     {"options", monitor.options}});
  }
  return json;
}

RunState RunState::from_json(const Json& json) {
  if (json["step"].integer() < 0) json["step"].reject_as_not("an integer >= 0");
  const Json& metrics = json["metrics"];
  RunState state{.step = json["step"].integer(),
                 .unlogged = ScoreSums::from_json(json["unlogged"]),
                 .validation = read_validation(metrics.find("validation")),
                 .best = read_validation(metrics.find("best"))};
  if (metrics.has("train")) state.train = Scores::from_json(metrics["train"]);
  if (const Json* stalled = json.find("plateau"))
    state.plateau = Plateau{(*stalled)["score"].number(), (*stalled)["validations"].integer()};
  if (const Json* chosen = json.find("monitor")) {
    state.monitor = {
        (*chosen)["name"].string(),
        (*chosen)["higher_is_better"].boolean() ? Direction::HigherIsBetter : Direction::LowerIsBetter,
        (*chosen)["options"].string()};
  }
  return state;
}

const NamedTensors& Checkpoint::weights(const Json& settings) const {
  return !ema.empty() && settings.has("ema") && settings["ema"]["evaluate"].boolean() ? ema : model;
}

void write_checkpoint(const fs::path& folder, const Checkpoint& checkpoint) {
  io::BufferedFolder files(folder);
  add_checkpoint_files(files, checkpoint);
  files.commit();
}

void add_checkpoint_files(io::BufferedFolder& folder, const Checkpoint& checkpoint) {
  Json checksums = Json::Object();
  const auto write_text = [&](const char* name, std::string_view text) {
    return folder.add_file(name, [&](const io::ByteSink& sink) { sink(text); });
  };
  const auto write_tensors = [&](const char* name, const NamedTensors& tensors) {
    checksums.set(name, folder.add_file(name, [&](const io::ByteSink& sink) {
      io::stream_safetensors(sink, name, tensors, {{"format", "pt"}}, checkpoint.fetch);
    }));
  };
  const std::set<std::string> frozen_names(checkpoint.frozen.begin(), checkpoint.frozen.end());
  Json frozen_files = Json::Object();
  Json compressed = Json::Object();
  const auto stored_form = [&](const char* name, const NamedTensors& tensors) {
    Json descriptions = compressed.has(name) ? compressed[name] : Json(Json::Object());
    NamedTensors stored = as_stored(tensors, descriptions);
    if (!descriptions.members().empty()) compressed.set(name, descriptions);
    return stored;
  };
  const auto write_weights = [&](const char* name, NamedTensors weights) {
    extract_aliases(weights);
    const auto rest = std::ranges::stable_partition(
        weights, [&](const NamedTensor& entry) { return frozen_names.contains(entry.name); });
    if (rest.begin() != weights.begin()) {
      frozen_files.set(
          name, store_frozen(io::folder_of(folder.path()), stored_form(name, {weights.begin(), rest.begin()}),
                             checkpoint.fetch));
    }
    write_tensors(name, stored_form(name, {rest.begin(), rest.end()}));
  };
  write_weights(kModelFile, checkpoint.model);
  write_tensors(kOptimizerFile, checkpoint.optimizer);
  if (!checkpoint.ema.empty()) write_weights(kEmaFile, checkpoint.ema);
  if (!checkpoint.task.empty()) write_tensors(kTaskFile, stored_form(kTaskFile, checkpoint.task));
  if (checkpoint.samples) write_tensors(kSamplesFile, checkpoint.samples->to_tensors());
  if (const std::string& tokenizer = checkpoint.preprocessing.tokenizer_json; !tokenizer.empty())
    checksums.set(kTokenizerFile, write_text(kTokenizerFile, tokenizer));
  if (const hugging_face::Files& source = checkpoint.preprocessing.source_files; !source.empty())
    write_tensors(kSourceFile, hugging_face::pack(source));

  Json state = checkpoint.state.to_json();
  const bool shares_weights = !frozen_files.members().empty();
  const bool is_compressed = !compressed.members().empty();
  const bool has_new_encoding = checkpoint.preprocessing.values.has("format_version");
  state.members().insert(state.members().begin(),
                         {"format_version", shares_weights || is_compressed || has_new_encoding ? 2 : 1});
  state.set("config", checkpoint.config);
  state.set("data", checkpoint.data);
  state.set("preprocessing", checkpoint.preprocessing.values);
  NamedTensors distinct = checkpoint.model;
  state.set("aliases", extract_aliases(distinct));
  if (shares_weights) {
    state.set(kFrozenKey, frozen_files);
    Json::Array order;
    for (const NamedTensor& entry : distinct) order.emplace_back(entry.name);
    state.set(kOrderKey, order);
  }
  if (is_compressed) state.set(kCompressedKey, compressed);
  state.set("checksums", checksums);
  state["checksums"].set(kStateFile, state_checksum(state));
  write_text(kStateFile, state.pretty());
}

Checkpoint read_checkpoint(const fs::path& folder) {
  return read_known_format(folder, /*with_tensors=*/true);
}

Checkpoint read_checkpoint_state(const fs::path& folder) {
  return read_known_format(folder, /*with_tensors=*/false);
}

NamedTensors read_weights_file(const fs::path& file) {
  const fs::path real = fs::canonical(file);
  NamedTensors tensors = io::view_safetensors(io::InputFile(file, io::Access::Mapped)).tensors;
  const std::optional<Json> state = verified_state(real.parent_path());
  if (!state) return tensors;
  return FrozenJoiner(real.parent_path(), *state)(real.filename().string(), std::move(tensors));
}

void remove_unused_frozen_files(const fs::path& checkpoints) {
  const std::vector<fs::path> entries(fs::directory_iterator(checkpoints), {});
  std::set<fs::path> unused;
  for (const fs::path& entry : entries) {
    if (is_frozen_name(entry.filename().string())) unused.insert(entry);
  }
  for (const fs::path& entry : entries) {
    if (unused.empty() || !is_checkpoint(entry)) continue;
    const std::optional<Json> state = verified_state(entry);
    if (!state) return;  // There is no telling what a damaged checkpoint needs.
    if (!state->has(kFrozenKey)) continue;
    for (const Json::Member& member : (*state)[kFrozenKey].members())
      unused.erase(checkpoints / member.value.string());
  }
  for (const fs::path& file : unused) fs::remove(file);
}

std::optional<RunState> peek_state(const fs::path& folder) {
  const std::optional<Json> state = verified_state(folder);
  if (!state) return std::nullopt;
  try {
    return RunState::from_json(*state);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool is_checkpoint(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / kStateFile, error) || fs::exists(folder / kOptimizerFile, error);
}

bool has_its_checksum(const fs::path& file) {
  const Json checksums = Json::load(file.parent_path() / kStateFile)["checksums"];
  const Json* saved = checksums.find(file.filename().string());
  return saved != nullptr && *saved == io::file_checksum(file);
}

bool is_checkpoint_file(const fs::path& file) {
  std::error_code error;
  const fs::path real = fs::canonical(file, error);
  const fs::path name = real.filename();
  return (name == kModelFile || name == kOptimizerFile || name == kEmaFile || name == kTaskFile ||
          name == kTokenizerFile || name == kSourceFile || name == kSamplesFile || name == kStateFile) &&
         fs::exists(real.parent_path() / kStateFile, error);
}

bool is_needed_by_checkpoint(const fs::path& file) {
  std::error_code error;
  return is_checkpoint_file(file) || is_frozen_name(fs::canonical(file, error).filename().string());
}

}  // namespace ramet::train
