#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/io/arrays/tensor_pieces.h>
#include <ramet/nn/moving_average.h>
#include <ramet/optim/shards.h>
#include <ramet/train/loop/moving_average.h>
#include <ramet/train/run/loading.h>
#include <map>

#include <algorithm>

namespace ramet::train {
namespace {

class WholeAverage final : public MovingAverage {
 public:
  WholeAverage(const nn::Module& model, NamedTensors saved) : model_(model), average_(model.clone()) {
    if (saved.empty()) return;
    // A compressed matrix is its own average, and the clone goes on sharing it with the model.
    for (const auto& [name, tensor] : model.state_dict()) {
      const auto entry = std::ranges::find(saved, name, &NamedTensor::name);
      if (is_compressed(tensor) && entry != saved.end()) entry->tensor = tensor;
    }
    load_in_pieces(*average_, std::move(saved));
  }

  void update(double decay) override { nn::update_moving_average(*average_, model_, decay); }
  void lend(const std::function<void(nn::Module&)>& use) override { use(*average_); }
  SplitState state() const override { return {average_->state_dict()}; }

 private:
  const nn::Module& model_;
  std::shared_ptr<nn::Module> average_;
};

/// Shards pass over frozen parameters, but a task may write to those.
NamedTensors as_trainable(NamedTensors parameters) {
  for (auto& [name, tensor] : parameters)
    tensor = tensor.detach().set_requires_grad(tensor.is_floating_point() && !is_compressed(tensor));
  return parameters;
}

/// It borrows the model to be scored, so that no replica needs room for a second one.
class ShardedAverage final : public MovingAverage {
 public:
  ShardedAverage(nn::Module& model, const NamedTensors& saved, Communicator& replicas, int simulated_replicas)
      : model_(model),
        shards_(as_trainable(model.named_parameters()), std::vector(model.parameters().size(), true),
                replicas, simulated_replicas) {
    for (const std::vector<Tensor>& tensors : {model.parameters(), model.buffers()}) {
      for (const Tensor& whole : tensors) {
        const Tensor own = share_of(entries_.size(), whole);
        entries_.push_back({whole, own, own.defined() ? own.clone() : own});
      }
    }
    if (!saved.empty()) load(saved);
  }

  void update(double decay) override {
    for (const auto& [whole, own, average] : entries_) {
      if (average.defined())
        average.is_floating_point() && decay > 0 ? average.lerp_(own, 1 - decay) : average.copy_(own);
    }
  }

  void lend(const std::function<void(nn::Module&)>& use) override {
    swap_with_model();
    use(model_);
    swap_with_model();
  }

  SplitState state() const override {
    // Tied names get the same handle.
    std::vector<Tensor> handles;
    handles.reserve(entries_.size());
    for (const auto& [whole, own, average] : entries_) {
      handles.push_back(is_sharded(handles.size()) ? empty(whole.sizes(), {whole.dtype(), kMeta})
                        : is_compressed(whole)     ? whole.detach()
                                                   : average);
    }
    NamedTensors tensors = model_.state_dict();
    const std::vector<size_t> entries = entries_of(tensors);
    for (size_t i = 0; i < tensors.size(); ++i) tensors[i].tensor = handles[entries[i]];
    return {tensors, [this, entries](size_t index) {
              const Entry& entry = entries_[entries[index]];
              return shards_.gather(entries[index], entry.average, entry.whole);
            }};
  }

 private:
  struct Entry {
    Tensor whole;
    /// This replica's share of it, and the average of that. Both are undefined if it has none.
    Tensor own;
    Tensor average;
  };

  bool is_sharded(size_t entry) const {
    return entry < shards_.layouts().size() && !shards_.layouts()[entry].slices.empty();
  }

  Tensor share_of(size_t entry, const Tensor& whole) const {
    if (is_compressed(whole)) return {};  // It is its own average.
    if (!is_sharded(entry)) return whole.detach();
    return shards_.own_slice(entry) != nullptr ? shards_.own_view(entry, whole) : Tensor();
  }

  std::vector<size_t> entries_of(const NamedTensors& state_dict) const {
    const auto place_of = [](const Tensor& tensor) {
      return std::tuple(tensor.impl().storage.get(), tensor.storage_offset(), tensor.sizes().str(),
                        tensor.strides().str());
    };
    std::map<decltype(place_of(Tensor())), size_t> by_place;
    for (size_t i = 0; i < entries_.size(); ++i) by_place.emplace(place_of(entries_[i].whole), i);
    std::vector<size_t> entries;
    for (const auto& [name, tensor] : state_dict) {
      const auto found = by_place.find(place_of(tensor));
      RAMET_CHECK(found != by_place.end(),
                  "{} has been replaced by another tensor; write to it in place, so that a sharded average "
                  "can follow it",
                  name);
      entries.push_back(found->second);
    }
    return entries;
  }

  void load(const NamedTensors& saved) {
    const NamedTensors state = model_.state_dict();
    for (size_t i = 0; const size_t entry : entries_of(state)) {
      const auto& [name, tensor] = state[i++];
      const auto found = std::ranges::find(saved, name, &NamedTensor::name);
      if (found == saved.end() || found->tensor.sizes() != tensor.sizes())
        fail<InputError>("the saved moving average has no {} of the sizes {}", name, tensor.sizes());
      if (entries_[entry].average.defined())
        io::copy_in_pieces(entries_[entry].average, share_of(entry, found->tensor));
    }
  }

  void swap_with_model() {
    entries_of(model_.state_dict());
    for (const auto& [whole, own, average] : entries_) {
      if (!average.defined()) continue;
      const Tensor kept = own.clone();
      own.copy_(average);
      average.copy_(kept);
    }
    shards_.share_weights();
  }

  nn::Module& model_;
  detail::Shards shards_;
  std::vector<Entry> entries_;  // The parameters, as the shards have them, and then the buffers.
};

}  // namespace

std::unique_ptr<MovingAverage> MovingAverage::whole(nn::Module& model, const NamedTensors& saved) {
  return std::make_unique<WholeAverage>(model, saved);
}

std::unique_ptr<MovingAverage> MovingAverage::sharded(nn::Module& model, const NamedTensors& saved,
                                                      Communicator& replicas, int simulated_replicas) {
  return std::make_unique<ShardedAverage>(model, saved, replicas, simulated_replicas);
}

}  // namespace ramet::train
