#pragma once

#include <exception>
#include <hodcart/containers.hpp>
#include <hodcart/error.hpp>

namespace hodcart {

/// What happens when `Dataset::fill` throws. A failure of the system, or a file that has changed,
/// is never skipped.
enum class OnError { fail, skip };

/// An example that was left out of its batch.
struct SkippedExample {
  std::int64_t index = 0;
  std::string message{};
  std::exception_ptr cause{};
  /// What its source calls it, where that is more than `index`.
  std::string name{};
};

/// `Dataset::fill` threw. `what()` names the example and the cause.
class ExampleError : public Error {
 public:
  ExampleError(const std::string& message, std::int64_t index, std::exception_ptr cause,
               const Dict& position, ErrorKind kind = ErrorKind::damaged)
      : Error(message, kind), index_(index), cause_(std::move(cause)), position_(position) {}

  [[nodiscard]] std::int64_t index() const noexcept { return index_; }
  [[nodiscard]] std::exception_ptr cause() const noexcept { return cause_; }
  /// The position just after the example's batch, from which the epoch can go on. After a pass it
  /// is empty.
  [[nodiscard]] Dict position() const noexcept { return position_; }

 private:
  std::int64_t index_;
  std::exception_ptr cause_;
  Dict position_;
};

}  // namespace hodcart
