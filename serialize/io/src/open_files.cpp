#include "open_files.hpp"

#include <sys/resource.h>

#include <boost/intrusive/list.hpp>
#include <hodcart/detail/fork_safe_mutex.hpp>

namespace hodcart::detail {

class OpenFiles {
 public:
  // It is never destroyed, because a static dataset may outlive it.
  static OpenFiles& of_process() {
    static auto* const files = new OpenFiles;
    return *files;
  }

  void add(OpenFileSlot& slot, std::unique_ptr<const OpenFile>& file) {
    const std::lock_guard lock(mutex_);
    if (slot.is_linked()) return;
    slot.file_ = std::move(file);
    slot.users_.store(0, std::memory_order_release);
    slots_.push_back(slot);
  }

  void remove(OpenFileSlot& slot) {
    const std::lock_guard lock(mutex_);
    if (slot.is_linked()) slots_.erase(slots_.iterator_to(slot));
  }

  void close_down_to(std::size_t count) {
    while (take_oldest_idle(count) != nullptr) continue;
  }

 private:
  // The caller closes it, outside the lock.
  std::unique_ptr<const OpenFile> take_oldest_idle(std::size_t count_to_keep) {
    const std::lock_guard lock(mutex_);
    if (slots_.size() <= count_to_keep) return nullptr;
    for (OpenFileSlot& slot : slots_) {
      int idle = 0;
      if (!slot.users_.compare_exchange_strong(idle, OpenFileSlot::empty)) continue;
      slots_.erase(slots_.iterator_to(slot));
      return std::move(slot.file_);
    }
    return nullptr;
  }

  ForkSafeMutex mutex_;
  boost::intrusive::list<OpenFileSlot> slots_;  // Guarded by mutex_.
};

OpenFileSlot::Use::Use(OpenFileSlot& slot) {
  int users = slot.users_.load(std::memory_order_relaxed);
  while (users != empty && slot_ == nullptr) {
    if (slot.users_.compare_exchange_weak(users, users + 1, std::memory_order_acquire)) {
      slot_ = &slot;
    }
  }
}

OpenFileSlot::~OpenFileSlot() { OpenFiles::of_process().remove(*this); }

void OpenFileSlot::keep(std::unique_ptr<const OpenFile> file) {
  constexpr rlim_t most_kept = 4096;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  OpenFiles::of_process().add(*this, file);
  OpenFiles::of_process().close_down_to(std::min(descriptors.rlim_cur / 4, most_kept));
}

void close_idle_files() { OpenFiles::of_process().close_down_to(0); }

}  // namespace hodcart::detail
