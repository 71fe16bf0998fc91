#include "element_errors.hpp"

#include <bit>
#include <cmath>
#include <hodcart/detail/for_each_cpu.hpp>
#include <numeric>

namespace hodcart::cli {
namespace {

ElementErrors combined(const ElementErrors& a, const ElementErrors& b) {
  const bool is_second_larger = std::isnan(b.largest) || b.largest > a.largest;
  return {a.count + b.count, is_second_larger ? b.largest : a.largest};
}

template <class Number>
double distance_between(Number a, Number b) {
  if constexpr (std::is_integral_v<Number>) {
    // Large integers can be equal as doubles.
    const auto larger = static_cast<std::uint64_t>(std::max(a, b));
    return static_cast<double>(larger - static_cast<std::uint64_t>(std::min(a, b)));
  } else {
    return std::abs(a - b);
  }
}

template <class Number>
ElementErrors errors_as(const at::Tensor& first, const at::Tensor& second) {
  const at::Tensor firsts = first.to(c10::CppTypeToScalarType<Number>::value);
  const at::Tensor seconds = second.to(firsts.scalar_type());
  const std::span a(static_cast<const Number*>(firsts.const_data_ptr()), firsts.numel());
  const auto* b = static_cast<const Number*>(seconds.const_data_ptr());
  ElementErrors errors;
  for (std::size_t i = 0; i < a.size(); ++i) {
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
    if (a[i] == b[i] || (a[i] != a[i] && b[i] != b[i])) continue;
    errors = combined(errors, {1, distance_between(a[i], b[i])});
  }
  return errors;
}

/// The result is right only if its largest error is finite.
HODCART_FOR_EACH_CPU ElementErrors finite_errors(const float* a, const float* b, int size) {
  int count = 0;
  std::int32_t largest_bits = 0;  // Sizes sort as their bits do, with NaN above them all.
  for (int i = 0; i < size; ++i) {
    const auto bits = std::bit_cast<std::int32_t>(std::abs(a[i] - b[i]));
    count += bits != 0 ? 1 : 0;
    largest_bits = std::max(largest_bits, bits);
  }
  return {count, std::bit_cast<float>(largest_bits)};
}

ElementErrors errors_in_piece(const at::Tensor& a, const at::Tensor& b) {
  const auto are_both = [&](at::ScalarType dtype) {
    return a.scalar_type() == dtype && b.scalar_type() == dtype;
  };
  const auto fits_float = [](const at::Tensor& tensor) {
    return tensor.element_size() <= 2 || tensor.scalar_type() == at::kFloat;
  };
  if (are_both(a.scalar_type()) &&
      std::memcmp(a.const_data_ptr(), b.const_data_ptr(), a.nbytes()) == 0) {
    return {};
  }
  if (a.is_complex() || b.is_complex()) return errors_as<c10::complex<double>>(a, b);
  if (are_both(at::kLong)) return errors_as<std::int64_t>(a, b);
  if (are_both(at::kUInt64)) return errors_as<std::uint64_t>(a, b);
  if (fits_float(a) && fits_float(b)) {
    const ElementErrors errors =
        finite_errors(a.to(at::kFloat).const_data_ptr<float>(),
                      b.to(at::kFloat).const_data_ptr<float>(), static_cast<int>(a.numel()));
    if (std::isfinite(errors.largest)) return errors;
  }
  return errors_as<double>(a, b);
}

}  // namespace

ElementErrors element_errors(const at::Tensor& a, const at::Tensor& b, Pool& pool) {
  constexpr std::int64_t piece = 1 << 15;  // Its conversion stays in the cache.
  if (a.numel() == 0) return {};
  if (a.numel() <= piece) return errors_in_piece(a, b);
  std::vector<ElementErrors> pieces((a.numel() + piece - 1) / piece);
  pool.parallel_for(0, std::ssize(pieces), [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t i = first; i < last; ++i) {
      pieces[i] = errors_in_piece(a.slice(0, i * piece, (i + 1) * piece),
                                  b.slice(0, i * piece, (i + 1) * piece));
    }
  });
  return std::accumulate(pieces.begin(), pieces.end(), ElementErrors(), combined);
}

}  // namespace hodcart::cli
