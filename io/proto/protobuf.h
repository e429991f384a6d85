#pragma once

// Writes the wire format of Protocol Buffers, in which ONNX models and TensorBoard events are stored.

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace ramet::io {

/// A message under construction. Each call appends a field, given by its number in the schema; a repeated
/// field takes one call for each element.
class ProtoMessage {
 public:
  /// For int32, int64, bool and enum fields.
  ProtoMessage& integer(int field, int64_t value) {
    key(field, kVarint);
    varint(static_cast<uint64_t>(value));
    return *this;
  }
  ProtoMessage& float32(int field, float value) {
    key(field, kFixed32);
    fixed(std::bit_cast<uint32_t>(value), sizeof value);
    return *this;
  }
  ProtoMessage& float64(int field, double value) {
    key(field, kFixed64);
    fixed(std::bit_cast<uint64_t>(value), sizeof value);
    return *this;
  }
  /// For string and bytes fields.
  ProtoMessage& string(int field, std::string_view value) {
    header(field, value.size());
    bytes_ += value;
    return *this;
  }
  ProtoMessage& message(int field, const ProtoMessage& value) { return string(field, value.bytes_); }

  /// Starts a string or message field whose `length` bytes the caller writes after `bytes()`. That way
  /// large content goes to a file without a copy.
  ProtoMessage& header(int field, uint64_t length) {
    key(field, kDelimited);
    varint(length);
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

  void key(int field, WireType type) { varint(static_cast<uint64_t>(field) << 3U | type); }
  void varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7U) bytes_.push_back(static_cast<char>((value & 0x7FU) | 0x80U));
    bytes_.push_back(static_cast<char>(value));
  }
  void fixed(uint64_t bits, size_t width) {
    for (size_t i = 0; i < width; ++i) bytes_.push_back(static_cast<char>(bits >> (8 * i) & 0xFFU));
  }

  std::string bytes_;
};

}  // namespace ramet::io
