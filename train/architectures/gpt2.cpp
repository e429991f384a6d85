#include <ramet/models/gpt2.h>
#include <ramet/train/architectures/built_in.h>

#include <algorithm>

namespace ramet::train {

ModulePtr build_gpt2(const Json& model, ModelBuilder& builder) {
  builder.require_input(model, {"N", "T"});
  const int64_t context = builder.input().size(1);
  const int64_t known_ids = std::max(builder.data().vocab_size, builder.data().classes);
  const models::GPT2Options options{
      .vocab_size = builder.size_or(model, "vocab_size", known_ids),
      .n_positions = builder.size_or(model, "n_positions", context),
      .n_embd = model["n_embd"].integer(),
      .n_layer = model["n_layer"].integer(),
      .n_head = model["n_head"].integer(),
      .n_inner = model.has("n_inner") ? std::optional(model["n_inner"].integer()) : std::nullopt,
      .dropout = model["dropout"].number(),
      .layer_norm_epsilon = model["layer_norm_epsilon"].number(),
      .activation_checkpointing = model["activation_checkpointing"].boolean()};
  if (options.n_positions < context)
    model["n_positions"].reject_as_not("at least the data's context of " + std::to_string(context));
  builder.facts().vocab_size = options.vocab_size;
  const auto net = std::make_shared<models::GPT2>(options);

  const models::GPT2Transformer& body = *net->transformer;
  builder.follow(model, "transformer.wte", *body.wte, builder.input());
  Tensor x = builder.follow(model, "transformer.wpe", *body.wpe, builder.input());
  for (const auto& [name, block] : body.h->named_children())
    x = builder.follow(model, "transformer.h." + name, *block, x);
  builder.follow(model, "lm_head", *net->lm_head, builder.follow(model, "transformer.ln_f", *body.ln_f, x));
  return net;
}

}  // namespace ramet::train
