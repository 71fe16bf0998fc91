#include "open.hpp"

#include <algorithm>

namespace hodcart::detail {
namespace {

using namespace std::string_view_literals;

struct ImageFormat {
  std::string_view name;
  std::unique_ptr<OpenedImage> (*open)(std::string_view, std::int64_t) = nullptr;
  Mask (*read_mask)(std::string_view, std::int64_t) = nullptr;
};

std::optional<ImageFormat> format_of(std::string_view bytes) {
  const auto has = [&](std::size_t offset, std::string_view magic) {
    return bytes.size() >= offset && bytes.substr(offset).starts_with(magic);
  };
  const auto is_among = [&](std::size_t offset, std::string_view letters) {
    return bytes.size() > offset && letters.find(bytes[offset]) != std::string_view::npos;
  };
  if (has(0, "\xff\xd8")) return {{"JPEG", open_jpeg}};
  if (has(0, "\x89PNG")) return {{"PNG", open_png, read_png_mask}};
  if (has(0, "RIFF") && has(8, "WEBP")) return {{"WebP", open_webp}};
  if (has(0, "GIF87a") || has(0, "GIF89a")) return {{"GIF", open_gif, read_gif_mask}};
  if (has(0, "II*\0"sv) || has(0, "MM\0*"sv) || has(0, "II+\0"sv) || has(0, "MM\0+"sv))
    return {{"TIFF", open_tiff, read_tiff_mask}};
  if (has(0, "BM") && has(15, "\0\0\0"sv)) return {{"BMP", open_bmp, read_bmp_mask}};
  if (has(0, "P") && is_among(1, "123456") && is_among(2, " \t\r\n") &&
      is_among(3, "\r\n #0123456789"))
    return {{"PPM", open_netpbm}};
  if (has(4, "ftypavi")) return {{"AVIF"}};
  if (has(4, "ftyphei") || has(4, "ftypmif1")) return {{"HEIF"}};
  if (has(4, "jP  ") || has(0, "\xff\x4f\xff\x51")) return {{"JPEG 2000"}};
  if (has(4, "JXL ")) return {{"JPEG XL"}};
  return std::nullopt;
}

}  // namespace

std::unique_ptr<OpenedImage> open_image(std::string_view bytes, std::int64_t max_pixels) {
  if (bytes.empty()) fail_damaged("it is an empty file");
  const std::optional<ImageFormat> format = format_of(bytes);
  if (format && format->open != nullptr) return format->open(bytes, max_pixels);
  fail_unsupported("it is not a JPEG, PNG, WebP, TIFF, GIF, BMP or PPM image, but ",
                   format ? std::string(format->name) : "begins with " + quote(bytes.substr(0, 12)),
                   "; convert it or remove it");
}

Mask read_mask(std::string_view bytes, std::int64_t max_pixels) {
  const std::optional<ImageFormat> format = format_of(bytes);
  if (format && format->read_mask != nullptr) return format->read_mask(bytes, max_pixels);
  fail_unsupported(
      "a mask must be a PNG, TIFF, GIF or BMP, which keep its ids exactly, but it ",
      format ? concat("is ", format->name) : "begins with " + quote(bytes.substr(0, 12)));
}

bool is_torchvision_extension(std::string_view extension) {
  constexpr std::array known{"jpg"sv, "jpeg"sv, "png"sv, "webp"sv, "ppm"sv,
                             "bmp"sv, "pgm"sv,  "tif"sv, "tiff"sv};
  return std::ranges::count(known, extension) > 0;
}

bool is_image_extension(std::string_view extension) {
  constexpr std::array others{"jfif"sv, "jpe"sv,  "jif"sv,  "jfi"sv, "pjpeg"sv, "pjp"sv,
                              "mpo"sv,  "apng"sv, "gif"sv,  "dib"sv, "pbm"sv,   "pnm"sv,
                              "avif"sv, "heic"sv, "heif"sv, "jxl"sv, "jp2"sv,   "j2k"sv,
                              "jpx"sv,  "tga"sv,  "pcx"sv,  "qoi"sv};
  return is_torchvision_extension(extension) || std::ranges::count(others, extension) > 0;
}

bool begins_like_image(std::string_view start) { return format_of(start).has_value(); }

}  // namespace hodcart::detail
