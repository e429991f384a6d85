#include <arrow/array.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/extension_type.h>
#include <fmt/format.h>
#include <parquet/exception.h>
#include <ramet/io/parquet/values.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace ramet::io {
namespace {

using arrow::Type;
using Texts = std::vector<std::string>;
using ArrayPtr = std::shared_ptr<arrow::Array>;

bool is_uuid(const arrow::DataType& type) {
  return type.id() == Type::EXTENSION &&
         static_cast<const arrow::ExtensionType&>(type).extension_name() == "arrow.uuid";
}

/// The type of the values behind a dictionary or an extension, or null for any other.
std::shared_ptr<arrow::DataType> inner_type(const arrow::DataType& type) {
  if (type.id() == Type::DICTIONARY) return static_cast<const arrow::DictionaryType&>(type).value_type();
  if (type.id() == Type::EXTENSION) return static_cast<const arrow::ExtensionType&>(type).storage_type();
  return nullptr;
}

ArrayPtr cast(const arrow::Array& values, const std::shared_ptr<arrow::DataType>& type,
              arrow::MemoryPool& pool) {
  arrow::compute::ExecContext context(&pool);
  PARQUET_ASSIGN_OR_THROW(ArrayPtr result,
                          arrow::compute::Cast(values, type, arrow::compute::CastOptions::Safe(), &context));
  return result;
}

/// `spell` gets each value that is not null.
template <class Array, class Spell>
Texts spell_each(const arrow::Array& values, const Spell& spell) {
  Texts texts(values.length());
  for (int64_t i = 0; i < values.length(); ++i) {
    if (values.IsValid(i)) texts[i] = spell(static_cast<const Array&>(values).GetView(i));
  }
  return texts;
}

/// The fewest digits that give the value back in its own width. So a float32 that was read from "0.1" is
/// "0.1" again.
template <class Real>
std::string real_text(Real value) {
  return std::isnan(value) ? "" : fmt::to_string(value);
}

/// Arrow writes "12:30:00.500000+0100" for "12:30:00.5+01:00", and "Z" for "+00:00".
std::string time_text(std::string_view text) {
  if (text.starts_with('<')) return std::string(text);  // It says that the value is out of range.
  const size_t zone = std::min(text.find_first_of("Z+-", text.find(':')), text.size());
  std::string time(text.substr(0, zone));
  if (time.find('.') != std::string::npos) time.erase(time.find_last_not_of('0') + 1);
  if (time.ends_with('.')) time.pop_back();
  if (zone == text.size()) return time;
  if (text[zone] == 'Z') return time + "+00:00";
  return fmt::format("{}{}:{}", time, text.substr(zone, 3), text.substr(std::min(zone + 3, text.size())));
}

std::string uuid_text(std::string_view bytes) {
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i)
    text +=
        fmt::format("{}{:02x}", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", static_cast<uint8_t>(bytes[i]));
  return text;
}

/// The unit differs from file to file, so they are given in seconds.
Texts duration_texts(const arrow::Array& values) {
  const auto per_second =
      static_cast<double>(units_per_second(static_cast<const arrow::DurationType&>(*values.type()).unit()));
  return spell_each<arrow::DurationArray>(
      values, [&](int64_t count) { return real_text(static_cast<double>(count) / per_second); });
}

/// A map is a list of records with a key and a value.
template <class Array>
Texts list_texts(const arrow::Array& values, arrow::MemoryPool& pool) {
  const auto& lists = static_cast<const Array&>(values);
  const Texts items = json_texts(*lists.values(), pool);
  Texts texts(lists.length());
  for (int64_t i = 0; i < lists.length(); ++i) {
    if (lists.IsNull(i)) continue;
    texts[i] = "[";
    for (int64_t j = 0; j < lists.value_length(i); ++j)
      texts[i].append(j > 0 ? ", " : "").append(items[lists.value_offset(i) + j]);
    texts[i] += ']';
  }
  return texts;
}

/// All records of a column have the same fields, so one that is null stands for one that is absent.
Texts record_texts(const arrow::StructArray& records, arrow::MemoryPool& pool) {
  Texts texts(records.length());
  for (int field = 0; field < records.num_fields(); ++field) {
    const std::string key = json_string(records.type()->field(field)->name()) + ": ";
    const Texts values = json_texts(*records.field(field), pool);
    for (size_t i = 0; i < texts.size(); ++i) {
      if (values[i] != "null") texts[i].append(texts[i].empty() ? "" : ", ").append(key).append(values[i]);
    }
  }
  for (int64_t i = 0; i < records.length(); ++i) texts[i] = records.IsNull(i) ? "" : '{' + texts[i] + '}';
  return texts;
}

}  // namespace

int64_t units_per_second(arrow::TimeUnit::type unit) {
  int64_t count = 1;
  for (int finer = arrow::TimeUnit::SECOND; finer < unit; ++finer) count *= 1000;
  return count;
}

ValueKind kind_of(const arrow::DataType& type) {
  if (is_uuid(type)) return ValueKind::Text;
  if (const auto inner = inner_type(type)) return kind_of(*inner);
  const Type::type id = type.id();
  if (arrow::is_numeric(id) || arrow::is_decimal(id) || id == Type::DURATION) return ValueKind::Number;
  if (id == Type::BOOL) return ValueKind::Boolean;
  if (arrow::is_string(id) || arrow::is_temporal(id) || id == Type::STRING_VIEW || id == Type::NA)
    return ValueKind::Text;
  if (!arrow::is_nested(id)) return ValueKind::Bytes;
  if (id == Type::STRUCT) return ValueKind::Nested;
  const arrow::DataType& item = *type.field(0)->type();
  const ValueKind kind = kind_of(item);
  const bool is_label = kind == ValueKind::Text || kind == ValueKind::Boolean || arrow::is_integer(item.id());
  return is_label ? ValueKind::Labels : ValueKind::Nested;
}

Texts cell_texts(const arrow::Array& values, arrow::MemoryPool& pool) {
  const arrow::DataType& type = *values.type();
  if (kind_of(type) == ValueKind::Bytes) return Texts(values.length());
  const auto as_text = [&] { return cast(values, arrow::large_utf8(), pool); };
  switch (type.id()) {
    case Type::EXTENSION: {
      const arrow::Array& stored = *static_cast<const arrow::ExtensionArray&>(values).storage();
      return is_uuid(type) ? spell_each<arrow::FixedSizeBinaryArray>(stored, uuid_text)
                           : cell_texts(stored, pool);
    }
    case Type::DICTIONARY: return cell_texts(*cast(values, inner_type(type), pool), pool);
    case Type::HALF_FLOAT: return cell_texts(*cast(values, arrow::float32(), pool), pool);
    case Type::FLOAT: return spell_each<arrow::FloatArray>(values, real_text<float>);
    case Type::DOUBLE: return spell_each<arrow::DoubleArray>(values, real_text<double>);
    case Type::DURATION: return duration_texts(values);
    case Type::TIMESTAMP:
    case Type::TIME32:
    case Type::TIME64: return spell_each<arrow::LargeStringArray>(*as_text(), time_text);
    case Type::LIST:
    case Type::MAP: return list_texts<arrow::ListArray>(values, pool);
    case Type::LARGE_LIST: return list_texts<arrow::LargeListArray>(values, pool);
    case Type::FIXED_SIZE_LIST: return list_texts<arrow::FixedSizeListArray>(values, pool);
    case Type::STRUCT: return record_texts(static_cast<const arrow::StructArray&>(values), pool);
    default:
      return spell_each<arrow::LargeStringArray>(*as_text(), [](std::string_view text) { return text; });
  }
}

Texts json_texts(const arrow::Array& values, arrow::MemoryPool& pool) {
  const ValueKind kind = kind_of(*values.type());
  Texts texts = cell_texts(values, pool);
  for (int64_t i = 0; i < values.length(); ++i) {
    std::string& text = texts[i];
    if (kind == ValueKind::Text && values.IsValid(i)) {
      text = json_string(text);
    } else if (text.empty() || text == "inf" || text == "-inf") {
      text = "null";
    }
  }
  return texts;
}

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace ramet::io
