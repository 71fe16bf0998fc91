#pragma once

#include <c10/util/FunctionRef.h>

#include "crop.hpp"

namespace hodcart::detail {

/// Gives at least that rectangle of an image that is shrunk by that factor.
using PixelSource = c10::function_ref<Pixels(Range columns, Range rows, int shrink)>;

/// The one pass from an image to a row's field. The options have been checked.
Geometry fill_image(const Header& header, PixelSource source, const ImageOptions& options, Row& row,
                    std::size_t field);

}  // namespace hodcart::detail
