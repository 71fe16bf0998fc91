#include "io/input.hpp"

#include <sys/mman.h>

namespace hodcart::detail {

Input::Input(const std::filesystem::path& path, bool is_sparing)
    : least_read_(is_sparing ? 2 << 10 : 64 << 10) {
  std::tie(file_, size_) = open_for_reading(path);
}

void Input::cut_short(std::uint64_t needed) const {
  fail("it is cut short or damaged: ", needed, " bytes should follow byte ", position_,
       ", but it ends at ", size_);
}

void Input::seek(std::uint64_t position) {
  if (position > size_) {
    fail("it is cut short or damaged: it refers to byte ", position, ", but ends at ", size_);
  }
  position_ = position;
}

void Input::fill(std::uint64_t bytes) {
  require(bytes);
  const std::size_t length = std::min(left(), std::max<std::uint64_t>(bytes, least_read_));
  window_ = {};
  if (buffer_.size() < length) buffer_.resize(length);
  read_exactly(file_, position_, buffer_.data(), length);
  window_ = {buffer_.data(), length};
  window_start_ = position_;
}

std::string_view Input::line() {
  for (std::uint64_t length = 64;; length *= 2) {
    const std::string_view next = peek(length);
    if (const std::size_t end = next.find('\n'); end != std::string_view::npos) {
      position_ += end + 1;
      return next.substr(0, end);
    }
    if (next.size() < length) cut_short(next.size() + 1);
  }
}

void Input::read(char* into, std::size_t bytes) {
  if (bytes == 0) return;
  if (!is_file() || bytes < least_read_ / 4) {
    std::memcpy(into, take(bytes).data(), bytes);
    return;
  }
  require(bytes);
  read_exactly(file_, position_, into, bytes);
  position_ += bytes;
}

void Input::read_ahead(std::uint64_t offset, char* into, std::size_t bytes) const {
  if (is_file()) return read_exactly(file_, position_ + offset, into, bytes);
  window_.copy(into, bytes, position_ + offset);
}

const std::shared_ptr<char>& Input::mapping() {
  if (mapping_ || !is_file()) return mapping_;
  // Without MAP_NORESERVE, a writable mapping may not be larger than memory.
  void* first =
      mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file_.get(), 0);
  if (first == MAP_FAILED) fail_with_errno("cannot map it");
  mapping_.reset(static_cast<char*>(first), [size = size_](char* start) { munmap(start, size); });
  return mapping_;
}

}  // namespace hodcart::detail
