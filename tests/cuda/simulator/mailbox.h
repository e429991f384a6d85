#pragma once

#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>

namespace ramet::simulator {

/// The messages that the ranks of one group leave for each other, as files, so that they may be in different
/// processes.
class Mailbox {
 public:
  Mailbox(std::filesystem::path folder, std::string group)
      : folder_(std::move(folder)), group_(std::move(group)) {}

  void post(const std::string& subject, int rank, const std::string& message) const {
    const std::string path = path_of(subject, rank);
    std::ofstream(path + ".part", std::ios::binary) << message;
    std::filesystem::rename(path + ".part", path);
  }

  std::optional<std::string> read(const std::string& subject, int rank) const {
    const std::ifstream file(path_of(subject, rank), std::ios::binary);
    if (!file) return std::nullopt;
    return (std::ostringstream() << file.rdbuf()).str();
  }

 private:
  std::string path_of(const std::string& subject, int rank) const {
    return folder_ / (group_ + '.' + subject + '.' + std::to_string(rank));
  }

  std::filesystem::path folder_;
  std::string group_;
};

}  // namespace ramet::simulator
