#pragma once

#include <hodcart/detail/accelerator.hpp>
#include <hodcart/detail/writer.hpp>
#include <map>

namespace hodcart::detail {

/// Copies values into CPU memory that it keeps from one time to the next, since faulting fresh
/// pages in, or locking them for a device, takes longer than filling them.
class Snapshots final : HostCopier {
 public:
  /// The result of the call before must be gone. The copy is complete when it returns.
  [[nodiscard]] Value take(const Value& value);

 private:
  using Buffers =
      std::multimap<std::pair<std::size_t, bool>, c10::Storage>;  // By size and pinning.

  c10::Storage copy_of(const c10::Storage& source) override;
  c10::Storage buffer_for(std::size_t bytes, bool is_pinned);
  void await_devices();

  Buffers free_;
  Buffers used_;
  std::vector<c10::Device> fetched_from_;
};

}  // namespace hodcart::detail
