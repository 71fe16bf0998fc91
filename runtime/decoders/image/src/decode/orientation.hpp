#pragma once

#include <string_view>

namespace hodcart::detail {

/// From 1 to 8: EXIF's or, if that has none, XMP's. It is 1 without either, and for damage, as in
/// viewers.
int orientation_in(std::string_view exif, std::string_view xmp);

}  // namespace hodcart::detail
