// libsndfile takes a file that was cut for a shorter one, so each format's end is checked here.

#include <sndfile.h>

#include <algorithm>
#include <array>
#include <boost/endian/conversion.hpp>
#include <cmath>
#include <hodcart/detail/text.hpp>

#include "clip.hpp"

namespace hodcart::detail::audio {
namespace {

const unsigned char* unsigned_at(std::string_view bytes, std::size_t offset) {
  return reinterpret_cast<const unsigned char*>(bytes.data() + offset);
}

void check_wav_end(std::string_view bytes) {
  constexpr std::size_t header = 8;
  constexpr std::uint32_t unknown_size = 0x7FFF0000;  // A writer to a pipe puts this, or more.
  for (std::size_t offset = 12; offset + header <= bytes.size();) {
    const std::size_t size = boost::endian::load_little_u32(unsigned_at(bytes, offset + 4));
    const bool is_data = bytes.substr(offset, 4) == "data";
    offset += header;
    if (!is_data) {
      offset += size + size % 2;
      continue;
    }
    const std::size_t left = bytes.size() - offset;
    if (size >= unknown_size && size > left) return;
    // After the samples come other chunks, whose names are text, or padding.
    const std::string_view after = bytes.substr(offset + std::min(size + size % 2, left));
    const bool has_more =
        after.size() >= header && after.find_first_not_of('\0') != std::string_view::npos &&
        !std::ranges::all_of(after.substr(0, 3),
                             [](char byte) { return byte >= ' ' && byte <= '~'; });
    if (size <= left && !has_more) return;
    fail_damaged("it is cut short or damaged: its header gives ", size, " bytes of samples, but ",
                 left, " follow");
  }
}

void check_ogg_end(std::string_view bytes) {
  constexpr std::size_t header = 27;
  bool has_data = false;
  while (bytes.starts_with("OggS") ||
         (!bytes.empty() && std::string_view("OggS").starts_with(bytes))) {
    const std::size_t segments = bytes.size() < header ? 0 : *unsigned_at(bytes, header - 1);
    std::size_t size = header + segments;
    for (std::size_t i = header; i < std::min(header + segments, bytes.size()); ++i)
      size += *unsigned_at(bytes, i);
    if (size > bytes.size()) fail_damaged("it is an Ogg file that is cut short");
    const bool begins_stream = (bytes[5] & 2) != 0;
    if (begins_stream && has_data) fail_unsupported("it is a chain of several Ogg streams");
    has_data = !begins_stream;
    bytes.remove_prefix(size);
  }
}

class SoundFile final : public Clip {
 public:
  SoundFile(std::string_view bytes, double max_seconds) : bytes_(bytes) {
    if (bytes.starts_with("RIFF")) check_wav_end(bytes);
    if (bytes.starts_with("OggS")) check_ogg_end(bytes);
    open();
    if (length == SF_COUNT_MAX) count_samples(max_seconds);
    if (!bytes.starts_with("fLaC") || bytes.size() < flac_length_at + 8) return;
    // libsndfile stops where a FLAC's header says. With one more there, it shows what follows.
    std::array<unsigned char, 8> field{};
    const std::uint64_t others = boost::endian::load_big_u64(unsigned_at(bytes, flac_length_at));
    boost::endian::store_big_u64(field.data(), others >> 36U << 36U | (length + 1));
    flac_field_ = field;
    const std::int64_t claimed = length;
    open();
    length = claimed;
  }

  void read(std::int64_t begin, std::int64_t end, std::vector<float>& samples) override {
    if (begin > 0) seek(begin);
    if (append(end - begin, samples) != end - begin || sf_error(file_.get()) != 0)
      refuse_length(length, "fewer that can be read");
    if (!flac_field_) return;
    if (end < length) seek(length - 1);
    std::vector<float> last;
    const std::int64_t expected = end < length ? 1 : 0;
    if (const std::int64_t found = append(expected + 1, last); found != expected)
      refuse_length(length, found < expected ? "fewer" : "more");
  }

 private:
  static constexpr std::size_t flac_length_at = 18;

  void open() {
    SF_VIRTUAL_IO calls{
        [](void* self) -> sf_count_t { return std::ssize(of(self).bytes_); },
        [](sf_count_t offset, int from, void* self) {
          SoundFile& file = of(self);
          const sf_count_t base = from == SEEK_CUR   ? file.offset_
                                  : from == SEEK_END ? std::ssize(file.bytes_)
                                                     : 0;
          file.offset_ = std::clamp(offset, -base, std::ssize(file.bytes_) - base) + base;
          return file.offset_;
        },
        [](void* into, sf_count_t count, void* self) { return of(self).supply(into, count); },
        nullptr, [](void* self) { return of(self).offset_; }};
    SF_INFO info{};
    offset_ = 0;
    file_.reset(sf_open_virtual(&calls, SFM_READ, &info, this));
    // Its own message is in one variable for all threads.
    if (!file_) fail_damaged("its header is cut short or damaged, or names an unknown encoding");
    rate = info.samplerate;
    length = info.frames;
    channels_ = info.channels;
  }

  static SoundFile& of(void* self) { return *static_cast<SoundFile*>(self); }

  sf_count_t supply(void* into, sf_count_t count) {
    auto* out = static_cast<char*>(into);
    const std::size_t start = offset_;
    const std::size_t size = bytes_.copy(out, count, start);
    for (std::size_t i = 0; flac_field_ && i < flac_field_->size(); ++i) {
      if (flac_length_at + i >= start && flac_length_at + i < start + size)
        out[flac_length_at + i - start] = static_cast<char>((*flac_field_)[i]);
    }
    offset_ += static_cast<sf_count_t>(size);
    return static_cast<sf_count_t>(size);
  }

  /// For a file that was written to a pipe.
  void count_samples(double max_seconds) {
    std::vector<float> part;
    for (length = 0; static_cast<double>(length) <= max_seconds * rate; part.clear()) {
      if (append(1 << 16, part) == 0) break;
      length += std::ssize(part);
    }
    if (sf_error(file_.get()) != 0 || !bytes_.starts_with("fLaC"))
      fail_damaged("it is cut short or damaged");
  }

  void seek(std::int64_t sample) {
    if (sf_seek(file_.get(), sample, SEEK_SET) != sample)
      refuse_length(length, "fewer that can be read");
  }

  /// Memory grows with what is really there, whatever the header says.
  std::int64_t append(std::int64_t count, std::vector<float>& samples) {
    std::array<float, 8192> part;  // NOLINT(*-member-init)
    const std::size_t before = samples.size();
    for (std::int64_t left = count; left > 0;) {
      const std::int64_t got =
          sf_readf_float(file_.get(), part.data(), std::min(left, std::ssize(part) / channels_));
      for (std::int64_t i = 0; channels_ > 1 && i < got; ++i) {
        float sum = 0;
        for (int channel = 0; channel < channels_; ++channel) sum += part[i * channels_ + channel];
        part[i] = sum / static_cast<float>(channels_);
      }
      int faults = 0;
      for (std::int64_t i = 0; i < got; ++i) faults += std::abs(part[i]) <= 1e12F ? 0 : 1;
      if (faults > 0) fail_damaged("it has a sample that is NaN, or beyond 1e12");
      samples.insert(samples.end(), part.begin(), part.begin() + got);
      left -= got;
      if (got == 0 || sf_error(file_.get()) != 0) break;
    }
    return static_cast<std::int64_t>(samples.size() - before);
  }

  std::string_view bytes_;
  sf_count_t offset_ = 0;
  std::optional<std::array<unsigned char, 8>> flac_field_;  // What libsndfile reads in its place.
  int channels_ = 1;
  std::unique_ptr<SNDFILE, decltype(&sf_close)> file_{nullptr, sf_close};
};

}  // namespace

std::unique_ptr<Clip> open_sound_file(std::string_view bytes, double max_seconds) {
  return std::make_unique<SoundFile>(bytes, max_seconds);
}

}  // namespace hodcart::detail::audio
