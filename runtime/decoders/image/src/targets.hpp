#pragma once

#include "crop.hpp"

namespace hodcart::detail {

/// Moves a decoded mask into a row's field.
void fill_mask(const Mask& mask, const Moves& moves, Row& row, std::size_t field);
/// Throws Error unless a mask or an annotation of that size, stored so, is the picture's.
void check_target_size(std::int64_t width, std::int64_t height, int orientation, const Moves& moves,
                       std::string_view what);

}  // namespace hodcart::detail
