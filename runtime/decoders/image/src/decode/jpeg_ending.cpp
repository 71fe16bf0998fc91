// A scan with junk after it looks much like one in which the decoder lost its step and ended early.
// What tells them apart is that an encoder fills the rest of the last byte with ones. libjpeg does
// not say which bit it stopped at, so that is found by trying: a bit that it did not use can
// change.

#include <boost/container_hash/hash.hpp>
#include <numeric>

#include "jpeg_decoder.hpp"

namespace hodcart::detail {
namespace {

constexpr std::string_view end_marker = "\xff\xd9";

struct ScanTrial {
  std::size_t digest = 0;  // Of every coefficient.
  std::size_t spare_bytes = 0;
};

/// Nothing, if the data runs out.
std::optional<ScanTrial> try_scans(std::string body) {
  if (body.ends_with('\xff')) body += '\0';
  body += end_marker;
  JpegDecoder decoder(body);
  jpeg_decompress_struct& jpeg = decoder.jpeg;
  decoder.spare_bytes = 0;
  ScanTrial trial;
  const auto digest_last_blocks = [&] {
    jvirt_barray_ptr* planes = jpeg_read_coefficients(&jpeg);
    for (int c = 0; c < jpeg.num_components; ++c) {
      const jpeg_component_info& plane = jpeg.comp_info[c];
      const auto padded = [](JDIMENSION blocks, JDIMENSION unit) {
        return (blocks + unit - 1) / unit * unit;
      };
      // Only the last blocks can depend on the last byte.
      for (JDIMENSION row = padded(plane.height_in_blocks, plane.v_samp_factor),
                      left = 2 * plane.v_samp_factor;
           row > 0 && left > 0; --left) {
        const JCOEF* first = jpeg.mem->access_virt_barray(reinterpret_cast<j_common_ptr>(&jpeg),
                                                          planes[c], --row, 1, FALSE)[0][0];
        boost::hash_range(
            trial.digest, first,
            first + std::size_t{DCTSIZE2} * padded(plane.width_in_blocks, plane.h_samp_factor));
      }
    }
  };
  // Arithmetic coding may stop early by right, so a cut would not show.
  const bool is_whole =
      decoder.read_header() && jpeg.arith_code == FALSE && decoder.attempt(digest_last_blocks);
  trial.spare_bytes = *decoder.spare_bytes;
  return is_whole ? std::optional(trial) : std::nullopt;
}

bool ends_in_ones(std::string body) {
  const auto last = static_cast<std::uint8_t>(body.back());
  if (last == 0xff) return true;
  const std::size_t digest = try_scans(body)->digest;
  body.back() = static_cast<char>(last | (last + 1));  // Its lowest zero becomes a one.
  const std::optional<ScanTrial> changed = try_scans(body);
  return !changed || changed->digest != digest;
}

}  // namespace

std::optional<std::string> with_clean_ending(std::string_view bytes, std::size_t position) {
  constexpr std::size_t shortest_padding = 8;
  constexpr std::size_t read_ahead = 24;  // More than libjpeg's buffer of bits holds.
  // It stops just before a marker, or at the end of the file.
  if (position < bytes.size() && !bytes.substr(position).starts_with(end_marker))
    return std::nullopt;
  std::string_view body = bytes.substr(0, position);
  // Padding must not stand in for data. Its first byte may be the scan's own.
  const std::size_t run = body.size() - 1 - body.find_last_not_of(body.back());
  if (run >= shortest_padding) body.remove_suffix(run - 1);

  const std::optional<ScanTrial> all = try_scans(std::string(body));
  if (!all) return std::nullopt;
  std::size_t enough = body.size();
  std::size_t too_few = enough - std::min(enough, all->spare_bytes + read_ahead);
  if (all->spare_bytes > read_ahead && try_scans(std::string(body.substr(0, too_few + read_ahead))))
    enough = too_few + read_ahead;
  while (too_few + 1 < enough) {
    const std::size_t middle = std::midpoint(too_few, enough);
    (try_scans(std::string(body.substr(0, middle))) ? enough : too_few) = middle;
  }

  std::string clean(body.substr(0, enough));
  // Zeroed sectors are the usual way to lose the step.
  const bool has_hole =
      enough + read_ahead < body.size() &&
      clean.find(std::string(256, '\0'), clean.rfind("\xff\xda")) != std::string::npos;
  if (has_hole || (enough < position && !ends_in_ones(clean))) return std::nullopt;
  if (clean.ends_with('\xff')) clean += '\0';
  return clean += end_marker;
}

}  // namespace hodcart::detail
