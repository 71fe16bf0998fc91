#include "conversion.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <hodcart/detail/token_view.hpp>

namespace hodcart::detail {
namespace {

/// Returns false where it is not sure that every number fits.
template <class From, class To>
bool convert_plainly(const NumberRun& numbers, char* out) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return false;
  } else {
    int doubts = 0;
    for (std::int64_t i = 0; i < numbers.size; ++i) {
      const auto from = load_at<From>(numbers.data, i);
      const auto to = static_cast<To>(from);
      std::memcpy(out + i * sizeof(To), &to, sizeof(To));
      if constexpr (std::is_integral_v<To>) {
        doubts |= from != to;
      } else if constexpr (std::is_floating_point_v<From>) {
        doubts |= std::abs(to) == std::numeric_limits<To>::infinity();
      } else if constexpr (sizeof(From) == sizeof(double)) {
        constexpr From exact = From{1} << std::numeric_limits<double>::digits;
        doubts |= (from > exact) | (from < -exact);
      }
    }
    return doubts == 0;
  }
}

template <class Use>
bool with_common_type(at::ScalarType dtype, Use use) {
  if (dtype == at::kInt) return use(std::int32_t{});
  if (dtype == at::kLong) return use(std::int64_t{});
  if (dtype == at::kFloat) return use(float{});
  return dtype == at::kDouble && use(double{});
}

/// A copy, since libtorch needs its elements aligned.
at::Tensor tensor_of(const NumberRun& numbers) {
  at::Tensor tensor = at::empty({numbers.size}, numbers.dtype);
  std::memcpy(tensor.mutable_data_ptr(), numbers.data, tensor.nbytes());
  return tensor;
}

}  // namespace

std::vector<std::int64_t> convert_numbers(const NumberRun& numbers, at::ScalarType dtype,
                                          bool may_round, char* out) {
  const bool is_done = with_common_type(numbers.dtype, [&]<class From>(From) {
    return with_common_type(dtype,
                            [&]<class To>(To) { return convert_plainly<From, To>(numbers, out); });
  });
  if (is_done || numbers.size == 0) return {};

  const at::Tensor given = tensor_of(numbers);
  const at::Tensor result = given.to(dtype);
  std::memcpy(out, result.const_data_ptr(), result.nbytes());
  std::vector<std::int64_t> misfits;
  if (!may_round && dtype == at::kDouble && given.element_size() == sizeof(std::int64_t)) {
    const at::Tensor back = result.to(numbers.dtype);
    const auto* whole = static_cast<const std::int64_t*>(given.const_data_ptr());
    const auto* rounded = static_cast<const std::int64_t*>(back.const_data_ptr());
    for (std::int64_t i = 0; i < numbers.size; ++i) {
      if (whole[i] != rounded[i]) misfits.push_back(i);
    }
    return misfits;
  }
  const at::Tensor before = given.to(at::kDouble);
  const at::Tensor after = result.to(at::kDouble);
  const auto* from = before.const_data_ptr<double>();
  const auto* to = after.const_data_ptr<double>();
  const bool has_fractions = at::isFloatingType(dtype);
  for (std::int64_t i = 0; i < numbers.size; ++i) {
    const bool is_changed =
        has_fractions ? std::isfinite(from[i]) && !std::isfinite(to[i]) : from[i] != to[i];
    if (is_changed) misfits.push_back(i);
  }
  return misfits;
}

void flag_nans(const NumberRun& numbers, NullFlags& flags) {
  const auto flag = [&]<class Number>(Number /*type*/) {
    const auto is_nan = [&](std::int64_t i) {
      return std::isnan(load_at<Number>(numbers.data, i));
    };
    int has_any = 0;
    for (std::int64_t i = 0; i < numbers.size; ++i) has_any |= is_nan(i);
    if (has_any == 0) return;
    flags.resize(numbers.size);
    for (std::int64_t i = 0; i < numbers.size; ++i) flags[i] |= is_nan(i);
  };
  if (numbers.dtype == at::kHalf) flag(at::Half());
  if (numbers.dtype == at::kFloat) flag(float{});
  if (numbers.dtype == at::kDouble) flag(double{});
}

}  // namespace hodcart::detail
