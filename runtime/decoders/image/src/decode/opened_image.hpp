#pragma once

#include <csetjmp>
#include <hodcart/detail/describe.hpp>

#include "../kernels/pixels.hpp"

namespace hodcart::detail {

struct Header {
  int width = 0;  // As stored, before the orientation.
  int height = 0;
  int orientation = 1;  // EXIF's, 1 to 8.
  bool can_shrink = false;
};

/// An opened image file. Its bytes must outlive it.
class OpenedImage {
 public:
  virtual ~OpenedImage() = default;
  /// At least that rectangle of the shrunk image. Call it once. It throws Error for damage
  /// anywhere in the file, not only in the rectangle.
  virtual Pixels decode(Range columns, Range rows, int shrink) = 0;

  Header header;
  /// These very bytes have been decoded before, so `decode` need not look outside the rectangle.
  bool is_known_whole = false;
};

/// A mask's ids, row by row.
struct Mask {
  /// Throws Error for an id that does not fit.
  void add(std::int64_t id);

  Header header;
  std::vector<std::uint16_t> ids;
  int highest = 0;
};

/// For formats whose checksums and orientation are known only once all is decoded.
std::unique_ptr<OpenedImage> decoded_image(Pixels pixels, int orientation);
/// From pixels whose three channels each hold the id. Throws Error for colours.
Mask mask_of_levels(OpenedImage& image);
[[noreturn]] void refuse_coloured_mask();
/// Writes `count` RGB pixels from samples that lie those steps apart.
void copy_as_rgb(const std::uint8_t* samples, std::size_t pixel_step, std::size_t channel_step,
                 bool is_grey, int count, std::uint8_t* out);
void check_pixel_count(std::int64_t width, std::int64_t height, std::int64_t max_pixels);

/// Runs calls into a C library that reports errors by `longjmp`, and returns false after one.
/// Nothing in `calls` may have a destructor.
template <class Calls>
[[gnu::noinline]] bool run_guarded(std::jmp_buf& landing, Calls calls) {
  if (setjmp(landing) != 0) return false;
  calls();
  return true;
}

}  // namespace hodcart::detail
