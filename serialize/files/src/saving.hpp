#pragma once

#include <future>

#include "io/output.hpp"
#include "storage_plan.hpp"

namespace hodcart::detail {

/// A run of tensor data in a file.
struct Source {
  [[nodiscard]] std::uint64_t bytes() const {
    return elements.defined() ? elements.nbytes()
           : part != nullptr  ? part->bytes()
                              : storage.nbytes();
  }

  c10::Storage storage;
  const Compaction* part = nullptr;  // Only this much of the storage,
  at::Tensor elements{};             // or only these, in their logical order.
};

/// One save in progress. A writer first describes its value and adds the sources that it needs, and
/// then writes each of them in that order.
///
/// Every source is checksummed before the first is written, as it is written, and after the last.
/// Autograd's version counters would not do: writes through `data()`, as SGD makes them, pass them
/// by, and a write to one row of a table bumps them for all. A source on a device is fetched only
/// to be written, and the device itself takes the other two sums. Nothing can change a deferred
/// one.
class Saving {
 public:
  /// With no file, the bytes are collected in `out`.
  Saving(const Value& root, int file, const Progress& progress);
  Saving(const Saving&) = delete;
  Saving& operator=(const Saving&) = delete;

  /// The tensor is expected to stay where it is.
  void watch(const at::Tensor& tensor);
  /// As StoragePlan::place, and the tensor is watched.
  Placed place(const at::Tensor& tensor);
  void add(Source source);
  [[nodiscard]] std::size_t sources() const { return sources_.size(); }
  [[nodiscard]] std::uint64_t source_bytes() const { return source_bytes_; }
  [[nodiscard]] std::uint64_t next_bytes() const { return sources_[written_].bytes; }

  /// Gives the next source to `take` in chunks, which nothing can change any more, and returns its
  /// CRC-32.
  std::uint32_t write_next(c10::function_ref<void(std::string_view)> take);
  std::uint32_t write_next() {
    return write_next([this](std::string_view chunk) { out.write(chunk); });
  }

  /// After the last byte. Throws Error, with the key, if a tensor has changed.
  void finish();

  Output out;

 private:
  struct Watched {
    Source source;
    std::uint64_t bytes;
    std::uint64_t first_sum = 0;
    std::uint32_t written_crc = 0;
  };
  struct WatchedView {
    at::Tensor tensor;
    std::size_t layout;
  };

  [[nodiscard]] Source with_deferred_data(std::size_t number);
  [[nodiscard]] std::future<c10::Storage> start_reading(std::size_t number, std::launch policy);
  void take_first_checksums();
  void await_first_checksums();
  [[nodiscard]] std::size_t threads() const;
  [[noreturn]] void refuse_changed(const c10::Storage& storage) const;

  const Value& root_;
  StoragePlan plan_;
  std::vector<Watched> sources_;
  std::vector<WatchedView> views_;
  std::uint64_t source_bytes_ = 0;
  bool is_all_on_cpu_ = true;
  std::size_t written_ = 0;
  std::string chunk_;
  std::array<c10::Storage, 2> deferred_buffers_;  // One is written while the other is read.
  // These are last, so that they are waited for first.
  std::future<c10::Storage> next_deferred_;
  std::future<void> first_checksums_;
};

}  // namespace hodcart::detail
