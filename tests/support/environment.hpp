#pragma once

#include <cstdlib>
#include <hodcart/error.hpp>
#include <optional>
#include <string>

namespace testing {

/// Sets a variable of the environment while it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  Variable(const char* name, std::int64_t value) : Variable(name, std::to_string(value)) {}
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() {
    unsetenv(name_);
    if (before_) setenv(name_, before_->c_str(), 1);
  }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

/// Collects the log while it lives.
class CapturedLog {
 public:
  CapturedLog() {
    hodcart::set_log([this](std::string_view line) { text.append(line).append(1, '\n'); });
  }
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;
  ~CapturedLog() { hodcart::set_log({}); }

  std::string text;
};

}  // namespace testing
