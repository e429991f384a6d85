#include <ramet/train/architectures/encoder.h>

namespace ramet::train {
namespace {

constexpr EncoderKeys kKeys{.hidden_size = "dim",
                            .intermediate_size = "hidden_dim",
                            .num_hidden_layers = "n_layers",
                            .num_attention_heads = "n_heads",
                            .activation = "activation",
                            .attention_dropout = "attention_dropout",
                            .classifier_dropout = "seq_classif_dropout"};

/// Transformers also takes three of BERT's keys, in preference to DistilBERT's own.
void read_distilbert(ConfigReader& file, Json& model) {
  constexpr EncoderKeys kOfBert;
  for (const auto key :
       {&EncoderKeys::hidden_size, &EncoderKeys::num_hidden_layers, &EncoderKeys::num_attention_heads}) {
    const Json value = file.take(kOfBert.*key, file.take(kKeys.*key));
    if (!value.is_null()) model.set(kKeys.*key, value);
  }
}

std::shared_ptr<models::TextEncoder> make_distilbert(const Json& model,
                                                     const models::EncoderOptions& shared) {
  models::BertOptions options{shared, models::BertVariant::DistilBert};
  options.hidden_dropout = model["dropout"].number();
  return std::make_shared<models::Bert>(options);
}

}  // namespace

Architecture distilbert_architecture() {
  return encoder_architecture(
      {.model_type = "distilbert",
       .class_stem = "DistilBert",
       .help = "DistilBERT: BERT with other names, no token types and another head.",
       .body_prefix = "distilbert.",
       .head = {.last_layer = "classifier", .other_layers = {"pre_classifier"}},
       .keys = kKeys,
       .options = {{"dropout", value::number(kZeroToOne), 0.1, "On the embeddings and after each MLP."}},
       .defaults = {{"n_layers", 6}, {"seq_classif_dropout", 0.2}},
       .read = read_distilbert,
       .make = make_distilbert});
}

}  // namespace ramet::train
