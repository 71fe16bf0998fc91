#pragma once

#include <hodcart/example_error.hpp>
#include <hodcart/field.hpp>

namespace hodcart {

namespace detail {
struct BatchData;
}  // namespace detail

/// Some examples, stacked. Copies share the tensors, which no loader changes while anything holds
/// them. Asking for an unknown field, or for one of the wrong extent, throws Error.
class Batch {
 public:
  explicit Batch(std::shared_ptr<const detail::BatchData> data) : data_(std::move(data)) {}

  /// A fixed or padded field, by name or by its index in `Dataset::fields`.
  [[nodiscard]] at::Tensor operator[](std::string_view field) const;
  [[nodiscard]] at::Tensor operator[](std::size_t field) const;
  /// A padded field's lengths: int64, and always on the CPU.
  [[nodiscard]] at::Tensor lengths(std::string_view field) const;
  /// A ragged field's rows, end to end in one tensor. They are joined along their first size if no
  /// other varies, and else flattened.
  [[nodiscard]] at::Tensor values(std::string_view field) const;
  /// Where each row starts in `values`, and then the end: int64, and always on the CPU.
  [[nodiscard]] at::Tensor offsets(std::string_view field) const;
  /// A ragged field's rows, as views of `values`. Each call makes a tensor for each row.
  [[nodiscard]] std::vector<at::Tensor> list(std::string_view field) const;
  /// Each row of a field of text, or of lists of text. The views last as long as the batch.
  [[nodiscard]] std::vector<std::string_view> texts(std::string_view field) const;
  [[nodiscard]] std::vector<std::vector<std::string_view>> text_lists(std::string_view field) const;
  /// Every field by its name, as `LoaderOptions::transform` sees them.
  [[nodiscard]] Dict tensors() const;

  /// \private Each field's name and extent. The names last as long as the batch.
  [[nodiscard]] std::vector<std::pair<std::string_view, Extent>> extents() const;

  /// The number of rows. It is 0 if too few examples were left for this rank, or all were skipped.
  [[nodiscard]] std::int64_t size() const;
  /// The dataset's index for each row.
  [[nodiscard]] std::vector<std::int64_t> indices() const;
  /// The position just after this batch, for `Loader::epoch`.
  [[nodiscard]] Dict position() const;

 private:
  std::shared_ptr<const detail::BatchData> data_;
};

}  // namespace hodcart
