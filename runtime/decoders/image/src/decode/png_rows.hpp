#pragma once

#include "opened_image.hpp"

namespace hodcart::detail {

/// The usual kinds of PNG, of 8-bit RGB, RGBA or grey and not interlaced, at twice libpng's speed.
/// It is null for any other, and for one with anything amiss, which is left to libpng.
std::unique_ptr<OpenedImage> open_plain_png(std::string_view bytes, const Header& header);

}  // namespace hodcart::detail
