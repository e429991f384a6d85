#pragma once

#include <ramet/core/guards.h>

#include <exception>
#include <string>
#include <string_view>

namespace ramet {

/// For a scope on this thread, an op such as `nonzero` assumes on `meta` the size that it cannot know, in
/// place of failing. That serves to plan a run, but never to write a graph. If an exception then ends the
/// scope, the assumption may be its cause, and the guard warns of it.
class [[nodiscard]] AssumedSizesGuard {
 public:
  AssumedSizesGuard();
  ~AssumedSizesGuard();
  AssumedSizesGuard(const AssumedSizesGuard&) = delete;
  AssumedSizesGuard& operator=(const AssumedSizesGuard&) = delete;

  /// Whether there is a guard, which then notes what `op` assumes.
  static bool allows(std::string_view op, std::string_view as_if);
  /// Tells the user of the last assumption, if there was any.
  void warn() const;

 private:
  std::string warning_;
  int exceptions_before_ = std::uncaught_exceptions();
  detail::ScopedValue<AssumedSizesGuard*> current_;
};

}  // namespace ramet
