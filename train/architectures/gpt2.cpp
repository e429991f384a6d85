#include <fmt/format.h>
#include <ramet/models/gpt2.h>
#include <ramet/train/architectures/built_in.h>
#include <ramet/train/architectures/gguf.h>
#include <ramet/train/architectures/token_sizes.h>
#include <ramet/train/types/layer_support.h>

namespace ramet::train {
namespace {

using namespace value;

/// Transformers takes the first of each in place of the second.
constexpr std::pair<const char*, const char*> kAliases[] = {{"hidden_size", "n_embd"},
                                                            {"max_position_embeddings", "n_positions"},
                                                            {"num_attention_heads", "n_head"},
                                                            {"num_hidden_layers", "n_layer"}};

Options gpt2_options() {
  return {{"n_layer", integer({.min = 1, .max = 500}), 12, "The number of blocks."},
          {"n_head", integer(kSize), 12, "The attention heads of a block; they divide `n_embd`."},
          {"n_embd", integer(kSize), 768, "The features of each token."},
          {"n_inner", integer(kSize), kUnset, "The features inside each MLP; by default 4 times `n_embd`."},
          {"n_positions", integer(kSize), kUnset, "The longest sequence; by default the data's context."},
          {"vocab_size", integer(kSize), kUnset, "The number of ids; by default the data's."},
          training_only({"dropout", number(kZeroToOne), 0,
                         "On embeddings, attention weights and both branches of a block."}),
          {"layer_norm_epsilon", number(kAboveZero), 1e-5, "Added to the variance."},
          checkpointing_option("each block")};
}

ModulePtr build_gpt2(const Json& model, ModelBuilder& builder) {
  const TokenSizes sizes = token_sizes(model, "n_positions", builder);
  const models::GPT2Options options{.vocab_size = sizes.vocab_size,
                                    .n_positions = sizes.positions,
                                    .n_embd = model["n_embd"].integer(),
                                    .n_layer = model["n_layer"].integer(),
                                    .n_head = model["n_head"].integer(),
                                    .n_inner = if_stated(model, "n_inner"),
                                    .dropout = model["dropout"].number(),
                                    .layer_norm_epsilon = model["layer_norm_epsilon"].number(),
                                    .activation_checkpointing = model["activation_checkpointing"].boolean()};
  const auto net = std::make_shared<models::GPT2>(options);

  const models::GPT2Transformer& body = *net->transformer;
  builder.follow(model, "transformer.wte", *body.wte, builder.input());
  Tensor x = builder.follow(model, "transformer.wpe", *body.wpe, builder.input());
  for (const auto& [name, block] : body.h->named_children())
    x = builder.follow(model, "transformer.h." + name, *block, x);
  builder.follow(model, "lm_head", *net->lm_head, builder.follow(model, "transformer.ln_f", *body.ln_f, x));
  return net;
}

void read_gpt2(ConfigReader& file, Json& model) {
  file.move_to(model, {"n_layer", "n_head", "n_embd", "n_inner", "layer_norm_epsilon"});
  model.set("n_positions", file.take("n_positions", 1024));
  model.set("vocab_size", file.take("vocab_size", 50257));
  for (const auto& [alias, key] : kAliases) {
    if (const Json value = file.take(alias); !value.is_null()) model.set(key, value);
  }
  file.require("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  file.require("scale_attn_weights", {true});
  file.require("scale_attn_by_inverse_layer_idx", {false});
  file.require("tie_word_embeddings", {true});
  file.require("add_cross_attention", {false});
}

}  // namespace

Architecture gpt2_architecture() {
  const TransformersForm form{
      .model_type = "gpt2",
      .class_name = "GPT2LMHeadModel",
      .read = read_gpt2,
      .write = [](const Json& /*model*/, Json& file) { file.set("activation_function", "gelu_new"); },
      .context_option = "n_positions",
      .dropouts = {{"dropout", {"embd_pdrop", "attn_pdrop", "resid_pdrop"}, 0.1}},
      .body_prefix = "transformer.",
      .saved_constants = {"*h.*.attn.bias", "*h.*.attn.masked_bias"},
      .tied_head = "lm_head.weight"};
  return {.declaration = {"gpt2",
                          "GPT-2 with tied embeddings, with the parameter names and shapes of Transformers.",
                          gpt2_options()},
          .inputs = data::Meaning::Indices,
          .build = build_gpt2,
          .transformers = form};
}

GgufModel gpt2_gguf(const GgufSource& source) {
  constexpr std::pair<const char*, const char*> kParts[] = {
      {"ln_1", "attn_norm"}, {"attn.c_attn", "attn_qkv"}, {"attn.c_proj", "attn_output"},
      {"ln_2", "ffn_norm"},  {"mlp.c_fc", "ffn_up"},      {"mlp.c_proj", "ffn_down"}};
  const models::GPT2Options& options = dynamic_cast<const models::GPT2&>(source.layout).options();
  GgufModel result{"gpt2"};
  result.set_count("block_count", options.n_layer);
  result.set_count("context_length", options.n_positions);
  result.set_count("embedding_length", options.n_embd);
  result.set_count("feed_forward_length", options.n_inner.value_or(4 * options.n_embd));
  result.set_count("attention.head_count", options.n_head);
  result.set_real("attention.layer_norm_epsilon", options.layer_norm_epsilon);

  const auto weight = [&](const std::string& name) { return source.weights.at("transformer." + name); };
  const auto add_layer = [&](const std::string& ours, const std::string& theirs) {
    const Tensor values = weight(ours + ".weight");  // GPT-2's matrices are [in, out].
    result.tensors.push_back({theirs + ".weight", values.dim() == 2 ? values.t() : values});
    result.tensors.push_back({theirs + ".bias", weight(ours + ".bias")});
  };
  result.tensors = {{kGgufEmbedding, weight("wte.weight")}, {kGgufPositions, weight("wpe.weight")}};
  for (int64_t layer = 0; layer < options.n_layer; ++layer) {
    for (const auto& [ours, theirs] : kParts)
      add_layer(fmt::format("h.{}.{}", layer, ours), fmt::format("blk.{}.{}", layer, theirs));
  }
  add_layer("ln_f", "output_norm");
  return result;
}

}  // namespace ramet::train
