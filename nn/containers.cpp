#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/nn/containers.h>
#include <ramet/nn/detail/batch_norm_run.h>
#include <ramet/nn/detail/linear_run.h>

namespace ramet::detail {

void throw_bad_module_index(size_t index, size_t size) {
  fail("index {} is out of range for a list of {} modules", index, size);
}

void throw_unknown_module_name(std::string_view name, const std::vector<std::string>& names) {
  fail("ModuleDict: there is no module \"{}\" among {}", name, names);
}

void check_new_module_name(std::string_view name, bool is_taken) {
  RAMET_CHECK(!name.empty() && name.find('.') == std::string_view::npos,
              "ModuleDict: a name must not be empty or have a dot, got \"{}\"", name);
  RAMET_CHECK(!is_taken, "ModuleDict: the name \"{}\" is taken", name);
}

}  // namespace ramet::detail

namespace ramet::nn {

Tensor Sequential::forward(const Tensor& input) const {
  Tensor output = input;
  for (std::span<const Child<Module>> rest(begin(), end()); !rest.empty();) {
    size_t fused = run_batch_norm_layers(rest, output);
    if (fused == 0) fused = run_linear_layers(rest, output);
    if (fused == 0 && rest.front()) output = rest.front()(output);
    rest = rest.subspan(std::max<size_t>(fused, 1));
  }
  return output;
}

Residual::Residual(Child<Module> main_path, Child<Module> shortcut_path)
    : layers(std::move(main_path)), shortcut(std::move(shortcut_path)) {
  RAMET_CHECK(layers, "Residual: the layers must not be absent");
}

Tensor Residual::forward(const Tensor& input) const {
  const Tensor change = layers(input);
  const Tensor base = shortcut ? shortcut(input) : input;
  // Broadcasting would hide the mistake.
  RAMET_CHECK(change.sizes() == base.sizes(), "Residual: the layers give {}, but {} {}", change.sizes(),
              shortcut ? "the shortcut gives" : "there is no shortcut and the input is", base.sizes());
  return change + base;
}

void Residual::fields(Visitor& v) {
  v("layers", layers);
  v("shortcut", shortcut);
}

}  // namespace ramet::nn
