#pragma once

// Include this last: libtorch and Catch2 both define CHECK.

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <hodcart/error.hpp>
#include <source_location>
#include <string>
#include <thread>

#undef CHECK
#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#else
#include <catch2/catch.hpp>
#define SKIP(why)          \
  do {                     \
    WARN("SKIPPED: " why); \
    return;                \
  } while (false)
#endif

namespace testing {

using namespace std::chrono_literals;

/// The message of the `Expected` that `action` throws, or "nothing was thrown".
template <class Expected = hodcart::Error, class Action>
std::string message_of(Action action) {
  try {
    action();
  } catch (const Expected& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline void check_contains(const std::string& text, const std::string& part) {
  INFO("expected \"" << part << "\" in: " << text);
  CHECK(text.find(part) != std::string::npos);
}

/// Checks that `action` throws a hodcart::Error of that kind, whose message holds `name`.
template <class Action>
void check_error(hodcart::ErrorKind kind, const std::string& name, Action action,
                 const std::source_location& where = std::source_location::current()) {
  INFO("at " << where.file_name() << ':' << where.line());
  try {
    action();
  } catch (const hodcart::Error& error) {
    INFO(error.what());
    CHECK(error.kind() == kind);
    return check_contains(error.what(), name);
  }
  FAIL_CHECK("nothing was thrown");
}

#define CHECK_ERROR(kind, name, ...) \
  testing::check_error(hodcart::ErrorKind::kind, name, [&] { (void)(__VA_ARGS__); })

/// Waits for something that another thread is bound to do. The limit only turns a hang into a
/// failure.
template <class Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(100us);
  }
  return true;
}

/// Until that thread sleeps for longer than a lock would hold it. One that waits for a core does
/// not.
inline void wait_until_blocked(pid_t thread) {
  const auto sleeps = [&] {
    std::string status;
    std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), status);
    return status.find(") S ") != std::string::npos;
  };
  eventually([&] { return sleeps() && (std::this_thread::sleep_for(50ms), sleeps()); });
}

inline std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

inline double total(const at::Tensor& tensor) { return tensor.sum().item<double>(); }

}  // namespace testing

#define EACH_POOL_SIZE GENERATE(0, 1, 2, 4, 16)
#define EACH_HANDOFF GENERATE(hodcart::Handoff::share, hodcart::Handoff::copy)
