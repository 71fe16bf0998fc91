#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstring>
#include <hodcart/error.hpp>
#include <hodcart/field.hpp>
#include <hodcart/random.hpp>
#include <span>
#include <string_view>

namespace hodcart {

class Dataset;
class Example;

namespace detail {

class RowArena;
class RowCursor;
class Schema;
struct RowAccess;

/// Where one field of one row goes.
struct RowField {
  void* data = nullptr;  // Null until a field that varies has been given its size.
  std::size_t count = 0;
  at::ScalarType dtype = at::kFloat;
  bool is_taken = false;
  bool is_wanted = true;
  const c10::Storage* buffer = nullptr;  // A fixed field lies in this.
  RowArena* arena = nullptr;             // Any other takes its memory from this,
  std::int64_t* sizes = nullptr;         // and notes its sizes here.
};

template <class T>
inline constexpr at::ScalarType dtype_of = c10::CppTypeToScalarType<std::remove_const_t<T>>::value;

}  // namespace detail

/// One example's part of a batch. It and its spans are valid during `Dataset::fill` only. A field
/// is named by its index in `Dataset::fields` or, more slowly, by its name; a wrong one throws
/// Error.
class Row {
 public:
  Row(const Row&) = delete;
  Row& operator=(const Row&) = delete;

  /// Which of the dataset's examples to write.
  [[nodiscard]] std::int64_t index() const { return index_; }
  /// The loader's epoch or, in a source of a `mix`, that source's own pass.
  [[nodiscard]] std::int64_t epoch() const { return epoch_; }
  /// This example's own random numbers.
  [[nodiscard]] Random& random() { return random_; }

  /// The field's elements, in memory order. They start as zeros. Throws Error unless T is its
  /// dtype.
  template <class T>
  [[nodiscard]] std::span<T> span(std::size_t field) {
    return take<T>(field, true);
  }
  template <class T>
  [[nodiscard]] std::span<T> span(std::string_view field) {
    return span<T>(find(field));
  }
  /// The same with whatever the memory last held, for a `fill` that writes every element.
  template <class T>
  [[nodiscard]] std::span<T> uninitialized_span(std::size_t field) {
    return take<T>(field, false);
  }
  template <class T>
  [[nodiscard]] std::span<T> uninitialized_span(std::string_view field) {
    return uninitialized_span<T>(find(field));
  }

  /// The same memory as a tensor, to be changed in place.
  [[nodiscard]] at::Tensor tensor(std::size_t field);
  [[nodiscard]] at::Tensor tensor(std::string_view field) { return tensor(find(field)); }

  /// Writes a `text_field`.
  void set_text(std::size_t field, std::string_view text);
  void set_text(std::string_view field, std::string_view text) { set_text(find(field), text); }
  /// Gives a `text_field` its size, and returns its bytes, all of which are to be written.
  [[nodiscard]] std::span<char> uninitialized_text(std::size_t field, std::int64_t size);
  [[nodiscard]] std::span<char> uninitialized_text(std::string_view field, std::int64_t size) {
    return uninitialized_text(find(field), size);
  }
  /// Writes a `text_list_field`.
  void set_texts(std::size_t field, std::span<const std::string_view> texts);
  void set_texts(std::string_view field, std::span<const std::string_view> texts) {
    set_texts(find(field), texts);
  }

  /// False if nobody will read the field, as under `select_fields`. A `fill` may then leave it out,
  /// as long as its other fields stay the same.
  [[nodiscard]] bool wants(std::size_t field) const {
    return field >= fields_.size() || fields_[field].is_wanted;
  }
  [[nodiscard]] bool wants(std::string_view field) const { return wants(find(field)); }

  /// Gives a padded or ragged field its length, or its whole shape. It comes before `span` and
  /// `tensor`, and discards what they wrote. Throws Error past the field's maximum.
  void resize(std::size_t field, at::IntArrayRef sizes);
  void resize(std::string_view field, at::IntArrayRef sizes) { resize(find(field), sizes); }

  /// Has `inner` write its example `index` into those of this row's fields that it has, by name.
  /// Its others are discarded. Throws Error for another dtype or shape, or an index out of range.
  void fill_from(const Dataset& inner, std::int64_t index);

 private:
  friend class Example;
  friend class detail::RowCursor;
  friend struct detail::RowAccess;

  Row(detail::RowCursor& cursor, std::span<detail::RowField> fields,
      std::span<const std::string_view> names)
      : cursor_(cursor), fields_(fields), names_(names) {}

  // A literal name is compared with a few others sooner than it is hashed.
  [[nodiscard]] std::size_t find(std::string_view name) const {
    constexpr std::size_t few = 8;
    for (std::size_t i = 0; i < names_.size() && i < few; ++i) {
      if (names_[i].size() == name.size() && std::equal(name.begin(), name.end(), names_[i].data()))
        return i;
    }
    return look_up(name);
  }
  [[nodiscard]] std::size_t look_up(std::string_view name) const;
  void check(std::size_t field, std::optional<at::ScalarType> dtype) const;

  template <class T>
  std::span<T> take(std::size_t field, bool wants_zeros) {
    if (field >= fields_.size() || fields_[field].dtype != detail::dtype_of<T> ||
        fields_[field].data == nullptr) [[unlikely]] {
      check(field, detail::dtype_of<T>);
    }
    detail::RowField& slot = fields_[field];
    if (!std::exchange(slot.is_taken, true) && wants_zeros && slot.count > 0) {
      // The first branch is a single store.
      slot.count == 1 ? std::memset(slot.data, 0, sizeof(T))
                      : std::memset(slot.data, 0, slot.count * sizeof(T));
    }
    return {static_cast<T*>(slot.data), slot.count};
  }

  detail::RowCursor& cursor_;
  std::span<detail::RowField> fields_;
  std::span<const std::string_view> names_;
  const Dataset* dataset_ = nullptr;  // One whose fields are the first of these.
  std::int64_t index_ = 0;
  std::int64_t epoch_ = 0;
  Random random_{detail::StreamKey()};
};

/// Several examples' parts of a batch whose fields are all fixed, for `Dataset::fill_rows`.
class Rows {
 public:
  [[nodiscard]] std::size_t size() const { return indices_.size(); }
  [[nodiscard]] std::span<const std::int64_t> indices() const { return indices_; }
  [[nodiscard]] std::int64_t epoch() const { return epoch_; }

  /// As `Row::uninitialized_span`, for the example `indices()[i]`.
  template <class T>
  [[nodiscard]] std::span<T> uninitialized_span(std::size_t i, std::size_t field) const {
    if (i >= size() || field >= first_row_.size() || first_row_[field].dtype != detail::dtype_of<T>)
        [[unlikely]] {
      refuse(i, field, detail::dtype_of<T>);
    }
    const detail::RowField& first = first_row_[field];
    const std::int64_t row = first.is_wanted ? rows_[i] : 0;  // The unwanted share one row.
    return {static_cast<T*>(first.data) + row * first.count, first.count};
  }

 private:
  friend struct detail::RowAccess;

  Rows() = default;
  [[noreturn]] void refuse(std::size_t i, std::size_t field, at::ScalarType dtype) const;

  const detail::Schema* schema_ = nullptr;
  const Dataset* dataset_ = nullptr;  // One whose fields are the first of the schema's.
  std::span<const detail::RowField> first_row_;
  std::span<const std::int64_t> rows_;  // In the batch.
  std::span<const std::int64_t> indices_;
  std::int64_t epoch_ = 0;
};

}  // namespace hodcart
