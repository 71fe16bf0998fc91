#pragma once

#include <string_view>

namespace hodcart::detail {

/// From a PNG's eXIf chunk, or from the text chunks in which other programs keep EXIF and XMP.
int png_orientation(std::string_view png);

}  // namespace hodcart::detail
