#pragma once

#include "sharded/metadata.hpp"

namespace hodcart::detail {

/// Throws Error unless each element of a tensor of these sizes is in exactly one chunk.
void check_tiling(at::IntArrayRef sizes, std::span<const TensorChunk> chunks);

}  // namespace hodcart::detail
