#include <ramet/cli/command.h>
#include <ramet/cli/downloads.h>
#include <ramet/cli/run.h>
#include <ramet/cli/signals.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/core/processes.h>
#include <ramet/train/config/options.h>

#include <CLI/CLI.hpp>
#include <csignal>

namespace ramet::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

/// CLI11 alone would read 010 as octal, and refuse 1e3.
int64_t parse_count(const Argument& argument, const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(value >= 0 && value < 0x1p63) || value != std::trunc(value)) {
    throw CLI::ValidationError(argument.names, fmt::format("expected a whole number, found \"{}\"", text));
  }
  return static_cast<int64_t>(value);
}

template <class T>
void declare(CLI::App& app, const Argument& argument, T& destination) {
  CLI::Option* option = nullptr;
  if constexpr (std::same_as<T, bool>) {
    option = app.add_flag(argument.names, destination, argument.help);
  } else if constexpr (std::same_as<T, std::optional<int64_t>>) {
    option = app.add_option_function<std::string>(
        argument.names,
        [argument, &destination](const auto& text) { destination = parse_count(argument, text); },
        argument.help);
  } else if constexpr (std::same_as<T, std::vector<std::string>>) {
    // One value each time, taken as it stands: it may be JSON with brackets and commas.
    option = app.add_option(argument.names, argument.help)->take_all();
    if (option->get_positional()) option->required()->allow_extra_args();
    option->each([&destination](const std::string& text) { destination.push_back(text); });
  } else {
    option =
        app.add_option(argument.names, destination, argument.help)->required(std::same_as<T, std::string>);
  }
  option->type_name(argument.value_name);
  if (!argument.choices.empty()) option->check(CLI::IsMember(argument.choices));
}

int print(const Result& result, bool as_json) {
  if (processes::rank() != 0) return result.status;
  // The escapes are JSON's own, so a program reads the same strings.
  const std::string text = printable(as_json ? result.json.dump() + '\n' : result.text);
  const bool is_printed = std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
  // The signal that stopped a command may have come from its terminal's closing.
  RAMET_CHECK(is_printed || result.status > kSignalStatusBase, "cannot write to standard output: {}",
              std::generic_category().message(errno));
  return result.status;
}

int parse_and_run(int argc, const char* const* argv) {
  // A program with types of its own goes by its own name.
  const std::string program = argc > 0 ? std::filesystem::path(argv[0]).filename().string() : "ramet";
  Commands commands;
  for (const auto make : {init_command, train_command, sweep_command, check_command, eval_command,
                          predict_command, generate_command, chat_command, export_command, inspect_command,
                          bench_command, report_command, devices_command, schema_command})
    commands.push_back(make());
  commands.push_back(completion_command(program, commands));

  CLI::App app("Trains neural networks from a JSON config.", program);
  app.set_version_flag("--version", "ramet " RAMET_VERSION);
  app.require_subcommand(1);
  std::vector<std::string> names;
  for (const auto& command : commands) {
    names.push_back(command->name());
    CLI::App& parser = *app.add_subcommand(command->name(), command->summary());
    for (const Argument& argument : command->all_arguments()) {
      std::visit([&](auto* destination) { declare(parser, argument, *destination); }, argument.destination);
    }
    parser.footer(fmt::format("EXAMPLE:\n  {} {} {}", program, command->name(), command->example()));
  }

  if (argc < 2) {
    report(app.help());
    return kBadInput;
  }
  const auto chosen = std::ranges::find(names, argv[1]);
  if (chosen == names.end() && argv[1][0] != '-') {
    fail<InputError>("unknown command \"{}\"; {}", argv[1], train::suggestion(argv[1], names, "commands"));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fail<InputError>("{}\nSee: {} {}--help", error.what(), program,
                     chosen == names.end() ? "" : *chosen + ' ');
  }
  const auto parsed = std::ranges::find(names, app.get_subcommands().front()->get_name());
  Command& command = *commands[parsed - names.begin()];
  return print(command.run(), command.as_json);
}

int report_error(std::string_view message, int status) {
  if (processes::rank() == 0) report(fmt::format("error: {}\n", message));
  return status;
}

}  // namespace

int run(int argc, const char* const* argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then makes a write fail, as a full disk does.
  clean_up_on_stop_signals();
  show_downloads();
  try {
    return parse_and_run(argc, argv);
  } catch (const StoppedBySignal& stop) {
    return report_error(stop.what(), kSignalStatusBase + stop_signal());
  } catch (const InputError& error) {
    return report_error(error.what(), kBadInput);
  } catch (const OutOfMemoryError& error) {
    return report_error(fmt::format("{}\n`ramet check` estimates the need, and whether "
                                    "train.accumulation_steps or another option makes it fit",
                                    error.what()),
                        kFailed);
  } catch (const std::exception& error) {
    return report_error(error.what(), kFailed);
  }
}

}  // namespace ramet::cli
