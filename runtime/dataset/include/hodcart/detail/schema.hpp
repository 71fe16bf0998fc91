#pragma once

#include <c10/util/ArrayRef.h>

#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/field.hpp>
#include <optional>
#include <span>

namespace hodcart::detail {

struct CheckedField : Field {
  /// Whether a row may have these sizes. If not, and `why` is given, it says why.
  [[nodiscard]] bool allows(at::IntArrayRef sizes, std::string* why = nullptr) const;
  [[nodiscard]] bool varies(std::size_t dim) const {
    return extent != Extent::fixed && (dim == length_dim || shape[dim] == -1);
  }

  [[nodiscard]] bool is_text() const {
    return extent == Extent::ragged && dtype == at::kByte && shape.size() == 1;
  }

  std::size_t width = 1;       // Of an element, in bytes.
  std::size_t length_dim = 0;  // The first that varies.
  std::int64_t longest = -1;   // If no other size varies: the longest that a row may be.
  std::size_t unit_bytes = 0;  // Of a row in which all that vary are 1.
};

/// Checked fields, by index and by name.
class Schema {
 public:
  /// Throws Error for a bad Field.
  explicit Schema(std::vector<Field> fields);
  Schema(const Schema&) = delete;
  Schema& operator=(const Schema&) = delete;

  [[nodiscard]] std::size_t size() const { return fields_.size(); }
  [[nodiscard]] const CheckedField& operator[](std::size_t field) const { return fields_[field]; }
  [[nodiscard]] std::span<const CheckedField> fields() const { return fields_; }
  [[nodiscard]] std::span<const std::string_view> names() const { return names_; }
  /// The fields whose longest gives an example its length: the padded ones or, if there is none,
  /// the ragged ones. Text counts only where nothing else varies.
  [[nodiscard]] std::span<const std::size_t> measured() const { return measured_; }
  [[nodiscard]] bool is_all_fixed() const { return is_all_fixed_; }
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const;

  /// These throw Error.
  [[nodiscard]] const CheckedField& at(std::size_t field) const {
    if (field >= size()) refuse_number(field);
    return fields_[field];
  }
  [[nodiscard]] std::size_t index_of(std::string_view name) const;
  [[nodiscard]] std::size_t bytes_of(std::size_t field, std::int64_t rows) const;

 private:
  [[noreturn]] void refuse_number(std::size_t field) const;

  std::vector<CheckedField> fields_;
  boost::unordered_flat_map<std::string_view, std::size_t> field_indices_;
  std::vector<std::string_view> names_;
  std::vector<std::size_t> measured_;
  bool is_all_fixed_ = true;
};

/// As in `"x" (float32 [2, 3], padded)`.
std::string describe(const Field& field);

/// The size of a row of a `text_list_field`, and its bytes.
std::int64_t text_list_bytes(std::span<const std::string_view> texts);
void write_text_list(std::span<const std::string_view> texts, char* out);

}  // namespace hodcart::detail
