#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <dlfcn.h>

#include <hodcart/detail/accelerator.hpp>
#include <unordered_map>

namespace hodcart::detail {
namespace {

// Loading CUDA's driver does not start it, and neither does this question.
bool is_cuda_driver_unstarted() {
  constexpr int not_initialized = 3;
  using GetContext = int(void**);
  static auto* const get_context = []() -> GetContext* {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    return driver == nullptr ? nullptr
                             : reinterpret_cast<GetContext*>(dlsym(driver, "cuCtxGetCurrent"));
  }();
  void* context = nullptr;
  return get_context != nullptr && get_context(&context) == not_initialized;
}

c10::Stream waiting_fetch_stream(c10::Device device) {
  const c10::DeviceGuard on_device(device);
  const c10::impl::VirtualGuardImpl backend(device.type());
  // An allocator caches memory for each stream apart, so a thread keeps to one.
  thread_local std::unordered_map<c10::Device, c10::Stream> streams;
  if (!streams.contains(device)) streams.emplace(device, backend.getNewStream(device));
  const c10::Stream fetching = streams.at(device);
  if (const c10::Stream own = backend.getStream(device); own != fetching) {
    c10::Event queued(device.type());
    queued.record(own);
    queued.block(fetching);
  }
  return fetching;
}

}  // namespace

// `getAccelerator` names what libtorch was built for, whether or not the machine has one.
std::optional<c10::DeviceType> present_accelerator() {
  const std::optional<c10::DeviceType> type = at::getAccelerator();
  if (!type || at::accelerator::deviceCount() == 0) return std::nullopt;
  return type;
}

std::optional<c10::DeviceType> accelerator_in_use() {
  static constinit std::atomic<c10::DeviceType> known = c10::DeviceType::CPU;
  if (const c10::DeviceType type = known.load(std::memory_order_relaxed); type != at::kCPU) {
    return type;
  }
  static const bool is_for_cuda = at::getAccelerator() == at::kCUDA;
  if (is_for_cuda && is_cuda_driver_unstarted()) return std::nullopt;
  const std::optional<c10::DeviceType> type = present_accelerator();
  if (type) known.store(*type, std::memory_order_relaxed);
  lacks_accelerator.store(!type, std::memory_order_relaxed);
  return type;
}

[[gnu::noinline]] c10::DeviceIndex find_current_device() {
  try {
    const std::optional<c10::DeviceType> type = accelerator_in_use();
    return type ? c10::impl::VirtualGuardImpl(*type).getDevice().index() : c10::DeviceIndex{-1};
  } catch (const c10::Error&) {
    return -1;  // In the child of a fork the driver fails, but jobs on the CPU still work.
  }
}

[[gnu::noinline]] c10::DeviceIndex exchange_device(c10::DeviceIndex device) noexcept {
  if (device < 0) return device;
  const c10::DeviceIndex before = find_current_device();
  if (before < 0 || before == device) return before;
  const c10::DeviceType type = *accelerator_in_use();
  c10::impl::VirtualGuardImpl(type).uncheckedSetDevice({type, device});
  return before;
}

FetchStream::FetchStream(c10::Device device) : guard_(waiting_fetch_stream(device)) {}

c10::Storage FetchStream::pinned_storage(std::size_t bytes) {
  return {c10::Storage::use_byte_size_t(), static_cast<std::int64_t>(bytes),
          at::globalContext().getPinnedMemoryAllocator()};
}

}  // namespace hodcart::detail
