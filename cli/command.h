#pragma once

#include <ramet/train/config/json.h>

#include <memory>
#include <optional>
#include <variant>

namespace ramet::cli {

using train::Json;

/// Where a parsed argument goes. A `bool` is a flag, a plain string is required, and a list may repeat.
using Destination = std::variant<bool*, std::string*, std::optional<std::string>*, std::optional<int64_t>*,
                                 double*, std::vector<std::string>*>;

/// What a command declares, so that only run.cpp has to include CLI11, which is slow to compile.
struct Argument {
  std::string names;  ///< "RUN" for a positional one, else such as "-o,--output".
  Destination destination;
  std::string help;
  std::string value_name = {};
  std::vector<std::string> choices = {};
};
using Arguments = std::vector<Argument>;

/// What a command has to say on standard output: `json` with `--json`, else `text`.
struct Result {
  Json json;
  std::string text;
  int status = 0;
};

class Command {
 public:
  virtual ~Command() = default;

  virtual std::string name() const = 0;
  virtual std::string summary() const = 0;
  /// Typical arguments, for the help.
  virtual std::string example() const = 0;
  /// They are filled in before `run`.
  virtual Arguments arguments() { return {}; }
  virtual Result run() = 0;
  /// `arguments()` and `--json`.
  Arguments all_arguments() {
    Arguments all = arguments();
    all.push_back({"--json", &as_json, "Print the result as one JSON object"});
    return all;
  }

  /// Set by `--json`. A command that streams its text must then hold it back.
  bool as_json = false;
};

using Commands = std::vector<std::unique_ptr<Command>>;

std::unique_ptr<Command> init_command();
std::unique_ptr<Command> train_command();
std::unique_ptr<Command> sweep_command();
std::unique_ptr<Command> check_command();
std::unique_ptr<Command> eval_command();
std::unique_ptr<Command> predict_command();
std::unique_ptr<Command> generate_command();
std::unique_ptr<Command> chat_command();
std::unique_ptr<Command> export_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> report_command();
std::unique_ptr<Command> devices_command();
std::unique_ptr<Command> schema_command();
/// `commands` must outlive it.
std::unique_ptr<Command> completion_command(const std::string& program, const Commands& commands);

}  // namespace ramet::cli
