#pragma once

// What the records of BERT and its relatives share.

#include <ramet/models/bert.h>
#include <ramet/train/architectures/built_in.h>
#include <ramet/train/architectures/classifier.h>

namespace ramet::train {

/// What a family's config.json calls the settings that all have.
struct EncoderKeys {
  const char* hidden_size = "hidden_size";
  const char* intermediate_size = "intermediate_size";
  const char* num_hidden_layers = "num_hidden_layers";
  const char* num_attention_heads = "num_attention_heads";
  const char* activation = "hidden_act";
  const char* attention_dropout = "attention_probs_dropout_prob";
  const char* classifier_dropout = "classifier_dropout";
};

struct EncoderFamily {
  /// In Transformers and, with underscores for hyphens, in a config.
  std::string model_type;
  /// What the names of its classes start with, such as "Bert".
  std::string class_stem;
  std::string help;
  std::string body_prefix;
  HeadForm head;
  EncoderKeys keys = {};
  /// Its own, which config.json states under the same names. A dropout rate ends in "dropout" or
  /// "dropout_prob".
  Options options = {};
  /// Those that differ from BERT's.
  Json::Object defaults = {};
  /// What Transformers takes for a key that config.json lacks, where an option follows from the data or is
  /// unset.
  int64_t file_vocab_size = 30522;
  int64_t file_pad_token_id = 0;
  /// Runs first, and takes what is not stated under an option's name.
  std::function<void(ConfigReader& file, Json& model)> read = {};
  std::function<void(const Json& model, Json& file)> write = {};
  /// `shared` has all but the family's own options.
  std::function<std::shared_ptr<models::TextEncoder>(const Json& model, const models::EncoderOptions& shared)>
      make = {};
};

Architecture encoder_architecture(const EncoderFamily& family);

/// For relatives that have the same keys in config.json.
EncoderFamily bert_family(models::BertVariant variant);

}  // namespace ramet::train
