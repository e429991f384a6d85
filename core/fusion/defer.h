#pragma once

// How an op offers its call to a tape (core/fusion/tape.h). It starts with
//
//     if (auto later = fusion::defer("relu", relu, x)) return *std::move(later);
//
// and the tape calls it again, to learn the result's layout on `meta` and to run it.

#include <ramet/core/fusion/call.h>
#include <ramet/core/fusion/hooks.h>

namespace ramet::fusion {

/// The results, which have no elements yet; nothing if the op is to run now.
std::optional<std::vector<Tensor>> offer(Tape& tape, std::unique_ptr<Call> call);
/// Whether the result has become the new value of `self`, the call's first input.
bool offer_write(Tape& tape, std::unique_ptr<Call> call, const Tensor& self);

template <class Function, class... Arguments>
struct CallOf final : CallWith<Arguments...> {
  CallOf(std::string_view op, Function op_function, const Arguments&... given)
      : CallWith<Arguments...>(given...), function(op_function) {
    this->name = op;
  }

  std::vector<Tensor> run() const override { return {std::apply(function, this->arguments)}; }

  Function function;
};

template <class Function, class... Arguments>
std::unique_ptr<Call> make_call(std::string_view name, Function function, const Arguments&... arguments) {
  return std::make_unique<CallOf<Function, Arguments...>>(name, function, arguments...);
}

template <class Function, class... Arguments>
auto defer(std::string_view name, Function function, const Arguments&... arguments) {
  using Result = std::invoke_result_t<Function, const Arguments&...>;
  Tape* tape = recording_tape();
  if (tape == nullptr) return std::optional<Result>();
  std::optional<std::vector<Tensor>> results = offer(*tape, make_call(name, function, arguments...));
  if constexpr (std::is_same_v<Result, Tensor>) {
    return results ? std::optional(std::move(results->front())) : std::nullopt;
  } else {
    return results;
  }
}

/// For an op that writes to `self` in place. `name` and `function` are those of its form that does not.
template <class Function, class First, class... Rest>
bool defer_write(const Tensor& self, std::string_view name, Function function, const First& first,
                 const Rest&... rest) {
  Tape* tape = recording_tape();
  return tape != nullptr && offer_write(*tape, make_call(name, function, first, rest...), self);
}

}  // namespace ramet::fusion
