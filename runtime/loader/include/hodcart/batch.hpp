#pragma once

#include <exception>
#include <hodcart/containers.hpp>

namespace hodcart {

namespace detail {
struct BatchData;
}  // namespace detail

/// Some examples, stacked. Copies share the tensors, which no loader changes while anything holds
/// them. Asking for an unknown field, or for one of the wrong extent, throws Error.
class Batch {
 public:
  explicit Batch(std::shared_ptr<const detail::BatchData> data) : data_(std::move(data)) {}

  /// A fixed or padded field, by name or by its place in `Dataset::fields`.
  [[nodiscard]] at::Tensor operator[](std::string_view field) const;
  [[nodiscard]] at::Tensor operator[](std::size_t field) const;
  /// A padded field's lengths: int64, and always on the CPU.
  [[nodiscard]] at::Tensor lengths(std::string_view field) const;
  /// A ragged field's tensors.
  [[nodiscard]] std::vector<at::Tensor> list(std::string_view field) const;
  /// Every field by its name, as `LoaderOptions::transform` sees them.
  [[nodiscard]] Dict tensors() const;

  /// The number of rows. It is 0 if too few examples were left for this rank, or all were skipped.
  [[nodiscard]] std::int64_t size() const;
  /// The dataset's index for each row.
  [[nodiscard]] std::vector<std::int64_t> indices() const;
  /// The place just after this batch, for `Loader::epoch`.
  [[nodiscard]] Dict position() const;

 private:
  std::shared_ptr<const detail::BatchData> data_;
};

/// `Dataset::fill` threw. `what()` names the example and the cause.
class ExampleError : public Error {
 public:
  ExampleError(const std::string& message, std::int64_t index, std::exception_ptr cause,
               const Dict& position)
      : Error(message), index_(index), cause_(std::move(cause)), position_(position) {}

  [[nodiscard]] std::int64_t index() const noexcept { return index_; }
  [[nodiscard]] std::exception_ptr cause() const noexcept { return cause_; }
  /// The place just after the example's batch, from which the epoch can go on.
  [[nodiscard]] Dict position() const noexcept { return position_; }

 private:
  std::int64_t index_;
  std::exception_ptr cause_;
  Dict position_;
};

}  // namespace hodcart
