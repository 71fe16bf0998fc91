#pragma once

// The accelerator of this process. A rank must touch no GPU but its own, since the first call on
// one makes a context there that takes hundreds of MiB.

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>
#include <c10/core/StreamGuard.h>

#include <atomic>

namespace hodcart::detail {

/// Nothing, unless the machine has one that libtorch was built for. It starts the driver.
std::optional<c10::DeviceType> present_accelerator();

/// The same, but nothing as long as the program has not started the driver, which would keep it
/// from using the accelerator in the child of a later fork.
std::optional<c10::DeviceType> accelerator_in_use();

/// True once it is certain that there is none.
inline constinit std::atomic<bool> lacks_accelerator = false;
c10::DeviceIndex find_current_device();
/// The calling thread's device of the accelerator in use, or -1.
inline c10::DeviceIndex current_device() {
  return lacks_accelerator.load(std::memory_order_relaxed) ? c10::DeviceIndex{-1}
                                                           : find_current_device();
}
/// Sets that, without making a context, and returns the one before. With -1 it does nothing.
c10::DeviceIndex exchange_device(c10::DeviceIndex device) noexcept;

/// While it lives, this thread's work on a device goes to a stream that is kept for fetching. That
/// stream first waits for what is queued on the thread's own, and holds up nothing that comes
/// later.
class FetchStream {
 public:
  explicit FetchStream(c10::Device device);

  /// Page-locked memory, which the device can write without the driver's help.
  [[nodiscard]] static c10::Storage pinned_storage(std::size_t bytes);
  void synchronize() const { guard_.current_stream().synchronize(); }

 private:
  c10::StreamGuard guard_;
};

}  // namespace hodcart::detail
