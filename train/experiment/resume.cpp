#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/processes.h>
#include <ramet/train/experiment/resume.h>
#include <ramet/train/experiment/run_config.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// The keys that give the weights, the optimizer's state, the position in the data and the scores their
/// meaning.
constexpr std::string_view kFixed[] = {"seed", "model", "freeze",         "lora",
                                       "data", "loss",  "optimizer.type", "train.batch_size"};

/// Without what a resumed run may change silently. Data files are compared by content instead of by path.
Json comparable(const Json& config) {
  Json rest = portable_config(config);
  for (const char* key : {"init", "checkpoint", "early_stopping"}) rest.erase(key);
  for (const char* key : {"log_every", "eval_every", "timeout_seconds", "cuda_graph"})
    rest["train"].erase(key);
  rest["freeze"] = rest["freeze"].as_list();
  rest["model"].erase("activation_checkpointing");
  Json& data = rest["data"];
  for (const char* key : {"train", "tokenizer"}) data.erase(key);
  if (data.has("validation") && !data["validation"].is_number()) data.erase("validation");
  return rest;
}

}  // namespace

Json portable_config(Json config) {
  config.erase("output");
  config["train"].erase("devices");
  return config;
}

std::vector<std::string> check_same_run(const Checkpoint& saved, const Json& config, const Json& data) {
  std::vector<std::string> refused;
  std::vector<std::string> allowed;
  // Resolving again fills in the defaults of options that were added after the checkpoint was saved.
  for (std::string& line : differences(comparable(resolve_config(saved.config)), comparable(config), "")) {
    const bool fixed =
        std::ranges::any_of(kFixed, [&](std::string_view key) { return line.starts_with(key); });
    (fixed ? refused : allowed).push_back(std::move(line));
  }
  Json described = data;
  if (!saved.data.has("classes")) described.erase("classes");
  std::ranges::copy(differences(saved.data, described, "data"), std::back_inserter(refused));
  if (refused.empty()) return allowed;
  fail<InputError>(
      "cannot resume from step {}, because the run has changed:\n  {}\nTo start a new run from these "
      "weights, "
      "give the run folder as init.weights and choose another --output",
      saved.state.step, fmt::join(refused, "\n  "));
}

bool has_same_data_options(const Checkpoint& saved, const Json& config) {
  return comparable(resolve_config(saved.config))["data"] == comparable(config)["data"];
}

void check_same_in_all_processes(const Json& config, const Json& data) {
  if (processes::count() == 1) return;
  const Json own = Json::Object{{"config", comparable(config)}, {"data", data}};
  const std::vector<std::string> runs = processes::exchange(own.dump());
  for (size_t process = 1; process < runs.size(); ++process) {
    if (runs[process] == runs.front()) continue;
    const std::vector<std::string> changes =
        differences(Json::parse(runs.front()), Json::parse(runs[process]), "");
    if (changes.empty()) continue;
    fail<InputError>(
        "process {} was given another run than process 0; to run them apart, set RAMET_MPI=off:\n  {}",
        process, fmt::join(changes, "\n  "));
  }
}

}  // namespace ramet::train
