#pragma once

#include <hodcart/file.hpp>

#include "../table_request.hpp"
#include "cell_format.hpp"

namespace hodcart::detail {

/// Counts a column's cells by their kinds, to find its type.
class CellCensus {
 public:
  using LineOf = c10::function_ref<std::int64_t()>;

  /// A number needs its plain spelling too.
  void add(CellKind kind, std::string_view cell, std::string_view plain, LineOf line);
  /// For cells that cannot change what has been learnt, but for their counts.
  void count(CellKind kind, std::int64_t cells) { kinds_[static_cast<int>(kind)].count += cells; }
  /// Adds later cells. Those that no file is known for lie in `file`.
  void merge(const CellCensus& later, const File* file = nullptr);

  [[nodiscard]] bool has_nulls() const { return of(CellKind::null) + of(CellKind::mark) > 0; }
  [[nodiscard]] bool has_negative() const { return first_negative_.line != 0; }
  [[nodiscard]] bool is_empty() const {
    return values() + of(CellKind::mark) + of(CellKind::nan) == 0;
  }
  [[nodiscard]] bool has_only_numbers() const { return of(CellKind::number) == values(); }
  /// It has no lists. Throws Error, with the path, where that is ambiguous.
  [[nodiscard]] ColumnType type(const std::string& column, const ColumnUse& use,
                                const CellFormat& format) const;

 private:
  struct Sighting {
    void note(std::string_view cell, LineOf line_of);
    void merge(const Sighting& later, const File* own_file, std::int64_t own_turn);
    template <class... Parts>
    [[noreturn]] void refuse(const Parts&... parts) const;

    std::int64_t line = 0;  // It is 0 if there was none.
    std::int64_t turn = 0;  // Of its census among those that were merged.
    const File* file = nullptr;
    std::string text;
  };
  struct Tally {
    std::int64_t count = 0;
    Sighting first;
  };

  [[nodiscard]] std::int64_t of(CellKind kind) const {
    return kinds_[static_cast<int>(kind)].count;
  }
  [[nodiscard]] const Sighting& first(CellKind kind) const {
    return kinds_[static_cast<int>(kind)].first;
  }
  [[nodiscard]] std::int64_t values() const;
  void add_number(std::string_view plain, LineOf line);
  [[nodiscard]] ColumnType number_type(const std::string& column, const ColumnUse& use) const;
  [[noreturn]] void refuse_formatted(const std::string& column, const CellFormat& format) const;
  [[nodiscard]] const Sighting& first_odd(CellKind usual) const;

  std::array<Tally, static_cast<int>(CellKind::word) + 1> kinds_{};
  bool has_fraction_ = false;
  bool exceeds_int64_ = false;
  bool exceeds_uint64_ = false;
  Sighting first_negative_;
  Sighting first_beyond_float64_;
  std::int64_t merges_ = 0;
};

}  // namespace hodcart::detail
