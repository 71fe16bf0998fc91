#pragma once

#include <cstdio>

#include "opened_image.hpp"

// These need <cstdio>, and each other, in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace hodcart::detail {

/// libjpeg's decoder for some bytes, which must outlive it. It stops wherever libjpeg would go on
/// with made-up pixels.
class JpegDecoder {
 public:
  explicit JpegDecoder(std::string_view bytes);
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg); }

  /// Runs calls into libjpeg, and returns false if it stopped.
  template <class Calls>
  [[nodiscard]] bool attempt(Calls calls) {
    return run_guarded(landing_, calls);
  }
  [[nodiscard]] bool read_header();
  /// Throws Error with the reason for which it stopped.
  [[noreturn]] void refuse() const;

  /// After it has stopped: whether that was for the lack of an end marker, or for bytes left over.
  [[nodiscard]] bool is_ending_odd() const;
  /// How far it has read.
  [[nodiscard]] std::size_t position() const;

  jpeg_decompress_struct jpeg{};
  /// With this it goes on past a scan's spare bytes, and keeps their number.
  std::optional<std::size_t> spare_bytes;

 private:
  [[noreturn]] static void give_up(j_common_ptr jpeg);
  static void consider_warning(j_common_ptr jpeg, int level);
  static void limit_scans(j_common_ptr jpeg);
  [[nodiscard]] bool may_pass_spare_bytes();

  std::string_view bytes_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf landing_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  bool is_past_header_ = false;
};

/// For a file whose decoder stopped at an odd ending, at `position`: the same with a clean one, if
/// its last scan is whole.
std::optional<std::string> with_clean_ending(std::string_view bytes, std::size_t position);

}  // namespace hodcart::detail
