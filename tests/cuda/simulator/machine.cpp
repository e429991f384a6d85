#include "cuda/simulator/machine.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <thread>
#include <utility>

#include "cuda/simulator/control.h"
#include "cuda/simulator/simulator.h"

namespace ramet::simulator {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

/// Reads a variable such as "cudaMalloc:3" into that function's record.
void note_call(Machine& machine, const char* variable, int64_t CallRecord::* field) {
  const std::string call = setting(variable, "");
  if (const size_t colon = call.find(':'); !call.empty())
    machine.calls[call.substr(0, colon)].*field =
        colon == std::string::npos ? 1 : std::stol(call.substr(colon + 1));
}

bool needs_context(std::string_view function) {
  return !function.starts_with("cudaGetDevice") && function != "cudaDeviceGetAttribute" &&
         !function.ends_with("GetVersion");
}

Machine* make_machine() {
  auto* made = new Machine;
  made->gpus.assign(std::stoul(setting("RAMET_SIMULATOR_DEVICES", "2")),
                    {.total_bytes = std::stoul(setting("RAMET_SIMULATOR_MEMORY_MB", "2048")) << 20});
  made->reversed = setting("RAMET_SIMULATOR_ORDER", "forward") == "reverse";
  note_call(*made, "RAMET_SIMULATOR_FAIL", &CallRecord::failing);
  note_call(*made, "RAMET_SIMULATOR_HANG", &CallRecord::hanging);
  return made;
}

CallRecord& record_of(std::string_view function) {
  auto& records = machine().calls;
  const auto found = records.find(function);
  return found != records.end() ? found->second : records[std::string(function)];
}

/// Writes the counts of calls as a JSON object, for tests that run a whole program.
__attribute__((destructor)) void report_calls() {
  const std::string path = setting("RAMET_SIMULATOR_CALLS", "");
  std::FILE* file = path.empty() ? nullptr : std::fopen(path.c_str(), "w");
  if (file == nullptr) return;
  fmt::print(file, "{{\"host_waits\": {}, \"contexts\": {}", host_waits(),
             std::ranges::count(machine().gpus, true, &Gpu::has_context));
  for (const auto& [name, record] : machine().calls) fmt::print(file, ", \"{}\": {}", name, record.count);
  fmt::print(file, "}}\n");
  std::fclose(file);
}

}  // namespace

std::string setting(const char* variable, const char* otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

Machine& machine() {
  static Machine* const instance = make_machine();  // Static tensors may outlive any other static object.
  return *instance;
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

bool is_device(int device) { return device >= 0 && device < std::ssize(machine().gpus); }

void make_context() { machine().gpus[current_device()].has_context = true; }

bool should_fail(const char* name) {
  const std::scoped_lock lock(machine().mutex);
  CallRecord& record = record_of(name);
  ++record.count;
  // It keeps the lock, as a real driver may, so every other call hangs too.
  while (record.count == record.hanging) std::this_thread::sleep_for(std::chrono::hours(1));
  return record.count == record.failing;
}

cudaError_t runtime_call(const char* name, const std::function<cudaError_t()>& body) {
  const std::scoped_lock lock(machine().mutex);
  cudaError_t status = cudaErrorUnknown;
  if (!should_fail(name)) status = machine().gpus.empty() ? cudaErrorNoDevice : body();
  if (status == cudaSuccess && needs_context(name)) make_context();
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
  return status;
}

int64_t calls(std::string_view function) {
  const std::scoped_lock lock(machine().mutex);
  return record_of(function).count;
}

int64_t host_waits() {
  return calls("cudaStreamSynchronize") + calls("cudaDeviceSynchronize") + calls("cudaFree");
}

void fail_call(std::string_view function, int64_t successes) {
  const std::scoped_lock lock(machine().mutex);
  CallRecord& record = record_of(function);
  record.failing = record.count + successes + 1;
}

void clear_faults() {
  const std::scoped_lock lock(machine().mutex);
  for (Gpu& gpu : machine().gpus) gpu.faulted = false;
}

}  // namespace ramet::simulator

cudaError_t cudaGetLastError() { return std::exchange(ramet::simulator::last_error, cudaSuccess); }
