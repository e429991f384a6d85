#include <fmt/ranges.h>
#include <ramet/io/arrays/safetensors_header.h>

#include <nlohmann/json.hpp>
#include <unordered_set>

namespace ramet::io {

namespace {

using Json = nlohmann::json;

constexpr size_t kMostNames = 250'000;

/// Reads the header as a stream of events, which keeps its order, sees repeated names, and stops at the first
/// surprise instead of building whatever tree a damaged file describes.
class HeaderReader final : public nlohmann::json_sax<Json> {
 public:
  HeaderReader(const InputFile& file, SafetensorsHeader& header) : file_(file), header_(header) {}

  bool start_object(size_t /*size*/) override { return depth_++ < kInEntry || unexpected(); }

  bool key(std::string& key) override {
    if (names_.size() + header_.metadata.size() >= kMostNames && (depth_ < kInEntry || in_metadata()))
      file_.reject("the header lists more than {} names, which is the limit", kMostNames);
    if (depth_ == kInEntry) {
      field_ = key;
      return true;
    }
    if (!names_.insert(key).second) file_.reject("the header lists {:?} twice", key);
    name_ = key;
    field_.clear();
    return true;
  }

  bool end_object() override {
    if (depth_-- != kInEntry || in_metadata()) return true;
    if (!dtype_ || !shape_ || !offsets_ || offsets_->size() != 2) {
      file_.reject("tensor {:?} needs a dtype, a shape and two data_offsets", name_);
    }
    header_.entries.push_back({name_, *dtype_, *shape_, offsets_->front(), offsets_->back()});
    dtype_.reset();
    shape_.reset();
    offsets_.reset();
    return true;
  }

  bool start_array(size_t /*size*/) override {
    if (depth_++ != kInEntry || in_metadata()) unexpected();
    list_ = field_ == "shape" ? &shape_.emplace() : field_ == "data_offsets" ? &offsets_.emplace() : nullptr;
    return true;
  }

  bool end_array() override {
    --depth_;
    list_ = nullptr;
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (list_ == nullptr) return other_value();
    // One more than fits is enough for the caller to refuse.
    if (list_->size() <= Dims::kCapacity) list_->push_back(value);
    return true;
  }

  bool string(std::string& value) override {
    if (depth_ == kInEntry && in_metadata()) {
      header_.metadata[field_] = value;
    } else if (depth_ == kInEntry && field_ == "dtype") {
      dtype_ = value;
    } else {
      other_value();
    }
    return true;
  }

  // Some writers say "no metadata" with a null.
  bool null() override { return (depth_ < kInEntry && in_metadata()) || other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(int64_t /*value*/) override { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return other_value(); }
  bool binary(Json::binary_t& /*value*/) override { return other_value(); }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    file_.reject("the header is not valid JSON, at its byte {}", position);
  }

 private:
  static constexpr int kInEntry = 2;

  bool in_metadata() const { return name_ == kMetadataKey; }

  /// A tensor may have fields that the format does not define.
  bool other_value() const { return (depth_ >= kInEntry && !in_metadata() && !list_) || unexpected(); }

  bool unexpected() const {
    file_.reject("the header has the wrong kind of value at {:?}",
                 field_.empty() ? name_ : fmt::format("{}/{}", name_, field_));
  }

  const InputFile& file_;
  SafetensorsHeader& header_;
  std::unordered_set<std::string> names_;
  int depth_ = 0;
  std::string name_;
  std::string field_;
  std::optional<std::string> dtype_;
  std::optional<std::vector<uint64_t>> shape_;
  std::optional<std::vector<uint64_t>> offsets_;
  std::vector<uint64_t>* list_ = nullptr;
};

std::string json_string(const std::string& text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    fail("a safetensors header cannot hold {:?}, which is not UTF-8", text);
  }
}

}  // namespace

SafetensorsHeader parse_safetensors_header(const InputFile& file, std::string_view json) {
  SafetensorsHeader header;
  HeaderReader reader(file, header);
  Json::sax_parse(json, &reader);
  return header;
}

std::string format_safetensors_header(const SafetensorsHeader& header) {
  std::vector<std::string> members;
  if (!header.metadata.empty()) {
    std::vector<std::string> pairs;
    pairs.reserve(header.metadata.size());
    for (const auto& [key, value] : header.metadata)
      pairs.push_back(json_string(key) + ':' + json_string(value));
    members.push_back(fmt::format(R"("{}":{{{}}})", kMetadataKey, fmt::join(pairs, ",")));
  }
  for (const SafetensorsEntry& entry : header.entries) {
    members.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                                  json_string(entry.name), entry.dtype, fmt::join(entry.shape, ","),
                                  entry.begin, entry.end));
  }
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

}  // namespace ramet::io
