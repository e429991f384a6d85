#pragma once

#include <ramet/data/tokenizer.h>
#include <ramet/train/config/json.h>

#include <map>

namespace ramet::train {

/// What was fitted to the training data, or came with it. A checkpoint stores it, so that other data is
/// prepared the same way.
struct Preprocessing {
  /// Beside "classes" and "tokenizer", a data type stores what it needs.
  Json values = Json::Object();
  /// The content of a tokenizer's file, which a checkpoint keeps as one of its own.
  std::string tokenizer_json = {};
  /// The files that came with the initial weights or with the tokenizer, by their paths in a Hugging Face
  /// folder. An export passes them on.
  std::map<std::string, std::string> source_files = {};

  /// The name of each label; empty if they have none.
  std::vector<std::string> classes() const;
  std::optional<data::Tokenizer> tokenizer() const;
  void set_tokenizer(const data::Tokenizer& tokenizer);
};

inline constexpr const char* kTokenizerFile = "tokenizer.json";

}  // namespace ramet::train
