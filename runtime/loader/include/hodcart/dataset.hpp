#pragma once

#include <ATen/core/Tensor.h>

#include <hodcart/error.hpp>
#include <hodcart/random.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hodcart {

/// Whether a field has the same size in every example.
enum class Extent {
  fixed,
  padded,  ///< The first size varies. A batch is padded to its longest row and has the lengths.
  ragged,  ///< The first size varies, as may any that is -1. A batch has a tensor for each row.
};

/// One tensor of an example.
struct Field {
  std::string name{};
  at::ScalarType dtype = at::kFloat;
  /// Without the batch dimension. Unless the extent is fixed, the first size is a maximum, or -1
  /// for none.
  std::vector<std::int64_t> shape{};
  Extent extent = Extent::fixed;
  /// What follows the end of a padded row.
  double padding = 0;
  /// For a fixed field of shape [C, H, W]: store it as H, W, C.
  bool channels_last = false;
};

namespace detail {

class RowFiller;

struct RowField {
  void* data = nullptr;  // Null until a field that varies has been given its size.
  std::size_t count = 0;
  at::ScalarType dtype = at::kFloat;
  bool is_taken = false;
};

}  // namespace detail

/// One example's place in a batch. It and its spans are valid during `Dataset::fill` only. A field
/// is named by its place in `Dataset::fields` or, more slowly, by its name; a wrong one throws
/// Error.
class Row {
 public:
  Row(const Row&) = delete;
  Row& operator=(const Row&) = delete;

  /// Which of the dataset's examples to write.
  [[nodiscard]] std::int64_t index() const { return index_; }
  /// This example's own random numbers.
  [[nodiscard]] Random& random() { return random_; }

  /// The field's elements, in memory order and uninitialised. Throws Error unless T is its dtype.
  template <class T>
  [[nodiscard]] std::span<T> span(std::size_t field) {
    constexpr at::ScalarType dtype = c10::CppTypeToScalarType<std::remove_const_t<T>>::value;
    if (field >= fields_.size() || fields_[field].dtype != dtype || fields_[field].data == nullptr)
        [[unlikely]] {
      check(field, dtype);
    }
    fields_[field].is_taken = true;
    return {static_cast<T*>(fields_[field].data), fields_[field].count};
  }
  template <class T>
  [[nodiscard]] std::span<T> span(std::string_view field) {
    return span<T>(find(field));
  }

  /// The same memory as a tensor, to be changed in place.
  [[nodiscard]] at::Tensor tensor(std::size_t field);
  [[nodiscard]] at::Tensor tensor(std::string_view field) { return tensor(find(field)); }

  /// Gives a padded or ragged field its first size, or its whole shape. It comes before `span` and
  /// `tensor`, and discards what they wrote. Throws Error past the field's maximum.
  void resize(std::size_t field, at::IntArrayRef sizes);
  void resize(std::string_view field, at::IntArrayRef sizes) { resize(find(field), sizes); }

 private:
  friend class detail::RowFiller;

  Row(detail::RowFiller& filler, std::span<detail::RowField> fields)
      : filler_(filler), fields_(fields) {}
  [[nodiscard]] std::size_t find(std::string_view name) const;
  void check(std::size_t field, std::optional<at::ScalarType> dtype) const;

  detail::RowFiller& filler_;
  std::span<detail::RowField> fields_;
  std::int64_t index_ = 0;
  Random random_{detail::StreamKey()};
};

/// Examples by index. A loader reads `size` and `fields` once, when it is made.
class Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual std::vector<Field> fields() const = 0;
  /// Writes every element of every field of example `row.index()`, and draws only from
  /// `row.random()`. It runs on many workers at once, with grad mode off.
  virtual void fill(Row& row) const = 0;
  /// A hint that this worker will soon fill that example, for `__builtin_prefetch`. `fill` must
  /// not rely on it.
  virtual void expect(std::int64_t /*index*/) const noexcept {}
};

}  // namespace hodcart
