#include <hodcart/detail/buffers.hpp>

#include <atomic>
#include <hodcart/detail/tensor_parts.hpp>
#include <hodcart/job.hpp>

namespace hodcart::detail {

struct BufferPool::Buffer {
  c10::Storage memory;
  std::weak_ptr<FreeBuffers> home;
  int worker = -1;  // The last to take it, in whose cache it may still be.
};

/// Whoever empties a slot owns what was in it.
class BufferPool::FreeBuffers {
 public:
  explicit FreeBuffers(std::size_t slots) : slots_(slots) {}
  FreeBuffers(const FreeBuffers&) = delete;
  FreeBuffers& operator=(const FreeBuffers&) = delete;
  ~FreeBuffers() {
    for (const Slot& slot : slots_) delete slot.load();
  }

  std::unique_ptr<Buffer> take(std::size_t bytes, std::optional<int> worker) {
    for (Slot& slot : slots_) {
      if (slot.load(std::memory_order_relaxed) == nullptr) continue;
      std::unique_ptr<Buffer> buffer(slot.exchange(nullptr));
      if (buffer && buffer->memory.nbytes() == bytes &&
          buffer->worker == worker.value_or(buffer->worker))
        return buffer;
      if (buffer) put(std::move(buffer));
    }
    return nullptr;
  }

  /// When all are full it replaces each in turn, so that sizes that nobody asks for leave.
  void put(std::unique_ptr<Buffer> buffer) noexcept {
    for (Slot& slot : slots_) {
      if (slot.load(std::memory_order_relaxed) == nullptr)
        buffer.reset(slot.exchange(buffer.release()));
      if (!buffer) return;
    }
    delete slots_[evictions_.fetch_add(1) % slots_.size()].exchange(buffer.release());
  }

 private:
  using Slot = std::atomic<Buffer*>;
  std::vector<Slot> slots_;
  std::atomic<std::size_t> evictions_ = 0;
};

BufferPool::BufferPool(std::size_t most_kept, c10::Allocator* allocator)
    : free_(std::make_shared<FreeBuffers>(most_kept)), allocator_(allocator) {}

c10::Storage BufferPool::take(std::size_t bytes, std::size_t room) const {
  if (allocator_ != nullptr)
    return c10::Storage(c10::Storage::use_byte_size_t(), bytes, allocator_);
  if (bytes == 0) return allocate_storage(0);
  std::unique_ptr<Buffer> buffer = free_->take(room, this_worker());
  if (!buffer) buffer = free_->take(room, std::nullopt);
  if (!buffer) buffer = std::make_unique<Buffer>(Buffer{allocate_storage(room), free_});
  buffer->worker = this_worker();
  const auto give_back = [](void* context) {
    std::unique_ptr<Buffer> unused(static_cast<Buffer*>(context));
    if (const std::shared_ptr<FreeBuffers> home = unused->home.lock()) home->put(std::move(unused));
  };
  void* data = buffer->memory.mutable_data();
  return {c10::Storage::use_byte_size_t(), bytes,
          c10::DataPtr(data, buffer.release(), give_back, at::kCPU)};
}

}  // namespace hodcart::detail
