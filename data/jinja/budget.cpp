#include <fmt/format.h>
#include <ramet/core/check.h>
#include <ramet/data/jinja/budget.h>

#include <utility>

namespace ramet::data::jinja {
namespace {

constexpr size_t kBytesPerStep = 8;

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(int64_t steps) : steps_(steps), left_(steps), outer_(std::exchange(current_budget, this)) {}
Budget::~Budget() { current_budget = outer_; }

void spend(size_t steps) {
  Budget* budget = current_budget;
  if (budget == nullptr) return;
  if (steps > budget->left_)
    fail<InputError>("rendering takes more than {} steps, which is the limit",
                     fmt::group_digits(budget->steps_));
  budget->left_ -= steps;
}

void spend_on_bytes(size_t bytes) { spend(1 + bytes / kBytesPerStep); }

void check_text_size(size_t bytes) {
  if (bytes > kLongestText && current_budget != nullptr)
    fail<InputError>("a text grows beyond {} MiB, which is the limit", kLongestText >> 20);
}

}  // namespace ramet::data::jinja
