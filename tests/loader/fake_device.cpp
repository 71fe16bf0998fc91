#include "loader/fake_device.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <cstring>
#include <deque>
#include <hodcart/job.hpp>
#include <mutex>
#include <set>

namespace testing::fake_device {
namespace {

constexpr c10::DeviceType fake = c10::DeviceType::PrivateUse1;
const c10::Device the_device(fake, 1);

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
  c10::Storage target;
};

struct Machine {
  void run_up_to(std::size_t position) {
    for (; done < position; ++done, waiting.pop_front()) {
      std::memcpy(waiting.front().to, waiting.front().from, waiting.front().bytes);
    }
  }

  std::recursive_mutex mutex;
  std::deque<Copy> waiting;
  std::size_t done = 0;
  std::set<const void*> pinned;
  Counts counts;
} machine;

thread_local c10::StreamId current_stream = 0;
thread_local c10::DeviceIndex current_device = 0;

// As CUDA's backend does for an event: it goes to the device, and then sets the one that it found.
void visit_the_device() {
  const std::lock_guard lock(machine.mutex);
  if (current_device != the_device.index()) ++machine.counts.contexts_on_other_device;
  if (hodcart::this_worker() >= 0) ++machine.counts.calls_from_workers;
}

c10::Stream stream(c10::StreamId id) { return c10::Stream(c10::Stream::UNSAFE, the_device, id); }

struct Memory : c10::Allocator {
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

struct DeviceMemory : Memory {
  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = std::calloc(bytes + 1, 1);
    return {data, data, std::free, the_device};
  }
} device_memory;

struct PinnedMemory : Memory {
  static void release(void* data) {
    const std::lock_guard lock(machine.mutex);
    machine.pinned.erase(data);
    if (std::ranges::count(machine.waiting, data, &Copy::from) > 0) {
      ++machine.counts.sources_freed_too_early;
      machine.run_up_to(machine.done + machine.waiting.size());
    }
    std::free(data);
  }
  c10::DataPtr allocate(std::size_t bytes) override {
    const std::lock_guard lock(machine.mutex);
    if (hodcart::this_worker() >= 0) ++machine.counts.calls_from_workers;
    void* data = std::malloc(bytes + 1);
    machine.pinned.insert(data);
    return {data, data, release, c10::kCPU};
  }
} pinned_memory;

// An event is the number of copies that came before it.
struct Backend : c10::impl::DeviceGuardImplInterface {
  static std::size_t& position(void* event) { return *static_cast<std::size_t*>(event); }

  c10::DeviceType type() const override { return fake; }
  c10::DeviceIndex deviceCount() const noexcept override { return 2; }
  c10::Device getDevice() const override { return {fake, current_device}; }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {fake, std::exchange(current_device, device.index())};
  }
  void setDevice(c10::Device device) const override { current_device = device.index(); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    current_device = device.index();
  }
  c10::Stream getStream(c10::Device /*device*/) const override { return stream(current_stream); }
  c10::Stream getNewStream(c10::Device /*device*/, int /*priority*/) const override {
    return stream(1);
  }
  c10::Stream exchangeStream(c10::Stream next) const override {
    return stream(std::exchange(current_stream, next.id()));
  }
  void record(void** event, const c10::Stream& on, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    const std::lock_guard lock(machine.mutex);
    visit_the_device();
    *event = new std::size_t(on.id() == 1 ? machine.done + machine.waiting.size() : 0);
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    visit_the_device();
    delete &position(event);
  }
  bool queryEvent(void* event) const override {
    const std::lock_guard lock(machine.mutex);
    return machine.done >= position(event);
  }
  void block(void* event, const c10::Stream& waiter) const override {
    const std::lock_guard lock(machine.mutex);
    visit_the_device();
    if (waiter.id() == 0) machine.run_up_to(position(event));
  }
  void synchronizeEvent(void* event) const override {
    const std::lock_guard lock(machine.mutex);
    ++machine.counts.host_waits;
    machine.run_up_to(position(event));
  }
  void recordDataPtrOnStream(const c10::DataPtr& /*data*/, const c10::Stream& user) const override {
    const std::lock_guard lock(machine.mutex);
    if (user.id() == 0) ++machine.counts.blocks_recorded_for_default_stream;
  }
};

struct Hooks : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  bool isPinnedPtr(const void* data) const override { return is_pinned(data); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_memory; }
};

at::Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides,
                         std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                         std::optional<at::Device> /*device*/, std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(
      sizes, strides, &device_memory, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), *dtype);
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  const std::lock_guard lock(machine.mutex);
  if (current_stream == 0) ++machine.counts.copies_on_default_stream;
  if (!is_pinned(from.const_data_ptr())) ++machine.counts.copies_from_pageable_memory;
  if (!non_blocking) ++machine.counts.host_waits;
  machine.waiting.push_back(
      {to.mutable_data_ptr(), from.const_data_ptr(), from.nbytes(), to.storage()});
  return to;
}

}  // namespace

c10::Device install() {
  static Backend backend;
  static Hooks hooks;
  static torch::Library kernels(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1,
                                __FILE__, __LINE__);
  static std::once_flag once;
  std::call_once(once, [] {
    c10::register_privateuse1_backend("fake");
    const c10::impl::DeviceGuardImplRegistrar registrar(fake, &backend);
    at::RegisterPrivateUse1HooksInterface(&hooks);
    kernels.impl("empty_strided", empty_strided).impl("_copy_from", copy_from);
  });
  return the_device;
}

Counts counts() {
  const std::lock_guard lock(machine.mutex);
  machine.counts.copies_waiting = static_cast<int>(machine.waiting.size());
  return machine.counts;
}

bool is_pinned(const void* data) {
  const std::lock_guard lock(machine.mutex);
  return machine.pinned.contains(data);
}

}  // namespace testing::fake_device
