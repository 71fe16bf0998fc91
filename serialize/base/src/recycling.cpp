// Each thread keeps up to two bundles of each size, and trades whole bundles with a depot.

#include <array>
#include <hodcart/detail/recycling.hpp>
#include <hodcart/detail/spin_lock.hpp>
#include <utility>

// It is null unless AddressSanitizer is linked, which must see every block freed.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] void __asan_init();

namespace hodcart::detail {
namespace {

constexpr std::size_t size_step = 32;
constexpr std::size_t size_count = 16;
constexpr std::size_t blocks_in_bundle = 32;
constexpr std::size_t most_bundles_in_depot = 128;  // Of each size.

struct FreeBlock {
  FreeBlock* next;
  FreeBlock* next_bundle;  // In the depot.
};

void delete_blocks(FreeBlock* first) noexcept {
  while (first != nullptr) ::operator delete(std::exchange(first, first->next));
}

/// Nobody waits for its lock, which in the child of a fork may be held for good.
class alignas(128) Depot {
 public:
  FreeBlock* take() noexcept {
    if (bundles_.load(std::memory_order_relaxed) == 0 || !lock_.try_lock()) return nullptr;
    FreeBlock* const bundle = top_;
    if (bundle != nullptr) {
      top_ = bundle->next_bundle;
      bundles_.store(bundles_.load(std::memory_order_relaxed) - 1, std::memory_order_relaxed);
    }
    lock_.unlock();
    return bundle;
  }

  void give(FreeBlock* bundle) noexcept {
    if (bundles_.load(std::memory_order_relaxed) >= most_bundles_in_depot || !lock_.try_lock()) {
      return delete_blocks(bundle);
    }
    bundle->next_bundle = std::exchange(top_, bundle);
    bundles_.store(bundles_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    lock_.unlock();
  }

 private:
  SpinLock lock_;
  FreeBlock* top_ HODCART_GUARDED_BY(lock_) = nullptr;
  std::atomic<std::size_t> bundles_ = 0;  // Changed under lock_.
};

constinit std::array<Depot, size_count> depots;

struct Shelf {
  FreeBlock* open = nullptr;
  std::size_t open_count = 0;
  FreeBlock* full = nullptr;
};

/// It has no destructor, since blocks come and go even after this thread's destructors have run.
struct Shelves {
  enum class State : std::uint8_t { unused, in_use, closed };

  std::array<Shelf, size_count> by_size{};
  State state = State::unused;
};

constinit thread_local Shelves shelves;

[[gnu::noinline]] bool open_shelves() noexcept {
  struct Closer {
    ~Closer() {
      for (const Shelf& shelf : std::exchange(shelves, {.state = Shelves::State::closed}).by_size) {
        delete_blocks(shelf.open);
        delete_blocks(shelf.full);
      }
    }
  };
  if (shelves.state == Shelves::State::closed || __asan_init != nullptr) return false;
  thread_local const Closer closer;
  shelves.state = Shelves::State::in_use;
  return true;
}

bool is_recycled(std::size_t size) noexcept {
  return size < size_count && (shelves.state == Shelves::State::in_use || open_shelves());
}

}  // namespace

void* take_block(std::size_t bytes) {
  const std::size_t size = (bytes - 1) / size_step;
  if (is_recycled(size)) {
    Shelf& shelf = shelves.by_size[size];
    if (shelf.open == nullptr) {
      shelf.open = shelf.full != nullptr ? std::exchange(shelf.full, nullptr) : depots[size].take();
      shelf.open_count = shelf.open == nullptr ? 0 : blocks_in_bundle;
    }
    if (shelf.open != nullptr) {
      --shelf.open_count;
      return std::exchange(shelf.open, shelf.open->next);
    }
  }
  return ::operator new(size < size_count ? (size + 1) * size_step : bytes);
}

void give_block(void* block, std::size_t bytes) noexcept {
  const std::size_t size = (bytes - 1) / size_step;
  if (!is_recycled(size)) return ::operator delete(block);
  Shelf& shelf = shelves.by_size[size];
  if (shelf.open_count == blocks_in_bundle) {
    if (shelf.full != nullptr) depots[size].give(shelf.full);
    shelf.full = std::exchange(shelf.open, nullptr);
    shelf.open_count = 0;
  }
  shelf.open = ::new (block) FreeBlock{shelf.open, nullptr};
  ++shelf.open_count;
}

}  // namespace hodcart::detail
