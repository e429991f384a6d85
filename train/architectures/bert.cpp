#include <ramet/train/architectures/encoder.h>

namespace ramet::train {
namespace {

/// Where the head has no dropout rate of its own, it has that of the layers.
void read_bert(ConfigReader& file, Json& /*model*/) {
  ConfigReader ahead = file;
  Json settings = file.unread();
  settings.set("classifier_dropout",
               ahead.take("classifier_dropout", ahead.take("hidden_dropout_prob", 0.1)));
  file = ConfigReader(settings, file.is_lenient());
}

}  // namespace

EncoderFamily bert_family(models::BertVariant variant) {
  using namespace value;
  const auto make = [variant](const Json& model, const models::EncoderOptions& shared) {
    models::BertOptions options{shared, variant, model["type_vocab_size"].integer(),
                                model["hidden_dropout_prob"].number()};
    options.layer_norm_eps = model["layer_norm_eps"].number();
    return std::make_shared<models::Bert>(options);
  };
  return {
      .model_type = "bert",
      .class_stem = "Bert",
      .help =
          "BERT, an encoder of texts, with the tensor names and shapes of Transformers. MiniLM and E5 "
          "are of this type.",
      .body_prefix = "bert.",
      .head = {.last_layer = "classifier", .other_layers = {"bert.pooler.dense"}},
      .options = {{"type_vocab_size", integer(kSize), 2, "The types that tell the texts of a pair apart."},
                  {"layer_norm_eps", number(kAboveZero), 1e-12, "Added to the variance."},
                  training_only({"hidden_dropout_prob", number(kZeroToOne), 0.1,
                                 "On the embeddings and on what a layer adds."})},
      .read = read_bert,
      .make = make};
}

Architecture bert_architecture() { return encoder_architecture(bert_family(models::BertVariant::Bert)); }

}  // namespace ramet::train
