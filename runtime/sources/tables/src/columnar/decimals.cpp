#include "decimals.hpp"

#include <hodcart/detail/text.hpp>

namespace hodcart::detail {
namespace {

std::optional<std::int64_t> as_int64(const arrow::Decimal256& digits) {
  const auto low = static_cast<std::int64_t>(digits.low_bits());
  return arrow::Decimal256(low) == digits ? std::optional(low) : std::nullopt;
}

double nearest_double(const arrow::Decimal256& digits, int scale) {
  // Where both numbers are exact as float64, their quotient is rounded correctly.
  constexpr std::int64_t exact_digits = std::int64_t{1} << std::numeric_limits<double>::digits;
  constexpr int exact_scale = 22;
  const std::optional<std::int64_t> small = as_int64(digits);
  if (small && *small > -exact_digits && *small < exact_digits && scale >= 0 &&
      scale <= exact_scale) {
    double power = 1;
    for (int i = 0; i < scale; ++i) power *= 10;
    return static_cast<double>(*small) / power;
  }
  const std::string text = digits.ToIntegerString() + 'e' + std::to_string(-std::int64_t{scale});
  return parsed_as<double>(text).value_or(digits.ToDouble(scale));
}

}  // namespace

void put_decimal(const arrow::Decimal256& digits, int scale, std::int64_t element,
                 ColumnValues& values, char* numbers) {
  char* const out = numbers + element * sizeof(double);
  if (values.dtype == at::kDouble) {
    const double fraction = nearest_double(digits, scale);
    std::memcpy(out, &fraction, sizeof(fraction));
    return;
  }
  std::optional<std::int64_t> whole;
  if (std::abs(scale) <= arrow::Decimal256::kMaxScale) {
    const arrow::Result<arrow::Decimal256> rescaled = digits.Rescale(scale, 0);
    if (rescaled.ok()) whole = as_int64(*rescaled);
  }
  if (!whole)
    values.faults.push_back({element, " has a decimal that is no whole number of 64 bits"});
  const std::int64_t number = whole.value_or(0);
  std::memcpy(out, &number, sizeof(number));
}

}  // namespace hodcart::detail
