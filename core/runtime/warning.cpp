#include <fmt/format.h>
#include <ramet/core/message_text.h>
#include <ramet/core/processes.h>
#include <ramet/core/runtime/warning.h>
#include <unistd.h>

#include <mutex>
#include <set>

namespace ramet {
namespace {

struct Scope {
  std::set<std::string, std::less<>> topics;
  std::vector<std::string> messages;
};

struct Warnings {
  std::mutex mutex;
  std::vector<Scope> scopes{1};  // The first is the process's, and each collector adds one.
};

Warnings& warnings() {
  static auto* all = new Warnings;  // Threads may still warn while the process exits.
  return *all;
}

}  // namespace

void warn_once(std::string_view topic, std::string message) {
  const std::scoped_lock lock(warnings().mutex);
  Scope& scope = warnings().scopes.back();
  if (scope.topics.contains(topic)) return;
  scope.topics.emplace(topic);
  if (warnings().scopes.size() > 1) {
    scope.messages.push_back(std::move(message));
  } else if (processes::rank() == 0) {
    // On a terminal, a progress line may stand where the warning is about to begin.
    const char* clear_line = isatty(STDERR_FILENO) != 0 ? "\r\033[K" : "";
    std::fputs(fmt::format("{}warning: {}\n", clear_line, printable(message)).c_str(), stderr);
  }
}

WarningCollector::WarningCollector() {
  const std::scoped_lock lock(warnings().mutex);
  depth_ = warnings().scopes.size();
  warnings().scopes.emplace_back();
}

WarningCollector::~WarningCollector() {
  const std::scoped_lock lock(warnings().mutex);
  warnings().scopes.pop_back();
}

std::vector<std::string> WarningCollector::messages() const {
  const std::scoped_lock lock(warnings().mutex);
  return warnings().scopes[depth_].messages;
}

}  // namespace ramet
