#pragma once

// The decoders. Each throws Error for a bad file, or one past `max_pixels`.

#include "picture.hpp"

namespace hodcart::detail {

std::unique_ptr<Picture> open_jpeg(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<Picture> open_png(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<Picture> open_webp(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<Picture> open_tiff(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<Picture> open_gif(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<Picture> open_bmp(std::string_view bytes, std::int64_t max_pixels);
std::unique_ptr<Picture> open_netpbm(std::string_view bytes, std::int64_t max_pixels);

Mask read_png_mask(std::string_view bytes, std::int64_t max_pixels);
Mask read_tiff_mask(std::string_view bytes, std::int64_t max_pixels);
Mask read_gif_mask(std::string_view bytes, std::int64_t max_pixels);
Mask read_bmp_mask(std::string_view bytes, std::int64_t max_pixels);

}  // namespace hodcart::detail
