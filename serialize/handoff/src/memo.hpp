#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <hodcart/detail/writer.hpp>

namespace hodcart::detail {

/// Fills an empty Hash with the entries that need no writing, many times faster than `set` would,
/// and returns the others.
std::vector<std::pair<Value, Value>> copy_plain_entries(const Hash& from, const Hash& to);

struct Writer::Memo {
  // The source is held too: were it freed in mid-message, another object could take its address.
  template <class T>
  struct Written {
    T source;
    T result;
  };
  struct CopiedStorage {
    c10::Storage source;
    c10::Storage whole{};                 // Once something has needed all of it.
    std::vector<at::Tensor> postponed{};  // Copies that still look at the source.
    c10::VariableVersion version{0};      // Views share one, so that autograd sees writes to any.
  };
  struct WrittenContainer {
    Value source;
    std::size_t result;
    bool is_open = true;
  };
  template <class T>
  using ByAddress = boost::unordered_flat_map<const void*, T>;
  template <class T>
  using ByAddressAndMode = boost::unordered_flat_map<std::pair<const void*, Handoff>, T>;

  CopiedStorage& copied(const c10::Storage& source) {
    return storages.try_emplace(source.unsafeGetStorageImpl(), CopiedStorage{source}).first->second;
  }

  ByAddress<Written<at::Tensor>> tensors;
  ByAddress<CopiedStorage> storages;
  std::vector<c10::Storage> with_postponed;
  ByAddressAndMode<Written<std::shared_ptr<const c10::IValue>>> ivalues;

  ByAddressAndMode<WrittenContainer> containers;
  std::vector<Value> results;
  bool has_cycle = false;                                  // In the Value that is being written.
  boost::unordered_flat_set<const void*> earlier_results;  // Brought up to date only for a cycle.
};

}  // namespace hodcart::detail
