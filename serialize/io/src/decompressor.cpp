#include <archive.h>
#include <zlib.h>

#include <algorithm>
#include <hodcart/detail/decompressor.hpp>
#include <hodcart/detail/text.hpp>

namespace hodcart::detail {
namespace {

constexpr std::string_view gzip_magic = "\x1f\x8b\x08";

[[noreturn]] void refuse_stream(const char* cause) {
  fail_damaged("its compressed bytes are cut short or damaged (",
               printable(cause != nullptr ? cause : "unexpected end of file"), ')');
}

}  // namespace

bool is_compressed(const File& file) {
  const std::string start = file.read(0, 10);
  // "BZh" may also begin a text or a name, so the mark of a block or of the end must follow.
  const bool is_bzip2 = start.starts_with("BZh") &&
                        (start.ends_with("1AY&SY") || start.ends_with("\x17\x72\x45\x38\x50\x90"));
  constexpr std::array<std::string_view, 5> magics{
      gzip_magic, "\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18", "\xfd\x37zXZ", "\x04\x22\x4d\x18"};
  return is_bzip2 || std::ranges::any_of(
                         magics, [&](std::string_view magic) { return start.starts_with(magic); });
}

void Decompressor::Closer::operator()(archive* stream) const { archive_read_free(stream); }
void Decompressor::Closer::operator()(z_stream_s* gzip) const {
  inflateEnd(gzip);
  delete gzip;
}

// libarchive's own filter for gzip does not compare the checksum.
Decompressor::Decompressor(File file) : file_(std::move(file)), stored_(64 << 10) {
  if (file_.read(0, 3) != gzip_magic) {
    open_archive();
    return;
  }
  constexpr int gzip_wrapper = 16;
  gzip_.reset(new z_stream{});
  if (inflateInit2(gzip_.get(), MAX_WBITS + gzip_wrapper) != Z_OK) throw std::bad_alloc();
}

void Decompressor::open_archive() {
  archive_.reset(archive_read_new());
  if (!archive_) throw std::bad_alloc();
  archive* stream = archive_.get();
  archive_read_support_format_empty(stream);
  archive_read_support_format_raw(stream);
  archive_read_support_filter_zstd(stream);
  archive_read_support_filter_xz(stream);
  archive_read_support_filter_bzip2(stream);
  archive_read_support_filter_lz4(stream);
  const auto read = [](archive* /*stream*/, void* self, const void** bytes) -> la_ssize_t {
    auto& reader = *static_cast<Decompressor*>(self);
    try {
      const std::span<char> next = reader.read_stored();
      *bytes = next.data();
      return std::ssize(next);
    } catch (...) {
      reader.failure_ = std::current_exception();
      return -1;
    }
  };
  if (archive_read_open(stream, this, nullptr, read, nullptr) != ARCHIVE_OK) refuse_archive();
  if (archive_filter_count(stream) < 2) refuse_stream("its header is wrong");
  archive_entry* whole = nullptr;
  const int status = archive_read_next_header(stream, &whole);
  is_at_end_ = status == ARCHIVE_EOF;
  if (status != ARCHIVE_OK && !is_at_end_) refuse_archive();
}

void Decompressor::refuse_archive() const {
  if (failure_) std::rethrow_exception(failure_);
  if (archive_errno(archive_.get()) == ENOMEM) throw std::bad_alloc();
  refuse_stream(archive_error_string(archive_.get()));
}

std::span<char> Decompressor::read_stored() {
  const auto next =
      std::span(stored_).first(std::min(std::ssize(stored_), file_.size() - position_));
  file_.read(position_, next);
  position_ += std::ssize(next);
  return next;
}

// As gzip does, it ignores what follows a stream and is no other.
std::size_t Decompressor::inflate_into(std::span<char> into) {
  z_stream& gzip = *gzip_;
  gzip.next_out = reinterpret_cast<Bytef*>(into.data());
  gzip.avail_out = into.size();
  while (gzip.avail_out > 0) {
    if (gzip.avail_in == 0) {
      const std::span<char> next = read_stored();
      gzip.next_in = reinterpret_cast<Bytef*>(next.data());
      gzip.avail_in = next.size();
    }
    if (is_between_streams_ && (gzip.avail_in == 0 || *gzip.next_in != 0x1f)) break;
    const int status = inflate(&gzip, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    is_between_streams_ = status == Z_STREAM_END;
    if (is_between_streams_) {
      inflateReset(&gzip);
    } else if (status != Z_OK) {
      refuse_stream(gzip.msg);
    }
  }
  return into.size() - gzip.avail_out;
}

std::size_t Decompressor::read(std::span<char> into) {
  if (gzip_) return inflate_into(into);
  std::size_t done = 0;
  while (done < into.size() && !is_at_end_) {
    const la_ssize_t count =
        archive_read_data(archive_.get(), into.data() + done, into.size() - done);
    if (count < 0) refuse_archive();
    is_at_end_ = count == 0;
    done += count;
  }
  return done;
}

}  // namespace hodcart::detail
