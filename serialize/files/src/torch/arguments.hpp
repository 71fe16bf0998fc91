#pragma once

// The arguments of PyTorch's `_rebuild` functions. Each of these throws Error for a wrong one.

#include "pickle/unpickler.hpp"

namespace hodcart::detail {

using Sizes = c10::SmallVector<std::int64_t, 6>;

const Value& nth(Arguments args, std::size_t index);
const std::string& global_name(const Value& value);
at::ScalarType dtype_in(const Value& value);
/// A tuple, or a torch.Size around one.
Sizes sizes_in(const Value& value);
bool truth_in(const Value& value);

at::Tensor with_grad_flag(at::Tensor tensor, const Value& requires_grad);
Value parameter(const Value& data, const Value& requires_grad);

}  // namespace hodcart::detail
