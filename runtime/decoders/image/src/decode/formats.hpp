#pragma once

// The decoders. Each throws Error for a bad file, or one past `max_pixels`.

#include "opened_image.hpp"

namespace hodcart::detail {

std::unique_ptr<OpenedImage> open_jpeg(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<OpenedImage> open_png(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<OpenedImage> open_webp(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<OpenedImage> open_tiff(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<OpenedImage> open_gif(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<OpenedImage> open_bmp(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<OpenedImage> open_netpbm(std::string_view bytes, std::int64_t max_pixels);

Mask read_png_mask(std::string_view bytes, std::int64_t max_pixels);
Mask read_tiff_mask(std::string_view bytes, std::int64_t max_pixels);
Mask read_gif_mask(std::string_view bytes, std::int64_t max_pixels);
Mask read_bmp_mask(std::string_view bytes, std::int64_t max_pixels);

}  // namespace hodcart::detail
