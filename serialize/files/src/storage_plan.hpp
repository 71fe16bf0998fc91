#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <hodcart/detail/compaction.hpp>
#include <hodcart/value.hpp>
#include <map>

namespace hodcart::detail {

/// Where a tensor lies in what a file keeps of its storage.
struct Placed {
  const Compaction* part;  // Null if all of the storage is kept.
  std::int64_t offset;
  at::IntArrayRef strides;
};

/// Decides how much of each storage a file keeps: what the tensors in a value reach. The value is
/// surveyed only once a tensor turns out not to fill its storage.
class StoragePlan {
 public:
  explicit StoragePlan(const Value& root) : root_(root) {}

  /// The tensor must lie inside its storage, and outlive the result.
  Placed place(const at::Tensor& tensor);

 private:
  using Layout = std::vector<std::int64_t>;
  struct Viewed {
    bool is_whole = false;
    std::vector<at::Tensor> views{};
    std::map<Layout, std::size_t> indices{};  // Not by identity: a tensor's parts have none.
    const Compaction* part = nullptr;
  };

  static Layout layout_of(const at::Tensor& tensor);
  void survey();
  void add(const at::Tensor& tensor);

  const Value& root_;
  bool has_surveyed_ = false;
  boost::unordered_flat_map<const void*, Viewed> storages_;
  std::deque<Compaction> compactions_;
};

}  // namespace hodcart::detail
