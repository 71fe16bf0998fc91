#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace hodcart {

/// What went wrong, for a program that reacts to an Error. Messages may change; kinds do not.
enum class ErrorKind {
  argument,     ///< The call or its options are wrong, or leave the data ambiguous.
  not_found,    ///< A file, a folder or a key is absent.
  unsupported,  ///< The data may be sound, but is of a format or a size that hodcart does not take.
  damaged,      ///< The data is cut short, or holds what it must not.
  changed,      ///< A file or a tensor changed while it was in use.
  system,  ///< Memory, descriptors, a disk or another process failed. The data is not at fault.
};

/// The base of every error that hodcart itself throws.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::argument)
      : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

/// Sends the lines that hodcart would write to stderr to `log`, without their line ends. An empty
/// function restores stderr. Any thread may call `log`, but never two at once, and none does once
/// it has been replaced.
void set_log(std::function<void(std::string_view line)> log);

}  // namespace hodcart
