#pragma once

#include <gtest/gtest.h>
#include <ramet/core/ops.h>

#include <initializer_list>
#include <string_view>

namespace ramet::testing {

/// Whether `action` throws an `E` whose message holds every one of `fragments`.
template <class E = Error, class Action>
::testing::AssertionResult fails_with(const Action& action,
                                      std::initializer_list<std::string_view> fragments) {
  try {
    action();
  } catch (const E& error) {
    for (const std::string_view fragment : fragments) {
      if (std::string_view(error.what()).find(fragment) == std::string_view::npos) {
        return ::testing::AssertionFailure() << "\"" << fragment << "\" is not in: " << error.what();
      }
    }
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

/// Whether the sizes agree and the values are within `tolerance`, absolute plus relative. Devices and dtypes
/// may differ.
inline ::testing::AssertionResult close(const Tensor& actual, const Tensor& expected,
                                        double tolerance = 1e-6) {
  if (!actual.defined()) return ::testing::AssertionFailure() << "the tensor is undefined";
  const auto comparable = [](const Tensor& t) { return t.detach().to_dense().to(kCPU, kFloat64); };
  if (actual.sizes() == expected.sizes() &&
      allclose(comparable(actual), comparable(expected), tolerance, tolerance)) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "\n"
                                       << actual << "\nis not within " << tolerance << " of\n"
                                       << expected;
}

}  // namespace ramet::testing

/// EXPECT_ERROR(statement, "fragment", ...): the statement throws a `ramet::Error` with these in its message.
#define EXPECT_ERROR(statement, ...) \
  EXPECT_TRUE(::ramet::testing::fails_with([&] { statement; }, {__VA_ARGS__}))
/// The same for a `ramet::InputError`.
#define EXPECT_INPUT_ERROR(statement, ...) \
  EXPECT_TRUE(::ramet::testing::fails_with<::ramet::InputError>([&] { statement; }, {__VA_ARGS__}))
/// EXPECT_CLOSE(actual, expected[, tolerance])
#define EXPECT_CLOSE(...) EXPECT_TRUE(::ramet::testing::close(__VA_ARGS__))
