#include <ATen/ops/ones.h>

#include <hodcart/detail/describe.hpp>
#include <hodcart/packed.hpp>

namespace hodcart {
namespace {

void check_segments(const at::Tensor& segments) {
  if (!segments.defined() || segments.dim() != 2) detail::fail("segments must be [rows, length]");
}

}  // namespace

at::Tensor attention_mask(const at::Tensor& segments) {
  check_segments(segments);
  return segments.unsqueeze(2).eq(segments.unsqueeze(1)).tril_().unsqueeze(1);
}

at::Tensor cumulative_lengths(const at::Tensor& segments) {
  check_segments(segments);
  if (segments.numel() > std::numeric_limits<std::int32_t>::max()) {
    detail::fail("int32 cannot count the ", segments.numel(), " tokens of this batch");
  }
  const at::Tensor is_start = at::ones({segments.numel() + 1}, segments.options().dtype(at::kBool));
  is_start.slice(0, 0, -1)
      .view(segments.sizes())
      .slice(1, 1)
      .copy_(segments.slice(1, 1).ne(segments.slice(1, 0, -1)));
  return is_start.nonzero().flatten().to(at::kInt);
}

}  // namespace hodcart
