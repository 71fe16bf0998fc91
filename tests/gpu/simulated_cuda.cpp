// As much of CUDA 13's runtime as libtorch's own allocators, streams, events and copies need, for
// two devices whose memory is the host's. A program that links it first gets these definitions in
// place of the real ones. Kernels do nothing.
//
// Copies happen at once, but each stream and the host keep a vector clock of what they are sure to
// come after. Two copies that conflict without that certainty are a race, whatever their timing.
// Pinned memory gets its bytes only when the host has waited for them, and nothing ends by itself.

#include "simulated_cuda.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

constexpr int success = 0;
constexpr int not_initialized = 3;
constexpr int not_ready = 600;
constexpr int version = 13000;
constexpr int pinned = -1;
constexpr int pageable = -2;

struct Stream;
using Clock = std::map<const Stream*, std::int64_t>;

struct Stream {
  bool is_default = false;
  Clock after{};
};

struct Moment {
  [[nodiscard]] bool is_before(const Clock& clock) const {
    return clock.contains(stream) && clock.at(stream) >= tick;
  }

  const Stream* stream;
  std::int64_t tick;
};

void advance(Clock& clock, const Clock& to) {
  for (const auto& [stream, tick] : to) clock[stream] = std::max(clock[stream], tick);
}

struct Machine {
  struct Access {
    Moment when;
    const char* first;
    std::size_t bytes;
    bool is_write;
  };
  struct Allocation {
    std::size_t bytes;
    int place;  // A device, or `pinned`.
  };

  [[nodiscard]] int place_of(const void* address) const {
    const auto* byte = static_cast<const char*>(address);
    auto found = allocations.upper_bound(byte);
    if (found == allocations.begin()) return pageable;
    --found;
    return byte < found->first + found->second.bytes ? found->second.place : pageable;
  }

  Moment enqueue(Stream& stream) const {
    advance(stream.after, host);
    return {&stream, ++stream.after[&stream]};
  }

  void touch(const Access& next) {
    for (const Access& earlier : accesses) {
      const bool overlaps =
          next.first < earlier.first + earlier.bytes && earlier.first < next.first + next.bytes;
      const bool conflicts = overlaps && (next.is_write || earlier.is_write);
      if (conflicts && !earlier.when.is_before(next.when.stream->after)) ++counts.races;
    }
    accesses.push_back(next);
  }

  void wait_for(const Clock& clock) {
    advance(host, clock);
    std::erase_if(accesses, [&](const Access& access) { return access.when.is_before(host); });
    std::erase_if(endings, [&](const auto& ending) {
      if (!ending.first.is_before(host)) return false;
      ending.second();
      return true;
    });
  }

  void wait_for_all() {
    for (const Stream& stream : streams) wait_for(stream.after);
  }

  void copy(char* to, const char* from, std::size_t bytes, Stream& stream) {
    const int source = place_of(from);
    const int target = place_of(to);
    const Moment now = enqueue(stream);
    if (source >= 0) touch({now, from, bytes, false});
    if (target >= 0) touch({now, to, bytes, true});
    const auto size = static_cast<std::int64_t>(bytes);
    if (source == pageable) counts.bytes_sent_from_pageable += size;
    if (target < 0) counts.bytes_fetched += size;
    if (target == pageable) counts.bytes_fetched_to_pageable += size;
    if (target < 0 && stream.is_default) counts.bytes_fetched_on_default_stream += size;

    if (target == pinned) {
      endings.emplace_back(now,
                           [to, data = std::string(from, bytes)] { data.copy(to, data.size()); });
      std::memset(to, 0xee, bytes);
      return;
    }
    std::memcpy(to, from, bytes);
    if (source == pinned) {
      endings.emplace_back(now, [this, from, data = std::string(from, bytes)] {
        if (data != std::string_view(from, data.size())) ++counts.races;
      });
    }
    if (target == pageable) wait_for(stream.after);
  }

  std::deque<Stream> streams{{true}, {true}};  // The devices' default ones come first.
  std::array<bool, 2> has_context{};
  bool has_started = false;
  std::map<const char*, Allocation> allocations;
  Clock host;
  std::vector<Access> accesses;
  std::vector<std::pair<Moment, std::function<void()>>> endings;
  simulated::Counts counts;
};

thread_local int current_device = 0;

/// The machine, locked for one call.
class Call {
 public:
  Machine* operator->() const {
    static auto* const never_destroyed = new Machine;
    return never_destroyed;
  }
  /// Most calls make a context on the thread's device if it has none.
  const Call& in_context() const {
    (*this)->has_started = true;
    (*this)->has_context.at(current_device) = true;
    return *this;
  }
  [[nodiscard]] Stream& stream(Stream* handle) const {
    constexpr std::uintptr_t last_default_handle = 2;
    if (reinterpret_cast<std::uintptr_t>(handle) > last_default_handle) return *handle;
    return in_context()->streams.at(current_device);
  }

 private:
  static inline std::mutex mutex;
  std::lock_guard<std::mutex> lock_{mutex};
};

template <class Result, class Value>
int give(Result* result, Value value) {
  *result = value;
  return success;
}

int allocate(void** result, std::size_t bytes, int place) {
  constexpr std::size_t alignment = 512;
  const Call call;
  *result = std::aligned_alloc(alignment, bytes + -bytes % alignment);
  call.in_context()->allocations[static_cast<char*>(*result)] = {bytes, place};
  if (place != pinned) call->counts.bytes_allocated += static_cast<std::int64_t>(bytes);
  return success;
}

int release(void* memory) {
  const Call call;
  call->wait_for_all();
  call->allocations.erase(static_cast<char*>(memory));
  std::free(memory);
  return success;
}

int launch() {
  Call().in_context();
  return success;
}

int do_nothing() { return success; }

}  // namespace

namespace simulated {

Counts take_counts() {
  const Call call;
  call->wait_for_all();
  return std::exchange(call->counts, {});
}

bool has_context(int device) { return Call()->has_context.at(device); }
bool has_started() { return Call()->has_started; }

}  // namespace simulated

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): the names are CUDA's.
extern "C" {

int cuCtxGetCurrent(void** context) {
  *context = nullptr;
  return simulated::has_started() ? success : not_initialized;
}
int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* is_active) {
  *flags = 0;
  return give(is_active, simulated::has_context(device));
}
int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                     std::uint64_t /*flags*/, int* status) {
  if (status != nullptr) *status = success;
  return give(function, std::string_view(name) == "cuDevicePrimaryCtxGetState"
                            ? reinterpret_cast<void*>(cuDevicePrimaryCtxGetState)
                            : reinterpret_cast<void*>(do_nothing));
}

int cudaGetLastError() { return success; }
int cudaPeekAtLastError() { return success; }
int cudaDriverGetVersion(int* result) { return give(result, version); }
int cudaRuntimeGetVersion(int* result) { return give(result, version); }
int cudaGetDeviceCount(int* count) {
  Call()->has_started = true;
  return give(count, 2);
}
int cudaGetDevice(int* device) {
  Call()->has_started = true;
  return give(device, current_device);
}
int cudaSetDevice(int device) {
  current_device = device;
  return launch();
}
int cudaDeviceCanAccessPeer(int* can) { return give(can, 0); }
int cudaDeviceGetAttribute(int* value) { return give(value, 1); }
int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -3;
  return launch();
}
int cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = std::size_t{8} << 30;
  *free = *total;
  return launch();
}

// The places of the members of cudaDeviceProp, in driver_types.h, that libtorch divides by.
int cudaGetDeviceProperties(char* properties) {
  constexpr std::size_t bytes = 1008;
  std::memset(properties, 0, bytes);
  const auto set = [&](std::size_t offset, auto value) {
    std::memcpy(properties + offset, &value, sizeof(value));
  };
  set(288, std::size_t{8} << 30);                    // totalGlobalMem
  set(296, std::size_t{48} << 10);                   // sharedMemPerBlock
  set(308, 32);                                      // warpSize
  set(320, 1024);                                    // maxThreadsPerBlock
  set(324, std::array{1024, 1024, 64});              // maxThreadsDim
  set(336, std::array{0x7fffffff, 0xffff, 0xffff});  // maxGridSize
  set(360, 8);                                       // major
  set(384, 64);                                      // multiProcessorCount
  set(604, 2048);                                    // maxThreadsPerMultiProcessor
  return success;
}

int cudaMalloc(void** result, std::size_t bytes) { return allocate(result, bytes, current_device); }
int cudaHostAlloc(void** result, std::size_t bytes) { return allocate(result, bytes, pinned); }
int cudaFree(void* memory) { return release(memory); }
int cudaFreeHost(void* memory) { return release(memory); }
int cudaPointerGetAttributes(int* type_and_device, const void* address) {
  const int place = Call()->place_of(address);
  type_and_device[0] = std::min(place - pageable, 2);
  type_and_device[1] = std::max(place, 0);
  return success;
}

int cudaStreamCreateWithPriority(Stream** stream) {
  return give(stream, &Call().in_context()->streams.emplace_back());
}
int cudaStreamIsCapturing(Stream* stream, int* status) {
  (void)Call().stream(stream);
  return give(status, 0);
}
int cudaStreamGetCaptureInfo(Stream* stream, int* status) {
  return cudaStreamIsCapturing(stream, status);
}
int cudaStreamSynchronize(Stream* stream) {
  const Call call;
  call->wait_for(call.stream(stream).after);
  return success;
}
int cudaDeviceSynchronize() {
  Call().in_context()->wait_for_all();
  return success;
}

// An event is the clock of its stream when it was recorded.
int cudaEventCreateWithFlags(Clock** event) {
  *event = new Clock;
  return launch();
}
int cudaEventDestroy(const Clock* event) {
  delete event;
  return success;
}
int cudaEventRecord(Clock* event, Stream* stream) {
  return give(event, Call().stream(stream).after);
}
int cudaEventRecordWithFlags(Clock* event, Stream* stream) {
  return cudaEventRecord(event, stream);
}
int cudaEventSynchronize(const Clock* event) {
  Call()->wait_for(*event);
  return success;
}
int cudaEventQuery(const Clock* event) {
  const Call call;
  const auto has_ended = [&](const auto& last) {
    return Moment{last.first, last.second}.is_before(call->host);
  };
  return std::ranges::all_of(*event, has_ended) ? success : not_ready;
}
int cudaStreamWaitEvent(Stream* stream, const Clock* event) {
  advance(Call().stream(stream).after, *event);
  return success;
}

int cudaMemcpyAsync(char* to, const char* from, std::size_t bytes, int /*kind*/, Stream* stream) {
  const Call call;
  call->copy(to, from, bytes, call.stream(stream));
  return success;
}
int cudaMemsetAsync(char* to, int value, std::size_t bytes, Stream* stream) {
  const Call call;
  call->touch({call->enqueue(call.stream(stream)), to, bytes, true});
  std::memset(to, value, bytes);
  return success;
}

int __cudaPushCallConfiguration() { return success; }
int __cudaPopCallConfiguration() { return success; }
int __cudaGetKernel() { return success; }
int __cudaLaunchKernel() { return launch(); }
int cudaLaunchKernel() { return launch(); }

}  // extern "C"
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
