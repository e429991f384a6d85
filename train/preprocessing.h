#pragma once

#include <ramet/data/tokenizer.h>
#include <ramet/train/config/json.h>

namespace ramet::train {

/// What was fitted to the training data, or came with it. A checkpoint stores it, so that other data is
/// prepared the same way.
struct Preprocessing {
  /// Beside "classes" and "tokenizer", a data type stores what it needs.
  Json values = Json::Object();
  /// The content of a tokenizer's file, which a checkpoint keeps as one of its own.
  std::string tokenizer_json = {};

  /// The name of each label; empty if they have none.
  std::vector<std::string> classes() const;
  std::optional<data::Tokenizer> tokenizer() const;
  void set_tokenizer(const data::Tokenizer& tokenizer);
};

inline constexpr const char* kTokenizerFile = "tokenizer.json";

}  // namespace ramet::train
