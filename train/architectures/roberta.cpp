#include <ramet/train/architectures/encoder.h>

namespace ramet::train {
namespace {

EncoderFamily roberta_family() {
  EncoderFamily family = bert_family(models::BertVariant::Roberta);
  family.model_type = "roberta";
  family.class_stem = "Roberta";
  family.help = "RoBERTa: BERT with another head, and positions that start after `pad_token_id`.";
  family.body_prefix = "roberta.";
  family.head = {.last_layer = "classifier.out_proj",
                 .other_layers = {"classifier.dense"},
                 .spare_tensors = {"*pooler.*"},
                 .body_lr = 2e-5};
  family.defaults = {{"pad_token_id", 1}};
  family.file_vocab_size = 50265;
  family.file_pad_token_id = 1;
  return family;
}

}  // namespace

Architecture roberta_architecture() { return encoder_architecture(roberta_family()); }

Architecture xlm_roberta_architecture() {
  EncoderFamily family = roberta_family();
  family.model_type = "xlm-roberta";
  family.class_stem = "XLMRoberta";
  family.help = "XLM-RoBERTa, which is RoBERTa under another name.";
  family.file_vocab_size = 30522;
  return encoder_architecture(family);
}

}  // namespace ramet::train
