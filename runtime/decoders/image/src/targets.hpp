#pragma once

#include "crop.hpp"

namespace hodcart::detail {

/// Moves a decoded mask into a row's field.
void fill_mask(const Mask& mask, const Moves& moves, Row& row, std::size_t field);
/// Whether a box that has moved still has a pixel in height and width.
inline bool is_visible_box(const double* box) {
  return box[2] - box[0] >= 1 && box[3] - box[1] >= 1;
}
/// Throws Error unless a mask or an annotation of that size, stored so, is the image's.
void check_target_size(std::int64_t width, std::int64_t height, int orientation, const Moves& moves,
                       std::string_view what);

}  // namespace hodcart::detail
