#include <array>
#include <atomic>
#include <boost/align/align_up.hpp>
#include <hodcart/detail/slab.hpp>
#include <utility>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace hodcart::detail {
namespace {

constexpr std::size_t line_bytes = 64;

/// A block is whole lines, and begins with a pointer to its slab.
struct Slab {
  static constexpr std::size_t lines = 253;

  void release(std::size_t count) {
    if (unreleased.fetch_sub(count, std::memory_order_acq_rel) == count) delete this;
  }
  std::byte* first_line() {
    return static_cast<std::byte*>(boost::alignment::align_up(bytes.data(), line_bytes));
  }

  // It starts above any count of blocks, so that cutting one takes no atomic operation.
  std::atomic<std::size_t> unreleased = lines + 1;
  std::array<std::byte, line_bytes> gap;
  std::array<std::byte, (lines + 1) * line_bytes> bytes;
};

/// One thread's slabs: the one that it cuts from, and the one that it last returned blocks to.
class ThreadSlabs {
 public:
  void* cut(std::size_t bytes) {
    const std::size_t lines = (sizeof(Slab*) + bytes + line_bytes - 1) / line_bytes;
    if (cutting_.slab == nullptr || lines_cut_ + lines > Slab::lines) {
      switch_to(cutting_, new Slab, Slab::lines + 1);
      lines_cut_ = 0;
    }
    std::byte* block = cutting_.slab->first_line() + lines_cut_ * line_bytes;
    lines_cut_ += lines;
    --cutting_.count;
    ::new (block) Slab*(cutting_.slab);
    if (has_exited_) release(cutting_);
    return block + sizeof(Slab*);
  }

  // A slab's blocks mostly come back in a run, for which one atomic operation does.
  void give_back(Slab* slab) {
    if (has_exited_) return slab->release(1);
    if (slab != returning_.slab) switch_to(returning_, slab, 0);
    ++returning_.count;
  }

 private:
  /// A part of a slab's count that this thread has yet to release.
  struct Share {
    Slab* slab = nullptr;
    std::size_t count = 0;
  };

  static void release(Share& share) {
    if (share.slab != nullptr) std::exchange(share.slab, nullptr)->release(share.count);
  }

  void switch_to(Share& share, Slab* slab, std::size_t count) {
    struct AtExit {
      ~AtExit() {
        release(slabs.cutting_);
        release(slabs.returning_);
        slabs.has_exited_ = true;
      }
      ThreadSlabs& slabs;
    };
    if (!has_exited_) {
      thread_local const AtExit at_exit{*this};
    }
    release(share);
    share = {slab, count};
  }

  Share cutting_;
  Share returning_;
  std::size_t lines_cut_ = 0;
  bool has_exited_ = false;
};

// It has no destructor, because those of the thread's other objects may still use futures.
constinit thread_local ThreadSlabs thread_slabs;

}  // namespace

void* take_slab_block(std::size_t bytes) { return thread_slabs.cut(bytes); }

void return_slab_block(void* block, [[maybe_unused]] std::size_t bytes) noexcept {
#if defined(__SANITIZE_ADDRESS__)
  ASAN_POISON_MEMORY_REGION(block, bytes);
#endif
  thread_slabs.give_back(static_cast<Slab**>(block)[-1]);
}

}  // namespace hodcart::detail
