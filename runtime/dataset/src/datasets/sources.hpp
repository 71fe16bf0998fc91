#pragma once

#include <hodcart/detail/row_access.hpp>

namespace hodcart::detail {

/// Which example of which source.
struct Draw {
  std::size_t source = 0;
  std::int64_t index = 0;
  std::int64_t epoch = 0;
};

/// Several datasets with the same fields, for `concat` and `mix`.
class Sources {
 public:
  /// Throws Error if there is none, or their fields differ.
  Sources(std::vector<std::shared_ptr<const Dataset>> datasets, std::string_view function);

  [[nodiscard]] std::size_t count() const { return datasets_.size(); }
  [[nodiscard]] const Dataset& operator[](std::size_t source) const { return *datasets_[source]; }
  [[nodiscard]] const std::vector<Field>& fields() const { return fields_; }
  [[nodiscard]] bool all(bool (Dataset::*method)() const) const;
  [[nodiscard]] bool any(bool (Dataset::*method)() const) const;
  [[nodiscard]] std::string fingerprint() const;
  void add_provenance(Provenance& provenance) const;

  /// The rows' first fields are `fields()`.
  void fill(Row& row, const Draw& draw) const;
  bool fill_range(Row& row, const Draw& draw, LengthRange range) const;
  /// `finish` may change the indices of each group with one source and epoch, before it is filled.
  [[nodiscard]] bool fill_rows(
      const Rows& rows, std::span<const Draw> draws,
      c10::function_ref<void(const Draw& first, std::span<std::int64_t> indices)> finish) const;

 private:
  std::vector<std::shared_ptr<const Dataset>> datasets_;
  std::vector<Field> fields_;
  std::vector<bool> is_in_order_;  // Whether a source has its fields in the same order.
};

}  // namespace hodcart::detail
