#pragma once

#include <boost/iterator/iterator_facade.hpp>
#include <hodcart/row.hpp>

namespace hodcart {

/// The texts of one example's `text_list_field`. It is a view of that example's bytes.
class Texts {
 public:
  class iterator;

  /// \private Throws Error unless `Row::set_texts` wrote these bytes.
  explicit Texts(std::string_view stored);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  /// Throws Error for an index out of range.
  [[nodiscard]] std::string_view operator[](std::size_t index) const;
  [[nodiscard]] iterator begin() const;
  [[nodiscard]] iterator end() const;
  operator std::vector<std::string_view>() const;

 private:
  [[nodiscard]] std::size_t end_of(std::size_t index) const;

  std::size_t size_ = 0;
  const char* ends_ = nullptr;
  std::string_view letters_;
};

/// \cond
class Texts::iterator
    : public boost::iterator_facade<iterator, std::string_view, std::random_access_iterator_tag,
                                    std::string_view> {
 public:
  iterator() = default;
  iterator(const Texts& texts, std::ptrdiff_t index) : texts_(texts), index_(index) {}

 private:
  friend class boost::iterator_core_access;

  [[nodiscard]] std::string_view dereference() const { return texts_[index_]; }
  [[nodiscard]] bool equal(const iterator& other) const { return index_ == other.index_; }
  [[nodiscard]] std::ptrdiff_t distance_to(const iterator& other) const {
    return other.index_ - index_;
  }
  void increment() { ++index_; }
  void decrement() { --index_; }
  void advance(std::ptrdiff_t steps) { index_ += steps; }

  Texts texts_{{}};
  std::ptrdiff_t index_ = 0;
};
/// \endcond

inline Texts::iterator Texts::begin() const { return {*this, 0}; }
inline Texts::iterator Texts::end() const { return {*this, static_cast<std::ptrdiff_t>(size_)}; }

/// One example, as the function of `with_fields` or `filter` reads it. It is a view: it and what it
/// gives are valid only during that call. A field that is absent, or of another type, throws Error.
class Example {
 public:
  Example(const Example&) = delete;
  Example& operator=(const Example&) = delete;

  /// Which of the dataset's examples it is.
  [[nodiscard]] std::int64_t index() const { return row_.index(); }

  /// A field of one real number, whatever its dtype.
  [[nodiscard]] double number(std::string_view field) const { return number_at(row_.find(field)); }
  /// A field of one whole number or bool, whatever its width.
  [[nodiscard]] std::int64_t integer(std::string_view field) const {
    return integer_at(row_.find(field));
  }
  /// A field of bytes.
  [[nodiscard]] std::string_view text(std::string_view field) const {
    return text_at(row_.find(field));
  }
  /// A list of text.
  [[nodiscard]] Texts texts(std::string_view field) const;

  /// The field's elements, in memory order. T is its dtype.
  template <class T>
  [[nodiscard]] std::span<const T> span(std::string_view field) const {
    const std::size_t index = row_.find(field);
    const detail::RowField& own = filled(index);
    if (own.dtype != detail::dtype_of<T>) [[unlikely]] {
      row_.check(index, detail::dtype_of<T>);
    }
    return {static_cast<const T*>(own.data), own.count};
  }
  [[nodiscard]] at::IntArrayRef sizes(std::string_view field) const;
  /// The same memory as a tensor, which is only to be read. This alone allocates.
  [[nodiscard]] at::Tensor tensor(std::string_view field) const;

 private:
  friend struct detail::RowAccess;

  Example(Row& row, const Random& first_random) : row_(row), first_random_(first_random) {}

  [[nodiscard]] const detail::RowField& filled(std::size_t field) const {
    if (!row_.fields_[field].is_taken) [[unlikely]] {
      read_late(field);
    }
    return row_.fields_[field];
  }
  void read_late(std::size_t field) const;
  [[nodiscard]] double number_at(std::size_t field) const;
  [[nodiscard]] std::int64_t integer_at(std::size_t field) const;
  [[nodiscard]] std::string_view text_at(std::size_t field) const;

  Row& row_;
  Random first_random_;  // With this, a field that was left out can still be read.
  mutable Row* last_read_ = &row_;
};

}  // namespace hodcart
