#include <ramet/core/autograd/anomaly.h>
#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/glob.h>
#include <ramet/core/profile/hooks.h>
#include <ramet/nn/child.h>
#include <ramet/nn/detail/field_audit.h>
#include <ramet/nn/detail/overlapping_views.h>

#include <unordered_set>

namespace ramet::nn {
namespace {

using Role = Visitor::Role;

NamedTensors named_with_role(const Module& root, Role wanted) {
  NamedTensors result;
  audit_fields(root, Audit::NewModules, &result);
  for (auto& [name, tensor, role] : tensors_of(root)) {
    if (role == wanted) result.push_back({std::move(name), std::move(tensor)});
  }
  return result;
}

std::vector<Tensor> with_role(const Module& root, Role wanted) {
  std::vector<Tensor> result;
  audit_fields(root, Audit::NewModules, &result);
  for (MemberTensor& member : tensors_of(root)) {
    if (member.role == wanted) result.push_back(std::move(member.tensor));
  }
  return result;
}

/// The tensor itself if it is there already.
Tensor moved(const Tensor& tensor, const TensorOptions& options) {
  const Device device = options.has_device() ? options.device() : tensor.device();
  const DType dtype = options.has_dtype() && tensor.is_floating_point() ? options.dtype() : tensor.dtype();
  return device == tensor.device() && dtype == tensor.dtype() ? tensor
                                                              : copy_as_held(tensor, {dtype, device});
}

void move_in_place(const Tensor& tensor, const Tensor& data) {
  if (data.device() == tensor.device() && data.dtype() == tensor.dtype()) return;
  // Both copies come first: if one runs out of memory, the tensor still agrees with its gradient.
  const Tensor gradient =
      tensor.grad().defined() ? tensor.grad().detach().to(data.device(), data.dtype()) : Tensor();
  tensor.set_data(data);
  if (gradient.defined()) tensor.set_grad(gradient);
}

void set_trainable(const Module& root, std::string_view pattern, bool trainable) {
  bool matched = false;
  std::string example;
  for (const auto& [name, tensor, role] : tensors_of(root, Listing::EveryName)) {
    if (role != Role::Parameter) continue;
    if (example.empty()) example = fmt::format("; the names look like \"{}\"", name);
    if (!glob_match(pattern, name)) continue;
    matched = true;
    if (!trainable) tensor.set_grad({});
    tensor.set_requires_grad(trainable);
  }
  if (!matched && pattern != "*") {
    fail<InputError>("\"{}\" matches no parameter of {}{}", pattern, root.name(), example);
  }
}

}  // namespace

Tensor Module::operator()(const Tensor& input) {
  check_not_sliced("call");
  const detail::ModuleCall call(this);
  return forward_one(input);
}

Tensor Module::forward_one(const Tensor& /*input*/) {
  fail("cannot call {} through nn::Module: it has no forward that maps one tensor to one tensor",
       class_name(typeid(*this)));
}

void Module::check_not_sliced(std::string_view action) const {
  const std::type_info& known = cloneable_type();
  if (typeid(*this) == known) return;
  const std::string actual = class_name(typeid(*this));
  RAMET_CHECK(known != typeid(Module), "cannot {} {}: derive it from nn::Cloneable<{}>", action, actual,
              actual);
  fail("cannot {0} {1}: it would be sliced to {2}; derive it from nn::Cloneable<{1}, {2}>", action, actual,
       class_name(known));
}

void Module::to(const TensorOptions& options) {
  RAMET_CHECK(is_floating_point(options.dtype()),
              "Module::to: the dtype must be a floating-point one, not {}", options.dtype());
  const std::vector<MemberTensor> members = tensors_of(*this);
  const auto views = convert_overlapping(members, [&](const Tensor& flat) { return moved(flat, options); });
  for (const MemberTensor& member : members) {
    const auto view = views.find(member.tensor.id());
    move_in_place(member.tensor, view != views.end() ? view->second : moved(member.tensor, options));
  }
}

std::vector<Tensor> Module::parameters() const { return with_role(*this, Role::Parameter); }
NamedTensors Module::named_parameters() const { return named_with_role(*this, Role::Parameter); }
std::vector<Tensor> Module::buffers() const { return with_role(*this, Role::Buffer); }
NamedTensors Module::named_buffers() const { return named_with_role(*this, Role::Buffer); }
std::vector<NamedModule> Module::named_modules() { return modules_of(*this); }

std::vector<NamedModule> Module::named_children() {
  std::vector<NamedModule> children;
  std::unordered_set<const Module*> listed;
  for (NamedModule& child : members_of(*this).children) {
    if (listed.insert(child.module).second) children.push_back(std::move(child));
  }
  return children;
}

void Module::train(bool on) {
  for (const NamedModule& entry : named_modules()) entry.module->training_ = on;
}

void Module::zero_grad() {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

void Module::freeze(std::string_view pattern) { set_trainable(*this, pattern, false); }
void Module::unfreeze(std::string_view pattern) { set_trainable(*this, pattern, true); }

EvalGuard::EvalGuard(Module& root) {
  for (const NamedModule& entry : root.named_modules()) {
    modes_.emplace_back(entry.module, entry.module->training_);
  }
  root.eval();
}

EvalGuard::~EvalGuard() {
  for (const auto& [module, training] : modes_) module->training_ = training;
}

RandomSites random_sites(const Module& root) {
  RandomSites sites;
  for (const auto& [path, module] : modules_of(root)) sites.emplace(module, derive_key(0, path));
  return sites;
}

void AnyChild::throw_absent(const std::type_info& type) {
  fail("a Child<{}> is absent; test it with `if (child)` before using it", class_name(type));
}

}  // namespace ramet::nn

namespace ramet::detail {

namespace {

std::string describe_running_module(const void* outermost, const void* running) {
  const auto& root = *static_cast<const nn::Module*>(outermost);
  const auto& module = *static_cast<const nn::Module*>(running);
  for (const auto& [path, member] : nn::modules_of(root)) {
    if (member == &module && member != &root)
      return fmt::format("the {} '{}' of the {}", module.name(), path, root.name());
  }
  return "the " + module.name();
}

}  // namespace

ModuleCall::ModuleCall(const nn::Module* module)
    : random_site_(module), is_profiled_(profile::is_on() && profile::begin_layer(module)) {
  autograd::enter_module(this, module, describe_running_module);
}

ModuleCall::~ModuleCall() {
  autograd::leave_module(this);
  if (is_profiled_) profile::end();
}

}  // namespace ramet::detail
