#include "jpeg_decoder.hpp"

#include <algorithm>

namespace hodcart::detail {
namespace {

// Each scan of a progressive file costs a pass over the image. Real files have about ten.
constexpr int most_scans = 500;

JpegDecoder& owner(j_common_ptr jpeg) { return *static_cast<JpegDecoder*>(jpeg->client_data); }

}  // namespace

JpegDecoder::JpegDecoder(std::string_view bytes) : bytes_(bytes) {
  jpeg.err = jpeg_std_error(&errors_);
  jpeg.client_data = this;
  errors_.error_exit = give_up;
  errors_.emit_message = consider_warning;
  progress_.progress_monitor = limit_scans;
}

bool JpegDecoder::read_header() {
  return is_past_header_ = attempt([&] {
           jpeg_create_decompress(&jpeg);
           jpeg.progress = &progress_;
           jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes_.data()),
                        bytes_.size());
           jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
           jpeg_read_header(&jpeg, TRUE);
         });
}

void JpegDecoder::refuse() const {
  const int code = errors_.msg_code;
  if (code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
  const bool is_unsupported = code == JERR_SOF_UNSUPPORTED || code == JERR_BAD_PRECISION ||
                              code == JERR_NOT_COMPILED || code == JERR_CONVERSION_NOTIMPL ||
                              code == JERR_FRACT_SAMPLE_NOTIMPL;
  fail_damaged(code == JWRN_JPEG_EOF ? "it is a JPEG that is cut short: "
               : is_unsupported      ? "it is a kind of JPEG that libjpeg cannot read: "
                                     : "it is a damaged JPEG: ",
               message_.data());
}

bool JpegDecoder::is_ending_odd() const {
  return errors_.msg_code == JWRN_JPEG_EOF || errors_.msg_code == JWRN_EXTRANEOUS_DATA;
}

std::size_t JpegDecoder::position() const {
  return errors_.msg_code == JWRN_JPEG_EOF ? bytes_.size()
                                           : bytes_.size() - jpeg.src->bytes_in_buffer;
}

void JpegDecoder::give_up(j_common_ptr jpeg) {
  jpeg->err->format_message(jpeg, owner(jpeg).message_.data());
  std::longjmp(owner(jpeg).landing_, 1);
}

// These few warnings leave the image whole.
void JpegDecoder::consider_warning(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  const bool is_harmless = level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                           code == JWRN_NOT_SEQUENTIAL ||
                           (code == JWRN_EXTRANEOUS_DATA && owner(jpeg).may_pass_spare_bytes());
  if (!is_harmless) give_up(jpeg);
}

// Some cameras pad a scan. Anything else that is left over may mean that the decoder lost its step,
// and padding at the very end may have stood in for what was cut.
bool JpegDecoder::may_pass_spare_bytes() {
  constexpr std::size_t few = 8;
  const auto skipped = static_cast<std::size_t>(errors_.msg_parm.i[0]);
  const bool is_at_end = errors_.msg_parm.i[1] == JPEG_EOI;
  if (is_at_end && spare_bytes) spare_bytes = skipped;
  if (!is_past_header_ || skipped <= few) return true;
  if (is_at_end) return spare_bytes.has_value();
  const std::size_t end = position();
  const std::string_view padding = bytes_.substr(end - std::min(end, skipped - few), skipped - few);
  return std::ranges::all_of(padding, [&](char byte) { return byte == padding.front(); });
}

void JpegDecoder::limit_scans(j_common_ptr jpeg) {
  if (owner(jpeg).jpeg.input_scan_number <= most_scans) return;
  std::snprintf(owner(jpeg).message_.data(), JMSG_LENGTH_MAX, "over %d scans", most_scans);
  jpeg->err->msg_code = JMSG_NOMESSAGE;
  std::longjmp(owner(jpeg).landing_, 1);
}

}  // namespace hodcart::detail
