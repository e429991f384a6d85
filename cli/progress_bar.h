#pragma once

// A line on standard error that redraws itself.

#include <chrono>
#include <string>
#include <string_view>

namespace ramet::cli {

inline constexpr std::chrono::milliseconds kRedrawInterval(100);
inline constexpr std::string_view kClearLine = "\r\x1B[K";

bool can_redraw();
/// `done` is from 0 to 1. A line that wrapped could not be redrawn, so the bar shrinks, and then the text is
/// cut.
std::string bar_line(double done, const std::string& text);

}  // namespace ramet::cli
