#pragma once

// The labels under which a template gets a conversation, by which each byte that it writes can be traced.

#include <ramet/data/jinja/text.h>

namespace ramet::data {

inline constexpr size_t kMostMessages = 20'000;

/// The keys under which a message may have its thoughts. They are labelled as its content.
inline constexpr std::string_view kThoughtKeys[] = {"reasoning_content", "reasoning", "thinking"};

/// Messages are numbered from 1. The number 0 stands for the template, and for what is of no message.
struct Source {
  enum class Part : uint8_t { Other, Content, Calls };
  static constexpr size_t kParts = 3;

  size_t message = 0;
  Part part = Part::Other;

  static Source of(jinja::Origin origin) {
    return {origin.source / kParts, static_cast<Part>(origin.source % kParts)};
  }
  constexpr uint16_t label() const {
    return static_cast<uint16_t>(message * kParts + static_cast<size_t>(part));
  }
};

inline constexpr Source kOfTools{0, Source::Part::Calls};
inline constexpr Source kOfVariables{0, Source::Part::Content};

/// The message for which a byte was written.
inline size_t owner_of(jinja::Origin origin) {
  return origin.turn != 0 ? origin.turn : Source::of(origin).message;
}

}  // namespace ramet::data
