#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <functional>
#include <string>

namespace testing {

#ifdef HODCART_SANITIZED
inline constexpr bool under_sanitizer = true;
#else
inline constexpr bool under_sanitizer = false;
#endif

/// Whether `check` returns true in a forked child.
inline bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    try {
      _exit(check() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

inline std::string stderr_of(const std::function<void()>& action) {
  std::FILE* capture = std::tmpfile();
  const int original = dup(STDERR_FILENO);
  dup2(fileno(capture), STDERR_FILENO);
  action();
  dup2(original, STDERR_FILENO);
  close(original);
  std::array<char, 8192> text{};
  const ssize_t length = pread(fileno(capture), text.data(), text.size(), 0);
  std::fclose(capture);
  return {text.data(), static_cast<std::size_t>(length)};
}

}  // namespace testing
