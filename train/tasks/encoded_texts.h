#pragma once

// Runs an encoder on a batch of texts without its padding.

#include <ramet/train/task.h>
#include <ramet/train/types/text_fields.h>

namespace ramet::train {

/// The name of the output of a model with no head, as sentence-transformers has it.
inline constexpr const char* kEmbeddingOutput = "sentence_embedding";

bool is_text_encoder(const nn::Module& model);

/// What an encoder takes in other tools, as fields [length] with that dimension open. `fields` are a run's.
std::vector<data::Field> fields_of_one_text(const nn::Module& encoder,
                                            const std::vector<data::Field>& fields);

/// The logits, or the embeddings of a model with no head, for a `model` on `device`. Fields [N, length] give
/// [N, outputs], and [N, texts, length] give [N, texts, outputs]. It reads the batch on the CPU, where the
/// trainer leaves it for such a model. Dropout depends on neither the devices nor
/// the padding. On `meta` it does work on the padding too, which lets ONNX trace it.
Tensor encode_texts(nn::Module& model, const data::Batch& batch, Device device);

}  // namespace ramet::train
