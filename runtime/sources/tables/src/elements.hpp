#pragma once

#include "field_plan.hpp"

namespace hodcart::detail {

/// Reads one source of a field, and gives its elements as the field has them: converted or
/// labelled, and with the value for nulls in their place.
class ElementReader {
 public:
  /// `column` is the file's own.
  ElementReader(PartReader& part, const Column& column, const FieldPlan& plan,
                const FieldPlan::Source& source);

  /// As `ColumnReader::next`.
  const ColumnValues& next(std::int64_t rows);
  [[nodiscard]] std::int64_t expected_size() const { return reader_->expected_size(); }

  /// For a field of numbers.
  [[nodiscard]] const char* numbers() const { return numbers_; }
  [[nodiscard]] bool is_mapped() const {
    return values_->is_mapped && numbers_ == values_->numbers;
  }
  /// For a field of text.
  [[nodiscard]] std::string_view text(std::int64_t element) const {
    if (!values_->has_null_at(element)) return values_->text(element);
    return source_.null ? std::string_view(*source_.null) : std::string_view();
  }
  /// The elements that make their rows bad, in order.
  [[nodiscard]] std::span<const ElementFault> faults() const { return faults_; }
  /// The bytes of the number that stands for a null, if there is one.
  [[nodiscard]] std::optional<std::string> null_number();

  static constexpr std::string_view null_fault =
      " is null; give it a value in `nulls`, or leave it out of `columns`";

 private:
  void make_numbers();
  void label_texts(std::int64_t* labels);
  void label_numbers(std::int64_t* labels);
  [[nodiscard]] std::int64_t label_of_text(std::string_view text);
  void blame_label(std::int64_t element, std::string_view name);
  [[nodiscard]] const char* scaled(const NullFlags& is_null);
  void convert(const char* from, at::ScalarType dtype, const NullFlags& is_null);
  void fill_nulls(const NullFlags& is_null);
  void blame_nulls();
  [[nodiscard]] bool names_nulls() const { return source_.labeller && column_.classes.empty(); }

  const Column& column_;
  const FieldPlan& plan_;
  const FieldPlan::Source& source_;
  const std::size_t width_;
  const std::unique_ptr<ColumnReader> reader_;
  const ColumnValues* values_ = nullptr;
  const char* numbers_ = nullptr;
  std::vector<ElementFault> faults_;
  ColumnScratch whole_;  // Labels, or times in the table's unit.
  ColumnScratch converted_;
  NullFlags with_nans_;
  std::vector<std::int64_t> labels_of_codes_;
};

}  // namespace hodcart::detail
