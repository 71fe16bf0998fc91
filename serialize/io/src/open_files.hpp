#pragma once

// The files that stay open between reads: at most a quarter of the descriptors that the process
// may have. Those that were opened first are closed first.

#include <atomic>
#include <boost/intrusive/list_hook.hpp>
#include <hodcart/detail/file_system.hpp>

namespace hodcart::detail {

/// Where one File keeps its open file, if it has one at present. Any thread may use it.
class OpenFileSlot : public boost::intrusive::list_base_hook<> {
 public:
  /// Keeps the slot's file open while it lives. It takes no lock.
  class Use {
   public:
    explicit Use(OpenFileSlot& slot);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() {
      if (slot_ != nullptr) slot_->users_.fetch_sub(1, std::memory_order_release);
    }

    /// Null if the slot was empty.
    [[nodiscard]] const OpenFile* file() const {
      return slot_ == nullptr ? nullptr : slot_->file_.get();
    }

   private:
    OpenFileSlot* slot_ = nullptr;
  };

  OpenFileSlot() = default;
  OpenFileSlot(const OpenFileSlot&) = delete;
  OpenFileSlot& operator=(const OpenFileSlot&) = delete;
  ~OpenFileSlot();

  /// Keeps the file for later reads, unless another thread has done so.
  void keep(std::unique_ptr<const OpenFile> file);

 private:
  friend class OpenFiles;
  static constexpr int empty = -1;

  // A thread may read `file_` while it counts among the users. Only under the lock of all open
  // files does the count go from `empty` to 0, or back.
  std::atomic<int> users_ = empty;
  std::unique_ptr<const OpenFile> file_;
};

void close_idle_files();

}  // namespace hodcart::detail
