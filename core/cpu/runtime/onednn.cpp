#include <ramet/core/check.h>
#include <ramet/core/cpu/runtime/onednn.h>
#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/threads.h>

#include <bit>
#include <map>

#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_THREADPOOL
#include <dnnl_threadpool.hpp>
#endif

namespace ramet::cpu {
namespace {

/// A thread is worth waking for about this many multiply-adds.
constexpr int64_t kMinMultiplicationsPerThread = int64_t{1} << 17;
/// More parts could use more cores, but each part of a weight's gradient is one more copy to add up.
constexpr int64_t kMostFixedParts = 16;
constexpr size_t kMaxPlans = 1024;

const dnnl::engine& engine() {
  static const auto* cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_THREADPOOL

/// The calling thread's stream, which hands oneDNN's work to one of our pools.
class Stream final : dnnl::threadpool_interop::threadpool_iface {
 public:
  /// oneDNN plans for a number of threads, and keeps that number for each calling thread. The pool may
  /// have fewer, which then take turns.
  const dnnl::stream& on(ThreadPool& pool, int threads) {
    pool_ = &pool;
    threads_ = threads;
    dnnl_threadpool_interop_set_max_concurrency(threads);
    if (!stream_) stream_ = dnnl::threadpool_interop::make_stream(engine(), this);
    return stream_;
  }

 private:
  int get_num_threads() const override { return threads_; }
  bool get_in_parallel() const override { return ThreadPool::in_task(); }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    const int tasks = std::min({count, threads_, pool_->size()});
    const auto task = [&](int first) {
      for (int i = first; i < count; i += tasks) body(i, count);
    };
    pool_->run(tasks, TaskRef(task));
  }

  ThreadPool* pool_ = nullptr;
  int threads_ = 1;
  dnnl::stream stream_;
};

#else

#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP
extern "C" void omp_set_num_threads(int threads);
#endif

/// A system build of oneDNN brings its own threads.
class Stream {
 public:
  const dnnl::stream& on(ThreadPool& /*pool*/, [[maybe_unused]] int threads) {
#if DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP
    omp_set_num_threads(threads);
#endif
    return stream_;
  }

 private:
  dnnl::stream stream_{engine()};
};

#endif

dnnl::memory unbound_memory(const dnnl::memory::desc& description) {
  return {description, engine(), DNNL_MEMORY_NONE};
}

/// Points `memory` at a new block, which lives as long as the returned tensor.
Tensor bind_new_block(const dnnl::memory& memory, int64_t bytes, Device device) {
  Tensor block = empty(bytes, {kUInt8, device});
  memory.set_data_handle(block.data_ptr());
  return block;
}

/// A primitive with the memory objects for its arguments. Each thread has its own, and each run its own
/// scratchpad: a primitive that two threads share gives wrong results without any error.
class Plan {
 public:
  Plan(const dnnl::primitive_desc& description, std::span<const PrimitiveArgument> arguments)
      : primitive_(description.get()),
        scratchpad_(unbound_memory(description.scratchpad_desc())),
        scratchpad_bytes_(static_cast<int64_t>(description.scratchpad_desc().get_size())) {
    for (const PrimitiveArgument& argument : arguments) {
      Slot& slot = slots_.emplace_back();
      if (!argument.tensor.defined()) continue;
      const dnnl::memory::desc wanted = description.query_md(dnnl::query::exec_arg_md, argument.number);
      slot.ours = unbound_memory(describe_for_onednn(argument.tensor));
      if (wanted != slot.ours.get_desc()) {
        slot.theirs = unbound_memory(wanted);
        slot.their_bytes = static_cast<int64_t>(wanted.get_size());
        slot.reorder = slots_.size() == 1 ? dnnl::reorder(slot.theirs, slot.ours)
                                          : dnnl::reorder(slot.ours, slot.theirs);
      }
      arguments_.push_back({argument.number, (slot.reorder ? slot.theirs : slot.ours).get()});
    }
    if (scratchpad_bytes_ > 0) arguments_.push_back({DNNL_ARG_SCRATCHPAD, scratchpad_.get()});
  }

  void run(const dnnl::stream& stream, std::span<const PrimitiveArgument> arguments) {
    const Device device = arguments[0].tensor.device();
    std::vector<Tensor> blocks;
    for (size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      if (slot.ours) slot.ours.set_data_handle(arguments[i].tensor.data_ptr());
      if (!slot.reorder) continue;
      blocks.push_back(bind_new_block(slot.theirs, slot.their_bytes, device));
      if (i > 0) slot.reorder.execute(stream, slot.ours, slot.theirs);
    }
    if (scratchpad_bytes_ > 0) blocks.push_back(bind_new_block(scratchpad_, scratchpad_bytes_, device));
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream.get(),
                                                   static_cast<int>(arguments_.size()), arguments_.data()),
                            "the primitive failed");
    if (slots_[0].reorder) slots_[0].reorder.execute(stream, slots_[0].theirs, slots_[0].ours);
  }

 private:
  struct Slot {
    dnnl::memory ours;
    dnnl::memory theirs;  // These three only where the primitive wants another layout.
    int64_t their_bytes = 0;
    dnnl::reorder reorder;
  };

  dnnl::primitive primitive_;
  std::vector<Slot> slots_;
  std::vector<dnnl_exec_arg_t> arguments_;
  dnnl::memory scratchpad_;
  int64_t scratchpad_bytes_;
};

/// The number of threads that oneDNN is told of, by which it cuts its sums.
int planned_threads(int64_t multiplications, const ThreadPool& pool) {
  const int64_t worthwhile = std::max<int64_t>(multiplications / kMinMultiplicationsPerThread, 1);
  if (!is_thread_independent()) return static_cast<int>(std::min<int64_t>(worthwhile, pool.size()));
  // A power of two is shared evenly by the usual numbers of cores.
  return static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::min(worthwhile, kMostFixedParts))));
}

void encode(std::vector<int64_t>& code, const PrimitiveKey& key, std::span<const PrimitiveArgument> arguments,
            int threads) {
  code.assign({static_cast<int64_t>(std::hash<std::string_view>()(key.kind)), threads,
               static_cast<int64_t>(key.reference)});
  code.insert(code.end(), key.settings.begin(), key.settings.end());
  for (const PrimitiveArgument& argument : arguments) {
    const Tensor& tensor = argument.tensor;
    code.push_back(tensor.defined() ? tensor.dim() : -1);
    if (!tensor.defined()) continue;
    code.push_back(static_cast<int64_t>(tensor.dtype()));
    code.insert(code.end(), tensor.sizes().begin(), tensor.sizes().end());
    code.insert(code.end(), tensor.strides().begin(), tensor.strides().end());
  }
}

std::optional<Plan> make_plan(std::span<const PrimitiveArgument> arguments, const PrimitiveFactory& factory,
                              Reference reference) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_deterministic(true);
  const bool can_widen = arguments[1].tensor.dtype() != kFloat32;
  try {
    const dnnl::primitive_desc description = factory(engine(), attributes);
    if ((can_widen || reference == Reference::Refuse) &&
        std::string_view(description.impl_info_str()).starts_with("ref"))
      return std::nullopt;
    return Plan(description, arguments);
  } catch (const dnnl::error& error) {
    if (can_widen && error.status == dnnl_unimplemented) return std::nullopt;
    throw;
  }
}

bool has_instructions(dnnl::cpu_isa isa) {
  static const auto effective = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  const auto needed = static_cast<unsigned>(isa);
  return (effective & needed) == needed;
}

}  // namespace

bool has_native_bfloat16() { return has_instructions(dnnl::cpu_isa::avx512_core_bf16); }

bool has_matrix_unit() { return has_instructions(dnnl::cpu_isa::avx512_core_amx); }

dnnl::memory::desc describe_for_onednn(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  using Type = dnnl::memory::data_type;
  return {tensor.sizes().vec(), tensor.dtype() == kBFloat16 ? Type::bf16 : Type::f32, tensor.strides().vec()};
}

bool run_primitive(const PrimitiveKey& key, std::span<const PrimitiveArgument> arguments,
                   int64_t multiplications, const PrimitiveFactory& factory) {
  thread_local Stream stream;
  thread_local std::map<std::vector<int64_t>, std::optional<Plan>> plans;
  thread_local std::vector<int64_t> code;

  ThreadPool& pool = pool_of(arguments[0].tensor.device());
  const int threads = planned_threads(multiplications, pool);
  encode(code, key, arguments, threads);
  try {
    const dnnl::stream& on_pool = stream.on(pool, threads);
    auto found = plans.find(code);
    if (found == plans.end()) {
      if (plans.size() == kMaxPlans) plans.clear();
      found = plans.emplace(code, make_plan(arguments, factory, key.reference)).first;
    }
    if (found->second) found->second->run(on_pool, arguments);
    return found->second.has_value();
  } catch (const dnnl::error& error) {
    fail("{}: oneDNN failed for a result of sizes {}: {}", key.kind, arguments[0].tensor.sizes(),
         error.what());
  }
}

}  // namespace ramet::cpu
