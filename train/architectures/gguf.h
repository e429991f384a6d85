#pragma once

// How llama.cpp states an architecture. It has code of its own for each, so only a built-in one has such a
// form, and a variant that was made of it has none.

#include <ramet/io/gguf/writer.h>
#include <ramet/train/config/json.h>

/// The file NAME.cpp of each defines `NAME_gguf`.
#define RAMET_GGUF_ARCHITECTURES(X) \
  X(gpt2)                           \
  X(llama)                          \
  X(mistral)                        \
  X(qwen2)                          \
  X(qwen3)                          \
  X(smollm3)                        \
  X(gemma3_text)

namespace ramet::nn {
class Module;
}

namespace ramet::train {

struct GgufSource {
  /// Resolved.
  const Json& model;
  /// What `model` builds, on `meta`.
  const nn::Module& layout;
  /// Under every name of `layout`.
  std::map<std::string, Tensor> weights = {};
};

struct GgufModel {
  /// llama.cpp's name for it.
  std::string architecture;
  /// The keys lack that name as their first part.
  io::GgufMetadata settings = {};
  /// Their types are chosen later.
  std::vector<io::GgufTensor> tensors = {};
  std::vector<std::string> warnings = {};

  void set_count(const std::string& key, int64_t count) { settings[key] = static_cast<uint32_t>(count); }
  void set_real(const std::string& key, double number) { settings[key] = static_cast<float>(number); }
};

inline constexpr const char* kGgufEmbedding = "token_embd.weight";
inline constexpr const char* kGgufPositions = "position_embd.weight";
/// Without it, the embedding is the head.
inline constexpr const char* kGgufHead = "output.weight";

/// It refuses, by the option's name, whatever llama.cpp would compute differently.
using GgufForm = GgufModel(const GgufSource& source);

#define RAMET_DECLARE(name) GgufForm name##_gguf;
RAMET_GGUF_ARCHITECTURES(RAMET_DECLARE)
#undef RAMET_DECLARE

}  // namespace ramet::train
