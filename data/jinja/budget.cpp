#include <fmt/format.h>
#include <ramet/core/check.h>
#include <ramet/data/jinja/budget.h>

#include <utility>

namespace ramet::data::jinja {
namespace {

constexpr size_t kBytesPerStep = 8;

thread_local Budget* current = nullptr;

}  // namespace

Budget::Budget(int64_t steps) : steps_(steps), left_(steps), outer_(std::exchange(current, this)) {}
Budget::~Budget() { current = outer_; }

void spend(size_t steps) {
  Budget* budget = current;
  if (budget == nullptr) return;
  if (steps > budget->left_)
    fail<InputError>("rendering takes more than {} steps, which is the limit",
                     fmt::group_digits(budget->steps_));
  budget->left_ -= steps;
}

void spend_on_bytes(size_t bytes) { spend(1 + bytes / kBytesPerStep); }

void check_text_size(size_t bytes) {
  if (bytes > kLongestText && current != nullptr)
    fail<InputError>("a text grows beyond {} MiB, which is the limit", kLongestText >> 20);
}

}  // namespace ramet::data::jinja
