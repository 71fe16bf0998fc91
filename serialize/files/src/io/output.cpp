#include "io/output.hpp"

#include <fcntl.h>

#include <hodcart/detail/descriptor.hpp>

namespace hodcart::detail {

void Output::patch(std::uint64_t position, std::string_view bytes) {
  if (position < flushed_) return write_at(position, bytes);
  std::ranges::copy(bytes, buffer_.data() + (position - flushed_));
}

std::string Output::release() {
  buffer_.resize(std::exchange(used_, 0));
  return std::exchange(buffer_, {});
}

void Output::flush() {
  if (file_ >= 0) append_to_file({buffer_.data(), std::exchange(used_, 0)});
}

void Output::write_past_buffer(std::string_view bytes) {
  if (file_ >= 0 && used_ + bytes.size() > buffer_bytes) flush();
  if (file_ >= 0 && used_ == 0 && bytes.size() >= buffer_bytes / 4) return append_to_file(bytes);
  buffer_.resize(used_);
  used_ = buffer_.append(bytes).size();
  buffer_.resize(used_ + spare_bytes);
}

void Output::append_to_file(std::string_view bytes) {
  constexpr std::uint64_t stride = 16 << 20;
  write_at(flushed_, bytes);
  flushed_ += bytes.size();
  if (flushed_ - on_its_way_to_disk_ < stride) return;
  // The disk then works while we write, and the final fsync, which reports any error, is short.
  sync_file_range(file_, on_its_way_to_disk_, flushed_ - on_its_way_to_disk_,
                  SYNC_FILE_RANGE_WRITE);
  on_its_way_to_disk_ = flushed_;
  if (progress_) progress_(flushed_, expected_ == 0 ? 0 : std::max(expected_, flushed_));
}

void Output::write_at(std::uint64_t position, std::string_view bytes) const {
  check_file_size(position + bytes.size(), size_limit_, "cannot write it");
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file_, bytes.data(), bytes.size(), position);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("cannot write it");
    bytes.remove_prefix(count);
    position += count;
  }
}

}  // namespace hodcart::detail
