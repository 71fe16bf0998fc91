#include <webp/demux.h>

#include <cstring>

#include "formats.hpp"
#include "orientation.hpp"

namespace hodcart::detail {
namespace {

std::string_view webp_chunk(const WebPDemuxer* chunks, const char* name) {
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(chunks, name, 1, &found) == 0) return {};
  const std::string_view bytes(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return bytes;
}

}  // namespace

// The animation decoder also reads still images, and gives an animation's first frame.
std::unique_ptr<OpenedImage> open_webp(std::string_view bytes, std::int64_t max_pixels) {
  const WebPData data{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  int width = 0;
  int height = 0;
  if (WebPGetInfo(data.bytes, data.size, &width, &height) == 0)
    fail_damaged("it is a WebP with a damaged header");
  check_pixel_count(width, height, max_pixels);

  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas;
  std::uint8_t* rgba = nullptr;
  int timestamp = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      std::cmp_not_equal(canvas.canvas_width, width) ||
      std::cmp_not_equal(canvas.canvas_height, height) ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp) == 0) {
    fail_damaged("it is a WebP that is cut short or damaged");
  }
  const Pixels pixels({0, width}, {0, height});
  for (std::size_t i = 0; i < std::size_t{1} * width * height; ++i) {
    std::memcpy(pixels.bytes.get() + 3 * i, rgba + 4 * i, 3);
  }
  const WebPDemuxer* chunks = WebPAnimDecoderGetDemuxer(decoder.get());
  return decoded_image(pixels,
                       orientation_in(webp_chunk(chunks, "EXIF"), webp_chunk(chunks, "XMP ")));
}

}  // namespace hodcart::detail
