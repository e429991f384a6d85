#pragma once

// The chat template that a run, or a model's folder, has among its preprocessing.

#include <ramet/data/chat/chat_template.h>
#include <ramet/train/preprocessing.h>

namespace ramet::train::hugging_face {

/// The key of `Preprocessing::values` with the day that a run's template prints, such as "2025-06-30".
/// Without it, that is today.
inline constexpr const char* kChatDateKey = "chat_date";

/// Nothing if there is none. `tokenizer` is that of `preprocessing`.
std::optional<data::ChatTemplate> chat_template(const Preprocessing& preprocessing,
                                                const data::Tokenizer& tokenizer);

/// Puts `source` in the place of the templates that came with the tokenizer, in exports too.
void keep_chat_template(const std::string& source, Preprocessing& preprocessing);

/// Notes that the run's answers end with the template's `end_of_turn`, so that generating and exports stop
/// there too.
void note_end_of_turn(const data::ChatTemplate& chat_template, Preprocessing& preprocessing);

/// From "YYYY-MM-DD".
std::chrono::sys_days parse_date(const Json& text);
/// In that form, and in the local time zone.
std::string today();

}  // namespace ramet::train::hugging_face
