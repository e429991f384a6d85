#include <ramet/core/check.h>
#include <ramet/io/atomic.h>
#include <ramet/train/run/metrics_log.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

namespace ramet::train {
namespace {

bool is_up_to(const std::string& text, int64_t last_step, bool was_validated) {
  try {
    const Json line = Json::parse(text);
    const int64_t step = line["step"].integer();
    return step < last_step || (step == last_step && (was_validated || line["split"] != "validation"));
  } catch (const InputError&) {
    return false;  // A crash cut it off.
  }
}

}  // namespace

MetricsLog::MetricsLog(std::filesystem::path file, int64_t last_step, bool was_validated)
    : file_(std::move(file)) {
  std::string kept;
  std::ifstream earlier(file_);
  for (std::string line; std::getline(earlier, line);) {
    if (is_up_to(line, last_step, was_validated)) kept += line + '\n';
  }
  io::write_file(file_, kept);
  stream_.reset(std::fopen(file_.c_str(), "ae"));
  check(stream_ != nullptr);
}

void MetricsLog::append(const Json& line) {
  check(std::fputs((line.dump() + '\n').c_str(), stream_.get()) >= 0 && std::fflush(stream_.get()) == 0);
}

void MetricsLog::sync() { check(fsync(fileno(stream_.get())) == 0 || errno == EINVAL); }

void MetricsLog::check(bool succeeded) const {
  RAMET_CHECK(succeeded, "{}: cannot write: {}", file_.string(), std::generic_category().message(errno));
}

}  // namespace ramet::train
