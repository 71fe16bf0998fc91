#pragma once

// Reading a file in view of the user.

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <hodcart/detail/contents.hpp>
#include <hodcart/detail/text.hpp>
#include <iostream>

namespace hodcart::cli {

inline std::string size_text(double bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, units.at(unit));
}

/// Shows on stderr how long work is going: one changing line on a terminal, else a line now and
/// then.
class ProgressLine {
 public:
  explicit ProgressLine(std::string_view activity, std::string (*amount_text)(double) = size_text)
      : activity_(detail::printable(activity)), amount_text_(amount_text) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (is_shown_ && is_terminal_) std::cerr << "\r\033[K";
  }

  void operator()(std::uint64_t done, std::uint64_t total) {
    using namespace std::chrono_literals;
    const auto now = std::chrono::steady_clock::now();
    if (now - last_shown_ < (is_terminal_ ? 200ms : 2s)) return;
    last_shown_ = now;
    is_shown_ = true;
    std::cerr << (is_terminal_ ? "\r\033[K" : "") << activity_ << ": " << amount_text_(done)
              << (total == 0 ? "" : " of " + amount_text_(total)) << (is_terminal_ ? "" : "\n");
  }

 private:
  std::string activity_;
  std::string (*amount_text_)(double);
  std::chrono::steady_clock::time_point last_shown_ = std::chrono::steady_clock::now();
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool is_shown_ = false;
};

inline detail::Contents read_file(const std::string& path, detail::Reading reading) {
  ProgressLine progress("reading " + path);
  return detail::load_contents(path, {.device = at::kCPU, .progress = std::ref(progress)}, reading);
}

}  // namespace hodcart::cli
