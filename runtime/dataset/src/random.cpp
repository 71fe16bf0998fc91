#include <cmath>
#include <hodcart/detail/describe.hpp>
#include <hodcart/random.hpp>
#include <numbers>

#include <hodcart/detail/wide_product.hpp>

namespace hodcart {
namespace {

// std::log may differ in its last bit between C libraries. This series uses only the operations
// that IEEE 754 fixes exactly.
double portable_log(double x) {
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double sum = 0;
  for (int odd = 21; odd >= 1; odd -= 2) sum = sum * (ratio * ratio) + 1.0 / odd;
  return 2 * ratio * sum + exponent * std::numbers::ln2;
}

}  // namespace

double Random::uniform(double low, double high) {
  if (!(low <= high) || !std::isfinite(high - low)) {
    detail::fail("uniform needs a finite range with low <= high, not ", low, " and ", high);
  }
  const double drawn = low + (high - low) * unit();
  return drawn < high ? drawn : std::nextafter(high, low);
}

// Lemire's method: the few products that would favour low results are drawn again.
std::int64_t Random::integer(std::int64_t low, std::int64_t high) {
  if (low >= high) detail::fail("integer needs low < high, not ", low, " and ", high);
  const std::uint64_t range = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  std::uint64_t bits = (*this)();
  while (bits * range < range && bits * range < -range % range) bits = (*this)();
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(low) +
                                   detail::high_product(bits, range));
}

// Marsaglia's polar method.
double Random::normal(double mean, double deviation) {
  for (;;) {
    const double x = 2 * unit() - 1;
    const double y = 2 * unit() - 1;
    const double radius = x * x + y * y;
    if (radius > 0 && radius < 1) {
      return mean + deviation * (x * std::sqrt(-2 * portable_log(radius) / radius));
    }
  }
}

}  // namespace hodcart
