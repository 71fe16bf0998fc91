#pragma once

#include <c10/core/ScalarType.h>

#include <string>

namespace hodcart::detail {

/// Finds the dtype that holds a column's numbers, as a text file spells them.
class NumberCensus {
 public:
  void add(std::string_view number, std::int64_t line);
  /// It is int64, uint64 or float64.
  [[nodiscard]] at::ScalarType dtype() const;
  /// Throws Error if `dtype`, which other files may have widened, would change a whole number.
  void check_fits(at::ScalarType dtype, const std::string& column, bool may_round) const;

 private:
  struct Sighting {
    void note(std::string_view text, std::int64_t at_line);
    std::int64_t line = 0;  // It is 0 if there was none.
    std::string number;
  };

  bool has_fraction_ = false;
  bool exceeds_int64_ = false;
  bool exceeds_uint64_ = false;
  Sighting first_negative_;
  Sighting first_beyond_float64_;
};

}  // namespace hodcart::detail
