#pragma once

// Calls the parts of a transformer. A user may have replaced any of them with a subclass, whose `forward` may
// lack the cache, or be only one of a block's two.

#include <ramet/core/autograd/checkpoint.h>
#include <ramet/models/language_model.h>
#include <ramet/nn/residual_stream.h>

namespace ramet::models {

/// `part(args..., cache)`. Without a cache, a subclass need not have that parameter.
template <class Part, class Cache, class... Args>
auto call_with_cache(const nn::Child<Part>& part, Cache* cache, Args&&... args) {
  if (cache == nullptr && !nn::has_forward_of<Part>(*part)) {
    using Result = decltype(part(args...));
    const detail::ForwardTable* table = detail::ForwardTable::find(*part);
    if (table != nullptr && table->call<Result, detail::GuessedParameter<Args&>...>() != nullptr)
      return part(args...);
  }
  return part(args..., cache);
}

template <class Body>
Tensor call_without_cache(const nn::Child<Body>& body, const Tensor& ids) {
  return call_with_cache(body, static_cast<LanguageModel::Cache*>(nullptr), ids);
}

/// Whether the `forward` that takes a stream is the one that a block's class means to be run.
template <class Block, class... Args>
bool takes_stream(const Block& block) {
  if (nn::has_forward_of<Block>(block)) return true;
  const detail::ForwardTable* table = detail::ForwardTable::find(block);
  using Inherited = void (Block::*)(nn::ResidualStream&, const Args&..., nn::KeyValueCache*) const;
  return table != nullptr && !table->has_overload(typeid(Inherited)) &&
         (table->call<void, nn::ResidualStream&, const Args&..., nn::KeyValueCache*>() != nullptr ||
          table->call<void, nn::ResidualStream&, const Args&...>() != nullptr);
}

template <class Block, class... Args>
void run_block(const nn::Child<Block>& block, nn::ResidualStream& stream, nn::KeyValueCache* cache,
               const Args&... args) {
  if (takes_stream<Block, Args...>(*block)) {
    call_with_cache(block, cache, stream, args...);
  } else {
    stream = nn::ResidualStream(call_with_cache(block, cache, stream.value(), args...));
  }
}

/// Keeps only the block's input for backward.
template <class Block, class... Args>
void run_block_checkpointed(const nn::Child<Block>& block, nn::ResidualStream& stream, const Args&... args) {
  const auto run = [block, args...](const Tensor& input) {
    nn::ResidualStream inner(input);
    run_block(block, inner, nullptr, args...);
    return inner.value();
  };
  stream = nn::ResidualStream(checkpoint(run, stream.value()));
}

}  // namespace ramet::models
