#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/processes.h>
#include <ramet/train/config/find_option.h>
#include <ramet/train/experiment/resume.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/hub/model_path.h>
#include <ramet/train/task.h>

#include <algorithm>

namespace ramet::train {
namespace {

using enum OnResume;
using Policies = std::initializer_list<OnResume>;

/// Types that were written before an option could declare it go by these names.
constexpr std::pair<std::string_view, OnResume> kByName[] = {{"data.train", CompareContent},
                                                             {"data.validation", CompareContent},
                                                             {"data.tokenizer", CompareContent},
                                                             {"model.activation_checkpointing", Accept}};

OnResume policy_of(const Json::Member& member, const Option* option, const std::string& path,
                   OnResume of_section) {
  OnResume policy = option != nullptr ? option->on_resume : Inherit;
  for (const auto& [name, usual] : kByName) {
    if (policy == Inherit && path == name) policy = usual;
  }
  if (policy == CompareContent) return member.value.is_number() ? Refuse : Accept;
  if (policy != Inherit) return policy;
  if (of_section == KeepType) return member.key == "type" ? Refuse : Warn;
  return of_section;
}

/// The members of `section`, at any depth, whose policy is among `kept`.
Json filtered(const Json& section, const Options& options, const std::string& prefix, OnResume of_section,
              Policies kept) {
  Json result = Json::Object();
  for (const Json::Member& member : section.members()) {
    const Option* option = find_option(options, member.key);
    const OnResume policy = policy_of(member, option, prefix + member.key, of_section);
    const bool has_parts = member.value.is_object()
                               ? !member.value.members().empty()
                               : member.value.is_array() && !member.value.elements().empty();
    const Options* nested = option != nullptr && has_parts ? option->type->options_of(member.value) : nullptr;
    if (nested != nullptr) {
      Json::Array parts;
      for (const Json& part : member.value.as_list()) {
        Json inner =
            part.is_object() ? filtered(part, *nested, prefix + member.key + '.', policy, kept) : part;
        if (inner != Json(Json::Object())) parts.push_back(std::move(inner));
      }
      if (!parts.empty()) result.set(member.key, member.value.is_array() ? Json(parts) : parts.front());
    } else if (std::ranges::count(kept, policy) > 0) {
      result.set(member.key, member.value);
    }
  }
  return result;
}

Json comparable(Json config, Policies kept = {Refuse, Warn}) {
  config["freeze"] = config["freeze"].as_list();
  return filtered(config, run_options(), "", Warn, kept);
}

}  // namespace

Json portable_config(Json config) {
  config.erase("output");
  config["train"].erase("devices");
  config["train"].erase("sharding");
  return config;
}

std::vector<std::string> check_same_run(const Checkpoint& saved, const Json& config, const Json& data) {
  // Resolving again fills in the defaults of options that were added after the checkpoint was saved.
  Json before = resolve_config(saved.config);
  if (!before.has("task") && task_types().traits<TaskTraits>(config["task"]).is_default)
    before.set("task", config["task"]);
  const auto changes = [&](OnResume policy) {
    return differences(comparable(before, {policy}), comparable(config, {policy}), "");
  };
  std::vector<std::string> refused = changes(Refuse);
  Json described = data;
  if (!saved.data.has("classes")) described.erase("classes");
  if (const Json* constants = saved.data.find(kTaskFingerprintKey);
      constants != nullptr && described.has(kTaskFingerprintKey)) {
    if (*constants != described[kTaskFingerprintKey])
      refused.emplace_back(
          "the modules that the task loads, such as a teacher, have changed; a run folder stands for a later "
          "checkpoint once it has trained on, so name the earlier one");
    described.set(kTaskFingerprintKey, *constants);
  }
  std::ranges::copy(differences(saved.data, described, "data"), std::back_inserter(refused));
  if (refused.empty()) return changes(Warn);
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
  const Json own =
      Json::Object{{"config", comparable(config)}, {"data", data}, {"commits", hub::addresses_in(config)}};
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
