#include "picture.hpp"

namespace hodcart::detail {
namespace {

class DecodedPicture final : public Picture {
 public:
  DecodedPicture(Pixels pixels, int orientation) : pixels_(std::move(pixels)) {
    header = {pixels_.columns.size(), pixels_.rows.size(), orientation};
  }
  Pixels decode(Range /*columns*/, Range /*rows*/, int /*shrink*/) override { return pixels_; }

 private:
  Pixels pixels_;
};

}  // namespace

std::unique_ptr<Picture> decoded_picture(Pixels pixels, int orientation) {
  return std::make_unique<DecodedPicture>(std::move(pixels), orientation);
}

void check_pixel_count(std::int64_t width, std::int64_t height, std::int64_t max_pixels) {
  if (width < 1 || height < 1)
    fail_damaged("it has ", width, " by ", height, " pixels, which is no picture");
  constexpr std::int64_t longest_side = 1 << 28;
  if (width > max_pixels / height) {
    fail_unsupported("it has ", width, " by ", height, " pixels, which is more than max_pixels, ",
                     max_pixels);
  }
  if (std::max(width, height) > longest_side)
    fail_unsupported("it has a side of over ", longest_side, " pixels");
}

}  // namespace hodcart::detail
