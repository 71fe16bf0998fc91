#include "tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <zlib.h>

namespace hodcart::detail {
namespace {

constexpr std::int64_t tar_block = 512;
constexpr std::string_view fetch_again = "; download or write it again";

}  // namespace

void TarReader::Closer::operator()(archive* tar) const { archive_read_free(tar); }
void TarReader::Closer::operator()(z_stream_s* gzip) const {
  inflateEnd(gzip);
  delete gzip;
}

TarReader::TarReader(const File& file) : file_(file), tar_(archive_read_new()) {
  if (!tar_) throw std::bad_alloc();
  if (file.size() == 0) fail_damaged("it has no bytes", fetch_again);
  archive_read_support_format_tar(tar_.get());
  archive_read_set_format_option(tar_.get(), "tar", "read_concatenated_archives", "1");
  // libarchive's own filter for gzip does not compare the checksum.
  if (file.read(0, 3) == "\x1f\x8b\x08") {
    constexpr int gzip_wrapper = 16;
    gzip_.reset(new z_stream{});
    if (inflateInit2(gzip_.get(), MAX_WBITS + gzip_wrapper) != Z_OK) throw std::bad_alloc();
    inflated_.resize(256 << 10);
  } else {
    archive_read_support_filter_zstd(tar_.get());
    archive_read_support_filter_xz(tar_.get());
    archive_read_support_filter_bzip2(tar_.get());
    archive_read_support_filter_lz4(tar_.get());
  }
  // Little is read at a time from a plain tar, since most of its bytes are skipped.
  const bool is_plain = file.read(257, 5) == "ustar";
  stored_.resize(is_plain ? 16 * tar_block : 64 << 10);

  const auto read = [](archive* /*tar*/, void* self, const void** bytes) -> la_ssize_t {
    auto& reader = *static_cast<TarReader*>(self);
    try {
      const std::span<char> next = reader.gzip_ ? reader.read_inflated() : reader.read_stored();
      *bytes = next.data();
      return reader.gzip_damage_.empty() ? std::ssize(next) : -1;
    } catch (...) {
      reader.failure_ = std::current_exception();
      return -1;
    }
  };
  const auto skip = [](archive* /*tar*/, void* self, la_int64_t bytes) -> la_int64_t {
    auto& reader = *static_cast<TarReader*>(self);
    const std::int64_t skipped =
        reader.gzip_ ? 0 : std::min<std::int64_t>(bytes, reader.file_.size() - reader.position_);
    reader.position_ += skipped;
    return skipped;
  };
  if (archive_read_open2(tar_.get(), this, nullptr, read, skip, nullptr) == ARCHIVE_OK) return;
  if (gzip_ || failure_) refuse();
  fail_damaged("it is not a tar file, or is cut short", fetch_again);
}

std::span<char> TarReader::read_stored() {
  const auto next =
      std::span(stored_).first(std::min(std::ssize(stored_), file_.size() - position_));
  file_.read(position_, next);
  position_ += std::ssize(next);
  return next;
}

// A file may be several streams, as `cat` joins them. As gzip does, it ignores what else follows.
std::span<char> TarReader::read_inflated() {
  z_stream& gzip = *gzip_;
  gzip.next_out = reinterpret_cast<Bytef*>(inflated_.data());
  gzip.avail_out = inflated_.size();
  while (gzip.avail_out > 0 && gzip_damage_.empty()) {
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
      gzip_damage_ = gzip.msg != nullptr ? gzip.msg : "unexpected end of file";
    }
  }
  return std::span(inflated_).first(inflated_.size() - gzip.avail_out);
}

bool TarReader::is_compressed() const { return gzip_ || archive_filter_count(tar_.get()) > 1; }

void TarReader::refuse() const {
  if (failure_) std::rethrow_exception(failure_);
  if (archive_errno(tar_.get()) == ENOMEM) throw std::bad_alloc();
  const char* cause =
      gzip_damage_.empty() ? archive_error_string(tar_.get()) : gzip_damage_.c_str();
  fail_damaged("it is cut short or damaged ",
               last_name_.empty() ? "at its start" : "in or after " + quote(last_name_),
               cause == nullptr ? "" : " (" + printable(cause) + ')', fetch_again);
}

std::optional<TarReader::Header> TarReader::next() {
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(tar_.get(), &entry)) != ARCHIVE_EOF;) {
    // A warning means only that a name is not in the locale's encoding; its bytes are kept.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) refuse();
    const char* name = archive_entry_pathname(entry);
    if (name == nullptr) fail_damaged("the name of its member at byte ", end_, " cannot be read");
    Header header{.name = last_name_ = name,
                  .offset = archive_filter_bytes(tar_.get(), 0),
                  .size = archive_entry_size(entry)};
    end_ = header.offset;
    if (archive_entry_sparse_count(entry) > 0) {
      header.kind = Header::Kind::sparse;
    } else if (const char* target = archive_entry_hardlink(entry)) {
      header.kind = Header::Kind::hard_link;
      header.target = target;
    } else if (archive_entry_filetype(entry) == AE_IFLNK) {
      header.kind = Header::Kind::symbolic_link;
    } else if (archive_entry_filetype(entry) != AE_IFREG) {
      continue;
    } else if (header.size < 0 || __builtin_add_overflow(end_, header.size, &end_)) {
      refuse();
    }
    return header;
  }
  if (failure_ || !gzip_damage_.empty()) refuse();
  // Without this, a tar that is cut between two members would look whole.
  if (archive_filter_bytes(tar_.get(), 0) - end_ < tar_block) {
    fail_damaged("it is cut short: its end marker is missing", fetch_again);
  }
  return std::nullopt;
}

void TarReader::read(std::span<char> into) {
  while (!into.empty()) {
    const la_ssize_t count = archive_read_data(tar_.get(), into.data(), into.size());
    if (count <= 0) refuse();
    into = into.subspan(count);
  }
}

}  // namespace hodcart::detail
