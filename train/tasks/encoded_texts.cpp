#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/varying_sizes.h>
#include <ramet/models/text_encoder.h>
#include <ramet/train/tasks/encoded_texts.h>

namespace ramet::train {
namespace {

using models::TextBatch;

const models::TextEncoder& as_encoder(const nn::Module& model) {
  if (!is_text_encoder(model))
    fail<InputError>("this data is texts, which need an encoder such as BERT, and the model is a {}",
                     model.name());
  return dynamic_cast<const models::TextEncoder&>(model);
}

TextBatch texts_of(const data::Batch& batch, int64_t max_length, Device device) {
  const auto rows = [&](const char* field) {
    if (!batch.contains(field)) return Tensor();
    return batch.at(field).dim() > 2 ? batch.at(field).flatten(0, -2) : batch.at(field);
  };
  if (batch.size() == 0) {
    // The model still runs, so that every parameter gets a gradient.
    const Tensor none = zeros({0, 1}, {kInt64, device});
    return TextBatch::padded(none, none, {});
  }
  const Tensor ids = rows(kInputIds);
  if (ids.is_meta()) return TextBatch::padded(ids, rows(kAttentionMask), rows(kTokenTypeIds));
  TextBatch texts = TextBatch::packed(ids, rows(kAttentionMask), rows(kTokenTypeIds), max_length, device);
  VaryingSizesGuard::start_round(device, texts.ids().numel());
  return texts;
}

}  // namespace

bool is_text_encoder(const nn::Module& model) {
  return dynamic_cast<const models::TextEncoder*>(&model) != nullptr;
}

std::vector<data::Field> fields_of_one_text(const nn::Module& encoder,
                                            const std::vector<data::Field>& fields) {
  const auto field = [&](const char* name) {
    return data::Field{
        .name = name, .dtype = kInt64, .shape = {fields.front().shape.back()}, .open_dims = {{0, "length"}}};
  };
  std::vector<data::Field> taken{field(kInputIds), field(kAttentionMask)};
  if (as_encoder(encoder).takes_types(fields.back().name == kTokenTypeIds))
    taken.push_back(field(kTokenTypeIds));
  return taken;
}

Tensor encode_texts(nn::Module& model, const data::Batch& batch, Device device) {
  const models::TextEncoder& encoder = as_encoder(model);
  Dims sizes = batch.at(kInputIds).sizes();
  Tensor outputs = encoder.encode(texts_of(batch, encoder.max_length(), device));
  if (sizes.size() == 2) return outputs;
  sizes.back() = outputs.size(1);
  return outputs.reshape(sizes);
}

}  // namespace ramet::train
