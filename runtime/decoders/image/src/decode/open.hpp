#pragma once

#include "formats.hpp"

namespace hodcart::detail {

/// Chooses a decoder by the content.
std::unique_ptr<OpenedImage> open_image(std::string_view bytes, std::int64_t max_pixels);
Mask read_mask(std::string_view bytes, std::int64_t max_pixels);

// What counts as an image. Formats that cannot be decoded count too, so that they are reported
// instead of left out.

/// Without its dot, in lower case.
bool is_torchvision_extension(std::string_view extension);
bool is_image_extension(std::string_view extension);
inline constexpr std::size_t image_signature_bytes = 18;
bool begins_like_image(std::string_view start);

}  // namespace hodcart::detail
