#include <ramet/core/check.h>
#include <ramet/core/ops/einsum_equation.h>

#include <algorithm>
#include <utility>

namespace ramet {
namespace {

constexpr std::string_view kEinsumLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

int64_t occurrences(const std::vector<std::string>& inputs, char letter) {
  int64_t count = 0;
  for (const std::string& input : inputs) count += std::ranges::count(input, letter);
  return count;
}

std::string implicit_output(const std::vector<std::string>& inputs) {
  std::string output(1, EinsumEquation::kEllipsis);
  for (const char letter : kEinsumLetters) {
    if (occurrences(inputs, letter) == 1) output += letter;
  }
  return output;
}

}  // namespace

EinsumEquation parse_einsum(std::string_view equation) {
  EinsumEquation parsed{.inputs = {""}, .output = {}};
  bool in_output = false;
  for (size_t i = 0; i < equation.size(); ++i) {
    const auto require = [&](bool condition, std::string_view problem) {
      if (!condition)
        fail<InputError>("einsum: {:?} at position {} of {:?} {}", equation[i], i, equation, problem);
    };
    std::string& part = in_output ? parsed.output : parsed.inputs.back();
    const char symbol = equation[i];
    if (symbol == ',') {
      require(!in_output, "is in the output, of which there is only one");
      parsed.inputs.emplace_back();
    } else if (symbol == '-') {
      require(equation.substr(i).starts_with("->"), "is not the start of ->");
      require(!std::exchange(in_output, true), "starts a second ->");
      ++i;
    } else if (symbol == EinsumEquation::kEllipsis) {
      require(equation.substr(i).starts_with("..."), "is not the start of ...");
      require(part.find(symbol) == std::string::npos, "starts a second ellipsis for one tensor");
      part += symbol;
      i += 2;
    } else if (symbol != ' ') {
      require(kEinsumLetters.find(symbol) != std::string_view::npos, "is not a letter from a to z or A to Z");
      require(!in_output || part.find(symbol) == std::string::npos, "is in the output twice");
      require(!in_output || occurrences(parsed.inputs, symbol) > 0, "is in the output, but in no operand");
      part += symbol;
      require(part.size() - std::ranges::count(part, EinsumEquation::kEllipsis) <= Dims::kCapacity,
              "names more dimensions than a tensor can have");
    }
  }
  if (!in_output) parsed.output = implicit_output(parsed.inputs);
  return parsed;
}

}  // namespace ramet
