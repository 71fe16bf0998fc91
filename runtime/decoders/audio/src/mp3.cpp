// libsndfile would use this same library, but stop at its estimate of a file's length. Here the
// frames are counted, and the channels are averaged before the costly half of the decoding.

#include <mpg123.h>

#include <algorithm>
#include <array>
#include <hodcart/detail/text.hpp>

#include "clip.hpp"

namespace hodcart::detail::audio {
namespace {

class Mp3 final : public Clip {
 public:
  explicit Mp3(std::string_view bytes) : bytes_(bytes) {
    mpg123_handle* decoder = decoder_.get();
    if (decoder == nullptr) throw std::bad_alloc();
    mpg123_param(decoder, MPG123_REMOVE_FLAGS, MPG123_AUTO_RESAMPLE, 0);
    mpg123_param(decoder, MPG123_ADD_FLAGS,
                 MPG123_QUIET | MPG123_MONO_MIX | MPG123_GAPLESS | MPG123_SKIP_ID3V2, 0);
    mpg123_param(decoder, MPG123_PREFRAMES, 12, 0);  // A frame may use bits of that many before it.
    mpg123_format_none(decoder);
    mpg123_format2(decoder, 0, MPG123_MONO, MPG123_ENC_FLOAT_32);
    mpg123_replace_reader_handle(decoder, supply, seek, nullptr);
    long own_rate = 0;
    expect(mpg123_open_handle(decoder, this));
    expect(mpg123_getformat(decoder, &own_rate, nullptr, nullptr));
    rate = static_cast<int>(own_rate);

    const std::int64_t claimed = mpg123_length(decoder);
    expect(mpg123_scan(decoder));
    length = mpg123_length(decoder);
    const std::string_view start = bytes.substr(0, 44);
    const bool has_count = start.find("Xing") != std::string_view::npos ||
                           start.find("Info") != std::string_view::npos;
    if (has_count && length < claimed) refuse_length(claimed, concat(length));
  }

  void read(std::int64_t begin, std::int64_t end, std::vector<float>& samples) override {
    if (mpg123_seek(decoder_.get(), begin, SEEK_SET) != begin) refuse_length(length, "fewer");
    std::array<float, 4608> part;  // NOLINT(*-member-init)
    for (std::int64_t left = end - begin; left > 0;) {
      std::size_t bytes = 0;
      const int status = mpg123_read(decoder_.get(), part.data(),
                                     std::min(left, std::ssize(part)) * sizeof(float), &bytes);
      const auto got = static_cast<std::int64_t>(bytes / sizeof(float));
      samples.insert(samples.end(), part.begin(), part.begin() + got);
      left -= got;
      if (status == MPG123_NEW_FORMAT) {
        long new_rate = 0;
        mpg123_getformat(decoder_.get(), &new_rate, nullptr, nullptr);
        if (new_rate != rate) fail_unsupported("it is an MP3 whose rate changes");
      } else if (left > 0 && (status != MPG123_OK || got == 0)) {
        refuse_length(length, "fewer that can be read");
      }
    }
  }

 private:
  static mpg123_ssize_t supply(void* self, void* into, std::size_t count) {
    auto& file = *static_cast<Mp3*>(self);
    const auto size =
        static_cast<off_t>(file.bytes_.copy(static_cast<char*>(into), count, file.offset_));
    file.offset_ += size;
    return size;
  }

  static off_t seek(void* self, off_t offset, int from) {
    auto& file = *static_cast<Mp3*>(self);
    const off_t size = std::ssize(file.bytes_);
    const off_t base = from == SEEK_CUR ? file.offset_ : from == SEEK_END ? size : 0;
    if (offset < -base) return -1;
    return file.offset_ = std::min(offset, size - base) + base;
  }

  static void expect(int status) {
    if (status != MPG123_OK) fail_damaged("it is an MP3 that is cut short or damaged");
  }

  std::string_view bytes_;
  off_t offset_ = 0;
  std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)> decoder_{mpg123_new(nullptr, nullptr),
                                                                    mpg123_delete};
};

}  // namespace

std::unique_ptr<Clip> open_mp3(std::string_view bytes) { return std::make_unique<Mp3>(bytes); }

}  // namespace hodcart::detail::audio
