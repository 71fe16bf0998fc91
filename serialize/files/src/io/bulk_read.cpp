#include "io/bulk_read.hpp"

#include <c10/core/CPUAllocator.h>
#include <libdeflate.h>
#include <sys/mman.h>
#include <zlib.h>

#include <hodcart/detail/tensor_parts.hpp>

#include "io/threads.hpp"

namespace hodcart::detail {
namespace {

/// A run of a file, whose chunks go to whichever thread gets to them first. Threads start far
/// apart, or they would have the kernel clear the same huge page.
class SharedRead {
 public:
  SharedRead(const Input& input, char* into, std::uint64_t bytes, bool wants_crc)
      : input_(input),
        into_(into),
        bytes_(bytes),
        wants_crc_(wants_crc),
        chunks_((bytes + chunk_bytes - 1) / chunk_bytes) {}

  /// If it throws, the other threads stop after their chunks.
  void work(std::size_t thread, std::size_t threads, c10::function_ref<void()> after_chunk) {
    const std::size_t first = chunks_.size() * thread / threads;
    try {
      for (std::size_t step = 0; step < chunks_.size() && !has_failed_; ++step) {
        const std::size_t index = (first + step) % chunks_.size();
        if (chunks_[index].is_taken.exchange(true)) continue;
        read_chunk(index);
        after_chunk();
      }
    } catch (...) {
      has_failed_ = true;
      throw;
    }
  }

  std::uint64_t take_done() { return done_.exchange(0); }

  [[nodiscard]] std::uint32_t crc() const {
    std::uint32_t whole = 0;
    for (std::size_t index = 0; wants_crc_ && index < chunks_.size(); ++index) {
      whole = crc32_combine(whole, chunks_[index].crc, length_of(index));
    }
    return whole;
  }

 private:
  struct Chunk {
    std::atomic<bool> is_taken = false;
    std::uint32_t crc = 0;
  };

  [[nodiscard]] std::size_t length_of(std::size_t index) const {
    return std::min<std::uint64_t>(chunk_bytes, bytes_ - index * chunk_bytes);
  }

  void read_chunk(std::size_t index) {
    char* first = into_ + index * chunk_bytes;
    input_.read_ahead(index * chunk_bytes, first, length_of(index));
    if (wants_crc_) chunks_[index].crc = libdeflate_crc32(0, first, length_of(index));
    done_ += length_of(index);
  }

  const Input& input_;
  char* into_;
  std::uint64_t bytes_;
  bool wants_crc_;
  std::vector<Chunk> chunks_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<std::uint64_t> done_ = 0;
};

}  // namespace

c10::Storage storage_to_read_into(std::size_t bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  void* first = nullptr;
  if (bytes < huge_page || posix_memalign(&first, huge_page, bytes) != 0) {
    return allocate_storage(bytes);
  }
  c10::DataPtr owner(first, first, std::free, at::kCPU);
  madvise(first, bytes - bytes % huge_page, MADV_HUGEPAGE);  // Only advice: it may be refused.
  return {c10::Storage::use_byte_size_t(), bytes, std::move(owner), c10::GetCPUAllocator(),
          /*resizable=*/true};
}

std::uint32_t read_bulk(Input& input, char* into, std::uint64_t bytes, bool wants_crc,
                        c10::function_ref<void(std::uint64_t)> report_done) {
  if (bytes <= chunk_bytes && !input.is_mapped_at(into)) {
    input.read(into, bytes);
    report_done(bytes);
    return wants_crc ? libdeflate_crc32(0, into, bytes) : 0;
  }
  input.require(bytes);
  // Mapping cached pages is much quicker than reading them, so a thread needs more to pay.
  const bool is_only_mapped = input.is_mapped_at(into) && !wants_crc;
  const std::size_t threads = threads_for(bytes, is_only_mapped ? 64 << 20 : 2 << 20);
  SharedRead read(input, into, bytes, wants_crc);
  on_threads(threads, [&](std::size_t thread) {
    read.work(thread, threads, [&] {
      if (thread == 0) report_done(read.take_done());
    });
  });
  report_done(read.take_done());
  input.skip(bytes);
  return read.crc();
}

}  // namespace hodcart::detail
