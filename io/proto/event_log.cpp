// An event file is a series of records: a length, its checksum, an `Event` message, its checksum.

#include <crc32c/crc32c.h>
#include <fcntl.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/proto/event_log.h>
#include <ramet/io/proto/protobuf.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <optional>

namespace ramet::io {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little);

// Field numbers from TensorBoard's event.proto and summary.proto.
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum SummaryField { kValue = 1 };
enum ValueField { kTag = 1, kSimpleValue = 2 };
enum SessionLogField { kStatus = 1 };
constexpr int kStatusStart = 1;

constexpr std::string_view kNamePrefix = "events.out.tfevents.";
constexpr size_t kHeaderSize = sizeof(uint64_t) + sizeof(uint32_t);

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string file_name(int64_t time) { return fmt::format("{}{:010}.ramet", kNamePrefix, time); }

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string with_checksum(std::string_view bytes) {
  constexpr uint32_t kMask = 0xA282EAD8;
  return std::string(bytes) + bytes_of(std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + kMask);
}

std::string record_of(std::string_view event) {
  return with_checksum(bytes_of<uint64_t>(event.size())) + with_checksum(event);
}

ProtoMessage event_at(int64_t step) {
  ProtoMessage event;
  event.float64(kWallTime, unix_time()).integer(kStep, step);
  return event;
}

/// The event of the record that `bytes` starts with, unless that is cut off or damaged.
std::optional<std::string_view> first_event(std::string_view bytes) {
  if (bytes.size() < kHeaderSize) return std::nullopt;
  uint64_t length = 0;
  bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
  const std::string_view event = bytes.substr(kHeaderSize, length);
  if (!bytes.starts_with(record_of(event))) return std::nullopt;
  return event;
}

/// Relies on the order in which `event_at` writes: the time, the step, then the content.
bool has_scalars_after(std::string_view event, int64_t last_step) {
  size_t i = 1 + sizeof(double) + 1;
  uint64_t step = 0;
  for (unsigned shift = 0; i < event.size() && shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(event[i++]);
    step |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return i < event.size() && event[i] >> 3 == kSummary && static_cast<int64_t>(step) > last_step;
}

void cut_after(const fs::path& path, int64_t last_step) {
  const InputFile file(path);
  std::string_view rest = file.bytes();
  while (const std::optional<std::string_view> event = first_event(rest)) {
    if (has_scalars_after(*event, last_step)) break;
    rest.remove_prefix(kHeaderSize + event->size() + sizeof(uint32_t));
  }
  if (rest.empty()) return;
  std::error_code error;
  fs::resize_file(path, file.bytes().size() - rest.size(), error);
  if (error) fail_to("shorten", path, error.value());
  flush_to_disk(path);
}

/// Returns the path of the next file. TensorBoard reads in the order of the names, so it comes last whatever
/// the clock says.
fs::path close_earlier_files(const fs::path& folder, int64_t last_step) {
  auto next_time = static_cast<int64_t>(unix_time());
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(kNamePrefix)) continue;
    int64_t time = 0;
    std::from_chars(name.data() + kNamePrefix.size(), name.data() + name.size(), time);
    if (name != file_name(time)) continue;
    cut_after(entry.path(), last_step);
    next_time = std::max(next_time, time + 1);
  }
  return folder / file_name(next_time);
}

}  // namespace

EventLog::EventLog(const fs::path& folder, int64_t last_step)
    : path_(close_earlier_files(folder, last_step)),
      file_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (!file_.valid()) fail_to("write", path_);
  flush_to_disk(folder);
  write_record(event_at(0).string(kFileVersion, "brain.Event:2").bytes());
  // This makes a TensorBoard that is running forget the steps that were cut off.
  write_record(
      event_at(last_step + 1).message(kSessionLog, ProtoMessage().integer(kStatus, kStatusStart)).bytes());
}

void EventLog::append(int64_t step, std::span<const Scalar> scalars) {
  ProtoMessage summary;
  for (const Scalar& scalar : scalars) {
    summary.message(kValue, ProtoMessage().string(kTag, scalar.tag).float32(kSimpleValue, scalar.value));
  }
  write_record(event_at(step).message(kSummary, summary).bytes());
}

void EventLog::sync() const {
  if (uninterrupted([&] { return ::fsync(file_.get()); }) != 0 && errno != EINVAL) fail_to("write", path_);
}

void EventLog::write_record(std::string_view event) { write_all(file_, record_of(event), path_); }

}  // namespace ramet::io
