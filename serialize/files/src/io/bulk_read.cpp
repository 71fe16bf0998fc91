#include "io/bulk_read.hpp"

#include <ATen/Parallel.h>
#include <libdeflate.h>
#include <zlib.h>

#include <future>

namespace hodcart::detail {
namespace {

// One huge page, so that no two threads have the kernel clear the same one.
constexpr std::uint64_t piece_bytes = 2 << 20;

/// A run of a file, whose pieces go to whichever thread is free.
class SharedRead {
 public:
  SharedRead(const Input& input, char* into, std::uint64_t bytes, bool wants_crc)
      : input_(input),
        into_(into),
        bytes_(bytes),
        wants_crc_(wants_crc),
        skew_(reinterpret_cast<std::uintptr_t>(into) % piece_bytes),
        crcs_((skew_ + bytes + piece_bytes - 1) / piece_bytes) {}

  /// If it throws, the other threads stop after their pieces.
  void work(c10::function_ref<void()> after_piece) {
    try {
      for (std::size_t piece = next_++; piece < crcs_.size(); piece = next_++) {
        crcs_[piece] = read_piece(start_of(piece), start_of(piece + 1));
        after_piece();
      }
    } catch (...) {
      next_ = crcs_.size();
      throw;
    }
  }

  std::uint64_t take_done() { return done_.exchange(0); }

  [[nodiscard]] std::uint32_t crc() const {
    std::uint32_t whole = 0;
    for (std::size_t piece = 0; wants_crc_ && piece < crcs_.size(); ++piece) {
      whole = crc32_combine(whole, crcs_[piece], start_of(piece + 1) - start_of(piece));
    }
    return whole;
  }

 private:
  [[nodiscard]] std::uint64_t start_of(std::size_t piece) const {
    return piece == 0 ? 0 : std::min(piece * piece_bytes - skew_, bytes_);
  }

  std::uint32_t read_piece(std::uint64_t start, std::uint64_t end) {
    std::uint32_t crc = 0;
    for (std::uint64_t offset = start; offset < end; offset += chunk_bytes) {
      const std::size_t length = std::min<std::uint64_t>(chunk_bytes, end - offset);
      input_.read_ahead(offset, into_ + offset, length);
      if (wants_crc_) crc = libdeflate_crc32(crc, into_ + offset, length);
    }
    done_ += end - start;
    return crc;
  }

  const Input& input_;
  char* into_;
  std::uint64_t bytes_;
  bool wants_crc_;
  std::uint64_t skew_;
  std::vector<std::uint32_t> crcs_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<std::uint64_t> done_ = 0;
};

}  // namespace

std::uint32_t read_bulk(Input& input, char* into, std::uint64_t bytes, bool wants_crc,
                        c10::function_ref<void(std::uint64_t)> hear_done) {
  if (bytes <= chunk_bytes) {
    input.read(into, bytes);
    hear_done(bytes);
    return wants_crc ? libdeflate_crc32(0, into, bytes) : 0;
  }
  input.require(bytes);
  constexpr std::uint64_t most_threads = 8;
  const std::uint64_t threads =
      std::min({bytes / piece_bytes, most_threads, std::uint64_t(at::get_num_threads())});
  SharedRead read(input, into, bytes, wants_crc);
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < threads) {
    // With no thread to be had it is deferred, and then finds nothing left to do.
    helpers.push_back(
        std::async(std::launch::async | std::launch::deferred, [&] { read.work([] {}); }));
  }
  read.work([&] { hear_done(read.take_done()); });
  for (std::future<void>& helper : helpers) helper.get();
  hear_done(read.take_done());
  input.skip(bytes);
  return read.crc();
}

}  // namespace hodcart::detail
