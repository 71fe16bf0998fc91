#include "tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>

namespace hodcart::detail {
namespace {

constexpr std::int64_t tar_block = 512;
constexpr std::string_view fetch_again = "; download or write it again";

}  // namespace

void TarReader::Closer::operator()(archive* tar) const { archive_read_free(tar); }

TarReader::TarReader(const File& file) : file_(file), tar_(archive_read_new()) {
  if (!tar_) throw std::bad_alloc();
  if (file.size() == 0) fail_damaged("it has no bytes", fetch_again);
  archive_read_support_format_tar(tar_.get());
  archive_read_set_format_option(tar_.get(), "tar", "read_concatenated_archives", "1");
  const bool is_plain = file.read(257, 5) == "ustar" || !detail::is_compressed(file);
  if (!is_plain) decompressor_.emplace(file);
  // Little is read at a time from a plain tar, since most of its bytes are skipped.
  buffer_.resize(is_plain ? 16 * tar_block : 256 << 10);

  const auto read = [](archive* /*tar*/, void* self, const void** bytes) -> la_ssize_t {
    auto& reader = *static_cast<TarReader*>(self);
    try {
      *bytes = reader.buffer_.data();
      return reader.refill();
    } catch (...) {
      reader.failure_ = std::current_exception();
      return -1;
    }
  };
  const auto skip = [](archive* /*tar*/, void* self, la_int64_t bytes) -> la_int64_t {
    auto& reader = *static_cast<TarReader*>(self);
    const std::int64_t skipped =
        reader.decompressor_
            ? 0
            : std::min<std::int64_t>(bytes, reader.file_.size() - reader.position_);
    reader.position_ += skipped;
    return skipped;
  };
  if (archive_read_open2(tar_.get(), this, nullptr, read, skip, nullptr) == ARCHIVE_OK) return;
  if (failure_) refuse();
  fail_damaged("it is not a tar file, or is cut short", fetch_again);
}

std::int64_t TarReader::refill() {
  if (decompressor_) return static_cast<std::int64_t>(decompressor_->read(buffer_));
  const std::int64_t count = std::min(std::ssize(buffer_), file_.size() - position_);
  file_.read(position_, std::span(buffer_).first(count));
  position_ += count;
  return count;
}

void TarReader::refuse() const {
  const std::string location =
      last_name_.empty() ? "at its start" : "in or after " + quote(last_name_);
  try {
    if (failure_) std::rethrow_exception(failure_);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::damaged) throw;
    fail_damaged(error.what(), ' ', location, fetch_again);
  }
  if (archive_errno(tar_.get()) == ENOMEM) throw std::bad_alloc();
  const char* cause = archive_error_string(tar_.get());
  fail_damaged("it is cut short or damaged ", location,
               cause == nullptr ? "" : " (" + printable(cause) + ')', fetch_again);
}

std::optional<TarReader::Header> TarReader::next() {
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(tar_.get(), &entry)) != ARCHIVE_EOF;) {
    // A warning means only that a name is not in the locale's encoding; its bytes are kept.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) refuse();
    const char* name = archive_entry_pathname(entry);
    if (name == nullptr) fail_damaged("the name of its member at byte ", end_, " cannot be read");
    last_name_ = name;
    Header header{.name = last_name_,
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
  if (failure_) refuse();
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
