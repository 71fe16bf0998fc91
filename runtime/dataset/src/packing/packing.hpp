#pragma once

// Which parts of which documents each row holds. Stored positions depend on every bit of this, so
// it can never change; tests/sources/packed_test.cpp pins it.

#include <hodcart/detail/row_access.hpp>
#include <hodcart/packed.hpp>

namespace hodcart::detail {

struct DocumentPiece {
  std::int64_t document;
  LengthRange range;
  std::int64_t document_length;
  std::int64_t pieces;  // How many rows the document lies in.
};

/// Any thread may use it.
class RowLayout {
 public:
  virtual ~RowLayout() = default;
  [[nodiscard]] virtual std::int64_t rows() const = 0;
  /// In order. None is empty, and together they fit a row.
  virtual void for_each_piece(std::int64_t row,
                              c10::function_ref<void(const DocumentPiece&)> take) const = 0;
};

/// Reads every length. The documents must outlive it.
std::unique_ptr<const RowLayout> lay_out(const Dataset& documents, const PackOptions& options);

}  // namespace hodcart::detail
