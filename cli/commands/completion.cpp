#include <fmt/ranges.h>
#include <ramet/cli/command.h>

#include <algorithm>
#include <cctype>
#include <sstream>

namespace ramet::cli {
namespace {

using Words = std::vector<std::string>;

bool is_option(const Argument& argument) { return argument.names.starts_with('-'); }

Words spellings(const Argument& option) {
  Words names;
  std::istringstream list(option.names);
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

/// Where no word fits, the shell offers files.
std::string bash_script(const std::string& program, const Commands& commands) {
  Words names;
  std::string cases;
  for (const auto& command : commands) {
    const std::string name = names.emplace_back(command->name());
    Words options = {"--help"};
    for (const Argument& argument : command->all_arguments()) {
      const Words before = is_option(argument) ? spellings(argument) : Words{name};
      if (is_option(argument)) options.insert(options.end(), before.begin(), before.end());
      if (argument.choices.empty()) continue;
      for (const std::string& word : before)
        cases += fmt::format("    {}:{}:*) offers='{}' ;;\n", name, word, fmt::join(argument.choices, " "));
    }
    cases += fmt::format("    {}:*:-*) offers='{}' ;;\n", name, fmt::join(options, " "));
  }
  std::string function = "_complete_" + program;
  std::ranges::replace_if(function, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return fmt::format(R"sh({0}() {{
  local typed="${{COMP_WORDS[COMP_CWORD]}}" offers=
  case "${{COMP_WORDS[1]}}:${{COMP_WORDS[COMP_CWORD - 1]}}:$typed" in
{1}  esac
  ((COMP_CWORD == 1)) && offers='{2} --help --version'
  COMPREPLY=($(compgen -W "$offers" -- "$typed"))
}}
complete -o default -F {0} '{3}'
)sh",
                     function, cases, fmt::join(names, " "), program);
}

std::string fish_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '\'';
}

std::string fish_script(const std::string& program, const Commands& commands) {
  const std::string start = "complete -c " + fish_quoted(program);
  std::string script;
  for (const auto& command : commands) {
    script += fmt::format("{} -n __fish_use_subcommand -f -a {} -d {}\n", start, command->name(),
                          fish_quoted(command->summary()));
    for (const Argument& argument : command->all_arguments()) {
      if (!is_option(argument) && argument.choices.empty()) continue;
      script += fmt::format("{} -n '__fish_seen_subcommand_from {}'", start, command->name());
      if (is_option(argument)) {
        for (const std::string& name : spellings(argument))
          script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
        script += std::holds_alternative<bool*>(argument.destination) ? "" : " -r";
      }
      if (!argument.choices.empty()) script += fmt::format(" -f -a '{}'", fmt::join(argument.choices, " "));
      script += fmt::format(" -d {}\n", fish_quoted(argument.help));
    }
  }
  return script;
}

class Completion final : public Command {
 public:
  Completion(std::string program, const Commands& commands)
      : program_(std::move(program)), commands_(commands) {}

  std::string name() const override { return "completion"; }
  std::string summary() const override {
    return "Print a script that completes commands and options in a shell";
  }
  std::string example() const override { return "bash >> ~/.bashrc"; }
  Arguments arguments() override { return {{"SHELL", &shell_, "The shell", "", {"bash", "zsh", "fish"}}}; }

  Result run() override {
    std::string script =
        shell_ == "fish" ? fish_script(program_, commands_) : bash_script(program_, commands_);
    if (shell_ == "zsh")
      script.insert(
          0, "autoload -Uz compinit bashcompinit\n(($+functions[compdef])) || compinit\nbashcompinit\n");
    return {Json::Object{{"script", script}}, script};
  }

 private:
  std::string program_;
  const Commands& commands_;
  std::string shell_;
};

}  // namespace

std::unique_ptr<Command> completion_command(const std::string& program, const Commands& commands) {
  return std::make_unique<Completion>(program, commands);
}

}  // namespace ramet::cli
