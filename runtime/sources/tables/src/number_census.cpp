#include "number_census.hpp"

#include <bit>
#include <hodcart/detail/text.hpp>

namespace hodcart::detail {

void NumberCensus::Sighting::note(std::string_view text, std::int64_t at_line) {
  if (line != 0) return;
  line = at_line;
  number = text.substr(0, 100);
}

void NumberCensus::add(std::string_view number, std::int64_t line) {
  const bool is_negative = number.starts_with('-');
  const std::string_view digits = number.substr(is_negative || number.starts_with('+') ? 1 : 0);
  if (!std::ranges::all_of(digits, [](char letter) { return letter >= '0' && letter <= '9'; })) {
    has_fraction_ = true;
    return;
  }
  if (is_negative) first_negative_.note(number, line);
  if (digits.size() <= std::numeric_limits<double>::digits10) return;

  const std::optional<std::uint64_t> size = parsed_as<std::uint64_t>(digits);
  const std::uint64_t largest_signed = (std::uint64_t{1} << 63) - (is_negative ? 0 : 1);
  exceeds_uint64_ = exceeds_uint64_ || !size;
  exceeds_int64_ = exceeds_int64_ || !size || *size > largest_signed;
  const int bits = size ? 64 - std::countl_zero(*size) - std::countr_zero(*size) : 64;
  if (bits > std::numeric_limits<double>::digits) first_beyond_float64_.note(number, line);
}

at::ScalarType NumberCensus::dtype() const {
  if (has_fraction_ || exceeds_uint64_) return at::kDouble;
  if (!exceeds_int64_) return at::kLong;
  return first_negative_.line == 0 ? at::kUInt64 : at::kDouble;
}

void NumberCensus::check_fits(at::ScalarType dtype, const std::string& column,
                              bool may_round) const {
  if (dtype == at::kDouble && first_beyond_float64_.line != 0 && !may_round) {
    fail("line ", first_beyond_float64_.line, ": the column ", quote(column),
         " needs float64, but ", quote(first_beyond_float64_.number),
         " is not exact in that; list the column in `text`, or in `dtypes` to round it");
  }
  if (dtype == at::kUInt64 && first_negative_.line != 0) {
    fail("line ", first_negative_.line, ": the column ", quote(column),
         " needs uint64 in another file, but ", quote(first_negative_.number),
         " is negative; list the column in `text`");
  }
}

}  // namespace hodcart::detail
