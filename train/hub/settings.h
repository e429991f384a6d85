#pragma once

// huggingface_hub's environment variables, with the meanings that they have there.

#include <filesystem>
#include <string>

namespace ramet::train::hub {

std::filesystem::path cache_folder();

/// Without a slash at its end.
std::string endpoint();
/// The same for messages, without any password.
std::string shown_endpoint();

struct Token {
  std::string secret;  ///< Empty if there is none.
  std::string origin;  ///< The variable or the file.
};
Token access_token();

bool is_offline();
bool wants_progress_bars();

// In seconds.
int question_timeout();
int download_timeout();

}  // namespace ramet::train::hub
