#include "tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <zlib.h>

#include <cstring>

namespace hodcart::detail {
namespace {

constexpr std::int64_t tar_block = 512;
constexpr std::string_view fetch_again = "; download or write it again";

}  // namespace

void TarReader::Closer::operator()(archive* tar) const { archive_read_free(tar); }
void TarReader::Closer::operator()(gzFile_s* gzip) const { gzclose(gzip); }

TarReader::TarReader(const Descriptor& file) : tar_(archive_read_new()) {
  if (!tar_) throw std::bad_alloc();
  std::array<char, 3> magic{};
  if (pread(file.get(), magic.data(), magic.size(), 0) == 0) fail("it has no bytes", fetch_again);
  archive_read_support_format_tar(tar_.get());
  archive_read_set_format_option(tar_.get(), "tar", "read_concatenated_archives", "1");
  if (std::string_view(magic.data(), magic.size()) == "\x1f\x8b\x08") {
    open_gzip(file);
    return;
  }
  archive_read_support_filter_zstd(tar_.get());
  archive_read_support_filter_xz(tar_.get());
  archive_read_support_filter_bzip2(tar_.get());
  archive_read_support_filter_lz4(tar_.get());
  if (archive_read_open_fd(tar_.get(), file.get(), 16 * tar_block) != ARCHIVE_OK) {
    fail("it is not a tar file, or is cut short", fetch_again);
  }
}

// libarchive's own filter for gzip does not compare the checksum.
void TarReader::open_gzip(const Descriptor& file) {
  const int own = fcntl(file.get(), F_DUPFD_CLOEXEC, 0);
  if (own < 0) fail_with_errno("cannot open it");
  gzip_.reset(gzdopen(own, "rb"));
  if (!gzip_) {
    close(own);
    throw std::bad_alloc();
  }
  inflated_.resize(256 << 10);
  gzbuffer(gzip_.get(), inflated_.size() / 4);
  const auto inflate = [](archive* /*tar*/, void* self, const void** bytes) -> la_ssize_t {
    auto& reader = *static_cast<TarReader*>(self);
    *bytes = reader.inflated_.data();
    const int count = gzread(reader.gzip_.get(), reader.inflated_.data(), reader.inflated_.size());
    int status = Z_OK;
    gzerror(reader.gzip_.get(), &status);
    return status == Z_OK ? count : -1;
  };
  if (archive_read_open(tar_.get(), this, nullptr, inflate, nullptr) != ARCHIVE_OK) refuse();
}

bool TarReader::is_compressed() const { return gzip_ || archive_filter_count(tar_.get()) > 1; }

void TarReader::refuse() const {
  const char* cause = archive_error_string(tar_.get());
  int status = Z_OK;
  if (const char* inflating = gzip_ ? gzerror(gzip_.get(), &status) : ""; status != Z_OK) {
    cause = std::strchr(inflating, ' ') + 1;  // After the descriptor's number.
  }
  fail("it is cut short or damaged ",
       last_name_.empty() ? "at its start" : "in or after " + quote(last_name_),
       cause == nullptr ? "" : " (" + printable(cause) + ')', fetch_again);
}

std::optional<TarReader::Header> TarReader::next() {
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(tar_.get(), &entry)) != ARCHIVE_EOF;) {
    // A warning means only that a name is not in the locale's encoding; its bytes are kept.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) refuse();
    const char* name = archive_entry_pathname(entry);
    if (name == nullptr) fail("the name of its member at byte ", end_, " cannot be read");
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
  // Without this, a tar that is cut between two members would look whole.
  if (archive_filter_bytes(tar_.get(), 0) - end_ < tar_block) {
    fail("it is cut short: its end marker is missing", fetch_again);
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
